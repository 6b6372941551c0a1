"""P(true class | votes), by the model of Dawid and Skene (1979), made to stand real votes.

Each annotator is a flip matrix, and the matrices and the true classes are fitted in turn (EM). Left alone, that drifts
on sparse votes and is far too sure of itself. So:

- Each matrix is shrunk towards the pool's, which is read off the majority and then stays fixed.
- Votes that annotators have in common count only once.
- A rule, which only ever votes one class, tells nothing by its label and all by where it fires. It is modelled by its
  precision, which is learned where others have voted too.
- Annotators err on the same hard items, so an item's votes are discounted by a design effect (Kish, 1965).

For two independent annotators, Cohen's kappa is about the product of their skills. So any two others, c and d, tell
what the kappa of a and b should be: kappa(a, c) kappa(b, d) / kappa(c, d) (Spearman's tetrads, 1904). What a pair has
beyond that is the share of their votes that they have in common. With no two others, copying cannot be told from skill.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from demur._core.votes import VoteTable
from demur.noise.annotators import expected_counts, flip_matrices, pooled_matrix

_MOST_COMPARED = 1_500  # annotators, the busiest first; each of several tables has a cell for each pair
_MOST_PAIRS = 2_000  # that are tested, the most alike first
_MOST_WITNESSES = 40  # for a pair
_LEAST_SHARED_ITEMS = 25
_LEAST_WITNESSED_ITEMS = 10
_LEAST_KAPPA = 0.3
_LEAST_SHARE = 0.25  # in common, for sure; hard items and like habits alone give people up to about this much
_LEAST_Z = 3.0  # standard errors, which is strict since many pairs are tested
_WITNESS_MARGIN = 0.1  # by which a witness's kappa with each of the pair must lie below theirs, as a share of it
_LEAST_RULE_OVERLAP = 0.5  # Jaccard's index of the items that two rules fire on

_MOST_STEPS = 30
_TOLERANCE = 1e-4  # the mean change in an item's probabilities at which the steps end
_CLASS_PRIOR = (
    50  # items for each class, which keep a small table from losing one; a rare class gets only its own again
)
_SCORE_FLOOR = 0.02  # in all, shared evenly among the classes; bounds how far the features can rule one out

_LEAST_RULE_VOTES = 20  # all for one class, before an annotator among people is taken for a rule
_RULE_PRECISION = 0.7  # of the way from chance to certainty, before anything is known of a rule
_RULE_PRIOR = 10  # the strength of that guess, in votes
_LEAST_RULE_SKILL = 0.1  # on the same scale; a rule that often loses to others may still be right where it fires alone

# The fit absorbs most of the correlation between votes, so what is left of it understates it. With these two factors,
# the probabilities are near their best on ten public tables, and a little cautious on votes that are independent.
_CORRELATION_FACTOR = 3.0
_LEAST_DESIGN_EFFECT = 1.4
_MOST_CORRELATED_CELLS = 4e6  # votes x classes, in the sample that the correlation is measured on


@dataclass(frozen=True, eq=False)
class Copying:
    """`in_common[a, b]` is the share of their votes that two annotators have in common beyond their skill."""

    in_common: sparse.csr_array

    @classmethod
    def find(cls, table: VoteTable, is_rule: np.ndarray) -> Self:
        votes = table.cast.sum(axis=1)
        compared = np.argsort(-votes, kind="stable")[:_MOST_COMPARED]
        compared = compared[votes[compared] >= _LEAST_SHARED_ITEMS]
        pairs = _Pairs.of(table, compared)
        shares = _of_rules(pairs, is_rule[compared]) + _of_others(pairs, ~is_rule[compared])
        first, second = np.nonzero(shares)
        size = len(table.annotators)
        return cls(sparse.csr_array((shares[first, second], (compared[first], compared[second])), shape=(size, size)))

    def independence(self, table: VoteTable) -> np.ndarray:
        """For each vote, the part that counts. Three exact copies get a third each; a vote that differs is whole."""
        parts = np.ones(len(table))
        is_linked = self.is_linked[table.annotator]
        if is_linked.any():
            same_label = sparse.kron(self.in_common, sparse.eye_array(len(table.classes)), format="csr")
            echoes = table.matrix(table.weight * is_linked) @ same_label
            parts[is_linked] /= 1 + echoes[table.item[is_linked], table.ballot[is_linked]]
        return parts

    @property
    def is_linked(self) -> np.ndarray:
        """For each annotator, whether they have votes in common with any other."""
        return np.diff(self.in_common.indptr) > 0

    @property
    def closest(self) -> np.ndarray:
        """For each annotator, the one that they have most in common with, or -1."""
        return np.where(self.is_linked, self.in_common.argmax(axis=1), -1)


class _Pairs(NamedTuple):
    """Each is (annotators, annotators), over the items that both voted on."""

    shared: np.ndarray
    agreeing: np.ndarray
    kappa: np.ndarray
    variance: np.ndarray  # of kappa

    @classmethod
    def of(cls, table: VoteTable, compared: np.ndarray) -> "_Pairs":
        place = np.full(len(table.annotators), -1)
        place[compared] = np.arange(len(compared))
        is_used = place[table.annotator] >= 0

        def voting(is_counted: np.ndarray) -> sparse.csr_array:
            cells = (table.item[is_counted], place[table.annotator[is_counted]])
            return sparse.csr_array((table.weight[is_counted], cells), shape=(table.item_count, len(compared)))

        voted = voting(is_used)
        shared = (voted.T @ voted).toarray()
        agreeing = np.zeros_like(shared)
        for label in range(len(table.classes)):
            voted = voting(is_used & (table.label == label))
            both = (voted.T @ voted).tocoo()
            agreeing[both.row, both.col] += both.data

        habits = table.cast[compared] / table.cast[compared].sum(axis=1, keepdims=True)
        beyond_chance = np.maximum(1 - habits @ habits.T, np.finfo(float).eps)
        disagreement = (shared - agreeing + 0.5) / (shared + 1)  # under Jeffreys's prior
        variance = disagreement * (1 - disagreement) / (shared + 1) / beyond_chance**2
        return cls(shared, agreeing, kappa=np.maximum(1 - disagreement / beyond_chance, -1), variance=variance)


def _of_rules(pairs: _Pairs, is_rule: np.ndarray) -> np.ndarray:
    """Rules for one class always agree where both fire, so what tells is whether they fire on the same items."""
    fired = np.diag(pairs.shared)
    overlap = pairs.agreeing / (fired[:, None] + fired - pairs.shared)
    np.fill_diagonal(overlap, 0)
    return np.where(np.outer(is_rule, is_rule) & (overlap >= _LEAST_RULE_OVERLAP), overlap, 0)


def _of_others(pairs: _Pairs, is_judged: np.ndarray) -> np.ndarray:
    """The most alike are tested first, since a pair that is found to copy cannot bear witness for another."""
    is_usable = np.outer(is_judged, is_judged) & (pairs.shared >= _LEAST_WITNESSED_ITEMS)
    np.fill_diagonal(is_usable, False)
    first, second = np.nonzero(
        np.triu(is_usable & (pairs.shared >= _LEAST_SHARED_ITEMS) & (pairs.kappa > _LEAST_KAPPA))
    )
    surely = pairs.kappa[first, second] - _LEAST_Z * np.sqrt(pairs.variance[first, second])
    shares = np.zeros_like(pairs.kappa)
    for at in np.argsort(-surely, kind="stable")[:_MOST_PAIRS]:
        a = first[at]
        b = second[at]
        share = _share_in_common(pairs, a, b, is_usable)
        if share > 0:
            shares[a, b] = shares[b, a] = share
            is_usable[a, b] = is_usable[b, a] = False
    return shares


def _share_in_common(pairs: _Pairs, a: int, b: int, is_usable: np.ndarray) -> float:
    kappa = pairs.kappa
    is_less_alike = np.maximum(kappa[a], kappa[b]) < (1 - _WITNESS_MARGIN) * kappa[a, b]
    witnesses = np.flatnonzero(is_usable[a] & is_usable[b] & is_less_alike)
    variance = pairs.variance[a, witnesses] + pairs.variance[b, witnesses]
    witnesses = witnesses[np.argsort(variance, kind="stable")[:_MOST_WITNESSES]]
    among = np.ix_(witnesses, witnesses)
    with_a = kappa[a, witnesses]
    with_b = kappa[b, witnesses]
    variance_a = pairs.variance[a, witnesses]
    variance_b = pairs.variance[b, witnesses]
    weight = is_usable[among] / (pairs.variance[among] + variance_a[:, None] + variance_b)
    between = np.sum(weight * kappa[among])
    if between <= 0:
        return 0.0

    expected = with_a @ weight @ with_b / between
    # By the delta method. Each kappa between witnesses occurs twice in the sum.
    spread = (weight @ with_b) ** 2 @ variance_a + (with_a @ weight) ** 2 @ variance_b
    spread += expected**2 * np.sum((weight + weight.T) ** 2 * pairs.variance[among]) / 2
    expected = max(expected, 0)
    excess = kappa[a, b] - expected
    least_excess = excess - _LEAST_Z * np.sqrt(pairs.variance[a, b] + spread / between**2)
    return float(excess / (1 - expected)) if least_excess > _LEAST_SHARE * abs(1 - expected) else 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteFit:
    posterior: np.ndarray  # (items, classes)
    if_independent: np.ndarray  # the same before the votes are discounted, as if the model held exactly
    flip_matrices: np.ndarray  # (annotators, classes, classes)
    used_features: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class VoteModel:
    """All that stays fixed during a fit."""

    table: VoteTable
    is_rule: np.ndarray
    copying: Copying
    strength: np.ndarray  # for each vote, the part that counts
    majority: np.ndarray  # (items, classes), shared out evenly in a tie; 0 for an item without votes

    @classmethod
    def of(cls, table: VoteTable) -> Self:
        is_rule = _are_rules(table)
        copying = Copying.find(table, is_rule)
        strength = table.weight * copying.independence(table)
        tally = table.tally(strength)
        leads = np.isclose(tally, tally.max(axis=1, keepdims=True)) & (tally > 0)
        majority = leads / np.maximum(leads.sum(axis=1, keepdims=True), 1)
        return cls(table=table, is_rule=is_rule, copying=copying, strength=strength, majority=majority)

    def fit(self, scores: np.ndarray | None = None) -> VoteFit:
        """`scores` has each item's P(class | features), by a model that did not see its votes."""
        table = self.table
        votes = table.matrix(table.weight)
        counted = table.matrix(self.strength)
        item_votes = table.by_item(self.strength)
        has_votes = item_votes > 0
        pool = self._pool()
        class_prior = np.minimum(self.majority.sum(axis=0) + 1, _CLASS_PRIOR)
        of_features = np.zeros((table.item_count, 1)) if scores is None else _log_lift(scores)
        # Features can learn a rule, and would then only confirm it. So they have no say in how good rules are.
        has_only_rules = table.by_item(~self.is_rule[table.annotator]) == 0
        steering = np.where(has_only_rules[:, None], 0, of_features)

        posterior = table.tally(self.strength) / np.where(has_votes, item_votes, 1)[:, None]
        for _ in range(_MOST_STEPS):
            class_rows = has_votes @ posterior + class_prior
            shares = class_rows / class_rows.sum()
            matrices = flip_matrices(expected_counts(votes, posterior), pool, shares)
            evidence = np.log(matrices.mT)  # [annotator, label, true class]
            if self.is_rule.any():
                evidence[self.is_rule] = self._rule_evidence(posterior, shares)
            of_votes = counted @ evidence.reshape(-1, len(shares))
            previous = posterior
            posterior = softmax(of_votes + steering + np.log(shares), axis=1)
            if np.abs(posterior - previous).sum(axis=1).mean() < _TOLERANCE:
                break

        correlation = _CORRELATION_FACTOR * self._correlation(posterior, matrices)
        design_effect = 1 + min(correlation, 1) * np.maximum(item_votes - 1, 0)
        logits = of_votes / design_effect[:, None] + of_features + np.log(shares)
        temperature = np.where(has_votes, _LEAST_DESIGN_EFFECT, 1)[:, None]
        discounted = softmax(logits / temperature, axis=1)
        return VoteFit(
            posterior=discounted, if_independent=posterior, flip_matrices=matrices, used_features=scores is not None
        )

    def _pool(self) -> np.ndarray:
        """Against the majority. A lone vote is its own majority, so it says nothing."""
        table = self.table
        return pooled_matrix(expected_counts(table.matrix(self.strength * self.has_company), self.majority))

    @cached_property
    def has_company(self) -> np.ndarray:
        """For each vote, whether its item has another that is no copy of it."""
        return self.table.by_item(self.strength)[self.table.item] > 1.5

    def _rule_evidence(self, posterior: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """`[rule, label, true class]`: the log of P(true class | the rule fires) over P(true class)."""
        table = self.table
        weight = table.weight * self.has_company
        chance = shares[table.cast.argmax(axis=1)]
        votes = table.by_annotator(weight)
        right = table.by_annotator(weight * posterior[table.item, table.label])
        skilled_votes = (right - chance * votes) / (1 - chance)
        skill = (skilled_votes + _RULE_PRIOR * _RULE_PRECISION) / (votes + _RULE_PRIOR)
        skill = np.maximum(skill[self.is_rule], _LEAST_RULE_SKILL)[:, None, None]
        return np.log(1 - skill + skill * np.diag(1 / shares))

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


def _are_rules(table: VoteTable) -> np.ndarray:
    """Those who vote one class and sometimes abstain: all of them if they cast most votes, or else the busy ones."""
    votes = table.cast.sum(axis=1)
    has_one_class = ((table.cast > 0).sum(axis=1) == 1) & (votes < table.item_count)
    are_busy = has_one_class & (votes >= _LEAST_RULE_VOTES)
    return has_one_class if votes[are_busy].sum() > votes.sum() / 2 else are_busy


def _log_lift(scores: np.ndarray) -> np.ndarray:
    floored = scores + _SCORE_FLOOR / scores.shape[1]
    return np.log(floored / floored.mean(axis=0))
