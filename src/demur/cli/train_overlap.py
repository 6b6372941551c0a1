"""Where classes overlap, estimated flip rates are only upper bounds, and correcting by them flatters a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demur.errors import Notice
from demur.metrics.results import Evaluation, Measure
from demur.noise.estimate import NoiseEstimate

_NOT_CORRECTED = Notice(
    "error_not_corrected",
    "Since the classes overlap, the errors to expect are left uncorrected, and their intervals run from no wrong "
    "labels to as many as were estimated. A spot check would narrow them.",
)


def allowing_for_overlap(judge: Callable[[Any], Evaluation], noise: Any) -> Evaluation:
    """`judge(noise)`, unless the classes overlap and no spot check settles it.

    The values then stay uncorrected, and the intervals run from no noise to all that was estimated.
    """
    judged = judge(noise)
    if not isinstance(noise, NoiseEstimate) or noise.check or not any(one.overlaps for one in noise.flips.plateaus):
        return judged
    plain = judge(None)
    by_class = {label: _spanning(each, judged.by_class[label]) for label, each in plain.by_class.items()}
    measures, warnings = _spanning(plain.measures, judged.measures), [*plain.warnings, _NOT_CORRECTED]
    return replace(plain, basis=judged.basis, measures=measures, by_class=by_class, warnings=warnings)


def _spanning(*each: Mapping[str, Measure]) -> dict[str, Measure]:
    """The first one's values, with intervals that hold them all."""
    return {
        name: replace(
            one,
            low=float(np.fmin.reduce([other[name].low for other in each])),
            high=float(np.fmax.reduce([other[name].high for other in each])),
        )
        for name, one in each[0].items()
    }
