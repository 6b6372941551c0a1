"""Votes that annotators have in common, beyond what their skill explains.

For two independent annotators, Cohen's kappa is about the product of their skills. So any two others, c and d, tell
what the kappa of a and b should be: kappa(a, c) kappa(b, d) / kappa(c, d) (Spearman's tetrads, 1904). What a pair has
beyond that is the share of their votes that they have in common. With no two others, copying cannot be told from skill.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from demur._core.votes import VoteTable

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
