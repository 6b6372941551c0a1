"""The results of `evaluate` and `compare`, and what their figures may be called in a terminal, a page or a plot."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from demur._core.codes import Code
from demur._core.errors import InputError, Notice, listed
from demur._core.summary import Summarised, Summary
from demur._core.text import percent
from demur.noise.wording import BOTH_ASSUMPTIONS

COPIED: Code = "prediction_is_label"
# With any of these warnings, a correction by flip rates may be far off even if mistakes are random.
_DOUBTS = {"overlap", "no_signal", "noise_misfit", "nearly_independent", COPIED}
_EITHER_WAY = "The truth may be well off in either direction."
_OTHER_MISTAKES = "Other mistakes can put the truth well off in either direction."

_OTHERWISE = "If mistakes fall on hard items, or the model has learned them, only a spot check of these rows can tell."
_AT_RANDOM = f"assumes that mistakes strike at random within each class. {_OTHERWISE}"
_FOOTINGS = {
    "given-labels": "This takes the labels as true: nothing is corrected.",
    "known-rates": f"This takes the stated flip rates as exact, and {_AT_RANDOM}",
    "labels": (
        f"This rests on flip rates estimated from the labels alone, and assumes that {BOTH_ASSUMPTIONS}. {_OTHERWISE}"
    ),
    "votes": f"This rests on the flip rates that the votes suggest for their combined labels, and {_AT_RANDOM}",
    "checked-rates": (
        "This rests on flip rates from a spot check of other rows. It takes the same constant rates to hold here, and "
        f"{_AT_RANDOM}"
    ),
    "spot-check": "This rests on a spot check of these rows, and assumes nothing about how mistakes arise.",
}
_UNBACKED = {
    "labels": "the labels alone cannot tell mistakes from an outcome that is left to chance",
    "votes": "the votes alone cannot show the mistakes that the annotators share",
    "checked-rates": "the spot check was of other rows, and did not bear out constant flip rates",
}
_DECLARE = "If you know that mistakes strike at random within each class, say so (random_mistakes, --random-mistakes)."
ABOUT_POPULATION = "The intervals are about the population that these rows came from, and not these rows alone."


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How far the figures stand for those on true labels."""

    phrase: str  # follows "The figures are"
    caveat: str = ""  # a sentence that must come with a headline
    heading: str  # of a page's column of figures
    column: str = "value"  # the same in a text table, where there is less room
    gauge: str  # names the accuracy
    legend: str = "Corrected"  # names a corrected curve
    is_true: bool = False  # whether they may be called those on true labels
    in_doubt: bool = False  # whether a warning says to go by the intervals alone


_GIVEN = Standing(phrase="on the given labels", heading="On the given labels", gauge="Matches labels")
_TRUE = Standing(phrase="on true labels", heading="On true labels", gauge="Truly right", is_true=True)
_CHECKED_ELSEWHERE = Standing(
    phrase="corrected by flip rates that were checked on other rows",
    caveat="That is the truth only if those rates are constant within each class, and hold here too.",
    heading="If the checked flip rates hold here",
    column="corrected",
    gauge="Corrected",
)
_DOUBTFUL = Standing(
    phrase="corrected by flip rates that the warnings put in doubt",
    caveat=_EITHER_WAY,
    heading="Corrected, but in doubt",
    column="corrected",
    gauge="Corrected",
    legend="Corrected, but in doubt",
    in_doubt=True,
)
_LEFT_UNCORRECTED = replace(
    _GIVEN,
    caveat=f"The intervals run from no wrong labels to as many random ones as were estimated. {_OTHER_MISTAKES}",
    column="on given labels",
)


def standing_of(basis: str, notices: Iterable[Notice], *, corrected: bool) -> Standing:
    if not corrected:
        return _GIVEN if basis == "given-labels" else _LEFT_UNCORRECTED
    if basis == "spot-check":
        return _TRUE
    if any(notice.code in _DOUBTS for notice in notices):
        return _DOUBTFUL
    return _CHECKED_ELSEWHERE if basis == "checked-rates" else _TRUE


@dataclass(frozen=True, repr=False)
class Measure:
    """A value on true labels with its interval, and the value on the given labels.

    Attributes
    ----------
    value : float
        The estimate on true labels, or the value on the given ones where the result is not `corrected`.
    low, high : float
        The ends of its interval, which is about the population that the rows came from.
    uncorrected : float
        The value if the given labels are taken as true.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.accuracy.value, judged.accuracy.low < 0.5
    (0.8, True)
    """

    value: float
    low: float
    high: float
    uncorrected: float

    def __repr__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f}; uncorrected {self.uncorrected:.3f})"


