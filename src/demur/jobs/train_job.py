"""Train a model on a table, measure it on rows that it did not see, and save it."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.labels import encode_labels
from demur._core.rows import AbsentRows
from demur.audit.table_source import EstimateOptions
from demur.classifiers.held_out import Footing
from demur.classifiers.noise_aware import NoiseAwareClassifier, rule_notices, shares_for_use
from demur.classifiers.noise_source import as_declared, usable_noise
from demur.classifiers.svc.noise_aware import NoiseAwareSVC
from demur.classifiers.svc.on_tables import FOLDS, LEAST_ROWS_PER_CLASS, TableSvm
from demur.classifiers.svc.reject import RejectSVC
from demur.classifiers.table_model import TableModel, held_out_evaluation
from demur.jobs.audit_job import random_mistakes_for
from demur.jobs.class_options import trusted_classes
from demur.jobs.job_options import FileOptions, Listener
from demur.jobs.labelled_table import LabelledTable, in_terms_of, read_files, roles_in
from demur.jobs.output_files import PageFile, check_output
from demur.jobs.roles import Roles
from demur.jobs.table_vectors import (
    check_embed,
    picture_folders,
    tell_of_embedding,
    with_located_pictures,
    with_vectors,
)
from demur.jobs.tool_exports import as_exported
from demur.jobs.train_choices import NoiseChoice, RuleChoice
from demur.jobs.voted_table import VotedTable
from demur.metrics.cautions import Noise
from demur.metrics.expected_errors import expected_errors
from demur.metrics.results import Evaluation
from demur.noise.check.plan import estimate_on_rows
from demur.noise.estimate import NoiseEstimate
from demur.persist.archive import save
from demur.pretrained.identity import Choice, Embed
from demur.report.outcomes import TrainingOutcome
from demur.report.pages.evaluation import training_file_page
from demur.tables.file_source import FileSource
from demur.workspace.folder import load_audit

# A model's file keeps its estimate's rows up to this many scores, 16 MB. Predicting does not need them.
MOST_SCORES_SAVED = 2_000_000
_ROWS_LEFT_OUT = (
    "This model was trained on a large table, so its file has the rates of its estimate but not the rows. For the "
    "rows and a spot check, run `demur audit` or estimate_noise on that table."
)
_CASE_CONTROL = (
    "The model is for the files' rows taken together. If the trusted file was collected apart, and new rows will be "
    "like the other file's, add --class-prior unlabelled."
)
_log = logging.getLogger("demur")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Fitted:
    model: TableModel
    statement: str  # what its rule promises
    met: bool
    judged: Evaluation
    noise: Noise
    notices: Sequence[Notice]


@dataclass(frozen=True, kw_only=True)
class TrainJob:
    """`model` is "blend", "svc" or "reject-svm"."""

    files: Sequence[Path]
    out: Path
    roles: Roles
    model: str
    rule: RuleChoice
    noise: NoiseChoice
    random_mistakes: bool | None = None
    embed: Embed = None
    confidence: float
    seed: int
    jobs: int | None = None
    reading: FileOptions = field(default_factory=FileOptions)
    report: Path | None = None

    def run(self, listener: Listener) -> TrainingOutcome:
        return replace(self, roles=roles_in(self.files, self.roles))._run(listener)

    def _run(self, listener: Listener) -> TrainingOutcome:
        self.rule.check(self.model)
        if self.model != "blend" and Choice.of(self.embed):
            raise InputError(f"--embed works with --model blend, and not with {self.model}. Leave out one of the two.")
        check_embed(self.embed, self.files)
        self.noise.check()
        unfit = {
            "--flip-rate": self.noise.flip_rate,
            "--trusted": self.noise.trusted,
            "--random-mistakes": self.random_mistakes,
        }
        self.roles.check_votes(unfit)
        if self.noise.flip_rate and self.random_mistakes is False:
            raise InputError("--flip-rate takes mistakes to be random. Leave out --no-random-mistakes.")
        check_output(self.out, [*self.files, *(self.noise.audit.glob("*.demur") if self.noise.audit else ())])
        page = PageFile.choose(self.report, self.out.with_name(f"{self.out.stem}-report.html"), [*self.files, self.out])
        table = read_files(self.files, self.roles, self.reading)
        table, roles = as_exported(table, self.roles, listener, takes_votes=not any(unfit.values()))
        return replace(self, roles=roles)._train(table, page, listener)

    def _train(self, table: FileSource, page: PageFile, listener: Listener) -> TrainingOutcome:
        if self.roles.has_votes:
            table, labelled, noise = self._from_votes(table, listener)
            labels = table.values(labelled.codings["y"])
        else:
            labelled = LabelledTable.read(table, self.roles, listener, picture_folders(table.table, self.files))
            labels = table.values(labelled.codings["y"])
            noise = as_declared(self.noise.noise(labelled.classes, labels), self.random_mistakes)

        if self.roles.label is None and self.noise.trusted and not self.rule.class_prior:
            listener.note(_CASE_CONTROL)
        if self.model == "blend":
            fitted = self._fit_blend(table, labelled, noise, listener)
        else:
            fitted = self._fit_svm(table, labelled, noise)
        inherited = noise.warnings if isinstance(noise, NoiseEstimate) else []
        warnings = _warnings([*labelled.source.notices, *inherited, *fitted.notices, *fitted.judged.warnings], labels)
        units = table.units(fitted.model.kinds)
        _log.info("Writing %s", self.out)
        save(replace(fitted.model, estimator=_of_bounded_size(fitted.model.estimator), units=units), self.out)

        estimator = fitted.model.estimator
        prior = shares_for_use(estimator) if isinstance(estimator, NoiseAwareClassifier) else None
        cells = None
        if isinstance(fitted.noise, NoiseEstimate) and fitted.noise._came_from(*encode_labels(labels)):
            shown = [name for name in table.readings if name != labelled.source.label]
            cells = with_located_pictures(table.table, shown, labelled.source.picture_folders)
        page.write(
            lambda: training_file_page(
                fitted.judged,
                noise=fitted.noise,
                source=labelled.source,
                warnings=warnings,
                statement=fitted.statement,
                met=fitted.met,
                other_mix=prior is not None,
                cells=cells,
            ),
            listener,
        )
        return TrainingOutcome(
            out=self.out,
            model_name=self.model,
            columns=fitted.model.kinds,
            statement=fitted.statement,
            met=fitted.met,
            decision=estimator.decision_ if isinstance(estimator, NoiseAwareClassifier) else None,
            judged=fitted.judged,
            expected=expected_errors(fitted.judged, prior),
            noise=fitted.noise,
            noise_source=self._noise_source,
            warnings=warnings,
        )

    def _from_votes(self, table: FileSource, listener: Listener) -> tuple[FileSource, LabelledTable, Any]:
        """The labels are an audit's, or else from the votes alone, so that they cannot flatter the held-out error."""
        voted = VotedTable.read(table, self.roles, self.files, listener)
        features = voted.features(listener)
        if not features:
            raise InputError(f"{table.name} has no column left as a feature. Add some that describe the items.")
        if self.noise.audit is None:
            found = voted.combined(None, listener, confidence=self.confidence, seed=self.seed, jobs=self.jobs)
        else:
            found = load_audit(self.noise.audit)
        return *voted.labelled(found, features), None if self.noise.trust_labels else found

    @property
    def _noise_source(self) -> str:
        return "votes" if self.roles.has_votes and self.noise.source == "columns" else self.noise.source

    @property
    def _random_mistakes(self) -> bool | None:
        """For an estimate that is made here. An audit has its own setting, which only the option overrides."""
        return (
            None if self.noise.audit or self.roles.has_votes else random_mistakes_for(self.roles, self.random_mistakes)
        )

    def _fit_blend(self, table: FileSource, labelled: LabelledTable, noise: Any, listener: Listener) -> _Fitted:
        tell_of_embedding(table.table, labelled.features, self.embed, listener)
        model = NoiseAwareClassifier(
            noise=noise,
            rule=self.rule.rule(labelled.classes, self.confidence),
            class_prior=self.rule.prior(labelled.classes),
            trusted_labels=trusted_classes(self.noise.trusted, labelled.classes),
            random_mistakes=self._random_mistakes,
            embed=self.embed,
            cv=FOLDS,
            random_state=self.seed,
            n_jobs=self.jobs,
        )
        per_row = {name: table.values(coding) for name, coding in labelled.codings.items()}
        with in_terms_of(table):
            pictures = labelled.source.picture_folders
            features = with_located_pictures(table.table, labelled.features, pictures)
            if Choice.of(self.embed):
                features = with_vectors(features, pictures, self.embed, self.jobs, listener)
            model.fit(features, **per_row)
        _log.info("Measuring")
        decision = model.decision_
        return _Fitted(
            model=TableModel.of(model),
            statement=decision.statement,
            met=decision.met,
            judged=held_out_evaluation(model, confidence=self.confidence, seed=self.seed),
            noise=model.noise_,
            notices=[*model.warnings_, *rule_notices(model)],
        )

    def _fit_svm(self, table: FileSource, labelled: LabelledTable, noise: Any) -> _Fitted:
        per_row = {name: table.values(coding) for name, coding in labelled.codings.items()}
        estimator = self._unfitted_svm(labelled.classes, per_row["y"])
        notices = []
        if isinstance(noise, str):
            trusted = trusted_classes(self.noise.trusted, labelled.classes)
            options = EstimateOptions(
                trusted_labels=trusted,
                random_mistakes=self._random_mistakes,
                confidence=self.confidence,
                seed=self.seed,
                jobs=self.jobs,
            )
            with in_terms_of(table):
                noise = table.estimate(labelled.features, labelled.codings, options)
            notices = noise.warnings
        noise, about_noise = usable_noise(noise)
        estimator.set_params(noise=noise, random_state=self.seed, n_jobs=self.jobs)

        features = table.table.frame[labelled.features]
        with in_terms_of(table):
            svm = TableSvm.prepare(
                estimator,
                features,
                per_row["y"],
                groups=per_row.get("groups"),
                weight=per_row.get("sample_weight"),
                seed=self.seed,
            )
        judged = svm.cross_validate(self.confidence)
        _log.info("Training on all rows")
        model = svm.fit(np.arange(len(features)))
        notices = [*svm.notices, *about_noise, *notices, *model.estimator.warnings_]
        if isinstance(model.estimator, RejectSVC) and not model.estimator.converged_:
            message = "The linear program was not solved exactly, so the model may not be the best. Cap extreme values."
            notices.append(Notice("not_converged", message))
        price = estimator.reject_cost if isinstance(estimator, RejectSVC) else None
        statement = Footing.of(noise).least_cost(reject_cost=price, has_costs=False)
        return _Fitted(model=model, statement=statement, met=True, judged=judged, noise=noise, notices=notices)

    def _unfitted_svm(self, classes: list[str], labels: np.ndarray) -> RejectSVC | NoiseAwareSVC:
        if len(classes) > 2:
            raise InputError(f"--model {self.model} is for two classes, not {len(classes):,}. Use --model blend.")
        counts = pd.Series(labels).value_counts()
        if counts.min() < LEAST_ROWS_PER_CLASS:
            raise InputError(
                f"--model {self.model} needs {LEAST_ROWS_PER_CLASS} rows of each class to cross-validate, and "
                f"{listed([counts.idxmin()])} has {counts.min()}. Use --model blend."
            )
        if self.model == "svc":
            return NoiseAwareSVC()
        price = self.rule.reject_cost or RejectSVC().reject_cost
        return RejectSVC(reject_cost=price, error_costs=self.rule.costs(classes))


def _warnings(notices: Sequence[Notice], labels: np.ndarray) -> list[Notice]:
    # A class that gets no answers is the rule's doing, and shows in the figures. More rows would not change it.
    # An audit's wording on missing labels promises them a suggested label, which training does not give.
    kept = [notice for notice in notices if notice.code not in ("undefined_measure", "missing_labels")]
    missing = pd.isna(labels).sum()
    if missing:
        kept.append(Notice("missing_labels", f"{missing:,} rows have no label and are left out."))
    return list(dict.fromkeys(kept))


def _of_bounded_size(estimator: Any) -> Any:
    """A copy whose estimate, if it has very many rows, says that it has left them out."""
    estimator = copy(estimator)
    estimator.noise = _without_many_rows(estimator.noise)
    estimator.noise_ = _without_many_rows(estimator.noise_)
    return estimator


def _without_many_rows(noise: Any) -> Any:
    if not isinstance(noise, NoiseEstimate):
        return noise
    rows = len(noise._rows)
    if rows * len(noise.classes) <= MOST_SCORES_SAVED:
        return noise
    return estimate_on_rows(noise, AbsentRows(rows, _ROWS_LEFT_OUT))
