"""What is to be measured, on which rows. It holds `Rows`, so the work does not depend on where they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.errors import InputError, Notice, check_share, listed
from demur.labels import index_notices, per_row, positive_code
from demur.metrics.inputs import obvious_positive, read_answers, read_labels, read_scores
from demur.metrics.of_predictions import AVERAGES, price_table
from demur.metrics.truth import Truth
from demur.noise.model import PerClass
from demur.noise.rows import Block, Rows
from demur.on_dask import is_dask
from demur.seeds import as_seed


@dataclass(frozen=True, eq=False)
class Model:
    """Where one model's output is in the rows' `extra`.

    "predicted" and "action" hold codes, and "score" a column for each of the `scored` classes.
    """

    suffix: str
    scored: tuple[int, ...]

    def column(self, name: str, block: Block) -> np.ndarray:
        return block.extra[name + self.suffix]


@dataclass(frozen=True, eq=False)
class Study:
    classes: np.ndarray
    rows: Rows
    truth: Truth
    models: tuple[Model, ...]
    positive: int | None
    average: str
    prices: np.ndarray | None
    confidence: float
    seed: int
    notices: tuple[Notice, ...]

    def __post_init__(self) -> None:
        if not 0.5 <= check_share("confidence", self.confidence) <= 0.999:
            raise InputError(f"confidence must be from 0.5 to 0.999, not {self.confidence!r}.")

    @property
    def chosen(self) -> np.ndarray:
        """The classes that precision, recall and F1 speak of."""
        if self.average != "binary":
            return np.arange(len(self.classes))
        return np.array([] if self.positive is None else [self.positive], dtype=int)


def read_study(
    y_true: Any,
    outputs: Mapping[str, tuple[Any, Any, Any]],
    *,
    noise: Any,
    pos_label: Any,
    average: str | None,
    sample_weight: Any,
    reject_cost: float | None,
    error_costs: PerClass | None,
    confidence: float,
    random_state: Any,
) -> Study:
    """From arrays. `outputs` has each model's predictions, scores and abstentions, by the suffix of their names."""
    if is_dask(y_true, *(values for output in outputs.values() for values in output)):
        from demur.distributed.study import study_on_dask

        focus = {"pos_label": pos_label, "average": average, "reject_cost": reject_cost, "error_costs": error_costs}
        return study_on_dask(
            y_true, outputs, noise, sample_weight, confidence=confidence, random_state=random_state, **focus
        )
    predictions = [per_row(f"y_pred{suffix}", output[0]) for suffix, output in outputs.items()]
    labels = read_labels(y_true, noise, sample_weight, also=predictions).with_positive(pos_label)
    classes = labels.classes
    positive, average = focus_of(classes, pos_label, average)
    columns, models, arguments = {}, [], {"y_true": y_true, "sample_weight": sample_weight}
    for suffix, (y_pred, scores, abstained) in outputs.items():
        names = f"y_pred{suffix}", f"abstained{suffix}"
        arguments |= {names[0]: y_pred, f"scores{suffix}": scores, names[1]: abstained}
        columns[f"predicted{suffix}"], columns[f"action{suffix}"] = read_answers(y_pred, abstained, labels, names)
        scored: tuple[int, ...] = ()
        if scores is not None:
            columns[f"score{suffix}"] = values = read_scores(f"scores{suffix}", scores, classes, len(labels.rows))
            scored = scored_classes(f"scores{suffix}", values.shape[1], classes, positive, average)
        models.append(Model(suffix, scored))
    prices = None
    if reject_cost is not None or error_costs is not None:
        abstains = any((columns[f"action{suffix}"] == len(classes)).any() for suffix in outputs)
        prices = price_table(classes, reject_cost, error_costs, abstains=abstains)
    rows, notices = labels.rows.attach(**columns), (*labels.notices, *index_notices(arguments))
    seed = as_seed(random_state)
    return Study(classes, rows, labels.truth, tuple(models), positive, average, prices, confidence, seed, notices)


def focus_of(classes: np.ndarray, pos_label: Any, average: str | None) -> tuple[int | None, str]:
    """The positive class, if there is one, and the average."""
    if average not in AVERAGES:
        raise InputError(f"average must be one of {listed(AVERAGES)}, not {average!r}.")
    if len(classes) < 2:
        raise InputError(f"The labels and predictions hold only the class {listed(classes)}. Two or more are needed.")
    if pos_label is not None or average == "binary":
        return positive_code(classes, pos_label), average or "binary"
    return obvious_positive(classes), average or ("binary" if len(classes) == 2 else "macro")


def scored_classes(name: str, width: int, classes: np.ndarray, positive: int | None, average: str) -> tuple[int, ...]:
    if positive is None and (width == 1 or average == "binary"):
        raise InputError(
            f"{name} needs pos_label, to say which of {listed(classes)} is the positive class, or a column for each "
            "class and an average."
        )
    if width == 1 and len(classes) > 2 and average != "binary":
        raise InputError(f"A {average} average needs {name} with a column for each of {listed(classes)}.")
    return (positive,) if width == 1 and positive is not None else tuple(range(width))
