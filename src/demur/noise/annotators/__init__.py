"""Annotators: what their votes say of the true classes, and how good each of them is."""
