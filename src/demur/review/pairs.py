"""Who is right, of two labellers: their accuracies and the difference, by the survey estimator.

A checker's slips lower both accuracies and shrink the difference. So who is right is imputed (Rubin, 1987) under each
of many slip rates, drawn from what the second looks leave plausible.
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from demur._core.labels import MISSING, UNSURE
from demur.survey.checkers import SHARED_PART, plausible_slips
from demur.survey.totals import TINY, CrossTable, Sample, Total

_ROWS_OF_EVEN_PRIOR = 1e-9  # it counts only in a column with no other checked row
_PRIOR_ROWS = 4.0  # with which the outcomes of one kind of row lean toward those of its whole column
_JEFFREYS = 0.5  # rows of each outcome
_GIBBS_STEPS = 40
# A checker may remember a row, and then repeats even a slip. These are shares of the second looks, and their prior.
_REMEMBERED = np.array([0, 0.5, 1])
_REMEMBERED_PRIOR = np.array([0.5, 0.25, 0.25])

# A row's outcome is who is right. Its column is whether all labellers agree, or else how the labels of these two stand.
_OUTCOMES = _NEITHER, _ONLY_A, _ONLY_B, _BOTH = range(4)
_COLUMNS = _ALL_AGREE, _DIFFER, _A_ALONE, _B_ALONE, _AGREE, _NO_LABEL = range(6)
_POSSIBLE = np.array([[1, 1, 1, 1, 1, 1], [0, 1, 1, 0, 0, 0], [0, 1, 0, 1, 0, 0], [1, 0, 0, 0, 1, 0]])
_A_IS_RIGHT = _POSSIBLE * np.isin(_OUTCOMES, [_ONLY_A, _BOTH])[:, None]
_B_IS_RIGHT = _POSSIBLE * np.isin(_OUTCOMES, [_ONLY_B, _BOTH])[:, None]


class Slips(NamedTuple):
    """How a checker may err. Each array has a value for each imputation."""

    rate: np.ndarray
    lure: np.ndarray  # the share of the slips that go to one of the two labels
    remembered: np.ndarray  # the share of the second looks that only repeat the first
    choices: int

    @classmethod
    def of(cls, answers: np.ndarray, choices: int, seed: int) -> Self:
        """The prior, resampled by how often the (2, rows) `answers` of the first and the second looks differ."""
        rates, lures = plausible_slips(np.random.default_rng(seed))
        first, second = answers[:, (answers >= 0).all(axis=0)]
        afresh = 1 - (1 - rates) ** 2 - rates**2 / max(choices - 1, 1)
        differs = np.outer(afresh, 1 - _REMEMBERED)
        fit = np.log(differs + TINY) * np.sum(first != second) + np.log1p(-differs) * np.sum(first == second)
        below = (np.exp(fit - fit.max()) * _REMEMBERED_PRIOR).cumsum()
        drawn = np.searchsorted(below, below[-1] * (np.arange(len(rates)) + 0.5) / len(rates))
        rate, memory = np.unravel_index(drawn, differs.shape)
        return cls(rates[rate], lures, _REMEMBERED[memory], choices)


def who_is_right(
    opinions: np.ndarray,
    pair: tuple[int, int],
    is_unanimous: np.ndarray,
    answers: np.ndarray,
    slips: Slips | None,
    seed: int,
) -> list[Total]:
    """Of a `pair` among the (labellers, rows) `opinions`: each one's accuracy, and the first's less the second's.

    The model of a row's outcome is the mean of the other checked rows of its kind.
    """
    a, b = opinions[list(pair)]
    has_a, has_b = a != MISSING, b != MISSING
    columns = np.select(
        [is_unanimous, ~has_a & ~has_b, a == b, ~has_b, ~has_a],
        [_ALL_AGREE, _NO_LABEL, _AGREE, _A_ALONE, _B_ALONE],
        _DIFFER,
    )
    is_checked = answers[0] != MISSING
    groups, names = pd.factorize(_kinds(a, b, np.delete(opinions, pair, axis=0)) * len(_COLUMNS) + columns)
    looks = np.where(answers < 0, UNSURE, _ONLY_A * (a == answers) + _ONLY_B * (b == answers))[:, is_checked]
    looks = np.sort(looks, axis=0)[::-1]  # so that one that is decided comes first
    is_decided = looks[0] != UNSURE
    seen = (looks[0, :, None] == np.array(_OUTCOMES)).astype(float)
    imputed = looks[:1]
    hidden_share = 0.0
    if slips is not None and is_decided.any():
        seen[is_decided], guesses = _despite_slips(looks[:, is_decided], columns[is_checked][is_decided], slips, seed)
        imputed = imputed.repeat(len(guesses), axis=0)
        imputed[:, is_decided] = guesses
        hidden_share = SHARED_PART * float(np.mean(guesses != looks[0, is_decided]))

    column_of_group = names % len(_COLUMNS)
    held_out, by_group = _predictions(seen, groups[is_checked], column_of_group)
    unchecked = np.bincount(groups[~is_checked], minlength=len(names))
    expected = (by_group * unchecked[:, None]).T @ (column_of_group[:, None] == np.array(_COLUMNS))
    part = (~is_unanimous).astype(int)  # each is sampled at a rate of its own
    checked_in_part = np.bincount(part, is_checked, 2)
    part_weights = np.bincount(part, minlength=2) / np.maximum(checked_in_part, 1)
    part_of_column = (np.array(_COLUMNS) != _ALL_AGREE).astype(int)
    table = CrossTable(
        sample=Sample(
            observed=np.where(is_decided[:, None], seen, held_out),
            imputed=imputed,
            hidden_share=hidden_share,
            held_out=held_out,
            weight=np.ones(len(seen)),
            design_weights=part_weights[part[is_checked]],
        ),
        columns=columns[is_checked],
        known=np.zeros_like(expected),
        expected=expected,
        unreached=expected * (checked_in_part == 0)[part_of_column],
        largest_weight=part_weights[part_of_column] * expected.any(axis=0),
        seed=seed,
    )
    return [table.total(values).over(len(a)) for values in (_A_IS_RIGHT, _B_IS_RIGHT, _A_IS_RIGHT - _B_IS_RIGHT)]


def _kinds(a: np.ndarray, b: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whose side half of the other opinions take, or without any the pair of labels."""
    if not len(others):
        return (a + 1) * (b.max() + 2) + b + 1
    return ((others == a).mean(axis=0) >= 0.5) + 2 * ((others == b).mean(axis=0) >= 0.5)


