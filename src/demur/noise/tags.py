"""How wrong the tags are, and in which rows. Each tag is a target of two classes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from demur._core.errors import Argument, InputError, Notice
from demur._core.interval import Interval
from demur._core.row_keys import GONE, RowKeys, index_hashes, paired, shares_most_rows
from demur._core.rows import Block, as_seed
from demur._core.summary import Summarised, Summary
from demur._core.tags import Tags
from demur._core.text import percent, span
from demur._core.validation import check_flag
from demur.noise.estimate import SETTLED_BY_A_CHECK
from demur.noise.following import mended, refuse_dropped_suspects, unwrapped
from demur.noise.wording import TAKEN_AS_RIGHT, flags_note, says_little
from demur.survey.looks import Looks
from demur.survey.tags import TagSurvey, any_of
from demur.survey.totals import TINY

if TYPE_CHECKING:
    from demur.review.features import Features
    from demur.review.tags.plan import TagPlan

_FIGURES = ("missed", "added", "true_prior")
_LEAST_CHANCE = 1e-4  # of a true tag, however low its score
_TO_REVIEW = (50, 500)  # the least and the most rows to review first


class TagRates(NamedTuple):
    """The first three are (tags, 3): a value, and its low and high ends."""

    missed: np.ndarray
    added: np.ndarray
    true_prior: np.ndarray
    wrong_share: np.ndarray  # the same three, of the rows with a wrong tag
    measured: np.ndarray

    @classmethod
    def of_survey(cls, survey: TagSurvey, given: np.ndarray, confidence: float) -> Self:
        """The values are the model's, in which the tags borrow from each other. The intervals rest on no model."""
        figures = np.empty((3, given.shape[1], 3))
        for k, (column, chances) in enumerate(zip(given.T, survey.probabilities.T, strict=True)):
            kept, lost = (survey.count(among[:, None], [k]) for among in (column, ~column))
            right, true = chances[column].sum(dtype=float), chances.sum(dtype=float)
            added = 1 - kept.over(column.sum()).interval(confidence).ends[::-1] if column.any() else [0, 0]
            figures[:, k] = [
                [(true - right) / max(true, TINY), *lost.beside(kept).interval(confidence).ends],
                [(column.sum() - right) / max(column.sum(), 1), *added],
                [true / len(given), *kept.plus(lost).over(len(given)).interval(confidence).ends],
            ]
        figures[..., 0] = figures[..., 0].clip(figures[..., 1], figures[..., 2])
        wrong_share = np.array(survey.wrong_rows(given).over(len(given)).interval(confidence))
        return cls(*figures, wrong_share, np.ones(given.shape[1], dtype=bool))  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False, kw_only=True)
