"""The review that users hold."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur._core.errors import InputError, Position
from demur._core.labels import MISSING, answer_codes, per_row
from demur._core.notebook import fragment
from demur._core.on_dask import is_dask
from demur._core.rows import as_seed
from demur._core.validation import check_count
from demur._core.votes import as_votes, is_votes
from demur.audit.estimate import announced, estimate_noise, estimate_noise_from_scores
from demur.audit.labelled import split_off
from demur.noise.estimate import NoiseEstimate
from demur.pretrained.embedded_table import EmbeddedTable
from demur.pretrained.identity import Choice, Embed
from demur.review import engine
from demur.review.asks import Ask
from demur.review.candidates import Candidates
from demur.review.progress import Progress
from demur.review.review_wording import outlook, source_table, standing
from demur.scoring.table_reading import embedded
from demur.votes.combining import combine

_LINE_WIDTH = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class ReviewState:
    """All that a review is. A new one takes its place at each change."""

    candidates: Candidates
    asks: tuple[Ask, ...]
    answers: engine.Answers
    budget: int | None
    seed: int


class Review:
    """Correct a table's labels with the fewest looks, and know how many are still wrong.

    Ask for a round of rows, have a person answer, and repeat. Some rows are drawn at random, to measure; the others
    are those whose label is least sure. A model learns from the answers, and changes labels that nobody has checked
    only if the answers show that this helps. Pass the review as `noise=` to train or evaluate with all that it knows.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or None
        The features, as for `estimate_noise`. It may be None with `scores`, but the answers then teach much less.
    y : array-like of shape (rows,), or votes
        The given labels. A row without one gets the model's, and may be asked about. Votes, as for `combine_votes`,
        need no X or scores. Their combined labels count as the given ones, and `estimate.annotators` has their table.
    budget : int, optional
        The looks that are planned in all. It is not a limit: a small one only spends fewer on measuring.
    scores : array-like of shape (rows, classes) or (rows,), optional
        Out-of-sample scores, as for `estimate_noise_from_scores`. By default they are learned from X.
    scorer : scikit-learn classifier or Pipeline, optional
        Learns the scores in place of the default learners.
    embed : bool, str, path or list of those, optional
        A pretrained model for texts and pictures, as for `estimate_noise`. The answers then teach more. With `scores`
        or `scorer`, it serves only that.
    groups : array-like of shape (rows,) or column name, optional
        Rows that share a value stay within one fold when the scores are learned.
    trusted_labels : label or list of labels, default=()
        Given labels that are always right. Their rows are never asked about.
    confidence : float, default=0.95
        The level of all intervals.
    random_state : int, Generator or RandomState, optional
        The same seed and the same answers give the same review, for any `n_jobs`.
    n_jobs : int, optional
        The number of threads that learn the scores. By default one for each core.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The classes, sorted.
    labels : ndarray of shape (rows,)
        The best label for each row.
    probabilities : ndarray of shape (rows, n_classes)
        P(true class) for each row.
    source : ndarray of shape (rows,)
        Where each label is from: "given", "checked" or "model".
    estimate : NoiseEstimate
        How wrong the labels were as they were given.
    remaining : float
        The share of `labels` that is still wrong.
    remaining_interval : ndarray of shape (2,)
        Its low and high ends.
    next_looks_fix : float
        The number of labels that the next 50 looks are expected to fix.
    worth_continuing : bool
        Whether further looks still pay.
    waiting : ndarray of int
        The rows that were asked about and have no answer.

    References
    ----------
    Des Raj (1956). Some estimators in sampling with varying probabilities without replacement. Journal of the American
    Statistical Association, 51.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2))
    >>> true = X[:, 0] + X[:, 1] > 0
    >>> given = X[:, 0] + rng.normal(scale=0.1, size=600) > 0  # a rule that overlooks the second column
    >>> review = demur.Review(X, given, budget=90, random_state=0)
    >>> for _ in range(3):
    ...     rows = review.ask(30)
    ...     review.answer(rows, true[rows])
    >>> bool((given != true).mean() > 0.2), bool((review.labels != true).mean() < 0.05)
    (True, True)
    """

    _state: ReviewState
    _fitted: Progress | None

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        budget: int | None = None,
        scores: Any = None,
        scorer: Any = None,
        embed: Embed = None,
        groups: Any = None,
        trusted_labels: Any = (),
        confidence: float = 0.95,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        if is_dask(X, y) or is_dask(scores, y):
            raise InputError("Review works in memory. Compute the table, or a sample of it, first.")
        if X is None and scores is None and not is_votes(y):
            raise InputError("A review needs features or scores. Pass X, or scores= from a model of these labels.")
        if scores is not None and scorer is not None:
            raise InputError("scorer is for learning scores, and scores are given already. Pass one of the two.")
        if X is None and Choice.of(embed):
            raise InputError("embed needs the texts or the pictures. Pass them as X.")
        budget = None if budget is None else check_count("budget", budget)
        seed = as_seed(random_state)
        X, named = split_off(X, groups=groups)
        shared = {"trusted_labels": trusted_labels, "confidence": confidence, "random_state": seed, **named}
        features = embedded(X, embed, n_jobs)
        learned_from = features if scorer is None else X
        if is_votes(y):
            found = _combined(learned_from, y, scores=scores, scorer=scorer, n_jobs=n_jobs, **shared)
        elif scores is None:
            found = estimate_noise(learned_from, y, scorer=scorer, n_jobs=n_jobs, **shared)
        else:
            if X is not None:
                per_row("y", y, X.shape[0] if hasattr(X, "shape") else len(X))
            found = estimate_noise_from_scores(scores, y, **shared)
        if isinstance(features, EmbeddedTable) and (scores is not None or scorer is not None):
            for notice in features.notices:  # the estimate has not seen them
                notice.warn()
        candidates = Candidates.of_table(found, features)
        self._set(ReviewState(candidates=candidates, asks=(), answers={}, budget=budget, seed=seed))

    def ask(self, size: int = 50) -> np.ndarray:
        """Choose the next rows to look at.

        Small rounds learn fastest. Answer them in order, and without a look at the given label if you can.

        Parameters
        ----------
        size : int, default=50
            The number of rows. There are fewer if the table runs out.

        Returns
        -------
        ndarray of int
            Their positions. No row is given twice, nor is one that has an answer, nor a copy of either.
        """
        state = self._state
        new = engine.choose(
            self._progress,
            state.asks,
            state.answers,
            size=check_count("size", size),
            seed=state.seed,
            budget=state.budget,
        )
        self._state = replace(state, asks=(*state.asks, *new))  # no figure changes until they are answered
        return np.array([ask.position for ask in new if ask.purpose != "known"], dtype=int)

    def answer(self, rows: Any, true_labels: Any) -> None:
        """Take in answers, in place of any that these rows had.

        Parameters
        ----------
        rows : array-like of int
            Positions. An answer for a row that was not asked about is a correction: it fixes that row and teaches the
            model, but counts in no sample.
        true_labels : array-like
            For each of those rows: a class, "other" for none of them, "?" if the checker cannot decide, or None to
            withdraw an answer.
        """
        state = self._state
        positions = _positions(rows, len(state.candidates.rows))
        labels = [true_labels] if np.ndim(true_labels) == 0 else true_labels
        codes = answer_codes(per_row("true_labels", labels, len(positions)), self.classes)
        merged = {**state.answers, **dict(zip(positions.tolist(), codes.tolist(), strict=True))}
        answers = {position: code for position, code in merged.items() if code != MISSING}
        state.candidates.own_answers(answers)  # refuses one that contradicts a trusted label
        self._set(replace(state, answers=answers))

    @property
    def classes(self) -> np.ndarray:
        """The classes, sorted."""
        return self._state.candidates.findings.classes

    @property
    def labels(self) -> np.ndarray:
        """The best label for each row. A row that was answered "other" keeps its given one, and counts as wrong."""
        return self.classes[self._progress.labels]

    @property
    def probabilities(self) -> np.ndarray:
        """P(true class) for each row. What a row lacks of 1 is its chance of being none of the classes."""
        return self._state.candidates.rows.column(self._progress.beliefs.posterior)[:, :-1]

    @property
    def source(self) -> np.ndarray:
        """Where each label is from: "given", "checked" or "model"."""
        return self._state.candidates.rows.column(self._progress.beliefs.source)

    @property
    def estimate(self) -> NoiseEstimate:
        """How wrong the labels were as they were given. It rests on the labels alone until a round is answered."""
        return self._progress.findings

    @property
    def remaining(self) -> float:
        """The share of `labels` that is still wrong. Until a round is answered it is only the model's guess."""
        return self._progress.remaining.share

    @property
    def remaining_interval(self) -> np.ndarray:
        """The low and high ends of `remaining`. They assume only that the answers are right."""
        return self._progress.remaining.interval.copy()

    @property
    def next_looks_fix(self) -> float:
        """The number of labels that the next 50 looks are expected to fix. It is the model's forecast."""
        return self._progress.next_looks_fix

    @property
    def worth_continuing(self) -> bool:
        """False once fewer than one look in twenty is expected to fix a label. It is true for the first 50 answers."""
        return self._progress.worth_continuing

    @property
    def waiting(self) -> np.ndarray:
        """The rows that were asked about and have no answer, in the order to answer them."""
        state = self._state
        return np.array([ask.position for ask in engine.waiting(state.candidates, state.asks, state.answers)], int)

    def __repr__(self) -> str:
        progress = self._progress
        table = source_table(progress).reset_index().to_string(index=False)
        warnings = [f"Warning ({notice.code}): {notice.message}" for notice in progress.findings.warnings]
        notes = [textwrap.fill(note, _LINE_WIDTH) for note in [outlook(progress), *warnings]]
        return "\n\n".join([textwrap.fill(standing(progress), _LINE_WIDTH), table, *notes])

    def _repr_html_(self) -> str:
        progress = self._progress
        return fragment(standing(progress), [source_table(progress)], outlook(progress), progress.findings.warnings)

    def _as_estimate(self) -> NoiseEstimate:
        return self.estimate

    def _set(self, state: ReviewState, progress: Progress | None = None) -> None:
        self._state = state
        self._fitted = progress

    @property
    def _progress(self) -> Progress:
        """Refitted when it is first needed, so that answers may come one at a time."""
        if self._fitted is None:
            self._fitted = engine.refit(self._state.candidates, self._state.asks, self._state.answers)
        return self._fitted


