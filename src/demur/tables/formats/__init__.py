"""Reading and writing, in a file for each format."""
