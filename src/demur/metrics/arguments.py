"""From the arguments as users pass them to `Rows` and a `Study`. Nothing else here needs to know what form they had."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from demur._core.errors import Argument, InputError, Notice, Position, listed
from demur._core.frames import dask_forms, is_dask
from demur._core.labels import (
    MISSING,
    by_class_names,
    check_not_joined,
    codes_among,
    codes_of,
    in_order,
    per_row,
    positive_code,
    shared_classes,
)
from demur._core.limits import MAX_CLASSES, check_size
from demur._core.rows import Block, Rows, as_seed
from demur._core.validation import (
    NOT_NUMBERS,
    PerClass,
    Shares,
    by_index,
    check_share,
    checked_weights,
    refusing,
    shares_by_class,
)
from demur.metrics.cautions import copy_notices, range_notices
from demur.metrics.confusion import AVERAGES, true_prices
from demur.metrics.study import Answers, OutputColumns, Study, counted, obvious_positive
from demur.metrics.truth import (
    Noise,
    Truth,
    cautions,
    checked_noise,
    for_single_figures,
    refuse_features_in_labels,
    resolve_noise,
    trusting,
)
from demur.noise.following import combined_labels

NOTHING_TO_MEASURE = "y_true has no label on any row that has a weight. There is nothing to measure against."
_PER_ROW = re.compile(r"y_true|y_score|certainty|sample_weight|X|(y_pred|scores|abstained)(_[ab])?")
_NAME_THEM = " To leave out all labels but the classes, name those (classes=)."
_OTHER_CLASS = {0: 1, -1: 1, 1: 0}  # of the pairs whose positive class goes without saying

PerRowArguments = Mapping[str, Any]  # by name: "y_true", "sample_weight", and those of each model

_SCORES_UNUSED = Notice(
    "uncorrected_class",
    "Under a class prior, areas and curves are given for two classes only. Leave out the prior to get them.",
)


_COMMON_PARAMETERS = """
y_true : array-like of shape (rows,)
    The given labels, some of them wrong. Rows with a missing label are left out. Labels are read as in
    `estimate_noise`, and pandas objects are matched by index.
y_pred : array-like of shape (rows,)
    The predicted classes, from a model that did not see these labels.
y_score : array-like of shape (rows,) or (rows, classes)
    The positive class's score, or a column for each class in sorted order.
labels : array-like, optional
    The classes to report on, in this order. The default is all of them, sorted.
classes : sequence, optional
    The classes. Any other value is then no label, and no prediction.
pos_label : label, optional
    The positive class. It is needed unless the labels are 0/1, -1/+1 or boolean.
average : {"binary", "micro", "macro", "weighted"} or None, default "binary"
    Report on the positive class; pool the classes' counts; take their mean; weight that mean by their true sizes;
    or give a value for each.
sample_weight : array-like of shape (rows,), optional
    The relative weight of each row.
zero_division : {"warn", 0, 1, nan}, default "warn"
    The value of a class whose denominator is 0, or is estimated at less. "warn" gives 0 and a warning.
abstained : array-like of bool of shape (rows,), optional
    True where the model gave no answer. Those rows are left out.
noise : NoiseModel or NoiseEstimate, optional
    How the labels go wrong; None trusts them. If an estimate came from these labels in this order, its spot check
    is used row by row. Without a check that bears them out, its rates correct a value only with `random_mistakes`.
X : array-like, sparse matrix or data frame, optional
    The rows' features, by which they are found among those of the estimate, so that its answers follow them into
    a sorted, shortened or lengthened table. Without it, a row is known by the index of `y_true`, or its position.
reject_cost : float, optional
    The price of abstaining, where an error costs 1. Adds the expected cost.
clip : bool, default True
    Keep the result in its range. False leaves it as estimated, which is the better choice for averaging.
confidence : float, default 0.95
    The level of the intervals.
random_state : int, RandomState, Generator or None, default 0
    Seeds the draws behind the intervals. The values do not depend on it.
