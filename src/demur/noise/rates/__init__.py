"""Estimators of the flip rates from labels alone."""

from demur.noise.rates.rough import rough_flip_matrix

__all__ = ["rough_flip_matrix"]
