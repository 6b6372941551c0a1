"""Measure the predictions in a file as if its labels were right."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError, listed
from demur._core.validation import check_share
from demur.audit.table_source import EstimateOptions
from demur.classifiers.noise_source import as_declared
from demur.jobs.class_columns import codings_of
from demur.jobs.class_options import stated_noise, stated_prior, trusted_classes
from demur.jobs.job_options import FileOptions, Listener
from demur.jobs.labelled_table import in_terms_of
from demur.jobs.output_files import PageFile
from demur.jobs.predictions_table import PredictionsTable
from demur.jobs.roles import Roles, features_of, tell_readings
from demur.jobs.score_columns import of_other_class
from demur.jobs.tool_exports import as_exported
from demur.jobs.voted_table import VotedTable
from demur.metrics.evaluate import compare, evaluate
from demur.metrics.results import Comparison, Evaluation
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.report.outcomes import EvaluationOutcome, NoiseOrigin
from demur.report.pages.evaluation import evaluation_file_page
from demur.tables.file_source import FileSource
from demur.tables.reading import read_table, stem
from demur.workspace.folder import load_audit

_FROM_OWN_SCORES = NoiseOrigin(
    "scores",
    "The noise was estimated from the model's own scores, which takes its surest answers to be right and can "
    "flatter it.",
)
_log = logging.getLogger("demur")


@dataclass(frozen=True, kw_only=True)
class EvaluateJob:
    """The noise comes from `flip_rates`, from the folder `audit`, or from what `estimate_from` names."""

    file: Path
    roles: Roles
    flip_rates: Sequence[str] = ()
    audit: Path | None = None
    estimate_from: str | None = None
    trusted: Sequence[str] = ()
    random_mistakes: bool | None = None
    positive: str | None = None
    average: str | None = None
    reject_cost: float | None = None
    class_prior: Sequence[str] = ()
    false_positive_rate: float | None = None
    confidence: float
    seed: int
    jobs: int | None = None
    reading: FileOptions = field(default_factory=FileOptions)
    report: Path | None = None

    def run(self, listener: Listener) -> EvaluationOutcome:
        page = PageFile.choose(self.report, Path(f"{stem(self.file)}-evaluation.html"), [self.file])
        self._check_options()
        audited = None if self.audit is None else as_declared(load_audit(self.audit), self.random_mistakes)
        takes_votes = not any(self._not_for_votes.values())
        source, roles = as_exported(self._read(), self.roles, listener, takes_votes=takes_votes)
        if roles.has_votes:
            voted = VotedTable.read(source, roles, [self.file], listener)
            audited = audited or voted.combined(
                None, listener, confidence=self.confidence, seed=self.seed, jobs=self.jobs
            )
            source, _ = voted.labelled(audited, ())
            roles = voted.roles
        classes = None if audited is None else audited.classes.tolist()
        table = PredictionsTable.read(source, roles, listener, classes=classes, positive=self.positive)
        noise, origin = self._noise(table, audited, listener)

        _log.info("Measuring")
        with in_terms_of(table.source):
            judged, compared = self._measure(table, noise)
        about_votes = noise.warnings if isinstance(noise, NoiseEstimate) and origin.source == "votes" else []
        about_measures = [*judged.warnings, *(compared.warnings if compared else ())]
        warnings = list(dict.fromkeys([*table.notices, *about_votes, *about_measures]))
        cells = None
        if _came_from(noise, table):
            cells = table.source.table.frame.drop(columns=table.label_coding.column)
        page.write(
            lambda: evaluation_file_page(
                judged,
                compared=compared,
                noise=noise,
                origin=origin.sentence,
                warnings=warnings,
                title=self.file.name,
                cells=cells,
            ),
            listener,
        )
        return EvaluationOutcome(judged=judged, compared=compared, noise=noise, origin=origin, warnings=warnings)

    @property
    def _estimates(self) -> bool:
        return not self.flip_rates and self.audit is None

    @property
    def _not_for_votes(self) -> dict[str, object]:
        return {
            "--flip-rate": self.flip_rates,
            "--estimate-from": self.estimate_from,
            "--trusted": self.trusted,
            "--random-mistakes": self.random_mistakes,
        }

    def _check_options(self) -> None:
        self.roles.check_votes(self._not_for_votes)
        if self.roles.label is None and not self.roles.votes:
            raise InputError("Name the column of labels (--label COL), or each annotator's (--votes COL).")
        sources = {"--flip-rate": self.flip_rates, "--audit": self.audit, "--estimate-from": self.estimate_from}
        used = [option for option, value in sources.items() if value]
        if len(used) > 1:
            raise InputError(f"{' and '.join(used)} each say where the noise comes from. Choose one.")
        if self.estimate_from not in (None, "columns", "scores"):
            raise InputError(f"--estimate-from must be 'columns' or 'scores', not {self.estimate_from!r}.")
        if self.class_prior and self.roles.against:
            raise InputError(
                "--against compares the models on these rows' own mix of classes. Leave out --class-prior."
            )
        if self.false_positive_rate is not None:
            check_share("--false-positive-rate", self.false_positive_rate)
        if self.flip_rates and self.random_mistakes is False:
            raise InputError("--flip-rate takes mistakes to be random. Leave out --no-random-mistakes.")
        for_estimating = {
            "--trusted": self.trusted,
            "--group": self.roles.group,
            "--true-labels": self.roles.true_labels,
        }
        idle = [option for option, value in for_estimating.items() if value]
        if idle and not self._estimates:
            raise InputError(f"{idle[0]} is for estimating the noise, which {used[0]} supplies. Leave one out.")

    def _read(self) -> FileSource:
        _log.info("Reading %s", self.file)
        needs_features = self._estimates and self.estimate_from != "scores" and not self.roles.has_votes
        table = read_table(
            self.file,
            expect=[*self.roles.named.values(), *self.roles.scores, *self.roles.votes],
            ignore=self.roles.ignore,
            kinds=None if needs_features else {},
            columns=self.reading.column_names,
            encoding=self.reading.encoding,
            sheet=self.reading.sheet,
        )
        return FileSource(table)

    def _noise(
        self, table: PredictionsTable, audited: NoiseEstimate | None, listener: Listener
    ) -> tuple[NoiseModel | NoiseEstimate, NoiseOrigin]:
        if audited is not None and self.audit is None:
            return audited, NoiseOrigin("votes", "The labels and their noise come from the votes alone.")
        if audited is not None:
            rows = "these rows" if _came_from(audited, table) else "other rows or labels, or of these in another order"
            return audited, NoiseOrigin("audit", f"The noise comes from the audit in {self.audit}, which is of {rows}.")
        if self.flip_rates:
            with in_terms_of(table.source):
                stated = stated_noise(self.flip_rates, table.classes, table.labels)
            return stated, NoiseOrigin("flip-rates", "The noise comes from the flip rates given.")

        codings = {"y": table.label_coding, **codings_of(table.source, self.roles, table.classes)}
        trusted = trusted_classes(self.trusted, table.classes)
        options = EstimateOptions(
            trusted_labels=trusted,
            random_mistakes=self.random_mistakes,
            confidence=self.confidence,
            seed=self.seed,
            jobs=self.jobs,
        )
        with in_terms_of(table.source):
            evidence, origin = self._evidence(table, listener)
            return table.source.estimate_from(evidence, codings, options), origin

    def _evidence(self, table: PredictionsTable, listener: Listener) -> tuple[pd.DataFrame | np.ndarray, NoiseOrigin]:
        """What to estimate the noise from: the other columns with the scores, or else the scores alone."""
        features = features_of(table.source, table.uses) if self.estimate_from != "scores" else {}
        features = {name: reading for name, reading in features.items() if reading.kind != "empty"}
        if features:
            tell_readings(features, listener)
            scores = {name: table.source.table.numbers(name) for name in self.roles.scores}
            frame = table.source.table.frame[list(features)].assign(**scores)
            return frame, NoiseOrigin("columns", f"The noise was estimated from the columns {listed(frame.columns)}.")
        if self.estimate_from == "columns":
            raise InputError("No column is left to estimate the noise from. Ignore fewer, or estimate from scores.")
        if table.scores is None or (table.scores.ndim == 1 and len(table.classes) > 2):
            raise InputError(
                "There is nothing to estimate the noise from. Add feature columns or a --score for each class, or "
                "give --audit DIR or a --flip-rate LABEL=RATE for each class."
            )
        is_of_first_class = table.scores.ndim == 1 and table.positive == table.classes[0]
        return of_other_class(table.scores) if is_of_first_class else table.scores, _FROM_OWN_SCORES

    def _measure(
        self, table: PredictionsTable, noise: NoiseModel | NoiseEstimate
    ) -> tuple[Evaluation, Comparison | None]:
        shared: dict[str, Any] = {
            "noise": noise,
            "pos_label": table.positive,
            "average": self.average,
            "sample_weight": table.weight,
            "reject_cost": self.reject_cost,
            "confidence": self.confidence,
            "random_state": self.seed,
        }
        judged = evaluate(
            table.labels,
            table.predicted,
            scores=table.scores,
            abstained=table.abstained,
            class_prior=stated_prior(self.class_prior, table.classes),
            false_positive_rate=self.false_positive_rate,
            **shared,
        )
        if table.rival is None:
            return judged, None
        masks = {"abstained_a": table.abstained, "abstained_b": pd.isna(table.rival)}
        return judged, compare(table.labels, table.predicted, table.rival, **masks, **shared)


def _came_from(noise: NoiseModel | NoiseEstimate, table: PredictionsTable) -> bool:
    if not isinstance(noise, NoiseEstimate):
        return False
    return noise._came_from(noise.classes, pd.Index(table.classes).get_indexer(table.labels))
