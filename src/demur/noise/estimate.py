"""How wrong the labels are, and which rows."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.row_keys import RowKeys
from demur._core.rows import Block, Rows, as_seed
from demur._core.summary import Summarised, Summary
from demur._core.validation import check_flag
from demur.noise import suspects
from demur.noise.annotators import Panel, annotator_table
from demur.noise.calibration import Calibration
from demur.noise.check import CheckSummary, contamination_measured, flip_rates_measured
from demur.noise.model import NoiseModel, Rates
from demur.noise.rates.evidence import RateEvidence, ScoreBins
from demur.noise.twins import twin_classes
from demur.noise.wording import summary_of
from demur.survey.beliefs import Beliefs
from demur.survey.looks import Looks
from demur.survey.totals import Survey

if TYPE_CHECKING:
    from demur.review.features import Features
    from demur.review.plan import CheckPlan

VOTES = "votes"  # as a method and as a basis

# These doubt the labels-alone figures or the scores behind them. A spot check holds however poor the scores are.
SETTLED_BY_A_CHECK = (
    *("no_signal", "overlap", "few_rows", "labels_predictable", "nearly_independent", "rates_differ"),
    *("column_decides_label", "group_column", "near_copies", "label_drift", "scores_in_sample", "folds_leak"),
)

_NEGLIGIBLE_RATE = 0.02  # so low that it hardly matters whether it is overlap or noise
_BLURRED_WIDTH = 0.5  # a contamination interval that spans more than half of all that is possible

# The rows to review first: enough to show what kinds of mistake there are, and no more than a few hours' work.
_LEAST_TO_REVIEW = 50
_MOST_TO_REVIEW = 500


class Fit(NamedTuple):
    """How an estimate bears on a table that it has been matched with."""

    same_rows: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NoiseEstimate(Summarised):
    """How wrong the labels are, and which rows.

    `estimate_noise`, `estimate_noise_from_scores` and `CheckPlan.resolve` return one; it is not built directly. Classes
    are in sorted order, and per-row results in input order. For an audit on Dask, those are Dask collections.

    From labels alone, the figures count only the mistakes that strike at random within each class, so the truth may be
    far worse; and they are too high unless each class stands alone somewhere. After a spot check they assume nothing
    about how mistakes arise. `basis` says which it is.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    label_counts : ndarray of shape (n_classes,)
        The number of rows with each given label.
    trusted : ndarray of bool of shape (n_classes,)
        Whether each given label was declared always right.
    random_mistakes : bool
        Whether the mistakes were declared to strike at random within each class.
    method : str
        The name of the method that read the rates.
    confidence : float
        The level of all intervals and bounds.
    disagreement : float
        The share of rows whose given label is not the out-of-fold model's first choice.
    basis : str
        What the figures rest on: "labels", "votes" or "spot-check".
    warnings : list of Notice
        What to know before acting on the figures.
    flip_matrix : ndarray of shape (n_classes, n_classes)
        `[i, j]` = P(given j | true i).
    flip_rates : ndarray of shape (n_classes,)
        For each true class, the share of its rows that carry a wrong label.
    flip_rates_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each flip rate.
    flip_rates_upper : ndarray of shape (n_classes,)
        A bound on each flip rate that holds even if no class stands alone anywhere.
    contamination_matrix : ndarray of shape (n_classes, n_classes)
        `[j, i]` = P(true i | given j).
    contamination : ndarray of shape (n_classes,)
        For each given label, the share of its rows that are wrong.
    contamination_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each contamination.
    given_prior : ndarray of shape (n_classes,)
        The share of each given label.
    true_prior : ndarray of shape (n_classes,)
        The share of each true class.
    true_prior_interval : ndarray of shape (n_classes, 2)
        The low and high ends of each true share.
    wrong_share : float
        The share of all labelled rows whose label is wrong.
    wrong_share_interval : ndarray of shape (2,)
        The low and high ends of the wrong share.
    other_share : float
        The share of rows that belong to none of the classes. Only a spot check can find any.
    measured : ndarray of bool of shape (n_classes,)
        Whether each class's rate could be estimated. If not, it is unknown, and only its interval counts.
    noise_model : NoiseModel
        The rates alone, without their uncertainty or the rows.
    scores : ndarray of shape (n_rows, n_classes)
        The out-of-fold P(given label | x).
    wrong_probability : ndarray of shape (n_rows,)
        The chance that each row's label is wrong; NaN where it has none.
    flagged : ndarray of bool of shape (n_rows,)
        Rows more likely wrong than right, under the noise that overlap and chance cannot explain.
    suggested_labels : ndarray of shape (n_rows,)
        The given label; the likeliest other class if the row is flagged; the likeliest class if it has no label. Once
        rows have answers, these are a review's labels: an unchecked one is changed only if the answers show that this
        helps, and a row that was answered "other" has None.
    suspicion : ndarray of shape (n_rows,)
        An order for review, from 0 to 1, that stays useful when the rates come out too low.
    check : CheckSummary or None
        What the spot check found, or None if there was none.
    annotators : pandas.DataFrame or None
        The accuracy of each annotator of votes, or of each slice of `by`; None without either. A slice has no accuracy
        until there is a check, unless `random_mistakes` is true.
    twin_classes : pandas.DataFrame
        Pairs of labels that may be one class, since the scores tell their rows from the rest but not from each other.

    References
    ----------
    Blanchard, Flaska, Handy, Pozzi and Scott (2016). Classification with asymmetric label noise: consistency and
    maximal denoising.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.3
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.3, 0.1))
    >>> found = demur.estimate_noise_from_scores(rng.normal(4 * true), given, random_state=0)
    >>> found.flip_rates.round(1).tolist()
    [0.1, 0.3]
    >>> found.basis, found.flagged.shape
    ('labels', (2000,))
    """

    classes: np.ndarray
    label_counts: np.ndarray
    trusted: np.ndarray
    random_mistakes: bool  # the user knows that mistakes strike at random within each class
    method: str
    confidence: float
    disagreement: float  # the share of rows where the out-of-fold model's first choice is not the given label
    _rows: Rows
    _bins: ScoreBins  # of the counts that the rates were read from
    _evidence: RateEvidence
    _labels_alone: Rates
    _calibration: Calibration
    _cautious: Calibration  # under only the noise that overlap and chance cannot explain
    _suspicion_weight: float  # of a row's chance of being wrong, against the scores' own doubt of its label
    _score_unmixing: np.ndarray | None = None  # undoes the flips that the scores themselves show, for `suspicion`
    # Whether a row's chance allows for overlap, so that a very high one is reason enough for a flag. It is false in
    # estimates that were saved without it, which keep their chances and flags.
    _weighs_overlap: bool = False
    _notices: tuple[Notice, ...]
    _settled_by_check: tuple[str, ...]  # further such codes, of its method or of the release that saved it
    _seed: int
    check: CheckSummary | None = None
    _panel: Panel | None = None  # the annotators or slices that the labels came from
    _looks: Looks = Looks()  # noqa: RUF009 (it is frozen)
    _beliefs: Beliefs | None = None  # once any row has an answer, even if none was drawn at random
    _keys: RowKeys | None = None
    _features: "Features | None" = None  # for the answers to teach. They are not saved or copied with the estimate.
    _fit: Fit | None = None  # set by `on_table`, for that table alone

    @property
    def _has_votes(self) -> bool:
        """Whether the labels were combined from votes. The scores are then P(true class | votes)."""
        return self.method == VOTES

    @property
    def _rests_on_votes(self) -> bool:
        """Whether the figures are those of the votes, which no check has replaced."""
        return self._has_votes and self.check is None

    @property
    def _survey(self) -> Survey | None:
        """The checked rows, if there was a spot check."""
        return None if self.check is None else self.check._survey

    @property
    def basis(self) -> str:
        """One of "labels", "votes" and "spot-check"."""
        if self._rests_on_votes:
            return VOTES
        return "labels" if self.check is None else "spot-check"

    @property
    def warnings(self) -> list[Notice]:
        """What to know before acting on the figures."""
        if self.check is None:
            return list(self._notices)
        settled = {*SETTLED_BY_A_CHECK, *self._settled_by_check}
        standing = [notice for notice in self._notices if notice.code not in settled]
        return [*self.check._notices, *standing]

    @property
    def flip_matrix(self) -> np.ndarray:
        """`[i, j]` = P(given j | true i)."""
        return self._rates.flip_matrix

    @property
    def flip_rates(self) -> np.ndarray:
        """For each true class, the share of its rows that carry a wrong label."""
        return 1 - np.diag(self.flip_matrix)

    @property
    def flip_rates_interval(self) -> np.ndarray:
        """The low and high ends of each flip rate."""
        return _holding(self._rates.flip_rates_interval, self.flip_rates)

    @property
    def flip_rates_upper(self) -> np.ndarray:
        """A bound that holds even when no class stands alone anywhere."""
        return np.maximum(self._rates.flip_rates_upper, self.flip_rates)

    @property
    def contamination_matrix(self) -> np.ndarray:
        """`[j, i]` = P(true i | given j)."""
        return self._rates.contamination_matrix

    @property
    def contamination(self) -> np.ndarray:
        """For each given label, the share of its rows that are wrong."""
        return 1 - np.diag(self.contamination_matrix)

    @property
    def contamination_interval(self) -> np.ndarray:
        """The low and high ends of each contamination."""
        return _holding(self._rates.contamination_interval, self.contamination)

    @property
    def given_prior(self) -> np.ndarray:
        """The share of each given label."""
        return self._rates.given_prior

    @property
    def true_prior(self) -> np.ndarray:
        """The share of each true class."""
        return self._rates.true_prior

    @property
    def true_prior_interval(self) -> np.ndarray:
        """The low and high ends of each true share."""
        return _holding(self._rates.true_prior_interval, self.true_prior)

    @property
    def wrong_share(self) -> float:
        """The share of all labelled rows whose label is wrong."""
        return self._rates.wrong_share

    @property
    def wrong_share_interval(self) -> np.ndarray:
        """The low and high ends of the wrong share."""
        return _holding(self._rates.wrong_share_interval, self.wrong_share)

    @property
    def other_share(self) -> float:
        """The share of rows that belong to none of the classes. Only a spot check can find any."""
        return self._rates.other_share

    @property
    def measured(self) -> np.ndarray:
        """For each class, whether its rate could be estimated. If not, only its interval counts."""
        return self._evidence.measured if self.check is None else flip_rates_measured(self.check)

    @property
    def _contamination_measured(self) -> np.ndarray:
        """The same for each label's contamination. A check can measure that, and still miss the class's hidden rows."""
        return self._evidence.measured if self.check is None else contamination_measured(self.check)

    @property
    def _has_figures(self) -> bool:
        """Whether anything was measured. A spot check measures the wrong share, even if it measures no single class."""
        return self.check is not None or bool(self._evidence.measured.any())

    @property
    def _review_first(self) -> int:
        """How many of the most suspect rows to review first. It needs no pass over the rows.

        From labels alone the wrong share may be far too low, so every row that the model disagrees with counts.
        """
        could_be_wrong = int(self.label_counts[~self.trusted].sum())
        share = self.wrong_share
        if self.check is None:
            share = max(share, self.disagreement)
        else:
            could_be_wrong -= self.check.rows_checked - self.check.rows_wrong - self.check.rows_unsure
        doubtful = 10 * math.ceil(share * self.label_counts.sum() / 10)  # a round number
        return min(max(doubtful, _LEAST_TO_REVIEW), _MOST_TO_REVIEW, could_be_wrong)

    @property
    def _overlapping(self) -> np.ndarray:
        """For each class, whether a flip rate that matters may be overlap and not noise. A spot check settles it.

        These are the classes that the warning `overlap` names.
        """
        if self.check is not None:
            return np.zeros(len(self.classes), dtype=bool)
        return self._evidence.overlaps & (self._evidence.rates > _NEGLIGIBLE_RATE)

    @property
    def _classes_overlap(self) -> bool:
        """Whether any class is `overlapping`, so that the figures may be too high as well as too low."""
        return bool(self._overlapping.any())

    @property
    def _random_part_only(self) -> bool:
        """Whether the figures must be presented as only the part of the mistakes that strikes at random."""
        return self.check is None and not self.random_mistakes

    @property
    def _blurred(self) -> np.ndarray:
        """For each of three or more labels, whether it is too mixed up with others for the labels alone to unmix."""
        wide = np.diff(self._labels_alone.contamination_interval).ravel() > _BLURRED_WIDTH
        return wide & self._evidence.measured & (len(self.classes) > 2)

    @property
    def noise_model(self) -> NoiseModel:
        """The rates alone, without their uncertainty or the rows."""
        return NoiseModel(self.classes, self.flip_matrix, self.true_prior / self.true_prior.sum())

    @cached_property
    def scores(self) -> np.ndarray:
        """(rows, classes) out-of-fold P(given label | x)."""
        return self._rows.scores if isinstance(self._rows, Block) else self._rows.column(lambda block: block.scores)

    @cached_property
    def wrong_probability(self) -> np.ndarray:
        """The chance that each row's label is wrong; NaN where it has none."""
        return self._rows.column(partial(suspects.wrong_chance, self))

    @cached_property
    def flagged(self) -> np.ndarray:
        """Rows more likely wrong than right, under the noise that overlap and chance cannot explain, or all but sure.

        After a spot check, about as many rows as are thought wrong, if that many have a chance above a quarter.
        """
        return self._rows.column(self._flags)

    @cached_property
    def suggested_labels(self) -> np.ndarray:
        """The given label; the likeliest other class if the row is flagged; the likeliest class if it has no label.

        Once rows have answers, these are a review's labels, with None for a row that is of none of the classes.
        """
        has_other = self._beliefs is not None and len(self.classes) in self._beliefs.answers
        names = np.array([*self.classes, None], dtype=object) if has_other else self.classes
        return self._rows.column(lambda block: names[suspects.suggestions(self, block, self._flags(block))])

    @cached_property
    def suspicion(self) -> np.ndarray:
        """An order for review, from 0 to 1, that stays useful when the rates come out too low."""
        return self._rows.column(self._suspicion_of)

    def _came_from(self, classes: np.ndarray, given: np.ndarray) -> bool:
        """Whether these are the very labels that it was estimated from, as sorted classes and a code for each row."""
        same_classes = classes.tolist() == self.classes.tolist()
        is_ruled_out = self._fit is not None and not self._fit.same_rows
        return (
            same_classes
            and not is_ruled_out
            and isinstance(self._rows, Block)
            and np.array_equal(given, self._rows.given)
        )

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the figures for each class.

        Returns
        -------
        pandas.DataFrame
            Indexed by class: `rows`; `flip_rate`, `contamination` and `true_prior`, each also with `_low` and `_high`;
            and `flip_rate_upper`.
        """
        columns = {"rows": self.label_counts}
        for name, values, interval in [
            ("flip_rate", self.flip_rates, self.flip_rates_interval),
            ("contamination", self.contamination, self.contamination_interval),
            ("true_prior", self.true_prior, self.true_prior_interval),
        ]:
            columns |= {name: values, f"{name}_low": interval[:, 0], f"{name}_high": interval[:, 1]}
        return pd.DataFrame(columns | {"flip_rate_upper": self.flip_rates_upper}, pd.Index(self.classes, name="class"))

    def rows_frame(self) -> pd.DataFrame:
        """Tabulate the results for each row.

        Returns
        -------
        pandas.DataFrame
            Indexed by position: `given_label`, `suggested_label`, `wrong_probability`, `flagged`, `suspicion` and the
            three below, which have gaps where they cannot be known. For an audit on Dask, it is a Dask data frame.

            - `outlier_score`, from 0 to 1, ranks the rows that belong to no class above those with a wrong label.
              Answers of "other" raise it for the rows that are like them.
            - `outlier` is a cautious flag for such rows.
            - `copy_group` is the position of the first row that is the same item, which may be the row itself.
        """
        return self._rows.frame(self._frame_of)

    @cached_property
    def annotators(self) -> pd.DataFrame | None:
        """For each annotator or slice: `votes`, `accuracy`, `low`, `high`, `basis`, `checked` and `verdict`."""
        return annotator_table(self)

    @cached_property
    def twin_classes(self) -> pd.DataFrame:
        """Pairs of labels that may be one class: `first`, `second`, their `rows`, and the `auc` between the two."""
        return twin_classes(self)

    def plan_check(self, size: int = 200, *, checkers_right: bool = False, random_state: Any = None) -> "CheckPlan":
        """Draw a random sample of rows for a person to check.

        Parameters
        ----------
        size : int, default=200
            The number of rows.
        checkers_right : bool, default=False
            Whether every answer is right, as an expert's or a simulation's may be. By default the figures allow for
            slips, which one look at each row cannot measure. `Review` asks for second looks.
        random_state : int, Generator, RandomState or None, default=None
            The same seed draws the same rows.

        Returns
        -------
        CheckPlan
            The rows. Its `resolve` takes the answers.
        """
        from demur.review.plan import plan_check

        return plan_check(
            self, size, as_seed(random_state), checkers_right=check_flag("checkers_right", checkers_right)
        )

    # Like `plan_check`, the next three need the layers above this one.

    def _with_table(self, X: Any, ids: Any = None, *, index: pd.Index | None = None) -> "NoiseEstimate":
        from demur.review.features import with_table

        return with_table(self, X, ids, index)

    def _match(self, X: Any, ids: Any, labels: tuple[np.ndarray, np.ndarray]) -> np.ndarray | None:
        from demur.review.features import matched_rows

        return matched_rows(self, X, ids, labels)

    def _with_random_answers(self, rows: Block, answers: np.ndarray) -> "NoiseEstimate":
        from demur.review.plan import with_random_answers

        return with_random_answers(self, rows, answers)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_features": None}

    def _summary(self) -> Summary:
        return summary_of(self)

    @property
    def _rates(self) -> Rates:
        return self._labels_alone if self.check is None else self.check._rates

    def _frame_of(self, block: Block) -> pd.DataFrame:
        return suspects.rows_frame(self, block)

    def _suspicion_of(self, block: Block) -> np.ndarray:
        return suspects.suspicion(self, block)

    def _flags(self, block: Block) -> np.ndarray:
        return suspects.flags(self, block)


def _holding(interval: np.ndarray, value: np.ndarray | float) -> np.ndarray:
    """The interval, widened if need be to hold the value. Widening cannot lower its coverage.

    The values are all read off one joint table, so that they agree with each other. From labels alone, a flip rate's
    interval is the estimator's own and does not come from that table. The two part when the estimated rates would leave
    a class next to no rows, or fewer than none: `joint_shares` then bends the matrix to fit the label shares, which can
    move a rate out of its interval. Every other interval, a spot check's too, is built to hold its value, and can miss
    it only by rounding.
    """
    low = np.minimum(interval[..., 0], value)
    high = np.maximum(interval[..., 1], value)
    return np.stack([low, high], axis=-1)
