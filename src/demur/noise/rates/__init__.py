"""Estimators of the flip rates from labels alone. `rate_estimator` says what one is, and `rate_methods` lists them."""

from demur.noise.rates.methods import RateInterval, rate_of_one_class, rough_flip_matrix

__all__ = ["RateInterval", "rate_of_one_class", "rough_flip_matrix"]
