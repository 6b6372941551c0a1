"""A table of given labels beside a model's predictions, as `evaluate` takes it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur.audit.table_source import Coding
from demur.jobs.class_columns import known_classes, read_classes
from demur.jobs.class_options import positive_class
from demur.jobs.job_options import Listener
from demur.jobs.roles import Roles
from demur.jobs.score_columns import score_of_positive, scores_by_class
from demur.tables.file_source import FileSource

_YES = ["true", "1", "yes"]
_NO = ["false", "0", "no"]


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionsTable:
    """Labels and predictions are class names, or None where the cell is empty."""

    source: FileSource
    uses: dict[str, str]
    classes: list[str]
    positive: str | None
    label_coding: Coding
    labels: np.ndarray
    predicted: np.ndarray
    abstained: np.ndarray
    rival: np.ndarray | None  # a second model's predictions
    scores: np.ndarray | None  # a column for each class, or the positive class's score
    weight: np.ndarray | None
    notices: list[Notice]

    @classmethod
    def read(
        cls, source: FileSource, roles: Roles, listener: Listener, *, classes: list[str] | None, positive: str | None
    ) -> Self:
        """`classes` are those of an audit, which the labels must then be among."""
        assert roles.label is not None
        assert roles.prediction is not None
        uses = roles.uses(source)
        if classes is None:
            classes, label_coding, label_notices = read_classes(source, source.column(roles.label))
        else:
            label_coding = known_classes(source, roles.label, classes, wanted="one of the audit's classes")
            label_notices = []
        positive = positive_class(positive, classes)

        predicted = _predictions(source, roles.prediction, classes)
        abstained = pd.isna(predicted)
        if roles.abstained is not None:
            words = source.values(known_classes(source, roles.abstained, [*_YES, *_NO], wanted="true or false"))
            abstained |= pd.Series(words).isin(_YES).to_numpy()
        return cls(
            source=source,
            uses=uses,
            classes=classes,
            positive=positive,
            label_coding=label_coding,
            labels=source.values(label_coding),
            predicted=predicted,
            abstained=abstained,
            rival=None if roles.against is None else _predictions(source, roles.against, classes),
            weight=None if roles.weight is None else source.table.numbers(roles.weight),
            scores=_scores(source, roles, classes, positive, listener),
            notices=[*source.notices, *label_notices],
        )


def _predictions(source: FileSource, name: str, classes: list[str]) -> np.ndarray:
    return source.values(known_classes(source, name, classes, wanted="one of the labels"))


def _scores(
    source: FileSource, roles: Roles, classes: list[str], positive: str | None, listener: Listener
) -> np.ndarray | None:
    if not roles.scores:
        return None
    if len(roles.scores) == len(classes):
        return scores_by_class(source.table, roles.scores, classes, listener)
    if len(roles.scores) > 1:
        raise InputError(f"Give --score once, or once for each of the classes {listed(classes)}.")
    if positive is None:
        raise InputError(f"One --score needs --positive, to say which of {listed(classes)} it is for.")
    return score_of_positive(source.table, roles.scores[0], classes, positive, listener)
