"""Where classes overlap, estimated flip rates are only upper bounds, and correcting by them flatters a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from demur._core.errors import Notice
from demur.metrics.results import Evaluation, Measure
from demur.metrics.standing import NOT_CORRECTED
from demur.metrics.truth import Noise
from demur.noise.estimate import NoiseEstimate, findings_of

_LEFT_UNCORRECTED = Notice(
    NOT_CORRECTED,
    "Since the classes overlap, the errors to expect are left uncorrected, and their intervals run from no wrong "
    "labels to as many as were estimated. A spot check would narrow them.",
)


def allowing_for_overlap(evaluate_under: Callable[[Noise], Evaluation], noise: Noise) -> Evaluation:
    """`evaluate_under(noise)`, unless the classes overlap and no spot check settles it.

    The values then stay uncorrected, and the intervals run from no noise to all that was estimated.
    """
    corrected = evaluate_under(noise)
    if not isinstance(noise, NoiseEstimate) or not findings_of(noise).classes_overlap:
        return corrected
    plain = evaluate_under(None)
    return replace(
        plain,
        basis=corrected.basis,
        random_mistakes=corrected.random_mistakes,
        measures=_spanning(plain.measures, corrected.measures),
        by_class={label: _spanning(each, corrected.by_class[label]) for label, each in plain.by_class.items()},
        warnings=list(dict.fromkeys([*corrected.warnings, *plain.warnings, _LEFT_UNCORRECTED])),
    )


def _spanning(plain: Mapping[str, Measure], corrected: Mapping[str, Measure]) -> dict[str, Measure]:
    """The plain values, with intervals that hold both."""
    return {
        name: replace(
            measure,
            low=float(np.fmin(measure.low, corrected[name].low)),
            high=float(np.fmax(measure.high, corrected[name].high)),
        )
        for name, measure in plain.items()
    }
