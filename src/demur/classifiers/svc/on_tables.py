"""An SVM on a raw table: its columns are encoded as numbers, and it is measured by nested cross-validation."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from demur._core.errors import Notice
from demur._core.labels import encode_labels, row_weights
from demur._core.threads import thread_map
from demur.audit.detectors import Screening
from demur.audit.scores import screen
from demur.classifiers.svc.noise_aware import NoiseAwareSVC
from demur.classifiers.svc.reject import RejectSVC
from demur.classifiers.table_model import TableModel
from demur.metrics.cautions import Noise, allowing_for_overlap
from demur.metrics.evaluate import evaluate
from demur.metrics.results import COPIED, Evaluation
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table
from demur.scoring.folds import Links, make_splits
from demur.svm.stability import SelectionStability

FOLDS = 5
LEAST_ROWS_PER_CLASS = 2 * FOLDS  # since each fold is split again for tuning
_HALVES = 100
_SHORT_LIST = 50  # features; an exact fit slows with their square, so a longer list is refitted less often
_HALVES_OF_A_LONG_LIST = 20
_log = logging.getLogger("demur")


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSvm:
    """An unfitted SVM with its training rows. `notices` names the columns and rows that give the label away."""

    estimator: RejectSVC | NoiseAwareSVC
    table: pd.DataFrame
    labels: np.ndarray
    given: np.ndarray
    weight: np.ndarray | None
    links: Links
    seed: int
    notices: list[Notice]

    @classmethod
    def prepare(
        cls,
        estimator: RejectSVC | NoiseAwareSVC,
        features: pd.DataFrame,
        labels: np.ndarray,
        *,
        groups: np.ndarray | None,
        weight: np.ndarray | None = None,
        seed: int,
    ) -> Self:
        classes, given = encode_labels(labels, pd.Series(labels).dropna().unique())
        with thread_map(estimator.n_jobs) as run:
            table = as_table(features)
            found = screen(Screening(table=table, given=given, classes=classes, groups=groups, run=run), "table")
        return cls(
            estimator=estimator,
            table=found.table,
            labels=labels,
            given=given,
            weight=None if weight is None else row_weights(weight, len(given)),
            links=found.links,
            seed=seed,
            notices=list(found.notices),
        )

    def fit(self, rows: np.ndarray) -> TableModel:
        """A model of the labelled ones among these rows, with an encoding and a tuning of its own."""
        rows = rows[self.given[rows] >= 0]
        encoder = Encoder.fit(self.table.iloc[rows])
        design = encoder.transform(self.table.iloc[rows]).design
        links = Links.find(self.links.hashes[rows], self.links.clusters[rows])
        splits = make_splits(FOLDS, design, self.given[rows], links, self.seed)[0]
        weight = None if self.weight is None else self.weight[rows]
        model = clone(self.estimator).set_params(cv=splits).fit(design, self.labels[rows], sample_weight=weight)
        model.set_params(cv=FOLDS)  # the splits grow with the rows, and the fitted model does not need them
        return TableModel(model, encoder.kinds, encoder)

    def stability(self, model: TableModel) -> SelectionStability | None:
        """Of a model of all rows, if it selects features."""
        if not isinstance(model.estimator, RejectSVC) or model.encoder is None:
            return None
        rows = np.flatnonzero(self.given >= 0)
        return model.estimator.selection_stability(
            model.encoder.transform(self.table.iloc[rows]).design,
            self.labels[rows],
            sample_weight=None if self.weight is None else self.weight[rows],
            groups=self.links.clusters[rows],
            n_subsamples=_HALVES if len(model.estimator.selected_features_) <= _SHORT_LIST else _HALVES_OF_A_LONG_LIST,
        )

    def cross_validate(self) -> pd.DataFrame:
        """The encoding and all tuning are done anew in each fold. The flip rates are the estimator's throughout."""
        parts = []
        splits = make_splits(FOLDS, self.table, self.given, self.links, self.seed)[0]
        for fold, (train, test) in enumerate(splits, 1):
            _log.info("Cross-validating, fold %s", fold)
            parts.append(self.fit(train).results(self.table.iloc[test]))
        return pd.concat(parts).loc[self.table.index]

    def judge(self, results: pd.DataFrame, labels: np.ndarray, confidence: float) -> Evaluation:
        """The results of `cross_validate`, against these labels."""
        score_of_second_class = results.iloc[:, -1]

        def evaluate_under(noise: Noise) -> Evaluation:
            return evaluate(
                labels,
                results["prediction"],
                scores=np.outer(score_of_second_class, [-1, 1]),
                abstained=results["abstained"],
                noise=noise,
                classes=pd.Series(labels).dropna().unique(),
                average="macro",
                sample_weight=self.weight,
                confidence=confidence,
                random_state=self.seed,
            )

        judged = allowing_for_overlap(evaluate_under, self.estimator.noise)
        # These predictions are known to come from models that did not see their rows.
        return replace(judged, warnings=[notice for notice in judged.warnings if notice.code != COPIED])
