"""Whether an annotator votes at all, as evidence of the class.

A rule that only ever votes one class tells nothing by its label, and all by where it fires. So, as in Snorkel's label
model (Ratner and others, 2019), each annotator has a chance of firing on each class, and its silence counts too. That
assumes that rules fire independently, given the class. Real ones often do not, since they look for the same words, or
long texts fire them all. How often each pair fires together then differs from what the model expects, and that says
how far to trust it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from demur._core.votes import VoteTable
from demur.noise.skill import Strengths, normalised, shrunk

# A rule's skill is its precision, as a part of the way from chance to certainty.
_USUAL_SKILL = 0.7
_SKILL_PRIOR = 5  # the strength of that guess, in votes
_SKILLS = (0.05, 0.99)  # a rule that often loses to others may still be right where it fires alone
_MOST_CHANCE = 0.98  # of firing on a class, which bounds what one silence can tell

_MOST_VARIANCE_IF_DEALT = 0.1  # of an item's number of votes, as a part of what it would be if each fired freely
_MIXTURE_STEPS = 30
_MOST_COMPARED = 300  # annotators, the busiest first
_CHANCE_DEVIATIONS = 3.0  # of the dispersion, which are put down to chance


def are_dealt(table: VoteTable) -> bool:
    """Whether each item was dealt to so many annotators, who then had no choice of what to vote on."""
    shares = table.cast.sum(axis=1) / table.item_count
    votes = table.by_item(table.weight)
    are_even = votes.min() > 0 and votes.var() <= _MOST_VARIANCE_IF_DEALT * shares @ (1 - shares) + 1e-9
    return bool(table.is_crowd or are_even)


def are_rules(table: VoteTable) -> np.ndarray:
    """Those who sometimes abstain and vote one class, unless that is likelier by chance, as with few votes.

    The share of rules among the annotators is fitted with it (EM), so that a rare rule among rules is one too.
    """
    has_one_class = ((table.cast > 0).sum(axis=1) == 1) & (table.cast.sum(axis=1) < table.item_count)
    by_chance = table.cast @ np.log(normalised(table.cast.sum(axis=0)))
    log_odds = np.where(has_one_class, -np.log(len(table.classes)) - by_chance, -np.inf)
    chances = expit(log_odds)
    for _ in range(_MIXTURE_STEPS):
        chances = expit(log_odds + logit(chances.sum() / (len(chances) + 1)))
    return chances > 0.5


def rule_skills(
    table: VoteTable, seen: np.ndarray, class_shares: np.ndarray, usual: float = _USUAL_SKILL
) -> np.ndarray:
    """For each annotator, were they a rule. `seen[annotator, true class]` counts the votes."""
    own = table.cast.argmax(axis=1)
    votes = seen.sum(axis=1)
    skilled_votes = (seen[np.arange(len(own)), own] - class_shares[own] * votes) / (1 - class_shares[own])
    return np.clip((skilled_votes + _SKILL_PRIOR * usual) / (votes + _SKILL_PRIOR), *_SKILLS)


def lifts(table: VoteTable, skills: np.ndarray, class_shares: np.ndarray) -> np.ndarray:
    """`[annotator, true class]`: P(true class | the rule fires) over P(true class)."""
    is_own = table.cast.argmax(axis=1)[:, None] == np.arange(len(class_shares))
    return 1 + skills[:, None] * (is_own / class_shares - 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Firing:
    chances: np.ndarray  # [annotator, true class]
    class_rows: np.ndarray  # with any items that were left out of the table for having no vote
    rule_skills: np.ndarray

    @classmethod
    def fitted(cls, table: VoteTable, is_rule: np.ndarray, seen: np.ndarray, class_rows: np.ndarray) -> Self:
        """A rule strays evenly onto the other classes. Anyone else leans on firing evenly on all."""
        shares = normalised(class_rows)
        skills = rule_skills(table, seen, shares)
        by_class = lifts(table, skills, shares)
        by_class[~is_rule] = shrunk(seen[~is_rule], shares, Strengths().rows) / shares
        chances = np.minimum(by_class * seen.sum(axis=1, keepdims=True) / class_rows.sum(), _MOST_CHANCE)
        return cls(chances=chances, class_rows=class_rows, rule_skills=skills)

    @property
    def silent_rows(self) -> np.ndarray:
        """For each class, the items on which nobody is expected to vote."""
        return self.class_rows * np.prod(1 - self.chances, axis=0)

    def trust(self, table: VoteTable, in_common: sparse.csr_array) -> float:
        """The part of the pairs that test the fit, over the square of Pearson's dispersion if that is beyond chance.

        As many pairs as there are parameters would fit anyhow. Those with votes in common are allowed for elsewhere.
        """
        compared = np.argsort(-table.cast.sum(axis=1), kind="stable")[:_MOST_COMPARED]
        fired = sparse.csc_array((table.weight, (table.item, table.annotator)))[:, compared]
        chances = self.chances[compared]
        pairs = np.triu(in_common[compared][:, compared].toarray() == 0, 1)
        together = (fired.T @ fired).toarray()[pairs]
        expected = (chances * self.class_rows @ chances.T)[pairs]
        variance = expected + 1  # Poisson's, with a floor under which a rare pair counts for little
        freedom = max(np.sum(expected / variance), 1)
        dispersion = np.sum((together - expected) ** 2 / variance) / freedom
        tested = max(1 - (len(compared) + 1) / max(pairs.sum(), 1), 0)
        return float(tested * max(dispersion / (1 + _CHANCE_DEVIATIONS * np.sqrt(2 / freedom)), 1) ** -2)
