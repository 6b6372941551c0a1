"""The work that `evaluate` and `compare` share. It gathers only sums and a bounded sample from the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block
from demur.metrics.arguments import counted
from demur.metrics.intervals import Spread, made_up_rows, spreads
from demur.metrics.misfit import Misfit, typical_weight
from demur.metrics.of_predictions import undefined_notice
from demur.metrics.resampling import Resampling, draw_sample, resample
from demur.metrics.results import Measure
from demur.metrics.study import Study
from demur.metrics.totals import CLASSWISE, RANKING, Totals

_ORDER = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", *RANKING, "answered", "expected_cost")
_NOT_ABOUT_THE_RATES = {"missing_labels", "index_mismatch"}


@dataclass(frozen=True, eq=False)
class Judgement:
    study: Study
    sample: Block
    resampling: Resampling
    totals: list[Totals]
    spreads: list[dict[str, Spread]]
    misfit: Misfit

    @classmethod
    def of(cls, study: Study) -> Self:
        sample = draw_sample(study)
        misfit = Misfit(study.truth, typical_weight(sample.rows.weight))
        totals = [Totals.gather(study, model, sample.rows, misfit) for model in study.models]
        resampling = resample(study, sample)
        return cls(study, sample.rows, resampling, totals, spreads(totals, resampling), misfit)

    def measures(self, each: Mapping[str, Spread], *, differing: float = np.inf) -> dict[str, Measure]:
        """`differing` is, for a difference, the weight of the rows that the two models answer differently."""
        abstains = any(totals.given_table[:, -1].any() for totals in self.totals)
        names = [name for name in _ORDER if name in each and (abstains or name != "answered")]
        return {name: Measure(*self._figures(name, each[name], differing).tolist()) for name in names}

    def fields(self, each: Mapping[str, Spread], *, differing: float = np.inf) -> dict[str, Any]:
        """What an evaluation and a comparison have in common. New warnings are also raised."""
        study, labels = self.study, self.study.classes.tolist()
        names = [name for name in _ORDER if CLASSWISE + name in each]
        figures = {name: self._figures(name, each[CLASSWISE + name], differing).T.tolist() for name in names}
        new = list(dict.fromkeys([*study.notices, *self._notices()]))
        for notice in new:
            notice.warn()
        carried = [] if study.truth.found is None else study.truth.found.warnings
        return {
            "classes": study.classes,
            "rows": int(study.rows.total(lambda block: np.array(len(counted(block))))),
            "pos_label": None if study.positive is None else labels[study.positive],
            "average": study.average,
            "confidence": study.confidence,
            "basis": study.truth.basis,
            "warnings": [*new, *(notice for notice in carried if notice.code not in _NOT_ABOUT_THE_RATES)],
            "measures": self.measures(each, differing=differing),
            "by_class": {label: {name: Measure(*figures[name][k]) for name in names} for k, label in enumerate(labels)},
        }

    def _figures(self, name: str, spread: Spread, differing: float) -> np.ndarray:
        """Value, low, high and uncorrected, on the first axis."""
        study, unit = self.study, typical_weight(self.sample.weight)
        heaviest, unknown = self.resampling.heaviest, self.resampling.unknown
        rows = made_up_rows(len(spread.scenarios[0]), study.seed)
        if name == "answered":  # the labels play no part
            heaviest, unknown = unit, 0.0
        made_up = rows * heaviest
        if spread.least < 0 and name not in RANKING:
            # A wrong belief about a row can favour one model where the other deserved it, but only where they differ.
            twice = 2 if study.truth.basis == "spot-check" and name != "answered" else 1
            made_up, unknown = np.minimum(twice * made_up, 2 * differing + rows * unit), min(unknown, differing)
        figures = np.array([*spread.interval(study.confidence, made_up, unknown), spread.uncorrected])
        if self.misfit.seen or study.truth.overlaps:  # for all we know, there is no noise
            figures[1], figures[2] = np.fmin(figures[1], figures[3]), np.fmax(figures[2], figures[3])
        return figures * (study.prices.max() if name == "expected_cost" and study.prices is not None else 1)

    def _notices(self) -> Iterator[Notice]:
        for each in self.spreads:
            yield from self.misfit.notices({name: each[name].value for name in _ORDER if name in each})
            for name in ("precision", "recall"):
                if (empty := each[CLASSWISE + name].rows <= 0).any():
                    yield undefined_notice(name, self.study.classes[empty])
            if "roc_auc" in each and self._figures("roc_auc", each["roc_auc"], np.inf)[2] < 0.5:
                yield Notice(
                    "scores_reversed",
                    "The scores rank worse than chance. Check that they belong to the positive class, or that their "
                    "columns follow the sorted classes.",
                )