@dataclass(frozen=True, eq=False)
class Curve:
    """A corrected curve beside the uncorrected one, at up to 256 thresholds.

    Attributes
    ----------
    thresholds : ndarray of shape (points,)
        Falling. Each point counts the rows whose score is at least its threshold.
    x, y : ndarray of shape (points,)
        The curve on true labels.
    uncorrected_x, uncorrected_y : ndarray of shape (points,)
        The curve on the given labels.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.roc_curves[1].y.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0, 1.0]
    """

    thresholds: np.ndarray
    x: np.ndarray
    y: np.ndarray
    uncorrected_x: np.ndarray
    uncorrected_y: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """The curve as a table.

        Returns
        -------
        DataFrame
            A row for each threshold, and a column for each attribute.
        """
        return pd.DataFrame(asdict(self))


@dataclass(frozen=True, eq=False)
class Confusion:
    """Weights of rows by class and action. The actions are to answer with each class, and last to abstain.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    counts : ndarray of shape (classes, classes + 1)
        By true class and action.
    uncorrected : ndarray of shape (classes, classes + 1)
        By given label and action.
    other : ndarray of shape (classes + 1,)
        By action, the rows that a spot check puts in none of the classes.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.confusion.counts.tolist()
    [[2.0, 1.0, 0.0], [0.0, 2.0, 0.0]]
    """

    classes: np.ndarray
    counts: np.ndarray
    uncorrected: np.ndarray
    other: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        """The corrected counts as a table.

        Returns
        -------
        DataFrame
            True classes by predictions, with a row "(other)" and a column "(abstained)" where they hold anything.
        """
        names = self.classes.tolist()
        table = pd.DataFrame(
            np.vstack([self.counts, self.other]),
            index=pd.Index([*names, "(other)"], name="true"),
            columns=pd.Index([*names, "(abstained)"], name="predicted"),
        )
        if not self.other.any():
            table = table.iloc[:-1]
        if not self.uncorrected[:, -1].any():
            table = table.iloc[:, :-1]
        return table


