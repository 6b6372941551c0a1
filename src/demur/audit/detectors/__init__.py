"""Signs in a table that make its labels look better or worse than they are."""
