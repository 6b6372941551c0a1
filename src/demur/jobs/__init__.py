"""The work of each command: files in, results out. Nothing here prints."""
