"""Plots in scikit-learn's manner."""