def state_of(review: Review) -> ReviewState:
    """What a review rests on. This is how the layers of demur reach what users are not promised."""
    return review._state


def progress_of(review: Review) -> Progress:
    """Where it stands."""
    return review._progress


def review_of(state: ReviewState, progress: Progress | None = None) -> Review:
    """The review that rests on this state."""
    review = Review.__new__(Review)
    review._set(state, progress)
    return review


def _combined(X: Any, votes: Any, *, trusted_labels: Any, random_state: int, **options: Any) -> NoiseEstimate:
    if np.size(trusted_labels):
        raise InputError("trusted_labels is for one label a row, and no combined label is always right. Leave it out.")
    return announced(combine(as_votes(votes), X, seed=random_state, **options))


def _positions(rows: Any, count: int) -> np.ndarray:
    positions = np.atleast_1d(rows)
    if positions.ndim != 1 or (positions.size > 0 and positions.dtype.kind not in "iu"):
        raise InputError("rows must be positions, as ask() gives them. For a mask, use np.flatnonzero(mask).")
    outside = (positions < 0) | (positions >= count)
    if outside.any():
        raise InputError(
            f"The table has {count:,} rows, so there is none at ", Position(int(positions[outside][0])), "."
        )
    distinct, repeats = np.unique(positions, return_counts=True)
    if (repeats > 1).any():
        raise InputError("rows names ", Position(int(distinct[repeats.argmax()])), " twice. Give each row one answer.")
    return positions.astype(int)
