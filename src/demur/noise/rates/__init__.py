"""Estimators of the flip rates from labels alone."""
