"""The work that `evaluate` and `compare` share. It gathers only sums and a bounded sample from the rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from demur._core.errors import Notice
from demur._core.rows import Block
from demur.metrics.bootstrap import Changes, Resampling, resample
from demur.metrics.cautions import SCORES_REVERSED, MisfitTest, range_notices, undefined_notice
from demur.metrics.class_rankings import AREAS
from demur.metrics.intervals import Bootstrapped, exponential_weights
from demur.metrics.results import Measure
from demur.metrics.study import Study, counted, draw_sample
from demur.metrics.totals import MeasureKey, Ratios, Totals
from demur.metrics.truth import ByCheck, typical_weight

_ORDER = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", *AREAS, "answered", "expected_cost")
_NOT_ABOUT_THE_RATES = {"missing_labels", "index_mismatch"}  # an estimate's warnings that are not carried over
_CHANCE_AUC = 0.5


BootstrappedMeasures = dict[MeasureKey, Bootstrapped]
_Draws = dict[MeasureKey, np.ndarray]


class SharedFields(TypedDict):
    """What an evaluation and a comparison have in common."""

    classes: np.ndarray
    rows: int
    pos_label: Any
    average: str
    confidence: float
    basis: str
    random_mistakes: bool
    warnings: list[Notice]
    measures: Mapping[str, Measure]
    by_class: Mapping[Any, Mapping[str, Measure]]


class _Figures(NamedTuple):
    """A `Measure` of arrays: each is a scalar, or has a value for each class."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    uncorrected: np.ndarray

    def measure(self, at: int | tuple[()] = ()) -> Measure:
        return Measure(
            value=float(self.value[at]),
            low=float(self.low[at]),
            high=float(self.high[at]),
            uncorrected=float(self.uncorrected[at]),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Judgement:
    """A study's models, measured and bootstrapped.

    For differences, `disagreement` is the weight of the rows that the two models answer differently.
    """

    study: Study
    sample: Block
    row_weight: float  # of one independent row
    resampling: Resampling
    totals: list[Totals]  # for each model
    bootstrapped: list[BootstrappedMeasures]  # for each model
    misfit: bool  # whether any model refutes the flip rates

    @classmethod
    def of(cls, study: Study) -> Self:
        sample = draw_sample(study)
        row_weight = typical_weight(sample.rows.weight)
        totals = [Totals.gather(study, model, sample.rows) for model in study.models]
        test = MisfitTest(study.truth, row_weight)
        resampling = resample(study, sample)
        return cls(
            study=study,
            sample=sample.rows,
            row_weight=row_weight,
            resampling=resampling,
            totals=totals,
            bootstrapped=_bootstrap(totals, resampling),
            misfit=any(of_model.refute_rates(test) for of_model in totals),
        )

    def measures(self, drawn: BootstrappedMeasures, *, disagreement: float = np.inf) -> dict[str, Measure]:
        """The overall measures. The share answered is left out if no model abstains."""
        overall = _in_order(drawn, by_class=False)
        if not any(totals.given_table[:, -1].any() for totals in self.totals):
            del overall["answered"]
        return {name: self._figures(name, one, disagreement).measure() for name, one in overall.items()}

    def shared_fields(self, drawn: BootstrappedMeasures, *, disagreement: float = np.inf) -> SharedFields:
        """Warnings that the estimate did not already give are also raised."""
        study = self.study
        labels = study.classes.tolist()
        figures = {
            name: self._figures(name, one, disagreement) for name, one in _in_order(drawn, by_class=True).items()
        }
        by_class = {label: {name: one.measure(k) for name, one in figures.items()} for k, label in enumerate(labels)}
        new_notices = list(dict.fromkeys([*study.notices, *self._notices()]))
        for notice in new_notices:
            notice.warn()
        of_estimate = [] if study.truth.estimate is None else study.truth.estimate.warnings
        carried_over = [notice for notice in of_estimate if notice.code not in _NOT_ABOUT_THE_RATES]
        return SharedFields(
            classes=study.classes,
            rows=int(study.rows.total(lambda block: np.array(len(counted(block))))),
            pos_label=None if study.positive is None else labels[study.positive],
            average=study.average,
            confidence=study.confidence,
            basis=study.truth.basis,
            random_mistakes=study.truth.random_mistakes,
            warnings=[*new_notices, *carried_over],
            measures=self.measures(drawn, disagreement=disagreement),
            by_class=by_class,
        )

    def _figures(self, name: str, drawn: Bootstrapped, disagreement: float = np.inf) -> _Figures:
        study = self.study
        uses_labels = name != "answered"
        influence = self.resampling.largest_influence if uses_labels else self.row_weight
        unknown_weight = self.resampling.unknown_weight if uses_labels else 0.0
        exponentials = exponential_weights(drawn.draws, study.seed)
        pseudo_weights = exponentials * influence
        if drawn.is_difference and name not in AREAS:
            if uses_labels and isinstance(study.truth, ByCheck):
                # A wrong belief about a row credits one model where the other deserved it, which counts twice.
                pseudo_weights = 2 * pseudo_weights
            # Labels matter only where the models differ: at most all those rows change sides, and one new row is added.
            pseudo_weights = np.minimum(pseudo_weights, 2 * disagreement + exponentials * self.row_weight)
            unknown_weight = min(unknown_weight, disagreement)
        low, high = drawn.interval(study.confidence, pseudo_weights=pseudo_weights, unknown_weight=unknown_weight)
        if self.misfit or study.truth.overlaps:  # for all we know, there is no noise
            low = np.fmin(low, drawn.uncorrected)
            high = np.fmax(high, drawn.uncorrected)
        unit = study.prices.max() if name == "expected_cost" and study.prices is not None else 1
        return _Figures(
            value=drawn.clipped * unit, low=low * unit, high=high * unit, uncorrected=drawn.uncorrected * unit
        )

    def _notices(self) -> Iterator[Notice]:
        for drawn in self.bootstrapped:
            overall = _in_order(drawn, by_class=False)
            yield from range_notices({name: one.value for name, one in overall.items()}, misfit=self.misfit)
            for name in ("precision", "recall"):
                undefined = drawn[MeasureKey(name, by_class=True)].support <= 0
                if undefined.any():
                    yield undefined_notice(name, self.study.classes[undefined])
            if "roc_auc" in overall and self._figures("roc_auc", overall["roc_auc"]).high < _CHANCE_AUC:
                yield SCORES_REVERSED


def _bootstrap(models: list[Totals], resampling: Resampling) -> list[BootstrappedMeasures]:
    """Each model's measures, all under the same draws."""
    measurers = [totals.after_changes(resampling.rows) for totals in models]
    scenarios = [_measure_draws(measurers, changes) for changes in resampling.scenarios]
    undecided = [_measure_draws(measurers, changes) for changes in resampling.undecided]
    results = []
    for index, totals in enumerate(models):
        uncorrected = totals.uncorrected()
        measures = {}
        for key, corrected in totals.corrected().items():
            measures[key] = Bootstrapped(
                value=corrected.value,
                uncorrected=uncorrected[key].value,
                support=corrected.support,
                scenarios=[by_model[index][key] for by_model in scenarios],
                undecided=[by_model[index][key] for by_model in undecided],
            )
        results.append(measures)
    return results


def _measure_draws(measurers: list[Callable[[np.ndarray], Ratios]], changes: Changes) -> list[_Draws]:
    """For each model, its measures in every draw. Each batch of changes serves all models before the next is made."""
    batches = [[measure(change) for measure in measurers] for change in changes]
    return [_joined(of_model) for of_model in zip(*batches, strict=True)]


def _joined(batches: tuple[Ratios, ...]) -> _Draws:
    return {key: np.concatenate([batch[key].value for batch in batches]) for key in batches[0]}


def _in_order(drawn: BootstrappedMeasures, *, by_class: bool) -> dict[str, Bootstrapped]:
    """The overall measures, or those by class, by name and in the order in which they are shown."""
    keys = [MeasureKey(name, by_class=by_class) for name in _ORDER]
    return {key.name: drawn[key] for key in keys if key in drawn}