class TagCheck:
    """What a spot check of tags found. The counts are of rows, as in `CheckSummary`."""

    rows_checked: int
    rows_wrong: int
    rows_unsure: int
    rows_to_halve: int
    _survey: TagSurvey = field(repr=False)
    _notices: tuple[Notice, ...] = field(repr=False)
    agrees = True  # labels alone set no ceiling for tags that a check could refute


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TagEstimate(Summarised):
    """How wrong the tags are, and in which rows. `estimate_noise` returns one for `Tags`.

    From the tags alone, the figures count only the mistakes that strike at random, so the truth may be far worse. After
    a spot check they assume nothing about how mistakes arise. `basis` says which it is.

    Attributes
    ----------
    classes : ndarray of shape (tags,)
        The names of the tags.
    given : Tags
        The tags as they were given.
    label_counts : ndarray of shape (tags,)
        The number of rows that were given each.
    basis : str
        What the figures rest on: "labels" or "spot-check".
    missed, missed_interval : ndarray of shape (tags,) and (tags, 2)
        Of the rows that truly have each tag, the share that were not given it.
    added, added_interval : ndarray of shape (tags,) and (tags, 2)
        Of the rows that were given each tag, the share that should not have it.
    true_prior, true_prior_interval : ndarray of shape (tags,) and (tags, 2)
        The share of the rows that truly have each tag.
    measured : ndarray of bool of shape (tags,)
        Whether each tag's rates could be estimated. If not, they are NaN, and only their intervals count.
    wrong_share, wrong_share_interval : float and ndarray of shape (2,)
        The share of the rows that have a tag too many or too few.
    random_mistakes : bool
        Whether the mistakes were declared to strike at random.
    confidence : float
        The level of all intervals.
    scores : ndarray of shape (rows, tags)
        The out-of-fold chance of each tag being given.
    probabilities : ndarray of shape (rows, tags)
        The chance of each tag being true.
    wrong_probability, flagged, suspicion : ndarray of shape (rows,)
        The chance that a row has a wrong tag; whether one of its tags is more likely wrong than right; and an order
        for review.
    suggested_labels : pandas.DataFrame
        The given tags, with the likely mistakes mended. Once rows have answers, these are a review's labels.
    check : object or None
        The `rows_checked`, `rows_wrong`, `rows_unsure` and `rows_to_halve` of the spot check, if there was one.
    warnings : list of Notice
        What to know before acting on the figures.

    Examples
    --------
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random((2000, 2)) < 0.3
    >>> given = demur.Tags(true & (rng.random((2000, 2)) > [0.3, 0.1]), classes=["late", "broken"])
    >>> found = demur.estimate_noise_from_scores(rng.normal(6 * true), given, random_state=0)
    >>> found.to_frame()["missed"].round(1).to_dict()
    {'late': 0.3, 'broken': 0.1}
    """

    given: Tags
    scores: np.ndarray
    random_mistakes: bool
    confidence: float
    _labels_alone: TagRates
    # (2, tags): P(given | not true) and P(not given | true), as far as overlap and chance cannot explain them
    _flips: np.ndarray
    _notices: tuple[Notice, ...]
    _seed: int
    check: TagCheck | None = None
    _looks: Looks = Looks()  # noqa: RUF009 (it is frozen)
    _believed: np.ndarray | None = None  # `probabilities` and the best tags, once any row has an answer
    _best: np.ndarray | None = None
    _keys: RowKeys | None = None
    _features: "Features | None" = None  # for the answers to teach. They are not saved or copied with the estimate.

    _panel = None
    _has_votes = False

    @property
    def classes(self) -> np.ndarray:
        """The names of the tags."""
        return self.given.names

    @property
    def label_counts(self) -> np.ndarray:
        """The number of rows that were given each tag."""
        return self.given.values.sum(axis=0)

    @property
    def trusted(self) -> np.ndarray:
        """No tag is taken to be always right."""
        return np.zeros(len(self.classes), dtype=bool)

    @property
    def method(self) -> str:
        """How the rates were read. Tags have only the default."""
        return "auto"

    @property
    def annotators(self) -> None:
        """Tags have no votes and no slices."""

    @property
    def basis(self) -> str:
        """Either "labels" or "spot-check"."""
        return "labels" if self.check is None else "spot-check"

    @property
    def warnings(self) -> list[Notice]:
        """What to know before acting on the figures."""
        if self.check is None:
            return list(self._notices)
        return [*self.check._notices, *(notice for notice in self._notices if notice.code not in SETTLED_BY_A_CHECK)]

    @property
    def missed(self) -> np.ndarray:
        """Of the rows that truly have each tag, the share that were not given it."""
        return self._rates.missed[:, 0]

    @property
    def missed_interval(self) -> np.ndarray:
        """The low and high ends of `missed`."""
        return self._rates.missed[:, 1:]

    @property
    def added(self) -> np.ndarray:
        """Of the rows that were given each tag, the share that should not have it."""
        return self._rates.added[:, 0]

    @property
    def added_interval(self) -> np.ndarray:
        """The low and high ends of `added`."""
        return self._rates.added[:, 1:]

    @property
    def true_prior(self) -> np.ndarray:
        """The share of the rows that truly have each tag."""
        return self._rates.true_prior[:, 0]

    @property
    def true_prior_interval(self) -> np.ndarray:
        """The low and high ends of `true_prior`."""
        return self._rates.true_prior[:, 1:]

    @property
    def measured(self) -> np.ndarray:
        """For each tag, whether its rates could be estimated."""
        return self._rates.measured

    @property
    def wrong_share(self) -> float:
        """The share of the rows that have a wrong tag."""
        return float(self._rates.wrong_share[0])

    @property
    def wrong_share_interval(self) -> np.ndarray:
        """The low and high ends of `wrong_share`."""
        return self._rates.wrong_share[1:]

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(rows, tags) the chance of each tag being true. From the tags alone, it counts only the surest noise."""
        return posterior_of(self.scores, self.given.values, self._flips) if self._believed is None else self._believed

    @cached_property
    def wrong_probability(self) -> np.ndarray:
        """The chance that each row has a wrong tag."""
        return any_of(np.abs(self.given.values - self.probabilities))

    @cached_property
    def flagged(self) -> np.ndarray:
        """The rows in which some tag is more likely wrong than right."""
        return ((self.probabilities > 0.5) != self.given.values).any(axis=1)

    @property
    def suggested_labels(self) -> pd.DataFrame:
        """The given tags with the likely mistakes mended, or once rows have answers, a review's labels."""
        return self._suggested.to_frame()

    @cached_property
    def suspicion(self) -> np.ndarray:
        """An order for review, from 0 to 1, that stays useful when the rates come out too low."""
        if self._believed is not None:
            return self.wrong_probability
        return (self.wrong_probability + any_of(np.square(self.given.values - self.scores))) / 2

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the figures for each tag.

        Returns
        -------
        pandas.DataFrame
            Indexed by tag: `rows`; and `missed`, `added` and `true_prior`, each also with `_low` and `_high`.
        """
        columns = {"rows": self.label_counts}
        for name in _FIGURES:
            columns |= zip([name, f"{name}_low", f"{name}_high"], getattr(self._rates, name).T, strict=True)
        return pd.DataFrame(columns, pd.Index(self.classes, name="tag"))

    def rows_frame(self) -> pd.DataFrame:
        """Tabulate the results for each row.

        Returns
        -------
        pandas.DataFrame
            Indexed by position: `given_label` and `suggested_label`, as texts such as "a|b"; `wrong_probability`,
            `flagged` and `suspicion`.
        """
        columns = {
            "given_label": self.given.texts(),
            "suggested_label": self._suggested.texts(),
            "wrong_probability": self.wrong_probability,
            "flagged": self.flagged,
            "suspicion": self.suspicion,
        }
        return pd.DataFrame(columns, index=pd.Index(np.arange(len(self.given)), name="position"))

    def plan_check(self, size: int = 200, *, checkers_right: bool = False, random_state: Any = None) -> "TagPlan":
        """Draw a random sample of rows for a person to check. One look settles all of a row's tags.

        Parameters
        ----------
        size : int, default=200
            The number of rows.
        checkers_right : bool, default=False
            Whether every answer is right. By default the figures allow for slips.
        random_state : int, Generator, RandomState or None, default=None
            The same seed draws the same rows.

        Returns
        -------
        CheckPlan
            The rows. Its `resolve` takes a list of tags for each.
        """
        from demur.review.tags.plan import TagPlan

        return TagPlan._design(self, size, as_seed(random_state), check_flag("checkers_right", checkers_right))

    def _with_table(self, X: Any, ids: Any = None, *, index: pd.Index | None = None) -> Self:
        from demur.review.features import with_table

        found: Any = with_table(self, X, ids, index)  # type: ignore[arg-type]
        if X is None:
            return found
        sets = self.given._common_sets()
        return replace(found, _features=replace(found._features, given=sets, classes=np.arange(sets.max() + 1)))

    def _with_tags(self, names: Iterable[Any]) -> Self:
        """With those of these tags that are new. It has no figures from answers, which are for a review to refit."""
        given = self.given._with_names(names)
        count = len(given.names) - len(self.classes)
        if not count:
            return self
        unknown = np.tile([np.nan, 0, 1], (count, 1))
        alone = self._labels_alone
        alone = alone._replace(
            **{name: np.vstack([getattr(alone, name), unknown]) for name in _FIGURES},
            measured=np.pad(alone.measured, (0, count)),
        )
        scores, flips = (np.pad(values, [(0, 0), (0, count)]) for values in (self.scores, self._flips))
        unchecked = replace(self, check=None, _believed=None, _best=None)
        return replace(unchecked, given=given, scores=scores, _flips=flips, _labels_alone=alone)

    def _checked_origin(self, X: Any, tags: Tags) -> np.ndarray:
        """Each row's position in the audited table, or GONE. Rows are known by their cells, or else by their index."""
        from demur.review.features import matched_rows

        rows = len(self.given)
        both = Tags._of(values=np.vstack([self.given.values, tags.among(self.classes)]), names=self.classes)
        old, new = np.split(both._set_codes(), [rows])
        moved = None if X is None else matched_rows(self, X, None, (old, new))  # type: ignore[arg-type]
        if moved is None or not shares_most_rows(moved, len(new)):
            audited = np.arange(rows) if self.given.index is None else self.given.index
            places = np.arange(len(new)) if tags.index is None or not tags.index.is_unique else tags.index
            by_index = paired(index_hashes(audited), index_hashes(places))
            for moved in [by_index, *([np.arange(rows)] if rows == len(new) else [])]:
                is_kept = moved != GONE
                changed = np.count_nonzero(old[is_kept] != new[moved[is_kept]])
                by_chance = np.count_nonzero(np.diff(old[is_kept]))
                if shares_most_rows(moved, len(new)) and 2 * changed < by_chance:
                    break
            else:
                raise InputError(
                    "These are not known to be the checked rows, whose answers say nothing of other rows. "
                    "Keep the features, or the index, as they were audited. Or leave out ",
                    Argument("noise"),
                    ".",
                )
        if changed := np.count_nonzero((old != new[moved])[moved != GONE]):
            raise mended(f"The tags have changed in {changed:,} of the rows")
        refuse_dropped_suspects(self.flagged, moved == GONE)
        origin = np.full(len(new), GONE)
        origin[moved[moved != GONE]] = np.flatnonzero(moved != GONE)
        return origin

    @cached_property
    def _rates(self) -> TagRates:
        if self.check is None:
            return self._labels_alone
        return TagRates.of_survey(self.check._survey, self.given.values, self.confidence)

    @cached_property
    def _rows(self) -> Block:
        """As the samplers see them: of one class, with scores for being right and for having a wrong tag."""
        rows = len(self.given)
        scores = np.column_stack([1 - self.suspicion, self.suspicion])
        return Block(position=np.arange(rows), given=np.zeros(rows, dtype=int), scores=scores, weight=np.ones(rows))

    def _suspicion_of(self, block: Block) -> np.ndarray:
        return self.suspicion[block.position]

    @property
    def _has_figures(self) -> bool:
        return bool(self.measured.any())

    @property
    def _beliefs(self) -> np.ndarray | None:
        """None until any row has an answer."""
        return self._believed

    @property
    def _suggested(self) -> Tags:
        values = self.probabilities > 0.5 if self._best is None else self._best
        return Tags._of(values=values, names=self.classes, index=self.given.index)

    @property
    def _review_first(self) -> int:
        doubtful = ((self.scores > 0.5) != self.given.values).any(axis=1).sum()
        return min(int(np.clip(10 * math.ceil(doubtful / 10), *_TO_REVIEW)), len(self.given))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_features": None}

    def _summary(self) -> Summary:
        def cells(figures: np.ndarray) -> list[str]:
            return [f"{'unknown' if np.isnan(one[0]) else percent(one[0])} ({span(one[1:])})" for one in figures]

        part = "" if self.check is not None or self.random_mistakes else " (random part)"
        columns = {
            "rows": [f"{count:,}" for count in self.label_counts],
            f"missed{part}": cells(self._rates.missed),
            f"added wrongly{part}": cells(self._rates.added),
        }
        table = pd.DataFrame(columns, index=pd.Index(self.classes, name="tag"))
        notes = [self._footing, flags_note(int(self.flagged.sum()))]
        return Summary(headline=self._headline, tables=[table], notes=notes, warnings=self.warnings)

    @property
    def _headline(self) -> str:
        rows = f"of the {len(self.given):,} rows have a wrong tag"
        share = Interval(*self._rates.wrong_share)
        if self.check is not None or (self.random_mistakes and self.measured.all()):
            return share_sentence(share, rows, self.confidence)
        unknown = f"How many {rows} is unknown without a spot check."
        if share.low == 0:
            return f"{unknown} The tags show no clear sign of random mistakes, which does not prove them right."
        floor = f"Random mistakes alone affect at least {percent(share.low)}, unless the tags are left to chance."
        return f"{unknown} {floor} The truth may be far higher."

    @property
    def _footing(self) -> str:
        if self.check is None:
            return (
                "This rests on the tags alone, which show only the mistakes that strike at random, and only where the "
                "features tell a tag clearly. People and rules go wrong on hard items and in patterns, which this "
                "cannot see."
            )
        answers = "allow for checkers' slips" if len(self.check._survey.imputed) > 1 else TAKEN_AS_RIGHT
        return (
            f"This rests on a check of {self.check.rows_checked:,} of the rows, with {self.check.rows_wrong:,} found "
            "wrong, and assumes nothing about how mistakes arise. The figures "
            f"{answers}. A tag that the check seldom met takes "
            "its rates from the others, so go by its intervals."
        )


