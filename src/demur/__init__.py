"""Classification with wrong labels: measure the noise, correct for it, and abstain when unsure."""

import lazy_loader

__version__ = "0.3.0"

# The public names are in __init__.pyi. They load on first use, so that `demur --help` imports no scientific library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
