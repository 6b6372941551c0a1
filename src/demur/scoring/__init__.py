"""Column encoding, the default learners and cross-fitting."""