@dataclass(frozen=True, eq=False, repr=False)
class Judged(Summarised):
    """Measures, and what they rest on."""

    classes: np.ndarray
    rows: int
    pos_label: Any
    average: str
    confidence: float
    basis: str
    corrected: bool
    random_mistakes: bool
    warnings: list[Notice]
    measures: Mapping[str, Measure]
    by_class: Mapping[Any, Mapping[str, Measure]]

    @property
    def accuracy(self) -> Measure:
        """The share of answered rows that are right."""
        return self.measures["accuracy"]

    @property
    def balanced_accuracy(self) -> Measure:
        """The mean recall of the true classes."""
        return self.measures["balanced_accuracy"]

    @property
    def precision(self) -> Measure:
        """The share of the rows predicted as a class that belong to it. Needs a positive class or an average."""
        return self._of_the_positive("precision")

    @property
    def recall(self) -> Measure:
        """The share of a class's answered rows that are predicted as it. Needs a positive class or an average."""
        return self._of_the_positive("recall")

    @property
    def f1(self) -> Measure:
        """The harmonic mean of precision and recall. Needs a positive class or an average."""
        return self._of_the_positive("f1")

    @property
    def roc_auc(self) -> Measure | None:
        """The area under the ROC curve. None without scores."""
        return self.measures.get("roc_auc")

    @property
    def average_precision(self) -> Measure | None:
        """The mean precision at the scores of the true positives. None without scores."""
        return self.measures.get("average_precision")

    @property
    def answered(self) -> Measure | None:
        """The share of rows that got an answer. None if all did."""
        return self.measures.get("answered")

    @property
    def expected_cost(self) -> Measure | None:
        """The mean cost per row. None without `reject_cost` or `error_costs`."""
        return self.measures.get("expected_cost")

    @property
    def footing(self) -> str:
        """What the figures rest on, in words."""
        words = standing(self)
        lead = f"The figures are {words.phrase}. {words.caveat} " if words.caveat else ""
        return f"{lead}{assumptions(self)} {ABOUT_POPULATION}"

    def to_frame(self, *, by_class: bool = False) -> pd.DataFrame:
        """The measures as a table.

        Parameters
        ----------
        by_class : bool, default False
            Give a row for each class and measure, in place of one for each overall measure.

        Returns
        -------
        DataFrame
            With the columns `value`, `low`, `high` and `uncorrected`.
        """
        if not by_class:
            return _frame(self.measures)
        return pd.concat({label: _frame(measures) for label, measures in self.by_class.items()}, names=["class"])

    def _of_the_positive(self, name: str) -> Measure:
        if name not in self.measures:
            raise InputError(
                f"The {name} needs to know which of {listed(self.classes)} is the positive class. Pass pos_label or "
                "an average, or read by_class."
            )
        return self.measures[name]

    def _summarised(self, headline: str, style: str, *conditions: str) -> Summary:
        """`style` is the format of the figures, and `conditions` are sentences on what was measured."""
        scope = [f"The figures are {standing(self).phrase}, from {self.rows:,} rows.", ABOUT_POPULATION]
        if self.average != "binary":
            scope.append(f"Averages over classes are {self.average}.")
        elif self.pos_label is not None:
            scope.append(f"The positive class is {listed([self.pos_label])}.")
        if self.answered is not None:
            scope.append("Accuracy, precision, recall and F1 count answered rows only.")
        return Summary(
            headline=headline,
            tables=[_measure_table(self, style), _class_table(self, style)],
            notes=[assumptions(self), " ".join([*scope, *conditions])],
            warnings=self.warnings,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Judged):
    """How good a model is on true labels. `demur.evaluate` returns it.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    rows : int
        How many rows have a label and some weight.
    pos_label : label or None
        The positive class, if there is one.
    average : str
        How measures are averaged over classes: "binary", "macro", "weighted" or "micro".
    confidence : float
        The level of the intervals.
    basis : str
        What the figures rest on: "given-labels", "known-rates", "labels", "votes", "checked-rates" or
        "spot-check".
    corrected : bool
        Whether the values are corrected for wrong labels. If not, every value, count and curve is on the given labels.
    random_mistakes : bool
        Whether mistakes were declared to strike at random within each class, by the estimate or by stating the rates.
    warnings : list of Notice
        What else to know before acting on the figures.
    measures : mapping of str to Measure
        The overall measures. Each is also an attribute, such as `accuracy`.
    by_class : mapping of label to mapping of str to Measure
        Each class's precision, recall and F1; with a column of scores for each class, its areas too.
    confusion : Confusion
        Weights of rows by true class and action.
    roc_curves : mapping of label to Curve
        For each scored class, the false positive rate (`x`) and the true positive rate (`y`).
    roc_bands : mapping of label to DataFrame
        For each scored class, the true positive rate at 19 false positive rates, as `value`, `low`, `high` and
        `uncorrected`. The band is pointwise: each row is the interval of `recall_at_fpr` at its rate, with the doubt
        about the flip rates or the check. The whole curve lies inside it less often than `confidence` says. With scores
        for over 20 classes it is empty; pass one class's scores and its `pos_label` for that class's band.
    precision_recall_curves : mapping of label to Curve
        For each scored class, the recall (`x`) and the precision (`y`).
    abstention_curve : Curve or None
        The share answered (`x`) and the error among the answers (`y`). None unless the scores cover every class,
        and None under a class prior.
    class_prior : ndarray of shape (classes,) or None
        The true class shares that the measures are for, if they are not the rows' own.
    false_positive_rate : float or None
        The rate that `recall_at_fpr` is read at.

    Examples
    --------
    >>> import demur
    >>> judged = demur.evaluate([0, 0, 0, 1, 1], [0, 0, 1, 1, 1], scores=[0.1, 0.2, 0.7, 0.6, 0.9])
    >>> judged.basis, judged.recall.value, judged.by_class[0]["precision"].value
    ('given-labels', 1.0, 1.0)
    """

    confusion: Confusion
    roc_curves: Mapping[Any, Curve]
    roc_bands: Mapping[Any, pd.DataFrame]
    precision_recall_curves: Mapping[Any, Curve]
    abstention_curve: Curve | None
    class_prior: np.ndarray | None = None
    false_positive_rate: float | None = None

    @property
    def recall_at_fpr(self) -> Measure | None:
        """The recall where the false-positive rate is `false_positive_rate`. None unless that was given."""
        return self.measures.get("recall_at_fpr")

    def _summary(self) -> Summary:
        rate = self.false_positive_rate
        cut = [] if rate is None else [f"recall_at_fpr is the recall at a false-positive rate of {100 * rate:g}%."]
        return self._summarised(_headline(self), ".3f", *cut)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Judged):
    """Model A minus model B on true labels, measure by measure. `demur.compare` returns it.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The classes, sorted.
    rows : int
        How many rows have a label and some weight.
    pos_label : label or None
        The positive class, if there is one.
    average : str
        How measures are averaged over classes: "binary", "macro", "weighted" or "micro".
    confidence : float
        The level of the intervals.
    basis : str
        What the figures rest on: "given-labels", "known-rates", "labels", "votes", "checked-rates" or
        "spot-check".
    corrected : bool
        Whether the values are corrected for wrong labels. If not, every value, count and curve is on the given labels.
    random_mistakes : bool
        Whether mistakes were declared to strike at random within each class, by the estimate or by stating the rates.
    warnings : list of Notice
        What else to know before acting on the figures.
    measures : mapping of str to Measure
        The differences in the overall measures. Each is also an attribute, such as `accuracy`.
    by_class : mapping of label to mapping of str to Measure
        The differences in each class's measures.
    a, b : mapping of str to Measure
        Each model's own overall measures.

    Examples
    --------
    >>> import demur
    >>> compared = demur.compare([0, 0, 1, 1], [0, 0, 1, 1], [0, 1, 1, 1])
    >>> compared.accuracy.value, compared.a["accuracy"].value, compared.b["accuracy"].value
    (0.25, 1.0, 0.75)
    """

    a: Mapping[str, Measure]
    b: Mapping[str, Measure]

    def _summary(self) -> Summary:
        words = standing(self)
        headline = f"Model A minus model B, {words.phrase}: {_verdict(self)}. {words.caveat}"
        return self._summarised(headline.strip(), "+.3f")


