"""Estimators of the flip rates from labels alone. `evidence` says what one is, and `methods` lists them."""
