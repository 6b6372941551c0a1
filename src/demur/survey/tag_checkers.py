"""What the answers say of each tag of a row, where a checker may overlook a tag or name one too many.

A true tag is overlooked at one rate. A row gets a tag too many at another, and that is any tag, or one which the row
was given or which its scores favour. As in `checkers`, a slip and a mistake that the model did not expect look alike
until someone looks again. So the doubt is carried by imputations from a joint posterior of both, on a grid.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, logsumexp, softmax

from demur.survey.checkers import IMPUTATIONS

# The grid of both rates. Their prior is normal in the logit, and they tend to be high or low together.
_RATES = expit(np.linspace(-7.0, -0.4, 12))
_USUAL_RATE = 0.025
_RATE_SCALE = 1.3
_CORRELATION = 0.7
_FLAWLESS_PRIOR = 0.15  # beside that, the chance that the checkers all but never slip
_GUESS = 0.05  # of both rates, for a first model. Too many slips teach it less harm than too few.
_LURED = 0.5  # the share of the tags too many that follow the scores

_SHIFTS = np.linspace(-3.0, 3.0, 9)  # of the model's logits, for the tags that were given and for the others
_SHIFT_SCALE = 1.0
_SLIPS_OF_TEAM_PRIOR = 3.0  # with which a checker's rate leans toward the team's
_MOST_QUIET_PAIRS = 2_000  # that were neither given nor named; a sample stands for any more
_FLOOR = 1e-6
_CERTAIN = 30.0  # as a logit


class TagVerdicts(NamedTuple):
    """What the answers come to, for each of their rows."""

    posterior: np.ndarray  # (rows, tags)
    imputed: np.ndarray  # (imputations, rows, tags) the tags that they may have in truth; a single one if all are sure


@dataclass(frozen=True, eq=False, kw_only=True)
class TagEvidence:
    """The answers other than "?" for some rows."""

    given: np.ndarray  # (rows, tags), like the next two
    scores: np.ndarray
    sure: np.ndarray  # 1 or -1 throughout a row that is beyond doubt, and otherwise 0
    row: np.ndarray  # the next three have a line for each answer
    checker: np.ndarray  # a code from 0
    named: np.ndarray  # (answers, tags)

    @cached_property
    def by_row(self) -> sparse.csr_array:
        """Sums over each row's answers."""
        count = len(self.row)
        return sparse.csr_array((np.ones(count), (self.row, np.arange(count))), shape=(len(self.given), count))

    @cached_property
    def destinations(self) -> np.ndarray:
        """(rows, tags) the chance that a tag too many is this one."""
        lure = self.scores + self.given + _FLOOR
        return (1 - _LURED) / lure.shape[1] + _LURED * lure / lure.sum(axis=1, keepdims=True)

    def log_ratios(
        self, overlooked: float = _GUESS, extra: float = _GUESS, by_checker: np.ndarray | None = None
    ) -> np.ndarray:
        """(rows, tags) how much likelier the answers are if the tag is true, as a logarithm."""
        factor = 1.0 if by_checker is None else by_checker[self.checker, None]
        overlooks, adds = (np.minimum(rate * factor, _RATES[-1]) for rate in (overlooked, extra))
        adds = adds * self.destinations[self.row]
        ratios = np.where(self.named, (1 - overlooks) / adds, overlooks / (1 - adds))
        return np.where(self.sure, _CERTAIN * self.sure, self.by_row @ np.log(ratios))

    def verdicts(self, predicted: np.ndarray, seed: int) -> TagVerdicts:
        """`predicted` has P(tag is true) by a model that did not see the row's answers."""
        if self.sure.all():
            return TagVerdicts((self.sure > 0).astype(float), self.sure[None] > 0)
        rng = np.random.default_rng(seed)
        prior = logit(predicted.clip(_FLOOR, 1 - _FLOOR))
        joints = self._log_joints(prior, rng)
        of_rates = softmax(_log_prior() + logsumexp(joints, axis=3).sum(axis=0)).ravel()
        cells = np.searchsorted(of_rates.cumsum(), (np.arange(IMPUTATIONS) + 0.5) / IMPUTATIONS)
        overlooked, extra = np.divmod(cells, len(_RATES))
        by_checker = self._by_checker(prior + self.log_ratios(_RATES[overlooked].mean(), _RATES[extra].mean()))

        posterior = np.zeros(prior.shape)
        imputed = np.empty((IMPUTATIONS, *prior.shape), dtype=bool)
        for draw, (first, second) in enumerate(zip(overlooked, extra, strict=True)):
            if draw == 0 or cells[draw] != cells[draw - 1]:
                joint = prior + self.log_ratios(_RATES[first], _RATES[second], by_checker)
            shifts = np.array([rng.choice(_SHIFTS, p=softmax(side[first, second])) for side in joints])
            believed = expit(joint + shifts[self.given.astype(int)])
            posterior += believed / IMPUTATIONS
            imputed[draw] = rng.random(prior.shape) < believed
        return TagVerdicts(posterior, imputed)

    def _log_joints(self, prior: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(2, rates, rates, shifts) for the tags that were not given and for those that were."""
        yes = self.by_row @ self.named
        no = self.by_row @ ~self.named
        is_quiet = ~self.given & (yes == 0)
        share = min(_MOST_QUIET_PAIRS / max(is_quiet.sum(), 1), 1)
        weight = np.where(is_quiet, (rng.random(prior.shape) < share) / share, 1)
        joints = []
        for side in (~self.given, self.given):
            pairs = side & (weight > 0)
            sure, adds = self.sure[pairs], _RATES[:, None] * self.destinations[pairs]
            if_true = (1 - _RATES[:, None]) ** yes[pairs] * _RATES[:, None] ** no[pairs] * (sure >= 0)
            if_false = adds ** yes[pairs] * (1 - adds) ** no[pairs] * (sure <= 0)
            by_shift = [
                np.log((chance * if_true)[:, None] + (1 - chance) * if_false + np.finfo(float).tiny) @ weight[pairs]
                for chance in expit(prior[pairs] + _SHIFTS[:, None])
            ]
            joints.append(np.dstack(by_shift) - (_SHIFTS / _SHIFT_SCALE) ** 2 / 2)
        return np.array(joints)

    def _by_checker(self, logits: np.ndarray) -> np.ndarray:
        """Each checker's slips, as a multiple of the team's."""
        slips = np.bincount(self.checker, np.abs(self.named - expit(logits)[self.row]).sum(axis=1))
        at_team_rate = np.bincount(self.checker) * slips.sum() / len(self.checker)
        return (slips + _SLIPS_OF_TEAM_PRIOR) / (at_team_rate + _SLIPS_OF_TEAM_PRIOR)


def _log_prior() -> np.ndarray:
    """(rates, rates)."""
    z = (logit(_RATES) - logit(_USUAL_RATE)) / _RATE_SCALE
    prior = (1 - _FLAWLESS_PRIOR) * softmax(
        -(z[:, None] ** 2 - 2 * _CORRELATION * np.outer(z, z) + z**2) / (2 * (1 - _CORRELATION**2))
    )
    prior[0, 0] += _FLAWLESS_PRIOR
    return np.log(prior)