def standing(judged: Judged) -> Standing:
    """What its figures may be called."""
    return standing_of(judged.basis, judged.warnings, corrected=judged.corrected)


def assumptions(judged: Judged) -> str:
    """The footing without its caveat, to follow a headline that has given it."""
    if judged.corrected or judged.basis == "given-labels":
        return _FOOTINGS[judged.basis]
    cause = "the classes overlap too much" if judged.random_mistakes else _UNBACKED[judged.basis]
    way_out = "" if judged.random_mistakes or judged.basis == "votes" else f" {_DECLARE}"
    return f"These figures are not corrected, since {cause}. A spot check of these rows would settle it.{way_out}"


def _headline(judged: Evaluation) -> str:
    if np.isnan(judged.accuracy.value):
        return "The model answers no rows, so its accuracy is undefined."
    if _is_copy(judged):
        return "The predictions are the given labels, or nearly so: these labels cannot judge them."
    caveat = standing(judged).caveat
    sentences = [_how_often_right(judged), _OTHER_MISTAKES if caveat and not judged.corrected else caveat]
    if judged.answered is not None:
        sentences.append(f"It hands {percent(1 - judged.answered.value)} to a person.")
    if judged.class_prior is not None:
        rarest = judged.class_prior.argmin()
        share = f"{percent(judged.class_prior[rarest])} of rows are {listed([judged.classes[rarest]])}"
        sentences.append(f"The figures are for the stated class prior, under which {share}.")
    return " ".join(filter(None, sentences))


def _how_often_right(judged: Evaluation) -> str:
    """Where a warning puts the correction in doubt, it gives only the interval."""
    words = standing(judged)
    rows = "rows" if judged.answered is None else "the rows that it answers"
    ends = f"{percent(judged.accuracy.low)} to {percent(judged.accuracy.high)}"
    share = f"{percent(judged.accuracy.value)} of {rows} ({100 * judged.confidence:g}% interval: {ends})"
    if judged.basis == "given-labels":
        return f"The model agrees with the given label on {share}."
    if not judged.corrected:
        return (
            f"The model agrees with the given label on {percent(judged.accuracy.value)} of {rows}. If the labels are "
            f"right, or wrong only at random, its accuracy is anything from {ends}."
        )
    if words.in_doubt:
        share = f"anything from {ends} of {rows}"
    if words.caveat:
        return f"{words.phrase.capitalize()}, the model counts as right on {share}."
    model = "The model" if judged.basis == "spot-check" else "If label mistakes are random, the model"
    return f"{model} is right on about {share}."


def _verdict(compared: Comparison) -> str:
    if _is_copy(compared):
        return "no verdict, since one model's predictions are the given labels, or nearly so"
    difference = compared.accuracy
    wins = "comes out ahead" if standing(compared).caveat else "is more accurate"
    if difference.low > 0:
        return f"A {wins}"
    if difference.high < 0:
        return f"B {wins}"
    return "these rows cannot tell which is more accurate"


def _is_copy(judged: Judged) -> bool:
    """Whether some model's predictions are all but the given labels."""
    return any(notice.code == COPIED for notice in judged.warnings)


def _measure_table(judged: Judged, style: str) -> pd.DataFrame:
    table = pd.DataFrame(
        [(f"{one.value:{style}}", _ends(one, style), f"{one.uncorrected:{style}}") for one in judged.measures.values()],
        index=pd.Index(list(judged.measures), name="measure"),
        columns=[standing(judged).column, f"{100 * judged.confidence:g}% interval", "uncorrected"],
    )
    return table if judged.corrected else table.drop(columns="uncorrected")


def _class_table(judged: Judged, style: str) -> pd.DataFrame:
    column = standing(judged).column
    suffix = "" if column == "value" else f", {column}"
    columns = {
        name + suffix: [f"{own[name].value:{style}} ({_ends(own[name], style)})" for own in judged.by_class.values()]
        for name in ("precision", "recall")
    }
    return pd.DataFrame(columns, index=pd.Index(list(judged.by_class), name="class"))


def _ends(measure: Measure, style: str) -> str:
    return f"{measure.low:{style}} to {measure.high:{style}}"


def _frame(measures: Mapping[str, Measure]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, measures.values()), index=pd.Index(list(measures), name="measure"))