"""
_PARAMETERS = "Parameters\n----------\n"
_PARAMETER = re.compile(r"^(\w+).*\n(?:    .*\n)+", re.MULTILINE)

Function = TypeVar("Function", bound=Callable[..., Any])


def with_common_parameters(measure: Function) -> Function:
    """Complete a measure's docstring with those of its parameters that it does not describe itself.

    Those that have a value for each row are matched by index.
    """
    start, returns, end = inspect.cleandoc(measure.__doc__ or "").partition("Returns\n-------\n")
    summary, _, own = start.partition(_PARAMETERS)
    entries = {entry[1]: entry[0] for entry in _PARAMETER.finditer(_COMMON_PARAMETERS + own)}
    parameters = "".join(entries.get(name, "") for name in inspect.signature(measure).parameters)
    measure.__doc__ = f"{summary}{_PARAMETERS}{parameters}\n{returns}{end}"
    return by_index(*filter(_PER_ROW.fullmatch, inspect.signature(measure).parameters))(measure)


@dataclass(frozen=True, eq=False, kw_only=True)
class Labels:
    """The test labels, and how to see through them.

    If an estimate came from these rows, `rows` carries its scores and clusters.
    """

    classes: np.ndarray
    rows: Block
    truth: Truth
    unlabelled: int
    are_named: bool  # whether the user named the classes, so that any other value is none

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (*label_notices(self.unlabelled, self.truth), *self.truth.doubts)

    def judging(self, predicted: np.ndarray) -> "Labels":
        """With a warning if the predictions are these labels. With no noise, a measure is as silent as scikit-learn."""
        if self.truth.basis == "given-labels" and not self.truth.doubts:
            return self
        copied = copy_notices(self.rows, lambda block: predicted[block.position], self.truth, whose="The predictions")
        return replace(self, truth=replace(self.truth, doubts=(*self.truth.doubts, *copied)))

    def warn_about(self, name: str, value: ArrayLike, *, misfit: bool, clip: bool = True) -> None:
        """Raise the warnings that go with one measure. Whoever asks for it unclipped expects it to leave its range."""
        for notice in [*self.notices, *range_notices({name: value} if clip else {}, misfit=misfit)]:
            notice.warn()

    def reported(self, name: str, value: Any, *, misfit: bool, clip: bool) -> Any:
        """A measure that belongs between 0 and 1 as the caller gets it, a float or an array, after any warnings."""
        self.warn_about(name, value, misfit=misfit, clip=clip)
        value = np.clip(value, 0, 1) if clip else value
        return value if np.ndim(value) else float(value)

    def counted(self, **columns: np.ndarray) -> Block:
        """The rows that count, with these columns."""
        return counted(self.rows.attach(**columns))

    def with_positive(self, pos_label: Any) -> "Labels":
        """With a second class, if the labels show only one, as a small fold may, and the other can be told."""
        if len(self.classes) > 1:
            return self
        (only,) = self.classes.tolist()
        absent = _OTHER_CLASS.get(only) if pos_label is None else pos_label
        if absent is None or absent == only:
            return self
        classes = _checked_classes([only, *per_row("pos_label", [absent]).tolist()])
        given = np.where(self.rows.given == MISSING, MISSING, classes.tolist().index(only))
        rows = replace(self.rows, given=given, scores=no_scores(len(given), 2))
        return replace(self, classes=classes, rows=rows, truth=trusting(2))


def no_scores(rows: int, classes: int) -> np.ndarray:
    """Scores for a block that has none. Their width sets the size of its chunks, and a broadcast takes no memory."""
    return np.broadcast_to(0.0, (rows, classes))


def read_labels(
    y_true: Any,
    noise: Noise,
    sample_weight: Any,
    *,
    also: Iterable[np.ndarray] = (),
    X: Any = None,
    classes: Any = None,
) -> Labels:
    """With no noise, the classes are those that are named, or else those in `y_true` and in the arrays of `also`."""
    noise = checked_noise(noise)
    labels = per_row("y_true", combined_labels(y_true, noise))
    check_size(len(labels), 2)
    if not len(labels):
        raise InputError("y_true has no labels. Give one for each row.")
    are_named = classes is not None
    if noise is None:
        classes = _checked_classes(shared_classes(labels, also, classes)[0])
    elif are_named:
        codes_of("classes", list(classes), noise.classes)  # refuses one that the noise does not know
    classes = classes if noise is None else noise.classes
    given = label_codes("y_true", labels, classes, are_named=are_named)
    weight = checked_weights(sample_weight, len(labels))
    if not weight[given >= 0].any():
        raise InputError(NOTHING_TO_MEASURE)
    as_passed = y_true if isinstance(y_true, pd.Series) else labels
    truth = resolve_noise(noise, X, as_passed, classes=classes, given=given)
    if truth.same_rows and truth.estimate is not None:
        rows = replace(cast(Block, truth.estimate._rows), weight=weight)
    else:
        scores = no_scores(len(given), len(classes))
        rows = Block(position=np.arange(len(given)), given=given, scores=scores, weight=weight)
    return Labels(classes=classes, rows=rows, truth=truth, unlabelled=int((given < 0).sum()), are_named=are_named)


def label_codes(name: str, values: Any, classes: np.ndarray, *, are_named: bool) -> np.ndarray:
    """A value that is neither a class nor a marker for none is refused, unless the user has named the classes."""
    return codes_among(name, values, classes) if are_named else codes_of(name, values, classes, way_out=_NAME_THEM)


def read_for_measure(
    y_true: Any, noise: Noise, sample_weight: Any, *, classes: Any, also: Iterable[np.ndarray] = ()
) -> Labels:
    """The same, for a single measure."""
    labels = read_labels(y_true, noise, sample_weight, also=also, classes=classes)
    if labels.truth.same_rows:
        refuse_features_in_labels(labels.truth)
    return replace(labels, truth=for_single_figures(labels.truth))


def label_notices(unlabelled: int, truth: Truth) -> list[Notice]:
    """What to know about the labels and their correction, whatever the model."""
    notices = list(cautions(truth))
    if unlabelled:
        notices.insert(0, Notice("missing_labels", f"{unlabelled:,} rows have no label and are left out."))
    return notices


def read_answers(
    y_pred: Any,
    abstained: Any,
    *,
    classes: np.ndarray,
    given: np.ndarray,
    are_named: bool,
    y_pred_name: str = "y_pred",
    abstained_name: str = "abstained",
) -> Answers:
    """Every row that has a `given` label needs a prediction or an abstention."""
    predicted = label_codes(y_pred_name, per_row(y_pred_name, y_pred, len(given)), classes, are_named=are_named)
    mask = np.zeros(len(given), dtype=bool) if abstained is None else per_row(abstained_name, abstained, len(given))
    if pd.isna(mask).any() or not set(pd.unique(mask).tolist()) <= {0, 1}:
        raise InputError(f"{abstained_name} must be True or False for each row, not {listed(pd.unique(mask))}.")
    action = np.where(mask.astype(bool), len(classes), predicted)
    gaps = (action == MISSING) & (given >= 0)
    if gaps.any():
        raise InputError(
            f"{y_pred_name} is missing at ",
            Position(int(gaps.argmax())),
            f", or has a marker such as -1 there. If the model gave no answer, say so in {abstained_name}.",
        )
    return Answers(predicted=predicted, action=action)


def read_scores(name: str, scores: Any, classes: np.ndarray, rows: int) -> np.ndarray:
    """(rows, 1) or (rows, classes). A data frame's columns may be named after the classes, in any order."""
    scores = by_class_names(scores, classes)
    try:
        values = np.asarray(scores)
        values = values if values.dtype.kind == "f" else values.astype(float)
    except NOT_NUMBERS:
        raise InputError(f"{name} must hold numbers.") from None
    if values.shape not in ((rows,), (rows, 1), (rows, len(classes))):
        raise InputError(
            f"{name} must hold a score for each of the {rows:,} rows, or a column of them for each of the classes "
            f"{listed(classes)}, but has shape {values.shape}."
        )
    values = values.reshape(rows, -1)
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise InputError(
            f"{name} is NaN or infinite at ", Position(int(finite.argmin())), ". Score that row or leave it out."
        )
    return values


