"""Combined votes beside the majority, on a grid of simulated tables.

A cell is a kind of annotator, a number of classes, their shares, and a number of votes an item. Each table of a cell
draws its own annotators, so the cells' means do not hang on one choice of skills.
"""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

import demur

ITEMS = 1500
TABLES_PER_CELL = 3
CLASSES = (2, 3, 8, 20)
RAREST_SHARES = (0.01, 0.05, None)  # None for even classes
VOTES_PER_ITEM = (2, 3, 5, 10)
PEOPLE = ("equal", "unequal", "cautious", "sparse crowd", "spammers", "copiers", "hard items", "ambiguous items")
RULES = ("broad rules", "narrow rules", "one-sided rules", "overlapping rules", "two-sided rules")
NO_VOTE = -1


class Cell(NamedTuple):
    kind: str
    classes: int
    rarest: float | None
    votes: int


def cells() -> Iterator[Cell]:
    for cell in product(PEOPLE + RULES, CLASSES, RAREST_SHARES, VOTES_PER_ITEM):
        if cell[1:3] != (20, 0.05):  # which is even
            yield Cell(*cell)


def class_shares(cell: Cell) -> np.ndarray:
    """They fall geometrically to the rarest."""
    ratios = np.geomspace(1, 1e-3, 400)[:, None] ** np.linspace(0, 1, cell.classes)
    shares = ratios / ratios.sum(axis=1, keepdims=True)
    return shares[np.abs(shares[:, -1] - (cell.rarest or 1)).argmin()]


def simulated(cell: Cell, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(items, annotators) votes, and the true classes. Every item has a vote, unless rules leave it without one."""
    rng = np.random.default_rng([seed, (PEOPLE + RULES).index(cell.kind), cell.classes, cell.votes])
    shares = rng.permutation(class_shares(cell))
    true = rng.choice(cell.classes, ITEMS, p=shares)
    if cell.kind in PEOPLE:
        return by_people(cell, true, shares, rng), true
    votes = by_rules(cell, true, shares, rng)
    is_kept = (votes != NO_VOTE).any(axis=1) | (seed % 2 == 0)  # published tables often have only the covered items
    return votes[is_kept], true[is_kept]


def by_people(cell: Cell, true: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A person knows the class, or else guesses by their own habit."""
    count = {"sparse crowd": ITEMS * cell.votes // 12, "spammers": 4 * cell.votes, "hard items": 3 * cell.votes}
    people = count.get(cell.kind, cell.votes)
    shape = (ITEMS, people)
    knowing = rng.uniform(0.3, 0.9, people)
    habits = rng.dirichlet(8 * (shares * cell.classes + 1) / 2, people)
    seen = np.broadcast_to(true[:, None], shape)
    if cell.kind == "equal":
        knowing, habits = np.full(people, 0.6), np.full(habits.shape, 1 / cell.classes)
    elif cell.kind == "cautious":  # in doubt, they choose a common class
        knowing, habits = rng.uniform(0.6, 0.8, people), np.broadcast_to(shares, habits.shape)
    elif cell.kind == "spammers":
        spammers = np.arange(people) % 5 < 2
        knowing[spammers] = 0
        habits[spammers] = rng.dirichlet(np.full(cell.classes, 0.5), spammers.sum())
    elif cell.kind == "hard items":
        knowing = knowing ** rng.lognormal(-0.5, 1.2, (ITEMS, 1))
    elif cell.kind == "ambiguous items":  # each looks like one other class, to up to 60% of the people
        rival = (true + rng.integers(1, min(cell.classes, 3), ITEMS)) % cell.classes
        seen = np.where(rng.random(shape) < 0.6 * rng.beta(0.4, 1.6, (ITEMS, 1)), rival[:, None], seen)
        knowing = rng.uniform(0.7, 0.95, people)

    guesses = np.column_stack([rng.choice(cell.classes, ITEMS, p=habit) for habit in habits])
    votes = np.where(rng.random(shape) < knowing, seen, guesses)
    if cell.kind == "copiers":
        copiers = np.arange(1, max(people // 2, 2))
        votes[:, copiers] = np.where(rng.random((ITEMS, len(copiers))) < 0.85, votes[:, :1], votes[:, copiers])
    is_asked = rng.random(shape).argsort(axis=1) < cell.votes
    return np.where(is_asked, votes, NO_VOTE)


def by_rules(cell: Cell, true: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A rule fires on part of its class, and strays onto the others. `cell.votes` sets the number of rules."""
    if cell.kind == "two-sided rules":  # each can vote for any class, and fires on some classes more than on others
        shape = (ITEMS, 2 * cell.votes)
        fires = rng.random(shape) < rng.uniform(0.1, 0.7, (cell.classes, shape[1]))[true]
        knows = rng.random(shape) < rng.uniform(0.4, 0.9, shape[1])
        return np.where(fires, np.where(knows, true[:, None], rng.integers(cell.classes, size=shape)), NO_VOTE)

    count = max(3 * cell.votes, cell.classes * (1 + cell.votes // 4))
    favour = rng.dirichlet(np.full(cell.classes, 0.3 if cell.kind == "one-sided rules" else 20))
    side = np.r_[np.arange(cell.classes), rng.choice(cell.classes, count - cell.classes, p=favour)]
    recall = rng.uniform(*((0.03, 0.2) if cell.kind == "narrow rules" else (0.2, 0.7)), count)
    lift = np.exp(rng.uniform(*np.log((2, 12) if cell.kind == "broad rules" else (5, 40)), count))
    stray = recall / (lift * cell.classes / 2)
    chance = np.where(true[:, None] == side, recall, stray)
    if cell.kind != "overlapping rules":
        return np.where(rng.random(chance.shape) < chance, side, NO_VOTE)

    # Long texts fire more rules, and rules for one class often look for the same words.
    chance = 1 - (1 - chance) ** rng.lognormal(0, 0.7, (ITEMS, 1))
    luck = np.where(
        rng.random(chance.shape) < 0.5, rng.random((ITEMS, cell.classes))[:, side], rng.random(chance.shape)
    )
    return np.where(luck < chance, side, NO_VOTE)


def errors(cell: Cell, seed: int) -> tuple[float, float]:
    """Of demur and of the majority, on the items with a vote. A tie counts as a fair draw."""
    votes, true = simulated(cell, seed)
    tally = (votes[:, :, None] == np.arange(cell.classes)).sum(axis=1)
    leads = tally == tally.max(axis=1, keepdims=True)
    is_right = leads[np.arange(len(true)), true] / leads.sum(axis=1)
    with warnings.catch_warnings(action="ignore"):
        labels = demur.combine_votes(np.where(votes == NO_VOTE, np.nan, votes)).labels
    has_vote = tally.any(axis=1)
    return np.mean((labels != true)[has_vote]), 1 - is_right[has_vote].mean()


def measure(seed: int) -> pd.DataFrame:
    seeds = range(seed, seed + TABLES_PER_CELL)
    means = [(*cell, *np.mean([errors(cell, one) for one in seeds], axis=0)) for cell in cells()]
    grid = pd.DataFrame(means, columns=[*Cell._fields, "demur", "majority"])
    by_kind = grid.assign(excess=grid["demur"] - grid["majority"]).groupby("kind", sort=False)
    return by_kind[["demur", "majority"]].mean().assign(worst_excess=by_kind["excess"].max()).reset_index()
