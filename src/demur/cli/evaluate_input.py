"""From the file and options of `demur evaluate` to labels, predictions and noise."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from demur._core.cells.kinds import as_text
from demur._core.cells.spellings import fold, match_answers, match_label, match_labels, nearest, not_an_answer
from demur._core.errors import InputError, Notice, listed
from demur._core.labels import encode_labels
from demur.audit.entry_points import estimate_noise, estimate_noise_from_scores
from demur.cli.console import log, show_readings, tell
from demur.cli.score_columns import class_in, read_score_columns
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel
from demur.store.audit_folder import load_audit
from demur.tables.reading import Table, read_table

_NEGATIVE_THEN_POSITIVE = (["0", "1"], ["-1", "1"], ["false", "true"])
_OPTIONS = {"pos_label": "--positive", "reject_cost": "--reject-cost", "sample_weight": "--weight"}


@dataclass(frozen=True)
class Columns:
    """The columns that the options name. All others are features."""

    label: str
    prediction: str
    against: str | None
    abstained: str | None
    weight: str | None
    group: str | None
    true_labels: str | None
    scores: Sequence[str]
    ignore: Sequence[str]

    @property
    def named(self) -> list[str]:
        single = [self.label, self.prediction, self.against, self.abstained, self.weight, self.group, self.true_labels]
        return [name for name in (*single, *self.scores) if name is not None]


@dataclass(frozen=True)
class NoiseOptions:
    flip_rates: Sequence[str]
    audit: Path | None
    estimate_from: str | None
    trusted: Sequence[str]

    @property
    def estimates(self) -> bool:
        return not self.flip_rates and self.audit is None

    def check(self, columns: Columns) -> None:
        sources = {"--flip-rate": self.flip_rates, "--audit": self.audit, "--estimate-from": self.estimate_from}
        if len(used := [option for option, value in sources.items() if value]) > 1:
            raise InputError(f"{' and '.join(used)} each say where the noise comes from. Choose one.")
        if self.estimate_from not in (None, "columns", "scores"):
            raise InputError(f"--estimate-from must be 'columns' or 'scores', not {self.estimate_from!r}.")
        others = {"--trusted": self.trusted, "--group": columns.group, "--true-labels": columns.true_labels}
        if not self.estimates and (idle := [option for option, value in others.items() if value]):
            raise InputError(f"{idle[0]} is for estimating the noise, which {used[0]} supplies. Leave one out.")


@dataclass(frozen=True)
class Origin:
    """Where the noise came from: a stable word, and a sentence."""

    source: str
    sentence: str


@dataclass(frozen=True, eq=False)
class JudgedFile:
    table: Table
    columns: Columns
    options: NoiseOptions
    audited: NoiseEstimate | None
    classes: list[str]
    y: np.ndarray
    positive: str | None
    notices: list[Notice]

    @classmethod
    def read(
        cls,
        file: Path,
        columns: Columns,
        options: NoiseOptions,
        *,
        positive: str | None,
        encoding: str | None,
        sheet: str | None,
    ) -> Self:
        options.check(columns)
        audited = None if options.audit is None else load_audit(options.audit)
        log.info("Reading %s", file)
        kinds: Any = None if options.estimates and options.estimate_from != "scores" else {}
        table = read_table(
            file, expect=columns.named, ignore=columns.ignore, kinds=kinds, encoding=encoding, sheet=sheet
        )
        named = pd.Index(map(table.column, columns.named))
        if named.has_duplicates:
            raise InputError(f"The column {named[named.duplicated()][0]!r} is given to two options. Choose one.")
        y, notices = table.labels(columns.label)
        if audited is not None:
            classes = audited.classes.tolist()
            y = _matched(table, columns.label, classes, "one of the audit's classes")
        else:
            try:
                classes = encode_labels(y)[0].tolist()
            except InputError as error:
                raise InputError(f"{table.name}, column {columns.label!r}: {error}") from error
        return cls(
            table, columns, options, audited, classes, y, positive_class(positive, classes), table.notices + notices
        )

    @cached_property
    def predicted(self) -> np.ndarray:
        return _matched(self.table, self.columns.prediction, self.classes, "one of the labels")

    @cached_property
    def abstained(self) -> np.ndarray:
        if self.columns.abstained is None:
            return pd.isna(self.predicted)
        words = _matched(self.table, self.columns.abstained, ["true", "false", "1", "0", "yes", "no"], "true or false")
        return pd.isna(self.predicted) | pd.Series(words).isin(["true", "1", "yes"]).to_numpy()

    @cached_property
    def rival(self) -> np.ndarray | None:
        name = self.columns.against
        return None if name is None else _matched(self.table, name, self.classes, "one of the labels")

    @property
    def rival_abstained(self) -> np.ndarray:
        return pd.isna(self.rival)

    @cached_property
    def weight(self) -> np.ndarray | None:
        return None if self.columns.weight is None else self.table.numbers(self.columns.weight)

    @cached_property
    def scores(self) -> np.ndarray | None:
        """A column for each class, or the positive class's score."""
        names = self.columns.scores
        if len(names) > 1 and len(names) != len(self.classes):
            raise InputError(f"Give --score once, or once for each of the classes {listed(self.classes)}.")
        if len(names) != 1:
            return read_score_columns(self.table, names, self.classes) if names else None
        if self.positive is None:
            raise InputError(f"One --score needs --positive, to say which of {listed(self.classes)} it is for.")
        owner = class_in(names[0], self.classes) or self.positive
        if owner != self.positive and len(self.classes) > 2:
            raise InputError(f"The column {names[0]!r} is named for {owner!r}, but --positive is {self.positive!r}.")
        tell(f"Read as scores: {names[0]!r} for {owner!r}")
        column = self.table.numbers(names[0])
        return column if owner == self.positive else _reversed(column)

    @contextmanager
    def in_its_terms(self) -> Iterator[None]:
        """Errors speak of the file, its rows and the options. The columns are read first, so that those come early."""
        _ = self.abstained, self.rival, self.weight, self.scores
        try:
            yield
        except InputError as error:
            message = re.sub(r"position ([\d,]*\d)", lambda at: f"row {int(at[1].replace(',', '')) + 1}", str(error))
            message = re.sub(rf"(?<!')\b({'|'.join(_OPTIONS)})\b", lambda name: _OPTIONS[name[1]], message)
            raise InputError(f"{self.table.name}: {message}") from error

    def noise(self, *, confidence: float, seed: int, jobs: int | None) -> tuple[NoiseModel | NoiseEstimate, Origin]:
        if self.audited is not None:
            same = findings_of(self.audited).came_from(self.audited.classes, pd.Index(self.classes).get_indexer(self.y))
            whose = "which is of these rows" if same else "which is of other rows, or of these in another order"
            return self.audited, Origin("audit", f"The noise comes from the audit in {self.options.audit}, {whose}.")
        if self.options.flip_rates:
            return self._stated(), Origin("flip-rates", "The noise comes from the flip rates given.")
        arguments: dict[str, Any] = self._estimating() | {"confidence": confidence, "random_state": seed}
        if features := self._features():
            show_readings({name: self.table.readings[name] for name in features})
            X = self.table.frame[features].assign(**{name: self.table.numbers(name) for name in self.columns.scores})
            origin = Origin("columns", f"The noise was estimated from the columns {listed(X.columns)}.")
            return estimate_noise(X, self.y, n_jobs=jobs, **arguments), origin
        sentence = (
            "The noise was estimated from the model's own scores, which takes its surest answers to be right and can "
            "flatter it."
        )
        return estimate_noise_from_scores(self._scores_by_class(), self.y, **arguments), Origin("scores", sentence)

    def _features(self) -> list[str]:
        if self.options.estimate_from == "scores":
            return []
        taken = set(map(self.table.column, [*self.columns.named, *self.columns.ignore]))
        features = [name for name, one in self.table.readings.items() if name not in taken and one.kind != "empty"]
        if not features and self.options.estimate_from == "columns":
            raise InputError("No column is left to estimate the noise from. Ignore fewer, or estimate from scores.")
        return features

    def _scores_by_class(self) -> np.ndarray:
        if self.scores is None or (self.scores.ndim == 1 and len(self.classes) > 2):
            raise InputError(
                "There is nothing to estimate the noise from. Add feature columns or a --score for each class, or "
                "give --audit DIR or a --flip-rate LABEL=RATE for each class."
            )
        return _reversed(self.scores) if self.scores.ndim == 1 and self.positive == self.classes[0] else self.scores

    def _estimating(self) -> dict[str, Any]:
        trusted = [match_label(name, self.classes, source="--trusted") for name in self.options.trusted]
        arguments: dict[str, Any] = {"trusted_labels": trusted, "sample_weight": self.weight}
        if self.columns.group is not None:
            arguments["groups"] = [as_text(cell).strip() or None for cell in self.table.cells_of(self.columns.group)]
        if (name := self.columns.true_labels) is not None:
            cells = self.table.cells_of(name)
            arguments["true_labels"], unknown = match_answers(cells, self.classes)
            if unknown.any():
                where = f"column {name!r} in row {unknown.argmax() + 1}"
                raise InputError(not_an_answer(where, cells.iloc[unknown.argmax()], self.classes))
        return arguments

    def _stated(self) -> NoiseModel:
        rates = {}
        for text in self.options.flip_rates:
            name, _, number = text.rpartition("=")
            rate = pd.to_numeric(number.strip(), errors="coerce")
            if not name or not 0 <= rate < 1:
                raise InputError(f"--flip-rate takes LABEL=RATE with a rate from 0 to below 1, not {text!r}.")
            rates[match_label(name, self.classes, source="The label of --flip-rate")] = float(rate)
        if not len(rates) == len(self.options.flip_rates) == len(self.classes):
            raise InputError(f"Give one --flip-rate for each of {listed(self.classes)}, with 0 if it is never wrong.")
        return NoiseModel.from_flip_rates(rates)


def _matched(table: Table, name: str, classes: list[str], wanted: str) -> np.ndarray:
    """The class in each cell, or None where it is empty."""
    cells = table.cells_of(name)
    matched, unknown = match_labels(cells, classes)
    if unknown.any():
        cell = as_text(cells.iloc[unknown.argmax()])
        raise InputError(
            f"{table.name}: column {name!r} has {cell!r} in row {unknown.argmax() + 1}, which is not {wanted} "
            f"({listed(classes)}). Did you mean {nearest(cell, classes)!r}?"
        )
    return matched


def positive_class(typed: str | None, classes: list[str]) -> str | None:
    if typed is not None:
        return match_label(typed, classes, source="--positive")
    ordered = sorted(classes, key=fold)
    return ordered[1] if list(map(fold, ordered)) in _NEGATIVE_THEN_POSITIVE else None


def _reversed(scores: np.ndarray) -> np.ndarray:
    """The other class's score."""
    return 1 - scores if ((scores >= 0) & (scores <= 1)).all() else -scores
