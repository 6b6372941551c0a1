"""Its contents are in `smooth`."""

from demur.scoring.smooth import Linear as Linear
