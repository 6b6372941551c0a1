"""Its contents are in `blend`."""

from demur.scoring.blend import far_share as far_share
