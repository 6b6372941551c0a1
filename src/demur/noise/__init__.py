"""The noise model, and estimators that work on scores."""
