"""What is to be measured, on which rows. It holds `Rows`, so the work does not depend on where they are."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.errors import Argument, InputError, Notice, listed
from demur._core.labels import index_notices, per_row, positive_code
from demur._core.on_dask import dask_forms, is_dask
from demur._core.rows import Block, Rows
from demur._core.sampling import as_seed
from demur._core.validation import PerClass, check_confidence
from demur.metrics.arguments import obvious_positive, read_answers, read_labels, read_scores
from demur.metrics.of_predictions import AVERAGES, price_table
from demur.metrics.truth import Truth, cautions, truth_of
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel


@dataclass(frozen=True, eq=False)
class OutputColumns:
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
    models: tuple[OutputColumns, ...]
    positive: int | None
    average: str
    prices: np.ndarray | None
    confidence: float
    seed: int
    notices: tuple[Notice, ...]

    def __post_init__(self) -> None:
        check_confidence(self.confidence)

    def drawn_with(self, *, confidence: float | None, seed: int | None) -> "Study":
        """The same study with other settings for its intervals. None keeps a setting."""
        return replace(self, confidence=confidence or self.confidence, seed=self.seed if seed is None else seed)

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
        focus = {"pos_label": pos_label, "average": average, "reject_cost": reject_cost, "error_costs": error_costs}
        return dask_forms().study_on_dask(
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
        models.append(OutputColumns(suffix, scored))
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
            f"{name} needs ",
            Argument("pos_label"),
            f", to say which of {listed(classes)} is the positive class, or a column for each class and an average.",
        )
    if width == 1 and len(classes) > 2 and average != "binary":
        raise InputError(f"A {average} average needs {name} with a column for each of {listed(classes)}.")
    return (positive,) if width == 1 and positive is not None else tuple(range(width))


def study_of(
    classes: np.ndarray,
    rows: Rows,
    model: OutputColumns,
    noise: NoiseEstimate | NoiseModel | None,
    *,
    same_rows: bool,
    like: NoiseEstimate | NoiseModel | None = None,
) -> Study:
    """A study of rows that demur has scored itself. Its settings are those of the estimate `like`, or of `noise`."""
    like = like or noise
    try:
        truth = truth_of(noise, len(classes), same_rows=same_rows)
    except InputError:  # the flip matrix cannot be inverted
        truth = truth_of(None, len(classes), same_rows=False)
    confidence, seed = (like.confidence, findings_of(like).seed) if isinstance(like, NoiseEstimate) else (0.95, 0)
    positive = obvious_positive(classes) if len(classes) == 2 else None
    if isinstance(like, NoiseEstimate) and len(classes) == 2 and like.trusted.any():
        positive = int(like.trusted.argmax())
    average = "macro" if positive is None else "binary"
    return Study(classes, rows, truth, (model,), positive, average, None, confidence, seed, tuple(cautions(truth)))
