"""A person's looks at a table, chosen in rounds, which measure its wrong labels and fix them. Start at `engine`."""
