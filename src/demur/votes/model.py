"""P(true class | votes), by the model of Dawid and Skene (1979), kept near the majority where it is in doubt.

Each annotator is a flip matrix, and the matrices and the true classes are fitted in turn (EM). Left alone, that drifts
on sparse votes and is far too sure of itself. So:

- Each matrix is shrunk towards the pool's, which is read off the majority and then stays fixed.
- Votes that annotators have in common count only once.
- One fit takes whether an annotator votes at all as evidence, and another does not. In that one, rules count alike,
  as in a majority. The first has as much weight as its assumptions deserve on this table.
- Annotators err on the same hard items, so an item's votes are discounted by a design effect (Kish, 1965).
- Gold items hold their true class throughout, and then correct what the votes alone get wrong.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from demur._core.rows import hashed_uniform
from demur._core.votes import VoteTable
from demur.noise.skill import Strengths, expected_counts, flip_matrices, normalised, pooled_matrix
from demur.votes.copying import Copying
from demur.votes.firing import Firing, are_dealt, are_rules, lifts, rule_skills
from demur.votes.gold import taught

_MOST_STEPS = 30
_STEPS_PER_LEARNING = 4  # of the priors' strengths, which takes longer than the rest of a step
_TOLERANCE = 1e-4  # the mean change in an item's probabilities at which the steps end
_SCORE_FLOOR = 0.02  # in all, shared evenly among the classes; bounds how far the features can rule one out
_MOST_FREE_PEOPLE = 100  # more than this are a crowd, in which nobody was shown every item
_RULE_KAPPAS = (0.1, 0.7)  # rules that conflict may still be right alone, and those that agree may be wrong together
_LEAST_TRUST = 0.02  # a fit with less does not even break ties, which it could get wrong every time
_COIN = 1e-9  # which breaks them instead, or the first class would win them all

# Few votes cannot tell a common class from a label that annotators favour. So each class gets this many more items,
# times the square of how even the majority finds the classes.
_EVEN_PRIOR = 100
_GOLD_CLASS_PRIOR = 5  # items for each class, beside the gold ones

_CORRELATION_FACTOR = 2.0  # the fit absorbs much of the correlation between votes, so what is left understates it
_CORRELATION_THAT_HALVES = 0.1  # the model's weight beside the plain shares of an item's votes
_MOST_CORRELATED_CELLS = 4e6  # votes x classes, in the sample that the correlation is measured on
# No vote shows a mistake that the annotators share, so the log odds are divided by a temperature. It grows with the
# lead of the likeliest class, since such mistakes are most of what is left where the votes are clear.
_LEAST_TEMPERATURE = 1.3
_LEAD_THAT_DOUBLES_IT = 25.0


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteFit:
    posterior: np.ndarray  # (items, classes)
    if_independent: np.ndarray  # the same before the votes are discounted, as if the model held exactly
    flip_matrices: np.ndarray  # (annotators, classes, classes)
    used_features: bool


class _Solution(NamedTuple):
    of_votes: np.ndarray  # (items, classes) the log likelihood of the votes that were cast
    of_classes: np.ndarray  # the logarithm of each class's share, and of the chance that nobody votes on it
    posterior: np.ndarray
    matrices: np.ndarray
    firing: Firing | None


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteModel:
    """All that stays fixed during a fit."""

    table: VoteTable
    gold: np.ndarray  # each item's true class where it is known, and otherwise a negative code
    is_dealt: bool
    is_rule: np.ndarray
    copying: Copying
    strength: np.ndarray  # for each vote, the part that counts

    @classmethod
    def of(cls, table: VoteTable, gold: np.ndarray | None = None) -> Self:
        is_rule = are_rules(table)
        is_dealt = are_dealt(table) and not _cast_most(table, is_rule)  # narrow rules also give nearly one vote an item
        is_rule &= not is_dealt
        copying = Copying.find(table, is_rule)
        return cls(
            table=table,
            gold=np.full(table.item_count, -1, np.int16) if gold is None else gold,
            is_dealt=is_dealt,
            is_rule=is_rule,
            copying=copying,
            strength=table.weight * copying.independence(table),
        )

    @cached_property
    def item_votes(self) -> np.ndarray:
        """For each item, the votes that count."""
        return self.table.by_item(self.strength)

    @cached_property
    def is_compared(self) -> np.ndarray:
        """For each item, whether it has two votes that are no copies of one."""
        return self.item_votes > 1.5

    @property
    def has_few_votes(self) -> bool:
        """Whether most items with a vote have no second one."""
        return bool(self.is_compared.sum() < np.sum(self.item_votes > 0) / 2)

    @cached_property
    def has_company(self) -> np.ndarray:
        """For each vote, whether there is another vote or a gold label to compare it with."""
        return (self.is_compared | (self.gold >= 0))[self.table.item]

    @cached_property
    def kappa(self) -> float:
        """Fleiss's (1971) agreement beyond chance, on the items with two votes or more; 1 if none could differ."""
        table = self.table
        if not self.is_compared.any():
            return 1.0
        tally = table.tally(table.weight)[self.is_compared]
        votes = tally.sum(axis=1)
        pairs = (tally**2).sum(axis=1) - table.by_item(table.weight**2)[self.is_compared]
        agreement = np.mean(pairs / (votes * (votes - 1)))
        chance = np.sum((tally.sum(axis=0) / votes.sum()) ** 2)
        return float((agreement - chance) / (1 - chance)) if chance < 1 else 1.0

    def fit(self, scores: np.ndarray | None = None) -> VoteFit:
        """`scores` has each item's P(class | features), by a model that did not see its votes."""
        table = self.table
        of_features = np.zeros((table.item_count, 1)) if scores is None else _log_lift(scores)
        # Features can learn a rule, and would then only confirm it. So they have no say in how good rules are.
        has_only_rules = table.by_item(~self.is_rule[table.annotator]) == 0
        steering = np.where(has_only_rules[:, None], 0, of_features)

        weighted = []
        trust = 0.0
        skills = np.zeros(len(self.is_rule))
        if not self.is_dealt and (self.is_rule.any() or len(self.is_rule) <= _MOST_FREE_PEOPLE):
            free = self._solved(steering, None)
            assert free.firing is not None
            trust = free.firing.trust(table, self.copying.in_common)
            trust = trust if trust >= _LEAST_TRUST else 0.0
            weighted = [(trust, free)] if trust else []
            skills = self._plain_skills(free.firing)
        weighted.append((1 - trust, self._solved(steering, skills)))
        posterior = np.sum([weight * self._discounted(one, of_features) for weight, one in weighted], axis=0)
        posterior *= 1 + _COIN * hashed_uniform(np.arange(posterior.size), 0).reshape(posterior.shape)
        if_independent = np.sum([weight * one.posterior for weight, one in weighted], axis=0)
        class_shares = normalised((self.gold < 0) @ if_independent + 1)
        return VoteFit(
            posterior=normalised(self._with_gold(taught(table, self.gold, posterior, class_shares))),
            if_independent=if_independent,
            flip_matrices=np.sum([weight * one.matrices for weight, one in weighted], axis=0),
            used_features=scores is not None,
        )

    def _plain_skills(self, firing: Firing) -> np.ndarray:
        """People can show how good each rule is. Rules among themselves count alike, but for what gold items show."""
        if not self._is_mostly_rules:
            return firing.rule_skills
        usual = np.sqrt(np.clip(self.kappa, *_RULE_KAPPAS))  # the kappa of two is about the product of their skills
        on_gold = expected_counts(self._votes, self._with_gold(np.zeros_like(self._majority))).sum(axis=2)
        return rule_skills(self.table, on_gold, self._gold_shares, float(usual))

    def _solved(self, steering: np.ndarray, skills: np.ndarray | None) -> _Solution:
        """EM. Silence is ignored if the rules' `skills` are fixed."""
        table = self.table
        counted = table.matrix(self.strength)
        has_votes = self.item_votes > 0
        people = ~self.is_rule
        posterior = self._start()
        strengths = Strengths()
        firing = None
        for step in range(_MOST_STEPS):
            counts = expected_counts(self._votes, posterior)
            class_rows = self._class_rows(posterior, firing, is_silence_used=skills is None)
            shares = normalised(class_rows)
            if step % _STEPS_PER_LEARNING == 1 and people.any():
                variances = expected_counts(self._votes, posterior * (1 - posterior))
                strengths = Strengths().learned(counts[people], variances[people], self._pool, shares)
            matrices = flip_matrices(counts, self._pool, shares, strengths)

            evidence = np.log(matrices.mT)  # [annotator, label, true class]
            of_classes = np.log(shares)
            if skills is None:
                firing = Firing.fitted(table, self.is_rule, counts.sum(axis=2), class_rows)
                of_silence = np.log1p(-firing.chances)
                evidence[self.is_rule] = 0
                evidence += (np.log(firing.chances) - of_silence)[:, None]
                of_classes += self._independence @ of_silence
            else:
                evidence[self.is_rule] = np.log(lifts(table, skills, shares))[self.is_rule, None]
            of_votes = counted @ evidence.reshape(-1, len(shares))
            previous = posterior
            posterior = self._with_gold(softmax(of_votes + steering + of_classes, axis=1))
            if np.abs(posterior - previous).sum() < _TOLERANCE * len(posterior):
                break
        if skills is not None and self._is_mostly_rules:
            of_classes = np.where(has_votes[:, None], of_classes, np.log(self._shares))
        return _Solution(of_votes, of_classes, posterior, matrices, firing)

    def _start(self) -> np.ndarray:
        """Each item's shares of the votes, or of a tie. A lone vote is only as sure as the pool."""
        tally = self.table.tally(self.strength)
        tied = np.count_nonzero(self._majority, axis=1) > 1
        tally[tied] = self._majority[tied]
        lone = ~self.is_compared
        tally[lone] = self._shares * np.exp(tally[lone] @ np.log(self._pool).T)
        return self._with_gold(normalised(tally))

    def _class_rows(self, posterior: np.ndarray, firing: Firing | None, *, is_silence_used: bool) -> np.ndarray:
        """The items of each class, with their prior."""
        has_votes = self.item_votes > 0
        if is_silence_used:
            # A table in which every item has a vote has most likely lost those without one.
            left_out = firing.silent_rows if firing is not None and has_votes.all() else 0
            return posterior.sum(axis=0) + left_out + 1
        if self._is_mostly_rules:
            return self._gold_shares  # the rules for a class show how many were written, and not its share
        return (has_votes & (self.gold < 0)) @ posterior + 1 + _EVEN_PRIOR * _evenness(self._shares) ** 2

    def _discounted(self, solution: _Solution, of_features: np.ndarray) -> np.ndarray:
        """The more the votes are correlated, the less they count, and the more is left to the majority.

        Hard items can pass for a class, so the class shares go back towards the majority's too.
        """
        correlation = self._correlation(solution.posterior, solution.matrices)
        more_votes = np.maximum(self.item_votes - 1, 0)[:, None]
        design_effect = 1 + min(_CORRELATION_FACTOR * correlation, 1) * more_votes
        drift = np.log(normalised(solution.posterior.sum(axis=0) + 1) / self._shares)
        logits = (solution.of_votes + drift) / design_effect - drift + solution.of_classes + of_features
        lead = np.ptp(np.partition(logits, -2, axis=1)[:, -2:], axis=1)
        temperature = np.where(self.item_votes > 0, _LEAST_TEMPERATURE * (1 + lead / _LEAD_THAT_DOUBLES_IT), 1)
        by_model = softmax(logits / temperature[:, None], axis=1)
        left = self.is_compared[:, None] * correlation**2 / (correlation**2 + _CORRELATION_THAT_HALVES**2)
        return by_model + left * (normalised(self.table.tally(self.strength)) - by_model)

    def _with_gold(self, posterior: np.ndarray) -> np.ndarray:
        """In place."""
        known = np.flatnonzero(self.gold >= 0)
        posterior[known] = self.gold[known, None] == np.arange(posterior.shape[1])
        return posterior

    @cached_property
    def _votes(self) -> sparse.csr_array:
        return self.table.matrix(self.table.weight)

    @cached_property
    def _independence(self) -> np.ndarray:
        """For each annotator, the part of their votes that counts."""
        return self.table.by_annotator(self.strength) / self.table.cast.sum(axis=1)

    @cached_property
    def _is_mostly_rules(self) -> bool:
        return _cast_most(self.table, self.is_rule)

    @cached_property
    def _majority(self) -> np.ndarray:
        """(items, classes), with 0 for an item without votes. A tie leans to the commoner class if they are uneven."""
        tally = self.table.tally(self.strength)
        leads = np.isclose(tally, tally.max(axis=1, keepdims=True)) & (tally > 0)
        shares = normalised(tally.sum(axis=0))
        return self._with_gold(normalised(leads * shares ** ((1 - _evenness(shares)) / 2)) * leads)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Of the classes, by the majority."""
        return normalised(self._majority.sum(axis=0) + 1)

    @cached_property
    def _pool(self) -> np.ndarray:
        """Against the majority. A lone vote is its own majority, so it says nothing."""
        votes = self.table.matrix(self.strength * self.has_company)
        return pooled_matrix(expected_counts(votes, self._majority)[~self.is_rule])

    @cached_property
    def _gold_shares(self) -> np.ndarray:
        """Of the classes among the gold items. Without any, they are even."""
        return normalised(np.bincount(self.gold[self.gold >= 0], minlength=len(self.table.classes)) + _GOLD_CLASS_PRIOR)

    def _correlation(self, posterior: np.ndarray, matrices: np.ndarray) -> float:
        """Between the residuals of two votes on one item, given its true class. It is 0 if the model is right."""
        table = self.table
        classes = posterior.shape[1]
        step = 1 + int(len(table) * classes / _MOST_CORRELATED_CELLS)
        is_independent = ~self.is_rule & ~self.copying.is_linked
        used = np.flatnonzero((table.item % step == 0) & is_independent[table.annotator])
        _, item = np.unique(table.item[used], return_inverse=True)
        strength = self.strength[used]
        others = np.bincount(item, strength)[item] - strength
        is_label = table.label[used, None] == np.arange(classes)
        products = variances = 0.0
        for true in range(classes):
            chance = posterior[table.item[used], true]
            residuals = is_label - matrices[table.annotator[used], true]
            sums = np.column_stack([np.bincount(item, strength * column) for column in residuals.T])
            of_others = sums[item] - strength[:, None] * residuals
            products += (chance * strength) @ (residuals * of_others).sum(axis=1)
            variances += (chance * strength * others) @ (residuals**2).sum(axis=1)
        return max(products / variances, 0.0) if variances > 0 else 0.0


def _evenness(shares: np.ndarray) -> float:
    """The rarest class's part of an even share."""
    return float(len(shares) * shares.min())


def _cast_most(table: VoteTable, annotators: np.ndarray) -> bool:
    return bool(table.cast[annotators].sum() > table.cast.sum() / 2)


def _log_lift(scores: np.ndarray) -> np.ndarray:
    floored = scores + _SCORE_FLOOR / scores.shape[1]
    return np.log(floored / floored.mean(axis=0))
