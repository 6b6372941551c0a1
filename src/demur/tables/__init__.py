"""Tables from files, with one reader for each format, and CSV that is safe to open."""
