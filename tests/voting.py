"""Votes with a known truth, from annotators of unequal skill on unbalanced classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from simulated import flip

CLASSES = np.array(["bird", "cat", "dog"], dtype=object)
PRIOR = (0.55, 0.3, 0.15)
SKILLS = {"expert": 0.92, "good": 0.8, "fair": 0.7, "poor": 0.55}


class Crowd(NamedTuple):
    votes: pd.DataFrame
    true: np.ndarray
    X: np.ndarray

    @property
    def accuracies(self):
        return self.votes.eq(self.true, axis=0).sum() / self.votes.count()

    @property
    def long(self):
        return self.votes.rename_axis(index="item", columns="annotator").stack().dropna().rename("label").reset_index()

    @property
    def majority(self):
        tally = np.column_stack([(self.votes == name).sum(axis=1) for name in CLASSES])
        return CLASSES[tally.argmax(axis=1)]


def annotator_matrix(skill):
    """Two thirds of a class's mistakes go to the next class, and the rarest class is the hardest."""
    rates = (1 - skill) * np.array([0.8, 1.1, 1.5])[:, None]
    eye = np.eye(3)
    return (1 - rates) * eye + rates * (2 * np.roll(eye, 1, axis=1) + np.roll(eye, 2, axis=1)) / 3


def crowd(items, seed, *, skills=SKILLS, answered=1.0, shared=0.0):
    """Each annotator votes on a share `answered` of the items. On a share `shared`, all see the next class."""
    rng = np.random.default_rng(seed)
    true = rng.choice(3, items, p=PRIOR)
    seen = np.where(rng.random(items) < shared, (true + 1) % 3, true)
    columns = {name: CLASSES[flip(seen, annotator_matrix(skill), rng)] for name, skill in skills.items()}
    votes = pd.DataFrame(columns, dtype=object).where(rng.random((items, len(skills))) < answered, None)
    return Crowd(votes, CLASSES[true], rng.standard_normal((items, 3)) + 2.5 * np.eye(3)[true])


def error(labels, true):
    return np.mean(labels != true)


def brier(probabilities, true):
    return np.square(probabilities - (true[:, None] == CLASSES)).sum(axis=1).mean()
