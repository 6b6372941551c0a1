"""Systems whose answers a simulated judge has labelled, and a simulated checker."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import demur


class Judged(NamedTuple):
    system: np.ndarray
    true: np.ndarray
    given: np.ndarray
    prompt: np.ndarray

    def review(self, *sizes, slips=0.0, seed=0, **options):
        """With rounds of these sizes answered."""
        options = {"goal": "measure", "by": self.system, "checkers_right": not slips} | options
        review = demur.Review(None, self.given, random_state=seed, **options)
        rng = np.random.default_rng(seed)
        for size in sizes:
            rows = review.ask(size)
            answers = self.true[rows]
            review.answer(rows, np.where(rng.random(len(rows)) < slips, 1 - answers, answers) if slips else answers)
        return review

    @property
    def rates(self):
        return pd.Series(self.true).groupby(self.system).mean().to_numpy()


def verdicts(seed=0, rates=(0.35, 0.5, 0.7, 0.8), prompts=150, *, flattery=0.6, lenience=0.1):
    """The judge fails one good answer in twenty. It passes the first system's bad ones far more often than others'."""
    rng = np.random.default_rng([seed, 1])
    system, prompt = np.tile(np.arange(len(rates)), prompts), np.repeat(np.arange(prompts), len(rates))
    true = rng.random(len(system)) < np.array(rates)[system]
    given = rng.random(len(system)) < np.where(true, 0.95, np.where(system == 0, flattery, lenience))
    return Judged(system, true.astype(int), given.astype(int), prompt)


def grades(seed=0, prompts=150):
    """From 1 to 5. The judge is kind to all three systems, and more so to the first."""
    rng = np.random.default_rng([seed, 2])
    system, prompt = np.tile(np.arange(3), prompts), np.repeat(np.arange(prompts), 3)
    quality = rng.normal(np.array([-0.5, 0, 0.6])[system])
    seen = rng.normal(quality + np.where(system == 0, 1, 0.2), 0.6)
    cuts = [-1.5, -0.5, 0.5, 1.5]
    return Judged(system, np.digitize(quality, cuts) + 1, np.digitize(seen, cuts) + 1, prompt)


def shared_mistakes(seed=0, systems=2, prompts=400):
    """On a quarter of the prompts the judge guesses, with one guess for all the systems."""
    rng = np.random.default_rng([seed, 3])
    system, prompt = np.tile(np.arange(systems), prompts), np.repeat(np.arange(prompts), systems)
    true = rng.normal(rng.normal(size=prompts)[prompt] + 0.1 * system, 0.3) > 0
    given = np.where((rng.random(prompts) < 0.25)[prompt], (rng.random(prompts) < 0.7)[prompt], true)
    return Judged(system, true.astype(int), given.astype(int), prompt)


def passing(review, by=None):
    return review.shares().loc[[1]] if by is None else review.shares(by).xs(1, level="class")


def holds(figures, truth):
    return (figures["low"].to_numpy() - 1e-9 <= truth) & (truth <= figures["high"].to_numpy() + 1e-9)


def widths(figures):
    return (figures["high"] - figures["low"]).to_numpy()


def gaps(rates):
    first, second = np.triu_indices(len(rates), 1)
    return rates[first] - rates[second]
