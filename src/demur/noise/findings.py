"""All that an audit found, for the layers of demur. Users see it through `NoiseEstimate`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from demur._core.errors import Notice
from demur._core.rows import Block, Rows
from demur.noise.calibration import Calibration
from demur.noise.check.check_power import contamination_measured, flip_rates_measured
from demur.noise.check.check_result import SpotCheck
from demur.noise.check.survey import Survey
from demur.noise.figures import Rates
from demur.noise.model import NoiseModel
from demur.noise.panel import Panel
from demur.noise.rates.counts import ScoreBins
from demur.noise.rates.evidence import RateEvidence

VOTES = "votes"  # as a method and as a basis

_MORE_LIKELY_THAN_NOT = 0.5
_ALL_BUT_SURE = 0.9
_NEGLIGIBLE_RATE = 0.02  # so low that it hardly matters whether it is overlap or noise
_BLURRED_WIDTH = 0.5  # a contamination interval that spans more than half of all that is possible

# The rows to review first: enough to show what kinds of mistake there are, and no more than a few hours' work.
_LEAST_TO_REVIEW = 50
_MOST_TO_REVIEW = 500
_NO_CLASS = -1  # as a suggestion; it is also the code of a missing label


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """How wrong the labels are, and which rows.

    Classes are in sorted order, and per-row arrays in input order. An interval is a low and a high end, at
    `confidence`. `basis` says what the figures rest on, and `warnings` what else to know before acting on them.
    """

    classes: np.ndarray
    label_counts: np.ndarray
    trusted: np.ndarray
    random_mistakes: bool  # the user knows that mistakes strike at random within each class; only wording depends on it
    method: str
    confidence: float
    disagreement: float  # the share of rows where the out-of-fold model's first choice is not the given label
    rows: Rows
    bins: ScoreBins  # of the counts that the rates were read from
    evidence: RateEvidence
    labels_alone: Rates
    calibration: Calibration
    cautious: Calibration  # under only the noise that overlap and chance cannot explain
    suspicion_weight: float  # of a row's chance of being wrong, against the scores' own doubt of its label
    score_unmixing: np.ndarray | None = None  # undoes the flips that the scores themselves show, for `suspicion`
    # Whether a row's chance allows for overlap, so that a very high one is reason enough for a flag. It is false in
    # estimates that were saved without it, which keep their chances and flags.
    weighs_overlap: bool = False
    notices: tuple[Notice, ...]
    settled_by_check: tuple[str, ...]  # the codes of notices that doubt only the labels-alone figures
    seed: int
    check: SpotCheck | None = None
    panel: Panel | None = None  # the annotators or slices that the labels came from

    @property
    def has_votes(self) -> bool:
        """Whether the labels were combined from votes. The scores are then P(true class | votes)."""
        return self.method == VOTES

    @property
    def rests_on_votes(self) -> bool:
        """Whether the figures are those of the votes, which no check has replaced."""
        return self.has_votes and self.check is None

    @property
    def survey(self) -> Survey | None:
        """The checked rows, if there was a spot check."""
        return None if self.check is None else self.check.survey

    @property
    def basis(self) -> str:
        """One of "labels", "votes" and "spot-check"."""
        if self.rests_on_votes:
            return VOTES
        return "labels" if self.check is None else "spot-check"

    @property
    def warnings(self) -> list[Notice]:
        if self.check is None:
            return list(self.notices)
        standing = [notice for notice in self.notices if notice.code not in self.settled_by_check]
        return [*self.check.notices, *standing]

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
        return _holding(self._rates.contamination_interval, self.contamination)

    @property
    def given_prior(self) -> np.ndarray:
        return self._rates.given_prior

    @property
    def true_prior(self) -> np.ndarray:
        return self._rates.true_prior

    @property
    def true_prior_interval(self) -> np.ndarray:
        return _holding(self._rates.true_prior_interval, self.true_prior)

    @property
    def wrong_share(self) -> float:
        """The share of all labelled rows whose label is wrong."""
        return self._rates.wrong_share

    @property
    def wrong_share_interval(self) -> np.ndarray:
        return _holding(self._rates.wrong_share_interval, self.wrong_share)

    @property
    def other_share(self) -> float:
        """The share of rows that belong to none of the classes. Only a spot check can find any."""
        return self._rates.other_share

    @property
    def measured(self) -> np.ndarray:
        """For each class, whether its rate could be estimated. If not, only its interval counts."""
        return self.evidence.measured if self.check is None else flip_rates_measured(self.check)

    @property
    def contamination_measured(self) -> np.ndarray:
        """The same for each label's contamination. A check can measure that, and still miss the class's hidden rows."""
        return self.evidence.measured if self.check is None else contamination_measured(self.check)

    @property
    def has_figures(self) -> bool:
        """Whether anything was measured. A spot check measures the wrong share, even if it measures no single class."""
        return self.check is not None or bool(self.evidence.measured.any())

    @property
    def review_first(self) -> int:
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
    def overlapping(self) -> np.ndarray:
        """For each class, whether a flip rate that matters may be overlap and not noise. A spot check settles it.

        These are the classes that the warning `overlap` names.
        """
        if self.check is not None:
            return np.zeros(len(self.classes), dtype=bool)
        return self.evidence.overlaps & (self.evidence.rates > _NEGLIGIBLE_RATE)

    @property
    def classes_overlap(self) -> bool:
        """Whether any class is `overlapping`, so that the figures may be too high as well as too low."""
        return bool(self.overlapping.any())

    @property
    def random_part_only(self) -> bool:
        """Whether the figures must be presented as only the part of the mistakes that strikes at random."""
        return self.check is None and not self.random_mistakes

    @property
    def blurred(self) -> np.ndarray:
        """For each of three or more labels, whether it is too mixed up with others for the labels alone to unmix."""
        wide = np.diff(self.labels_alone.contamination_interval).ravel() > _BLURRED_WIDTH
        return wide & self.evidence.measured & (len(self.classes) > 2)

    @property
    def noise_model(self) -> NoiseModel:
        """The rates alone, without their uncertainty or the rows."""
        return NoiseModel(self.classes, self.flip_matrix, self.true_prior / self.true_prior.sum())

    @cached_property
    def scores(self) -> np.ndarray:
        """(rows, classes) out-of-fold P(given label | x)."""
        return self.rows.scores if isinstance(self.rows, Block) else self.rows.column(lambda block: block.scores)

    @cached_property
    def wrong_probability(self) -> np.ndarray:
        """The chance that each row's label is wrong; NaN where it has none."""
        return self.rows.column(self._wrong_chance)

    @cached_property
    def flagged(self) -> np.ndarray:
        """Rows more likely wrong than right, under the noise that overlap and chance cannot explain, or all but sure.

        After a spot check, about as many rows as are thought wrong, if that many have a chance above a quarter.
        """
        return self.rows.column(self._flags)

    @cached_property
    def suggested_labels(self) -> np.ndarray:
        """The given label; the likeliest other class if the row is flagged; the likeliest class if it has no label.

        It is None for a flagged row that is likelier to be of none of the classes.
        """
        names = np.array([*self.classes, None], dtype=object) if self._has_rows_of_no_class else self.classes
        return self.rows.column(lambda block: names[self._suggestions(block)])

    @cached_property
    def suspicion(self) -> np.ndarray:
        """An order for review, from 0 to 1, that stays useful when the rates come out too low."""
        return self.rows.column(self.suspicion_of)

    def came_from(self, classes: np.ndarray, given: np.ndarray) -> bool:
        """Whether these are the very labels that it was estimated from, as sorted classes and a code for each row."""
        same_classes = classes.tolist() == self.classes.tolist()
        return same_classes and isinstance(self.rows, Block) and np.array_equal(given, self.rows.given)

    def to_frame(self) -> pd.DataFrame:
        """One row for each class."""
        columns = {"rows": self.label_counts}
        for name, values, interval in [
            ("flip_rate", self.flip_rates, self.flip_rates_interval),
            ("contamination", self.contamination, self.contamination_interval),
            ("true_prior", self.true_prior, self.true_prior_interval),
        ]:
            columns |= {name: values, f"{name}_low": interval[:, 0], f"{name}_high": interval[:, 1]}
        return pd.DataFrame(columns | {"flip_rate_upper": self.flip_rates_upper}, pd.Index(self.classes, name="class"))

    def rows_frame(self, block: Block | None = None) -> pd.DataFrame:
        """The per-row results, indexed by position: for all rows, or for a block of them."""
        if block is None:
            return self.rows.frame(self.rows_frame)
        names = pd.Index(self.classes)
        columns = {
            "given_label": pd.Categorical.from_codes(block.given, names),
            "suggested_label": pd.Categorical.from_codes(self._suggestions(block), names),
            "wrong_probability": self._wrong_chance(block),
            "flagged": self._flags(block),
            "suspicion": self.suspicion_of(block),
        }
        return pd.DataFrame(columns, index=pd.Index(block.position, name="position"))

    def suspicion_of(self, block: Block) -> np.ndarray:
        chance = _against_label(self._posterior(block), block)
        if self.check is None:
            chance = self.suspicion_weight * chance + (1 - self.suspicion_weight) * self._score_doubt(block)
        return np.nan_to_num(chance)

    def _score_doubt(self, block: Block) -> np.ndarray:
        """How far the scorer alone is from believing in each row's label.

        Its scores of the true class rank better than those of the given label. In the latter, a label that is often
        given by mistake never scores low, however sure the scorer is that it is wrong.
        """
        scores = block.scores if self.score_unmixing is None else (block.scores @ self.score_unmixing).clip(0, 1)
        return np.where(self.trusted[block.given], 0, _against_label(scores, block))

    @property
    def _rates(self) -> Rates:
        return self.labels_alone if self.check is None else self.check.rates

    def _posterior(self, block: Block) -> np.ndarray:
        """P(true class | x, given label). After a spot check, one more column is for none of the classes."""
        if self.check is None:
            return self.calibration.posterior_given_label(block)
        return self.check.survey.posterior_given_label(block)

    def _wrong_chance(self, block: Block) -> np.ndarray:
        """Where classes overlap, it is as likely that the rates are overlap as that they are noise."""
        chance = _against_label(self._posterior(block), block)
        if self.weighs_overlap and self.classes_overlap:
            return (chance + self._cautious_chance(block)) / 2
        return chance

    def _cautious_chance(self, block: Block) -> np.ndarray:
        return _against_label(self.cautious.posterior_given_label(block), block)

    def _flags(self, block: Block) -> np.ndarray:
        chance = _against_label(self._posterior(block), block)
        if self.check is not None:
            return chance > self.check.flag_above
        flags = chance > _MORE_LIKELY_THAN_NOT
        flags[flags] = self._cautious_chance(block[flags]) > _MORE_LIKELY_THAN_NOT
        if self.weighs_overlap and not self.classes_overlap:
            flags |= chance > _ALL_BUT_SURE
        return flags

    @property
    def _has_rows_of_no_class(self) -> bool:
        return self.survey is not None and bool(np.any(self.survey.answers == len(self.classes)))

    def _suggestions(self, block: Block) -> np.ndarray:
        size = len(self.classes)
        # A combined label is the likeliest class already, even where it is more likely wrong than right.
        change = (self._flags(block) & (not self.rests_on_votes)) | (block.given < 0)
        given = block.given[change]
        posterior = self._posterior(block[change])
        # A flagged row's own label can still be the likeliest single class, but it is the one thing not to suggest.
        others = np.where(np.arange(size) == given[:, None], -1, posterior[:, :size])
        suggested = others.argmax(axis=1)
        if self._has_rows_of_no_class:
            suggested[(given >= 0) & (posterior[:, size] > others.max(axis=1))] = _NO_CLASS
        codes = block.given.copy()
        codes[change] = suggested
        return codes


def _against_label(probabilities: np.ndarray, block: Block) -> np.ndarray:
    """One minus the probability of each row's given label; NaN where it has none."""
    return np.where(block.given >= 0, 1 - probabilities[np.arange(len(block)), block.given], np.nan)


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
