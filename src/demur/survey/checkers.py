"""An answer is evidence: how often each checker slips, and what a row's answers then say of its true class.

A checker slips with a probability whose logit has a term for everyone, for the checker, for the true class and for how
hard the row looks, after Dawid and Skene (1979) and Whitehill and others (2009). A slip goes to any other class, or to
one that the row's scores favour. These are learned from rows with several answers, and from answers that contradict a
model which has not seen them. The choice of rows for a second look depends only on what was seen, so it biases nothing.

A slip and a mistake that the model did not expect look alike until someone looks again. So the doubt is carried by
multiple imputation (Rubin, 1987), from a joint posterior of the slip rate and of how far off the model is.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit, logsumexp, ndtri, softmax

IMPUTATIONS = 100

# Checkers who often differ from each other also agree on wrong answers, and more so where labels are often wrong. This
# is the room that is left for that, as a part of their slip rate or of the wrong share, whichever is less.
SHARED_PART = 0.5

# Checkers who slipped more often than this could not be told from a table whose labels are nearly all wrong.
_MOST_SLIPS = 0.5

# The priors are normal, on the logit of a slip rate as a part of that.
# Before any answer, the rate is between 0.4% and 18% with a probability of 95%.
_USUAL_SLIP = float(logit(0.03 / _MOST_SLIPS))
_SLIP_SCALE = 1.1
_FLAWLESS_PRIOR = 0.15  # beside that, the chance that the checkers all but never slip
_CHECKER_SCALE = 0.8
_CLASS_SCALE = 0.5
_DIFFICULTY_SCALE = 3.0  # for a row's difficulty, which spans about a half
_LURE_SCALE = 1.5  # of the share of the slips that follow the scores
_SHIFT_SCALE = 1.5  # of the model's odds that a label is wrong
_SHARPNESS_SCALE = 0.4  # of the logarithm of the factor on the model's logits
_MOST_DEVIATIONS = 4  # of any term from its prior mean, which keeps the search from a far and foolish mode

# The grid of the joint posterior.
_SLIPS = np.linspace(-6.5, 2.0, 23)
_SHIFTS = np.linspace(-3.0, 3.0, 13)
# The share of the labels that only look right. Its prior is broad, since a model of the labels cannot see them.
_UNSEEN_MISTAKES = np.array([0, 0.004, 0.012, 0.025, 0.05, 0.08, 0.12, 0.17, 0.24, 0.35])
_UNSEEN_PRIOR = np.array([0.3, 0.1, 0.1, 0.1, 0.09, 0.08, 0.08, 0.06, 0.05, 0.04])

_FLOOR = 1e-6  # bounds how far a model or a score can rule out a class
_RULED_OUT = -1e3  # as a logarithm
_ROWS_OF_TEAM_PRIOR = 4  # with which a checker's accuracy leans toward the team's


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """The answers that name an outcome, for some rows. An outcome is a class, or one past the last for none of them."""

    given: np.ndarray  # each row's label, or a negative code
    scores: np.ndarray  # (rows, classes), which say how hard a row is and which classes it resembles
    difficulty: np.ndarray  # of each row, less that of the table's typical row
    sure: np.ndarray  # each row's outcome if it is beyond doubt, or else a negative code
    row: np.ndarray  # the next three have a value for each answer
    checker: np.ndarray  # a code from 0
    answer: np.ndarray

    @property
    def outcomes(self) -> int:
        return self.scores.shape[1] + 1

    @property
    def checkers(self) -> int:
        return int(self.checker.max(initial=-1)) + 1

    @cached_property
    def is_possible(self) -> np.ndarray:
        """For each outcome. None of the classes is ruled out until someone has answered so."""
        last = self.outcomes - 1
        return np.append(np.ones(last, dtype=bool), (self.answer == last).any() or (self.sure == last).any())

    @cached_property
    def is_given(self) -> np.ndarray:
        return self.given[:, None] == np.arange(self.outcomes)

    @cached_property
    def is_answer(self) -> np.ndarray:
        return self.answer[:, None] == np.arange(self.outcomes)

    @cached_property
    def answered(self) -> tuple[np.ndarray, ...]:
        """The cells where `is_answer` is true."""
        return np.nonzero(self.is_answer)

    @cached_property
    def ruled_out(self) -> np.ndarray:
        """(rows, outcomes) what is added to a log likelihood. A sure row rules out every other outcome."""
        sure = self.sure[:, None]
        return _RULED_OUT * (~self.is_possible | ((sure >= 0) & (sure != np.arange(self.outcomes))))

    @cached_property
    def by_row(self) -> sparse.csr_array:
        """Sums over each row's answers."""
        count = len(self.row)
        return sparse.csr_array((np.ones(count), (self.row, np.arange(count))), shape=(len(self.given), count))

    @cached_property
    def destinations(self) -> tuple[float, np.ndarray]:
        """The chance that a slip gives each answer: if it goes anywhere, and by outcome if it follows the scores."""
        scores = np.column_stack([self.scores, np.zeros(len(self.scores))]) + _FLOOR
        scores = (scores / scores.sum(axis=1, keepdims=True))[self.row]
        lured = scores[np.arange(len(self.row)), self.answer, None] / (1 - scores)
        return 1 / (self.is_possible.sum() - 1), lured.clip(max=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Skill:
    """The terms of a slip's logit."""

    overall: float
    by_checker: np.ndarray
    by_outcome: np.ndarray
    by_difficulty: float
    lure: float  # the logit of the share of the slips that follow the scores

    @classmethod
    def guess(cls, evidence: Evidence) -> Self:
        """It errs toward more slips, which teach a model less harm than too few."""
        by_checker = np.zeros(evidence.checkers)
        overall = _USUAL_SLIP + _SLIP_SCALE
        return cls(
            overall=overall, by_checker=by_checker, by_outcome=np.zeros(evidence.outcomes), by_difficulty=0, lure=0
        )

    def slips(self, evidence: Evidence) -> np.ndarray:
        """(answers, outcomes) the chance of a slip."""
        by_answer = self.by_checker[evidence.checker] + self.by_difficulty * evidence.difficulty[evidence.row]
        return _MOST_SLIPS / (1 + np.outer(np.exp(-self.overall - by_answer), np.exp(-self.by_outcome)))

    def destinations(self, evidence: Evidence) -> np.ndarray:
        anywhere, lured = evidence.destinations
        return anywhere + expit(self.lure) * (lured - anywhere)

    def log_likelihood(self, evidence: Evidence) -> np.ndarray:
        """(rows, outcomes) of each row's answers."""
        slips = self.slips(evidence)
        chances = slips * self.destinations(evidence)
        chances[evidence.answered] = 1 - slips[evidence.answered]
        return evidence.by_row @ np.log(chances) + evidence.ruled_out

    def likelihood(self, evidence: Evidence) -> np.ndarray:
        """The same, as weights that sum to 1 in each row."""
        return softmax(self.log_likelihood(evidence), axis=1)


def fit_skill(evidence: Evidence, predicted: np.ndarray) -> Skill:
    """The posterior mode. `predicted` has each row's P(outcome) by a model that did not see its answers.

    That model is recalibrated along the way, so that its own errors are not put down to the checkers.
    """
    checkers = evidence.checkers
    sizes = np.cumsum([checkers, evidence.outcomes])
    scales = np.r_[
        np.full(checkers, _CHECKER_SCALE),
        np.full(evidence.outcomes, _CLASS_SCALE),
        [_SLIP_SCALE, _DIFFICULTY_SCALE, _LURE_SCALE, _SHIFT_SCALE, _SHARPNESS_SCALE],
    ]
    log_predicted = np.log(predicted + _FLOOR)
    anywhere, _ = evidence.destinations

    def skill_at(point: np.ndarray) -> tuple[Skill, float, float]:
        """The optimiser's vector has each term's distance from its prior mean, in prior standard deviations."""
        by_checker, by_outcome, (overall, difficulty, lure, shift, sharpness) = np.split(point * scales, sizes)
        skill = Skill(
            overall=_USUAL_SLIP + overall,
            by_checker=by_checker,
            by_outcome=by_outcome,
            by_difficulty=difficulty,
            lure=lure,
        )
        return skill, shift, sharpness

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        skill, shift, sharpness = skill_at(point)
        prior = np.exp(sharpness) * log_predicted + shift * evidence.is_given + _RULED_OUT * ~evidence.is_possible
        posterior, log_joint = _softmax_and_logsumexp(prior + skill.log_likelihood(evidence))
        recalibrated, log_total = _softmax_and_logsumexp(prior)
        loss = point @ point / 2 + np.sum(log_total - log_joint)
        of_prior = recalibrated - posterior
        slipped = posterior[evidence.row]
        slips = skill.slips(evidence)
        of_logits = slipped * (slips / _MOST_SLIPS - 1)
        of_logits[evidence.answered] *= 1 - 1 / (1 - slips[evidence.answered])
        slipped[evidence.answered] = 0
        by_answer = of_logits.sum(axis=1)
        lure_slope = expit(-skill.lure) * (1 - anywhere / skill.destinations(evidence))
        gradient = np.r_[
            np.bincount(evidence.checker, by_answer, checkers),
            of_logits.sum(axis=0),
            by_answer.sum(),
            by_answer @ evidence.difficulty[evidence.row],
            -np.vdot(slipped, lure_slope),
            of_prior[evidence.is_given].sum(),
            np.exp(sharpness) * np.vdot(of_prior, log_predicted),
        ]
        return loss, point + gradient * scales

    bounds = Bounds(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    skill, _, _ = skill_at(
        minimize(loss_and_gradient, np.zeros(len(scales)), jac=True, method="L-BFGS-B", bounds=bounds).x
    )
    # What the checkers or the outcomes have in common belongs to the common term, whose doubt `Weighing` carries.
    of_checkers = skill.by_checker[evidence.checker].mean()
    of_outcomes = skill.by_outcome[evidence.answer].mean()
    return replace(
        skill,
        overall=skill.overall + of_checkers + of_outcomes,
        by_checker=skill.by_checker - of_checkers,
        by_outcome=skill.by_outcome - of_outcomes,
    )


def _softmax_and_logsumexp(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each row, from one pass of exponentials."""
    largest = logits.max(axis=1, keepdims=True)
    odds = np.exp(logits - largest)
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (np.log(totals) + largest)[:, 0]


class Verdicts(NamedTuple):
    """What the answers come to, for each of their rows."""

    posterior: np.ndarray  # (rows, outcomes)
    imputed: np.ndarray  # (imputations, rows) outcomes that they may have in truth; a single one if all are sure
    slip_rate: float  # of the team on a typical row

    @classmethod
    def of_sure(cls, outcomes: np.ndarray, width: int) -> Self:
        return cls(posterior=np.eye(width)[outcomes], imputed=outcomes[None].astype(np.int16), slip_rate=0.0)


@dataclass(frozen=True, eq=False)
class Weighing:
    """The joint posterior of the common slip rate and of how far off the model is, on a grid.

    The drawn rows say how far off it is on the whole table, and the others how far off it is where it doubts.
    """

    evidence: Evidence
    predicted: np.ndarray  # each row's P(outcome) by a model that did not see its answers
    draw_weights: np.ndarray  # what each row stands for if it was drawn at random, and otherwise 0

    @property
    def skill(self) -> Skill:
        """At the mean of the common term."""
        return replace(self._mode, overall=float(self._of_slips @ _SLIPS))

    def verdicts(self, seed: int) -> Verdicts:
        evidence = self.evidence
        rng = np.random.default_rng(seed)
        posterior = np.zeros_like(self.predicted)
        imputed = np.empty((IMPUTATIONS, len(posterior)), np.int16)
        slips = np.searchsorted(self._of_slips.cumsum(), (np.arange(IMPUTATIONS) + 0.5) / IMPUTATIONS)
        for draw, slip in enumerate(slips):
            of_table, of_doubtful = (
                rng.choice(self._wrong_chances, p=softmax(part[slip])) for part in self._log_joints
            )
            chance = np.where(self.draw_weights > 0, of_table, of_doubtful)[:, None]
            believed = np.where(evidence.is_given, 1 - chance, chance * self._rivals) + _FLOOR**2
            believed *= self._likelihoods[slip][0]
            below = believed.cumsum(axis=1)
            posterior += believed / (IMPUTATIONS * below[:, -1:])
            imputed[draw] = (below >= rng.random((len(posterior), 1)) * below[:, -1:]).argmax(axis=1)
        typical = _MOST_SLIPS * expit(_SLIPS[:, None] + self._mode.by_checker[evidence.checker]).mean(axis=1)
        imputed = self._with_false_finds(imputed, typical[slips], rng)
        return Verdicts(posterior=posterior, imputed=imputed, slip_rate=float(typical @ self._of_slips))

    def _with_false_finds(self, imputed: np.ndarray, slip_rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The imputations with the most slips give some overturned rows their labels back.

        Slips gather on the rows that mislead the model too, where they pass for mistakes that were found. The part of
        the slips that does so rises from 0 in the middle imputation to `SHARED_PART` in the last.
        """
        given = self.evidence.given
        is_overturned = (imputed != given) & (given >= 0) & (self.evidence.sure < 0)
        slips_per_find = slip_rates * len(given) / np.maximum(is_overturned.sum(axis=1), 1)
        chances = np.linspace(-SHARED_PART, SHARED_PART, len(imputed)) * slips_per_find.clip(max=1)
        is_false = is_overturned & (rng.random(imputed.shape) < chances[:, None])
        return np.where(is_false, given, imputed).astype(imputed.dtype)

    @cached_property
    def _mode(self) -> Skill:
        return fit_skill(self.evidence, self.predicted)

    @cached_property
    def _likelihoods(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """At each slip rate: (rows, outcomes) in proportion, and the logarithm of each row's factor."""
        skills = (replace(self._mode, overall=slip) for slip in _SLIPS)
        return [_softmax_and_logsumexp(skill.log_likelihood(self.evidence)) for skill in skills]

    @cached_property
    def _of_other_outcomes(self) -> np.ndarray:
        """(rows, outcomes) the model's probabilities, with 0 for the given label."""
        predicted = softmax(np.log(self.predicted + _FLOOR) + _RULED_OUT * ~self.evidence.is_possible, axis=1)
        return np.where(self.evidence.is_given, 0, predicted)

    @cached_property
    def _rivals(self) -> np.ndarray:
        """The same, if the label is wrong."""
        return self._of_other_outcomes / self._of_other_outcomes.sum(axis=1, keepdims=True)

    @cached_property
    def _wrong_chances(self) -> np.ndarray:
        """(ways in which the model may be off, rows) the chance of a wrong label."""
        wrong = self._of_other_outcomes.sum(axis=1).clip(max=1 - _FLOOR)
        shifted = expit(logit(wrong) + _SHIFTS[:, None, None])
        chances = np.where(self.evidence.given < 0, 1, shifted + (1 - shifted) * _UNSEEN_MISTAKES[:, None])
        return chances.reshape(-1, len(wrong))

    @cached_property
    def _log_joints(self) -> np.ndarray:
        """(2, slip rates, ways) for the drawn rows and for the others, without the prior of the slip rate."""
        weights = self.draw_weights
        effective = weights * weights.sum() / max(weights @ weights, _FLOOR)  # they sum to the effective number
        by_part = np.column_stack([effective, weights == 0])
        log_prior = (np.log(_UNSEEN_PRIOR) - (_SHIFTS[:, None] / _SHIFT_SCALE) ** 2 / 2).ravel()
        joints = []
        for likelihood, log_factor in self._likelihoods:
            if_wrong = np.vecdot(self._rivals, likelihood)
            if_right = np.vecdot(self.evidence.is_given, likelihood)
            by_row = np.log(self._wrong_chances * if_wrong + (1 - self._wrong_chances) * if_right) + log_factor
            joints.append((by_row @ by_part).T + log_prior)
        return np.stack(joints, axis=1)

    @cached_property
    def _of_slips(self) -> np.ndarray:
        """The posterior of the common term."""
        usual = softmax(-(((_SLIPS - _USUAL_SLIP) / _SLIP_SCALE) ** 2) / 2)
        prior = (1 - _FLAWLESS_PRIOR) * usual + _FLAWLESS_PRIOR * (np.arange(len(_SLIPS)) == 0)
        return softmax(np.log(prior) + logsumexp(self._log_joints, axis=2).sum(axis=0))


def plausible_slips(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each imputation, a slip rate and the share of the slips that are lured, from their priors.

    The lowest fifth of the rates are 0, or an interval could not reach the truth where a checker never slips.
    """
    normal = ndtri((np.arange(IMPUTATIONS) + 0.5) / IMPUTATIONS)
    slips = _MOST_SLIPS * expit(_USUAL_SLIP + _SLIP_SCALE * normal)
    slips[: IMPUTATIONS // 5] = 0
    return slips, expit(_LURE_SCALE * rng.permutation(normal))


def accuracy_table(evidence: Evidence, verdicts: Verdicts, names: list[str], confidence: float) -> pd.DataFrame:
    """Indexed by checker: their `answers` that name an outcome, and their `accuracy` with its `low` and `high` ends."""
    return accuracy_frame(evidence.checker, verdicts.imputed[:, evidence.row] == evidence.answer, names, confidence)


def accuracy_frame(checker: np.ndarray, is_right: np.ndarray, names: list[str], confidence: float) -> pd.DataFrame:
    """The same, from each answer's checker and (imputations, answers) whether it is right."""
    answers = np.bincount(checker, minlength=len(names))
    right = np.array([np.bincount(checker, one, len(names)) for one in is_right])
    team = (right.sum(axis=1, keepdims=True) + 0.5) / (answers.sum() + 1)
    rng = np.random.default_rng(0)
    shape = (IMPUTATIONS * 20 // len(right), *right.shape)
    # As a checker's own answers take over, Jeffreys's half an answer each way leaves room for slips that none showed.
    jeffreys = 0.5 * answers / (answers + _ROWS_OF_TEAM_PRIOR)
    prior_right, prior_slips = (jeffreys + _ROWS_OF_TEAM_PRIOR * share for share in (team, 1 - team))
    draws = rng.beta(right + prior_right, answers - right + prior_slips, shape)
    low, high = np.quantile(np.concatenate(draws), [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    accuracy = draws.mean(axis=(0, 1))
    columns = {
        "answers": answers,
        "accuracy": accuracy,
        "low": np.minimum(low, accuracy),
        "high": np.maximum(high, accuracy),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="checker", dtype=object))
