"""A study's measures with their intervals. It gathers only sums and a bounded sample from the rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.rows import Block
from demur.metrics import confusion
from demur.metrics.bootstrap import Bootstrapped, Changes, Resampling, exponential_weights, resample
from demur.metrics.cautions import SCORES_REVERSED, MisfitTest, range_notices, undefined_notice
from demur.metrics.confusion import Change, Ratio, mean_ratio
from demur.metrics.curves import (
    AREAS,
    BAND_RATES,
    ROC_BAND,
    Areas,
    ClassRanking,
    areas_after_changes,
    class_rankings,
    stacked,
)
from demur.metrics.results import Measure
from demur.metrics.study import OutputColumns, Study, counted, draw_sample
from demur.metrics.truth import ByCheck, typical_weight, unsettled

_ORDER = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", *AREAS, "answered", "expected_cost")
_NOT_ABOUT_THE_RATES = {"missing_labels"}  # an estimate's warnings that are not carried over
_CHANCE_AUC = 0.5


class MeasureKey(NamedTuple):
    name: str
    by_class: bool = False  # whether it has a value for each class, on its last axis


Ratios = dict[MeasureKey, Ratio]  # none is clipped, and the expected cost is in units of the highest price


@dataclass(frozen=True, eq=False, kw_only=True)
class Totals:
    study: Study
    model: OutputColumns
    true_table: np.ndarray  # by true class and action
    given_table: np.ndarray  # by given label and action
    rankings: list[ClassRanking]  # for each scored class

    @classmethod
    def gather(cls, study: Study, model: OutputColumns, sample: Block) -> Self:
        classes = len(study.classes)

        def count(block: Block) -> tuple[np.ndarray, np.ndarray]:
            block = counted(block)
            actions = model.action(block)
            given = confusion.given_table(block.given, actions, block.weight, classes)
            true = confusion.true_table(block, actions, study.truth)
            return given, true

        given_table, true_table = study.rows.total(count)
        rankings = class_rankings(study, model, sample)
        return cls(study=study, model=model, true_table=true_table, given_table=given_table, rankings=rankings)

    def refute_rates(self, test: MisfitTest) -> bool:
        """Whether the corrected table, or any corrected ranking, lands further out of range than chance allows."""
        rankings = zip(self.model.scored, self.rankings, strict=True)
        return test.rejects_table(self.true_table) or any(test.rejects_ranking(one.bins, k) for k, one in rankings)

    def corrected(self) -> Ratios:
        return self._measures(self.true_table, stacked([ranking.corrected for ranking in self.rankings]))

    def uncorrected(self) -> Ratios:
        return self._measures(self.given_table, stacked([ranking.uncorrected for ranking in self.rankings]))

    def after_changes(self, rows: Block) -> Callable[[Change], Ratios]:
        """A function from a change in the weights of these rows to the measures, with draws on their first axis."""
        width, actions = self.true_table.shape
        action = self.model.action(rows)
        areas = areas_after_changes(self.study, self.rankings, self.model, rows) if self.rankings else None

        def measures(change: Change) -> Ratios:
            tables = self.true_table + np.stack([change.sums(k, action, actions) for k in range(width)], axis=1)
            return self._measures(tables, {} if areas is None else areas(change))

        return measures

    def _measures(self, table: np.ndarray, areas: Areas) -> Ratios:
        prior = self.study.class_prior
        if prior is None:
            return self._of_table(table) | self._of_areas(areas, table)
        reweighted = confusion.under_prior(table, prior)
        # A row of the class that gains most weight now moves a measure that many times as far.
        gain = confusion.prior_ratio(table, prior).max(axis=-1)
        of_table = self._of_table(table)
        for key, one in self._of_table(reweighted).items():
            if not self._is_within_classes(key):
                by_draw = np.expand_dims(gain, -1) if key.by_class else gain
                of_table[key] = Ratio(value=one.value, support=one.support / by_draw)
        return of_table | self._of_areas(areas, reweighted)

    def _is_within_classes(self, key: MeasureKey) -> bool:
        """Whether the measure is the same under any class prior."""
        is_plain_recall = key.by_class or self.study.average in ("binary", "macro")
        return key.name == "balanced_accuracy" or (key.name == "recall" and is_plain_recall)

    def _of_table(self, table: np.ndarray) -> Ratios:
        study = self.study
        every_class = np.arange(len(study.classes))
        ratios = {
            MeasureKey("accuracy"): confusion.accuracy(table),
            MeasureKey("balanced_accuracy"): confusion.balanced_accuracy(table),
            MeasureKey("answered"): confusion.answered(table),
        }
        for name in ("precision", "recall", "f1"):
            ratios[MeasureKey(name, by_class=True)] = confusion.averaged(name, table, average=None, chosen=every_class)
            if len(study.chosen):
                ratios[MeasureKey(name)] = confusion.averaged(name, table, average=study.average, chosen=study.chosen)
        if study.prices is not None:
            ratios[MeasureKey("expected_cost")] = confusion.cost(table, study.prices / (study.prices.max() or 1))
        return ratios

    def _of_areas(self, areas: Areas, table: np.ndarray) -> Ratios:
        study = self.study
        scored = list(self.model.scored)
        class_sizes = table.sum(axis=-1)[..., scored] if study.average == "weighted" else None
        ratios = {}
        for name, area in areas.items():
            if len(scored) > 1 or name == ROC_BAND:
                ratios[MeasureKey(name, by_class=True)] = area
            if name == ROC_BAND:
                continue
            if study.positive is not None and (study.average == "binary" or len(scored) == 1):
                column = scored.index(study.positive)
                ratios[MeasureKey(name)] = Ratio(value=area.value[..., column], support=area.support[..., column])
            else:
                ratios[MeasureKey(name)] = mean_ratio(area, class_sizes)
        return ratios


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
    corrected: bool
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

    def roc_bands(self, drawn: BootstrappedMeasures, labels: list[Any]) -> dict[Any, pd.DataFrame]:
        """For the scored classes, which have these labels."""
        key = MeasureKey(ROC_BAND, by_class=True)
        if key not in drawn:
            return {}
        figures = self._figures(ROC_BAND, drawn[key])
        rates = pd.Index(BAND_RATES, name="false_positive_rate")
        by_class = np.transpose(figures)
        return {label: pd.DataFrame(one, rates, figures._fields) for label, one in zip(labels, by_class, strict=True)}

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
        estimate = study.truth.estimate
        of_estimate = [] if estimate is None else estimate.warnings
        if isinstance(study.truth, ByCheck):
            of_estimate = unsettled(of_estimate, estimate)
        carried_over = [notice for notice in of_estimate if notice.code not in _NOT_ABOUT_THE_RATES]
        return SharedFields(
            classes=study.classes,
            rows=int(study.rows.total(lambda block: np.array(len(counted(block))))),
            pos_label=None if study.positive is None else labels[study.positive],
            average=study.average,
            confidence=study.confidence,
            basis=study.truth.basis,
            corrected=study.truth.basis != "given-labels",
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
        if not self.study.truth.is_backed:  # its values are not shown
            yield from range_notices({}, misfit=self.misfit)
            return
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


def _measure_draws(measurers: list[Callable[[Change], Ratios]], changes: Changes) -> list[_Draws]:
    """For each model, its measures in every draw. Each batch of changes serves all models before the next is made."""
    batches = [[measure(change) for measure in measurers] for change in changes]
    return [_joined(of_model) for of_model in zip(*batches, strict=True)]


def _joined(batches: tuple[Ratios, ...]) -> _Draws:
    return {key: np.concatenate([batch[key].value for batch in batches]) for key in batches[0]}


def _in_order(drawn: BootstrappedMeasures, *, by_class: bool) -> dict[str, Bootstrapped]:
    """The overall measures, or those by class, by name and in the order in which they are shown."""
    keys = [MeasureKey(name, by_class=by_class) for name in _ORDER]
    return {key.name: drawn[key] for key in keys if key in drawn}
