"""One model's sums over all rows, and the measures that follow from them and from changes to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from demur._core.rows import Block
from demur.metrics import confusion
from demur.metrics.cautions import MisfitTest
from demur.metrics.class_rankings import Areas, ClassRanking, areas_after_changes, class_rankings, stacked
from demur.metrics.confusion import Ratio, mean_ratio
from demur.metrics.study import OutputColumns, Study, counted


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

    def after_changes(self, rows: Block) -> Callable[[np.ndarray], Ratios]:
        """A function from changes (rows, true classes, draws) to the measures, with draws on their first axis."""
        width, actions = self.true_table.shape
        sum_by_action = confusion.indicator_matrix(self.model.action(rows), actions)
        areas = areas_after_changes(self.study, self.rankings, self.model, rows, width=width) if self.rankings else None

        def measures(change: np.ndarray) -> Ratios:
            by_action = sum_by_action @ change.reshape(len(rows), -1)
            tables = self.true_table + by_action.reshape(actions, width, -1).T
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
            if len(scored) > 1:
                ratios[MeasureKey(name, by_class=True)] = area
            if study.positive is not None and (study.average == "binary" or len(scored) == 1):
                column = scored.index(study.positive)
                ratios[MeasureKey(name)] = Ratio(value=area.value[..., column], support=area.support[..., column])
            else:
                ratios[MeasureKey(name)] = mean_ratio(area, class_sizes)
        return ratios
