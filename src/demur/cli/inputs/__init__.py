"""From a command's files and options to the library's arguments: X, y, scores, votes, pictures and the noise."""