def finite_numbers(values: ArrayLike, rows: int | None) -> np.ndarray:
    """The argument `values`, with NaN wherever it is missing or infinite."""
    cells = per_row("values", values, rows)
    with refusing("values must hold a number for each row", NOT_NUMBERS):
        numbers = np.where(pd.isna(cells), np.nan, cells).astype(float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _checked_classes(names: list[Any]) -> np.ndarray:
    if len({isinstance(name, str) for name in names}) > 1:
        raise InputError(f"The labels and predictions mix text and other values ({listed(names)}). Use one type.")
    fractions = [name for name in names if isinstance(name, float) and not name.is_integer()]
    if fractions:
        raise InputError(f"{listed(fractions, 3)} look like scores. Labels and predictions must be classes.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{len(names):,} classes are past the limit of {MAX_CLASSES:,}. Merge the rare ones.")
    check_not_joined(dict.fromkeys(names, 1))
    return np.array(in_order(np.array(names, dtype=object)).tolist())


@dataclass(frozen=True, kw_only=True)
class ModelArguments:
    """The names of the arguments that hold one model's output, and a suffix that tells its columns from another's."""

    y_pred: str
    scores: str
    abstained: str
    suffix: str
    whose: str = "The predictions"  # how a warning names its predictions

    def code(
        self, arguments: PerRowArguments, *, classes: np.ndarray, given: np.ndarray, are_named: bool
    ) -> dict[str, np.ndarray]:
        """This model's columns, checked, for rows that are in memory: all of them, or one partition."""
        answers = read_answers(
            arguments[self.y_pred],
            arguments.get(self.abstained),
            classes=classes,
            given=given,
            are_named=are_named,
            y_pred_name=self.y_pred,
            abstained_name=self.abstained,
        )
        scores = arguments.get(self.scores)
        if scores is not None:
            scores = read_scores(self.scores, scores, classes, len(given))
        return OutputColumns(self.suffix).holding(answers, scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyOptions:
    """Whatever does not have a value for each row."""

    models: tuple[ModelArguments, ...]
    noise: Noise
    X: Any = None
    classes: Any = None
    pos_label: Any = None
    average: str | None = None
    reject_cost: float | None = None
    error_costs: PerClass | None = None
    class_prior: Shares | None = None
    false_positive_rate: float | None = None
    confidence: float
    random_state: Any


@dataclass(frozen=True, eq=False, kw_only=True)
class CodedRows:
    """Rows that carry each model's columns."""

    rows: Rows
    truth: Truth
    some_rows: Block  # any of them, to see which columns they have
    unlabelled: int


class RowSource(Protocol):
    """All that differs between arrays and Dask collections."""

    @property
    def classes(self) -> np.ndarray: ...

    def coded(self) -> CodedRows: ...


def read_study(arguments: PerRowArguments, options: StudyOptions) -> Study:
    options = replace(options, noise=checked_noise(options.noise))
    labels_and_outputs = [values for name, values in arguments.items() if name != "sample_weight"]
    if is_dask(*labels_and_outputs):
        return dask_forms().study_on_dask(arguments, options)
    return study_from(_Arrays.read(arguments, options), options)


def study_from(source: RowSource, options: StudyOptions) -> Study:
    classes = source.classes
    focus = _Focus.of(classes, options.pos_label, options.average)
    coded = source.coded()
    if coded.truth.same_rows:
        refuse_features_in_labels(coded.truth)
    models = tuple(_output_columns(model, coded.some_rows, focus) for model in options.models)
    prices = None
    if options.reject_cost is not None or options.error_costs is not None:
        abstains = _any_abstains(coded.rows, models, len(classes))
        prices = true_prices(
            classes, reject_cost=options.reject_cost, error_costs=options.error_costs, abstains=abstains
        )
    notices = label_notices(coded.unlabelled, coded.truth)
    prior = None if options.class_prior is None else shares_by_class("class_prior", options.class_prior, classes)
    if prior is not None and len(classes) > 2 and models[0].scored:
        models = tuple(OutputColumns(model.suffix) for model in models)
        notices.append(_SCORES_UNUSED)
    if options.false_positive_rate is not None:
        check_share("false_positive_rate", options.false_positive_rate)
        if not models[0].scored:
            raise InputError(
                Argument("false_positive_rate"),
                " needs the model's scores, and of three classes or more no class prior.",
            )
    for model, arguments in zip(models, options.models, strict=True):
        notices += copy_notices(coded.rows, model.predicted, coded.truth, whose=arguments.whose)
    return Study(
        classes=classes,
        rows=coded.rows,
        truth=coded.truth,
        models=models,
        positive=focus.positive,
        average=focus.average,
        prices=prices,
        confidence=options.confidence,
        seed=as_seed(options.random_state),
        notices=tuple(notices),
        class_prior=prior,
        false_positive_rate=options.false_positive_rate,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Arrays:
    """A `RowSource` in memory."""

    arguments: PerRowArguments
    models: tuple[ModelArguments, ...]
    labels: Labels

    @classmethod
    def read(cls, arguments: PerRowArguments, options: StudyOptions) -> Self:
        predictions = [per_row(model.y_pred, arguments[model.y_pred]) for model in options.models]
        labels = read_labels(
            arguments["y_true"],
            options.noise,
            arguments.get("sample_weight"),
            also=predictions,
            X=options.X,
            classes=options.classes,
        )
        return cls(arguments=arguments, models=options.models, labels=labels.with_positive(options.pos_label))

    @property
    def classes(self) -> np.ndarray:
        return self.labels.classes

    def coded(self) -> CodedRows:
        rows, are_named = self.labels.rows, self.labels.are_named
        for model in self.models:
            rows = rows.attach(
                **model.code(self.arguments, classes=self.classes, given=rows.given, are_named=are_named)
            )
        return CodedRows(
            rows=rows,
            truth=self.labels.truth,
            some_rows=rows,
            unlabelled=self.labels.unlabelled,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Focus:
    """Which classes the overall measures speak of."""

    classes: np.ndarray
    positive: int | None
    average: str

    @classmethod
    def of(cls, classes: np.ndarray, pos_label: Any, average: str | None) -> Self:
        if not isinstance(average, str | None) or average not in AVERAGES:
            raise InputError(f"average must be one of {listed(AVERAGES)}, not {average!r}.")
        if len(classes) < 2:
            raise InputError(
                f"The labels and predictions hold only the class {listed(classes)}. Two or more are needed."
            )
        if pos_label is not None or average == "binary":
            return cls(classes=classes, positive=positive_code(classes, pos_label), average=average or "binary")
        default = "binary" if len(classes) == 2 else "macro"
        return cls(classes=classes, positive=obvious_positive(classes), average=average or default)

    def scored_classes(self, name: str, width: int) -> tuple[int, ...]:
        """The classes that the `width` columns of the argument `name` are scores of."""
        if width == 0:
            return ()
        if self.positive is None and (width == 1 or self.average == "binary"):
            raise InputError(
                f"{name} needs ",
                Argument("pos_label"),
                f", to say which of {listed(self.classes)} is the positive class, or a column for each class and an "
                "average.",
            )
        if width == 1 and len(self.classes) > 2 and self.average != "binary":
            raise InputError(f"A {self.average} average needs {name} with a column for each of {listed(self.classes)}.")
        if width == 1 and self.positive is not None:
            return (self.positive,)
        return tuple(range(width))


def _output_columns(model: ModelArguments, some_rows: Block, focus: _Focus) -> OutputColumns:
    width = OutputColumns(model.suffix).score_width(some_rows)
    return OutputColumns(model.suffix, focus.scored_classes(model.scores, width))


def _any_abstains(rows: Rows, models: tuple[OutputColumns, ...], classes: int) -> bool:
    def abstentions(block: Block) -> np.ndarray:
        return np.array([(model.action(block) == classes).sum() for model in models])

    return bool(rows.total(abstentions).any())
