"""Trains the model of `demur train`, and measures it on rows that it did not see."""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from demur._core.errors import DemurWarning, InputError, Notice, listed
from demur._core.labels import encode_labels
from demur._core.rows import AbsentRows
from demur.audit.leaks import find_leaks, without_leaks
from demur.classifiers.held_out_evaluation import held_out_evaluation
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.classifiers.noise_aware_svc import NoiseAwareSVC
from demur.classifiers.noise_source import cannot_estimate
from demur.classifiers.reject_svc import RejectSVC
from demur.classifiers.table_model import TableModel
from demur.cli.audit_input import AuditInput
from demur.cli.console import log
from demur.cli.train_options import NoiseChoice, RuleChoice
from demur.metrics.evaluation import evaluate
from demur.metrics.overlap import allowing_for_overlap
from demur.metrics.results import Evaluation
from demur.noise.estimate import NoiseEstimate, estimate_on_rows, findings_of
from demur.noise.noise_model import NoiseModel
from demur.scoring.encoder import Encoder
from demur.scoring.features import as_table, row_hashes
from demur.scoring.folds import Links, make_splits

FOLDS = 5
_LEAST_SVM_ROWS = 10  # of each class, since folds are split again for tuning


@dataclass(frozen=True, eq=False)
class Trained:
    """A model, what its rule promises, and how it did on out-of-fold rows."""

    name: str
    model: TableModel
    statement: str
    met: bool
    judged: Evaluation
    noise: NoiseEstimate | NoiseModel | None
    noise_source: str
    notices: list[Notice]

    def to_save(self) -> TableModel:
        """The model without an estimate's per-row results, which predicting does not need."""
        estimator = copy(self.model.estimator)
        for name, found in vars(self.model.estimator).items():
            if isinstance(found, NoiseEstimate):
                setattr(
                    estimator,
                    name,
                    estimate_on_rows(found, AbsentRows(len(findings_of(found).rows), "No rows were saved.")),
                )
        return replace(self.model, estimator=estimator)


@dataclass(frozen=True, eq=False)
class Trainer:
    given: AuditInput
    name: str
    rule: RuleChoice
    noise: NoiseChoice
    confidence: float
    seed: int
    jobs: int | None

    def train(self) -> Trained:
        noise = self.noise.noise(self.classes, self.counts)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DemurWarning)
            trained = self._blend(noise) if self.name == "blend" else self._svm(noise)
        raised = [Notice(one.message.code, str(one.message)) for one in caught if isinstance(one.message, DemurWarning)]
        inherited = noise.warnings if isinstance(noise, NoiseEstimate) else []
        notices = [*self.given.source.notices, *inherited, *trained.notices, *raised, *trained.judged.warnings]
        # A class that gets no answers is the rule's doing, and shows in the figures. More rows would not change it.
        notices = [notice for notice in notices if notice.code not in ("undefined_measure", "missing_labels")]
        if missing := (self.codes < 0).sum():  # an audit's wording promises them a suggested label
            notices.append(Notice("missing_labels", f"{missing:,} rows have no label and are left out."))
        units = {name: unit for name in trained.model.kinds if (unit := self.given.table.readings[name].unit)}
        return replace(trained, model=replace(trained.model, units=units), notices=list(dict.fromkeys(notices)))

    @cached_property
    def codes(self) -> np.ndarray:
        return encode_labels(self.given.y)[1]

    @cached_property
    def classes(self) -> list[str]:
        return encode_labels(self.given.y)[0].tolist()

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0])

    def _blend(self, noise: Any) -> Trained:
        arguments, prior = self.given.arguments, self.rule.prior(self.classes)
        model = NoiseAwareClassifier(
            noise=noise,
            rule=self.rule.rule(self.classes, self.confidence),
            class_prior=prior,
            trusted_labels=arguments["trusted_labels"],
            cv=FOLDS,
            random_state=self.seed,
            n_jobs=self.jobs,
        ).fit(self.given.X, self.given.y, groups=arguments["groups"], true_labels=arguments["true_labels"])
        log.info("Measuring")
        decision = model.decision_
        judged = held_out_evaluation(model, confidence=self.confidence, seed=self.seed)
        table_model, source = TableModel.of(model), self.noise.source
        return Trained(self.name, table_model, decision.statement, decision.met, judged, model.noise_, source, [])

    def _svm(self, noise: Any) -> Trained:
        """The encoding and all tuning are done anew in each fold. The flip rates are found once, on all rows."""
        estimator, statement = self._unfitted_svm()
        table, y, groups = as_table(self.given.X), self.given.y, self.given.arguments["groups"]
        table, notices = without_leaks(table, find_leaks(table, self.codes), may_drop=True)
        if isinstance(noise, str):
            noise = self.given.estimate(method="auto", confidence=self.confidence, seed=self.seed, jobs=self.jobs)
        if isinstance(noise, NoiseEstimate) and not noise.measured.any():
            noise, notices = None, [*notices, cannot_estimate("The scores are no better than chance.")]
        estimator.set_params(noise=noise, random_state=self.seed, n_jobs=self.jobs)
        links = Links.find(row_hashes(table), groups)

        def fitted(rows: np.ndarray) -> TableModel:
            rows = rows[self.codes[rows] >= 0]
            encoder = Encoder.fit(table.iloc[rows])
            design, together = encoder.transform(table.iloc[rows]).design, links.clusters[rows]
            within = Links.find(links.hashes[rows], together)
            splits = make_splits(FOLDS, design, self.codes[rows], within, self.seed)[0]
            model = clone(estimator).set_params(cv=splits).fit(design, y[rows]).set_params(cv=FOLDS)
            return TableModel(model, encoder.kinds, encoder)

        parts = []
        for fold, (train, test) in enumerate(make_splits(FOLDS, table, self.codes, links, self.seed)[0], 1):
            log.info("Cross-validating, fold %s", fold)
            parts.append(fitted(train).results(table.iloc[test]))
        answers = pd.concat(parts).loc[table.index]
        judge = partial(
            evaluate,
            y,
            answers["prediction"],
            scores=np.outer(answers.iloc[:, -1], [-1, 1]),
            abstained=answers["abstained"],
            average="macro",
            confidence=self.confidence,
            random_state=self.seed,
        )
        judged = allowing_for_overlap(lambda under: judge(noise=under), noise)
        log.info("Training on all rows")
        return Trained(self.name, fitted(np.arange(len(y))), statement, True, judged, noise, self.noise.source, notices)

    def _unfitted_svm(self) -> tuple[Any, str]:
        if len(self.classes) > 2:
            raise InputError(f"--model {self.name} is for two classes, not {len(self.classes):,}. Use --model blend.")
        if self.counts.min() < _LEAST_SVM_ROWS:
            raise InputError(
                f"--model {self.name} needs {_LEAST_SVM_ROWS} rows of each class to cross-validate, and "
                f"{listed([self.classes[self.counts.argmin()]])} has {self.counts.min()}. Use --model blend."
            )
        if self.name == "svc":
            return NoiseAwareSVC(), "Aims at the least true error."
        price = self.rule.reject_cost or RejectSVC().reject_cost
        model = RejectSVC(reject_cost=price, error_costs=self.rule.costs(self.classes))
        return model, f"Aims at the least true cost, where abstaining costs {price:g}."
