"""Plots in scikit-learn's manner, and self-contained HTML pages."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that only what draws imports Matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
