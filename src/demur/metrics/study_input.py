"""From the arguments of `evaluate` and `compare` to a `Study`, wherever the rows are held."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from demur._core.errors import Argument, InputError, Notice, listed
from demur._core.labels import index_notices, per_row, positive_code
from demur._core.on_dask import dask_forms, is_dask
from demur._core.rows import Block, Rows, as_seed
from demur._core.validation import PerClass, Shares, check_share, shares_by_class
from demur.metrics.arguments import Labels, label_notices, read_answers, read_labels, read_scores
from demur.metrics.confusion import AVERAGES, true_prices
from demur.metrics.copied_labels import copy_notices
from demur.metrics.study import OutputColumns, Study, obvious_positive
from demur.metrics.truth import Noise, Truth, checked_noise

PerRowArguments = Mapping[str, Any]  # by name: "y_true", "sample_weight", and those of each model


@dataclass(frozen=True, kw_only=True)
class ModelArguments:
    """The names of the arguments that hold one model's output, and a suffix that tells its columns from another's."""

    y_pred: str
    scores: str
    abstained: str
    suffix: str
    whose: str = "The predictions"  # how a warning names its predictions

    def code(self, arguments: PerRowArguments, *, classes: np.ndarray, given: np.ndarray) -> dict[str, np.ndarray]:
        """This model's columns, checked, for rows that are in memory: all of them, or one partition."""
        answers = read_answers(
            arguments[self.y_pred],
            arguments.get(self.abstained),
            classes=classes,
            given=given,
            y_pred_name=self.y_pred,
            abstained_name=self.abstained,
        )
        scores = arguments.get(self.scores)
        if scores is not None:
            scores = read_scores(self.scores, scores, classes, len(given))
        return OutputColumns(self.suffix).holding(answers, scores)


_SCORES_UNUSED = Notice(
    "scores_unused",
    "Under a class prior, areas and curves are given for two classes only. Leave out the prior to get them.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyOptions:
    """Whatever does not have a value for each row."""

    models: tuple[ModelArguments, ...]
    noise: Noise
    X: Any = None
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
    notices: tuple[Notice, ...]  # on how the rows match each other, and those of the estimate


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
    models = tuple(_output_columns(model, coded.some_rows, focus) for model in options.models)
    prices = None
    if options.reject_cost is not None or options.error_costs is not None:
        abstains = _any_abstains(coded.rows, models, len(classes))
        prices = true_prices(
            classes, reject_cost=options.reject_cost, error_costs=options.error_costs, abstains=abstains
        )
    notices = [*label_notices(coded.unlabelled, coded.truth), *coded.notices]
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
            arguments["y_true"], options.noise, arguments.get("sample_weight"), also=predictions, X=options.X
        )
        return cls(arguments=arguments, models=options.models, labels=labels.with_positive(options.pos_label))

    @property
    def classes(self) -> np.ndarray:
        return self.labels.classes

    def coded(self) -> CodedRows:
        rows = self.labels.rows
        for model in self.models:
            rows = rows.attach(**model.code(self.arguments, classes=self.classes, given=rows.given))
        return CodedRows(
            rows=rows,
            truth=self.labels.truth,
            some_rows=rows,
            unlabelled=self.labels.unlabelled,
            notices=(*index_notices(self.arguments), *self.labels.truth.doubts),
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