def share_sentence(share: Interval, rows: str, confidence: float) -> str:
    """`rows` reads on from "How many"."""
    interval = f"({100 * confidence:g}% interval: {span(share.ends)})"
    if says_little(*share.ends):
        return f"How many {rows} is not known yet {interval}."
    return f"About {percent(share.value)} {rows} {interval}."


def unmixed(scores: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """P(tag is true | x) from P(tag is given | x)."""
    spurious, missed = flips
    return ((scores - spurious) / np.maximum(1 - spurious - missed, TINY)).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


def posterior_of(scores: np.ndarray, given: np.ndarray, flips: np.ndarray) -> np.ndarray:
    """P(tag is true | x, whether it was given)."""
    spurious, missed = flips
    true = unmixed(scores, flips)
    if_true = true * np.where(given, 1 - missed, missed)
    return (if_true / (if_true + (1 - true) * np.where(given, spurious, 1 - spurious))).astype(np.float32)


def tag_estimate_of(noise: object) -> TagEstimate | None:
    """What `noise=` holds, where the labels are tags."""
    noise = unwrapped(noise)
    if noise is not None and not isinstance(noise, TagEstimate):
        raise InputError(
            "With tags, ", Argument("noise"), f" must be an estimate or a review of tags, not a {type(noise).__name__}."
        )
    return noise
