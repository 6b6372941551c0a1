"""The out-of-fold rows that a fitted model keeps, so that any decision rule can be set without refitting."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from demur._core.rows import Block
from demur._core.sampling import hashed_uniform
from demur.noise.binomial import lower_bound, upper_bound
from demur.noise.check.survey import CrossTable, Survey, share_of
from demur.noise.estimate import NoiseEstimate, findings_of

_CONSTANT_RATES = "mistakes strike at constant rates within each class"


@dataclass(frozen=True, eq=False)
class RateRange:
    """How low and how high each class's flip rate may be: `ends[i]` holds with probability about 1 - `risks[i]`."""

    risks: np.ndarray
    ends: np.ndarray  # (risks, 2, classes)
    destinations: np.ndarray  # [i, j]: at most this share of class i's wrong labels are j
    assumption: str

    @classmethod
    def known(cls, flip_matrix: np.ndarray, assumption: str) -> Self:
        rates = 1 - np.diag(flip_matrix)
        return cls(np.zeros(1), np.array([[rates, rates]]), _destinations(flip_matrix), assumption)

    @classmethod
    def estimated(cls, found: NoiseEstimate) -> Self:
        risks = np.geomspace(0.2, 2e-4, 31)
        if found.check is not None:  # only its intervals carry over to other rows; stretch them as a normal curve would
            reach = ndtri(risks)[:, None, None] / ndtri((1 - found.confidence) / 2)
            ends = found.flip_rates + reach * (found.flip_rates_interval.T - found.flip_rates)
            anywhere = 1 - np.eye(len(found.classes))
            return cls(risks, np.clip(ends, 0, 1), anywhere, f"{_CONSTANT_RATES}, as checked on other rows")
        evidence = findings_of(found).evidence
        low = np.where(evidence.overlaps, 0, evidence.quantiles(risks))
        high = np.maximum(evidence.quantiles(1 - risks), evidence.upper)
        wrong = evidence.wrong_rows
        shares = upper_bound(wrong, wrong.sum(axis=1, keepdims=True), 0.001) * (wrong > 0)
        overlap = (
            ". The classes overlap, so it allows for there being no noise at all" if evidence.overlaps.any() else ""
        )
        return cls(risks, np.stack([low, high], axis=1), shares, _CONSTANT_RATES + overlap)

    @property
    def is_exact(self) -> bool:
        return len(self.risks) == 1

    def at(self, risk: float) -> np.ndarray:
        """(2, classes) low and high ends. Below the least risk that is known, any rate is possible."""
        within = np.flatnonzero(self.risks <= risk)
        return self.ends[within[0]] if len(within) else np.outer([0, 1], np.ones(self.ends.shape[2]))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`posterior` is P(true class | x) for each of `rows`, and `belief` also takes its label into account."""

    classes: np.ndarray
    rows: Block
    posterior: np.ndarray
    belief: np.ndarray
    worth: float  # independent rows for each unit of weight
    doubt: RateRange | Survey

    @property
    def is_checked(self) -> bool:
        return isinstance(self.doubt, Survey)

    @property
    def assumption(self) -> str:
        if isinstance(self.doubt, Survey):
            return "the checked labels are right. It assumes nothing about how mistakes arise"
        return self.doubt.assumption

    @property
    def true_prior(self) -> np.ndarray:
        return self.rows.weight @ self.belief / self.rows.weight.sum()

    def error_bounds(self, predicted: np.ndarray, level: np.ndarray, levels: int, risk: float) -> np.ndarray:
        """For each l, a bound on the true error among rows whose `level` is at most l. All hold together."""
        classes = len(self.classes)
        cell, width = level * classes + predicted, (levels + 1) * classes

        def answered(weight: np.ndarray) -> np.ndarray:
            return np.bincount(cell, weight * self.worth, width).reshape(-1, classes).cumsum(axis=0)[:-1]

        by_class, each = answered(self.rows.weight), risk / levels / 2
        totals = by_class.sum(axis=1)
        if isinstance(self.doubt, Survey):
            table, (cell_level, cell_class) = self._cross(self.doubt, cell, width), np.divmod(np.arange(width), classes)
            wrong = np.arange(classes + 1)[:, None] != cell_class
            errors = np.array(
                [np.quantile(table.ends(wrong & (cell_level <= at))[1], 1 - each) for at in range(levels)]
            )
            # The rows at hand are themselves a sample of the cases to come, which takes the other half of the risk.
            return upper_bound(errors * self.worth, totals, each)

        missed = answered(self.rows.weight * (predicted != self.rows.given)).sum(axis=1)
        disagreement = upper_bound(missed, totals, each * (2 if self.doubt.is_exact else 1))
        low, high = self.doubt.at(risk / (3 * classes))[0], self.doubt.at(risk / (6 * classes))[1]
        # Where class k is predicted, labels disagree at its flip rate, and each error adds at least `contrast[k]`.
        contrast = 1 - low - (high[:, None] * self.doubt.destinations).max(axis=0)
        excess = _less_noise(disagreement, by_class @ low / np.maximum(totals, 1e-300))
        return (excess / np.where(by_class > 0, contrast, 1).min(axis=1).clip(1e-12)).clip(0, 1)

    def false_positive_bounds(self, positive: int, level: np.ndarray, levels: int, risk: float) -> np.ndarray:
        """For each l, a bound on the share of true negatives whose `level` is at most l. There are two classes."""
        negative = 1 - positive
        if isinstance(self.doubt, Survey):
            table = self._cross(self.doubt, level, levels + 1)
            negatives, columns = np.arange(3)[:, None] == negative, np.arange(levels + 1)
            parts = ((negatives & (columns <= at), negatives & (columns > at)) for at in range(levels))
            rates = [np.quantile(share_of(table.ends(a), table.ends(b)[:, ::-1])[1], 1 - risk / 2) for a, b in parts]
            count = table.totals[negative].sum() * self.worth
            return upper_bound(np.array(rates) * count, count, risk / 2)

        passed = [
            np.bincount(level, self.rows.weight * self.worth * (self.rows.given == k), levels + 1).cumsum()
            for k in (negative, positive)
        ]
        rate = self.doubt.at(risk / 3)[0, positive]
        # The share of the negative label that is a copy of the positive one: equation 10 of the paper.
        kappa = min(rate * passed[1][-1] / max((1 - rate) * passed[0][-1], 1e-300), 1 - 1e-9)
        given_false = upper_bound(passed[0][:-1], passed[0][-1], risk / 3)
        given_true = lower_bound(passed[1][:-1], passed[1][-1], risk / 3)
        return (_less_noise(given_false, kappa * given_true) / (1 - kappa)).clip(0, 1)

    def _cross(self, survey: Survey, codes: np.ndarray, width: int) -> CrossTable:
        def column(block: Block) -> np.ndarray:
            return codes[np.searchsorted(self.rows.position, block.position)]

        return survey.cross(self.rows, column, width, 0)


def _less_noise(seen: np.ndarray, by_noise: np.ndarray) -> np.ndarray:
    """Seeing less than the noise alone would cause refutes the rates; it does not prove the model perfect."""
    return seen if (seen < by_noise).any() else seen - by_noise


def kept_rows(rows: Block, survey: Survey | None, size: int) -> Block:
    """About `size` labelled rows in order, which stand for all of them. Checked rows stay, and stand for themselves."""
    rows = rows.labelled
    counts = np.bincount(rows.given)
    chance = np.minimum(np.maximum(size / len(rows), size / (4 * len(counts)) / np.maximum(counts, 1)), 1)[rows.given]
    if survey is not None:
        chance[survey.lookup(rows)[0]] = 1
    keep = hashed_uniform(rows.extra.get("cluster", rows.position), 0) <= chance
    kept = rows[keep]
    return Block(kept.position, kept.given, kept.scores, kept.weight / chance[keep], kept.extra)


def _destinations(flip_matrix: np.ndarray) -> np.ndarray:
    wrong = flip_matrix * (1 - np.eye(len(flip_matrix)))
    return wrong / np.maximum(wrong.sum(axis=1, keepdims=True), 1e-300)
