"""The curves of an audit's own out-of-fold scores, corrected by the audit's estimate."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur._core.errors import DemurWarning, Notice
from demur._core.rows import Block
from demur.metrics.cautions import MisfitTest, range_notices
from demur.metrics.evaluate import evaluate_study
from demur.metrics.results import Curve, Measure, standing
from demur.metrics.risk_coverage import risk_coverage_curve
from demur.metrics.standing import standing_of
from demur.metrics.study import OutputColumns, Study, draw_sample, study_of
from demur.metrics.totals import Totals
from demur.metrics.truth import typical_weight
from demur.noise.estimate import NoiseEstimate

# Of more classes, ranking them all and drawing intervals would take many times as long as the rest of a page.
_MOST_CLASSES_EVALUATED = 12
# An evaluation's other warnings are about measures that are left out here.
_WARNINGS_OF_CURVES = {"noise_misfit", "out_of_range", "uncorrected_class"}


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnScoreCurves:
    """`roc_curves` and `areas` go by class. Of two classes they hold one: the positive, or else the rarer.

    With `by_flip_rate` they hold the classes with the highest, a middling and the lowest flip rate, in that order, and
    the areas have no interval.
    """

    corrected: bool
    legend: str  # names a corrected curve
    by_flip_rate: bool
    roc_curves: Mapping[Any, Curve]
    areas: Mapping[Any, Measure]
    abstention_curve: Curve | None
    warnings: Sequence[Notice]


def own_score_curves(found: NoiseEstimate) -> OwnScoreCurves:
    """Judge the scores that `found` was read from, as a model that answers with the highest. Raises no warning."""
    size = len(found.classes)
    noise = found if found._has_figures else None
    model = _OwnScores("", tuple(range(size)))
    study = study_of(found.classes, found._rows, model, noise, same_rows=True)
    if size <= _MOST_CLASSES_EVALUATED:
        return _of_all(study)
    highest_first = np.argsort(-found.flip_rates, kind="stable")
    return _of_some(study, highest_first[[0, size // 2, -1]].tolist())


@dataclass(frozen=True, eq=False)
class _OwnScores(OutputColumns):
    """The rows' out-of-fold scores, as a model that answers with the highest."""

    def predicted(self, block: Block) -> np.ndarray:
        return block.scores.argmax(axis=1)

    def action(self, block: Block) -> np.ndarray:
        return self.predicted(block)

    def scores(self, block: Block) -> np.ndarray:
        return block.scores if len(self.scored) == block.scores.shape[1] else block.scores[:, self.scored]


def _of_all(study: Study) -> OwnScoreCurves:
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # they stay on the result
        judged = evaluate_study(study)
    labels = judged.classes.tolist()
    if len(labels) == 2:  # each curve is the other's mirror image
        rarer = labels[judged.confusion.counts.sum(axis=1).argmin()]
        labels = [rarer if judged.pos_label is None else judged.pos_label]
    return OwnScoreCurves(
        corrected=judged.basis != "given-labels",
        legend=standing(judged).legend,
        by_flip_rate=False,
        roc_curves={label: judged.roc_curves[label] for label in labels},
        areas={label: judged.by_class[label].get("roc_auc") or judged.measures["roc_auc"] for label in labels},
        abstention_curve=judged.abstention_curve,
        warnings=[notice for notice in judged.warnings if notice.code in _WARNINGS_OF_CURVES],
    )


def _of_some(study: Study, chosen: list[int]) -> OwnScoreCurves:
    sample = draw_sample(study).rows
    totals = Totals.gather(study, _OwnScores("", tuple(chosen)), sample)
    misfit = totals.refute_rates(MisfitTest(study.truth, typical_weight(sample.weight)))
    notices = [*study.notices, *range_notices({}, misfit=misfit)]
    curves = {}
    areas = {}
    for label, ranking in zip(study.classes[chosen].tolist(), totals.rankings, strict=True):
        area = float(np.clip(ranking.corrected["roc_auc"].value, 0, 1))
        uncorrected = float(np.clip(ranking.uncorrected["roc_auc"].value, 0, 1))
        curves[label] = ranking.roc
        areas[label] = Measure(value=area, low=area, high=area, uncorrected=uncorrected)
    return OwnScoreCurves(
        corrected=study.truth.basis != "given-labels",
        legend=standing_of(study.truth.basis, notices, random_mistakes=study.truth.random_mistakes).legend,
        by_flip_rate=True,
        roc_curves=curves,
        areas=areas,
        abstention_curve=risk_coverage_curve(study, study.models[0], sample),
        warnings=notices,
    )