def _predictions(seen: np.ndarray, groups: np.ndarray, column_of_group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P(outcome) for each checked row, from the others, and for the unchecked rows of each group."""
    columns = column_of_group[groups]
    even = (_POSSIBLE / _POSSIBLE.sum(axis=0)).T
    held_out = even[columns]
    for level, prior_rows in [(columns, _ROWS_OF_EVEN_PRIOR), (groups, _PRIOR_ROWS)]:
        others = pd.DataFrame(seen).groupby(level).transform("sum").to_numpy() - seen
        held_out = (others + prior_rows * held_out) / (others.sum(axis=1, keepdims=True) + prior_rows)
    by_column = _ROWS_OF_EVEN_PRIOR * even + (columns == np.array(_COLUMNS)[:, None]) @ seen
    by_group = (by_column / by_column.sum(axis=1, keepdims=True))[column_of_group]
    # An unchecked row gets the mean prediction of the checked ones of its kind, so that the priors bias nothing.
    by_group[np.unique(groups)] = pd.DataFrame(held_out).groupby(groups).mean().to_numpy()
    return held_out, by_group


def _despite_slips(looks: np.ndarray, columns: np.ndarray, slips: Slips, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """From who is right by (2, rows) looks: (rows, outcomes) who is in truth, and (imputations, rows) draws of that.

    Under each slip rate, Gibbs sampling draws the shares of the true outcomes in each column. Rows with the same
    column and looks make a cell, and the arrays' axes are imputation, cell and true outcome.
    """
    rng = np.random.default_rng(seed)
    (column, first, second), cells, counts = np.unique(
        np.vstack([columns, looks]), axis=1, return_inverse=True, return_counts=True
    )
    chances = _answer_chances(slips)
    remembered = slips.remembered[:, None, None]
    of_second = remembered * (first == second)[:, None] + (1 - remembered) * chances[:, column, second]
    likelihood = chances[:, column, first] * np.where((second == UNSURE)[:, None], 1, of_second)
    in_column = (column == np.array(_COLUMNS)[:, None]).astype(float)
    true_counts: np.ndarray = np.broadcast_to(counts[:, None] * np.eye(len(_OUTCOMES))[first], likelihood.shape)
    for _ in range(_GIBBS_STEPS):
        joint = likelihood * rng.gamma(in_column @ true_counts + _JEFFREYS)[:, column] + TINY
        posterior = joint / joint.sum(axis=2, keepdims=True)
        true_counts = rng.multinomial(counts, posterior)
    by_row = posterior[:, cells.ravel()]
    return by_row.mean(axis=0), rng.multinomial(1, by_row).argmax(axis=2)


def _answer_chances(slips: Slips) -> np.ndarray:
    """`[imputation, column, answered, true outcome]`. A slip goes to any other choice, or is lured to a label."""
    rate, lure = (values[:, None, None, None] for values in (slips.rate, slips.lure))
    is_same = np.eye(len(_OUTCOMES))
    is_label = np.array(_OUTCOMES) != _NEITHER
    ways = np.where(is_label, _POSSIBLE.T, np.maximum(slips.choices - _POSSIBLE[is_label].sum(axis=0), 0)[:, None])
    others = np.maximum(ways[..., None] - is_same, 0)
    lured = others * is_label[:, None]
    destinations = others * (1 - lure) / (slips.choices - 1) + lure * lured / np.maximum(
        lured.sum(axis=1, keepdims=True), 1
    )
    destinations /= destinations.sum(axis=2, keepdims=True)
    return ((1 - rate) * is_same + rate * destinations) * (ways[:, None] > 0)
