"""Its contents are in `mixture`."""

from demur.audit.mixture import stacked as stacked
from demur.audit.mixture import stacked_weights as stacked_weights
