"""The decision rules, and how one is set on a model's held-out rows."""
