"""Its contents are in `problem`."""

from demur.svm.problem import DoubleHinge as DoubleHinge
