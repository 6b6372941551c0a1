"""Choosing rows for a person to look at, and learning from the answers. `progress` is where every route meets."""
