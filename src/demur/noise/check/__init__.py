"""The spot check: which rows to draw, and what their answers show."""
