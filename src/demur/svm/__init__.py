"""The reject-option SVM on arrays: its loss, linear program and dictionaries."""
