"""Do a review's intervals cover, although its rows are chosen adaptively, and how long does a round take?

    python benchmarks/review.py [--runs N] [CASE...]

Each case is a few simulated tables, and each run is a review of one of them with a seed of its own. The checker
is declared right, except where a round is timed. checkers.py has checkers who slip.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

import demur
from demur._core.labels import UNSURE
from demur.review.progress import Progress, pool_of
from demur.review.rounds import next_asks
from demur.survey.looks import Answer, Ask, Looks, asks_of_sample
from demur.survey.weights import Pool

TABLES = 5


@dataclass(frozen=True)
class Table:
    X: np.ndarray
    true: np.ndarray
    given: np.ndarray
    scores: np.ndarray


def simulate(rows: int, classes: int, rng: np.random.Generator, *, bias: float, flips: float) -> Table:
    """A labeller who misjudges each class's direction by `bias`, and whose hand then slips on a share of `flips`."""
    X = rng.normal(size=(rows, 6))
    directions = 3 * rng.normal(size=(6, classes))
    logits = X @ directions + np.linspace(3, 0, classes)
    believed = logits + X @ (3 * bias * rng.normal(size=(6, classes)))
    slip = rng.gumbel(size=logits.shape)
    given = np.where(rng.random(rows) < flips, rng.integers(classes, size=rows), (believed + slip).argmax(axis=1))
    scores = (1 - flips) * softmax(believed, axis=1) + flips / classes
    return Table(X=X, true=(logits + slip).argmax(axis=1), given=given, scores=scores)


@dataclass(frozen=True)
class Case:
    rows: int = 1_000
    classes: int = 2
    bias: float = 0.0
    flips: float = 0.0
    features: bool = False
    looks: int = 160
    rounds: int = 4
    unsure: float = 0.0  # the share of the wrong labels on which the checker answers "?"
    plan: int = 0  # rows of a spot check that comes first
    pool: bool = False  # whether only a sample of the rows can be asked about
    added: bool = False  # whether the rows on which the labeller is worst join the table halfway


CASES = {
    "systematic": Case(bias=0.8, features=True),
    "systematic-5": Case(bias=0.6, classes=5, features=True),
    "random": Case(flips=0.3),
    "random-10": Case(flips=0.2, bias=0.2, classes=10),
    "rare": Case(rows=5_000, flips=0.01, classes=3),
    "few-looks": Case(bias=0.5, flips=0.1, looks=40),
    "most-rows": Case(rows=300, bias=0.5, flips=0.1, looks=240),
    "unsure": Case(bias=0.5, flips=0.1, unsure=0.3),
    "plan": Case(bias=0.5, flips=0.1, plan=60),
    "pool": Case(rows=5_000, bias=0.5, flips=0.1, pool=True),
    "added": Case(bias=0.8, flips=0.1, added=True),
}


def part_of(whole: Pool, is_in: np.ndarray, inclusion: np.ndarray) -> Pool:
    size = int(is_in.sum())
    return replace(
        whole,
        rows=whole.rows[is_in],
        inclusion=inclusion[is_in],
        items=np.arange(size),
        since_version=np.zeros(size, int),
    )


def reviewer(case: Case, table: Table) -> Callable[[int], Progress]:
    estimate = demur.estimate_noise_from_scores(table.scores, table.given, random_state=0)
    found = estimate._with_table(table.X if case.features else None)
    whole = pool_of(found)
    is_wrong = table.given != table.true

    def run(seed: int) -> Progress:
        rng = np.random.default_rng(seed)
        replies = np.where(is_wrong & (rng.random(case.rows) < case.unsure), UNSURE, table.true)
        candidates = whole
        if case.pool:
            inclusion = np.where(found.suspicion > np.quantile(found.suspicion, 0.95), 1, 0.2)
            is_in = rng.random(case.rows) < inclusion
            candidates = part_of(whole, is_in, inclusion)
        before = candidates
        if case.added:
            is_new = rng.random(case.rows) < np.where(is_wrong, 0.5, 0.1)
            candidates = replace(whole, since_version=is_new.astype(int))
            before = part_of(whole, ~is_new, whole.inclusion)

        def looks(asks: list[Ask]) -> Looks:
            return Looks(
                tuple(asks), tuple(Answer(ask.position, replies[ask.position], authority="right") for ask in asks)
            )

        asks: list[Ask] = []
        if case.plan:
            plan = estimate.plan_check(case.plan, random_state=seed)
            asks += asks_of_sample(plan.rows, plan.probabilities)
        for turn in range(case.rounds):
            version = int(case.added and turn >= case.rounds // 2)
            progress = Progress(found, candidates if version else before, looks(asks))
            size = case.looks // case.rounds
            asks += next_asks(progress, progress.looks, size=size, seed=seed, budget=case.looks, version=version)
        return Progress(found, candidates, looks(asks))

    return run


def coverage(case: Case, runs: int) -> pd.Series:
    results = []
    for number in range(TABLES):
        table = simulate(case.rows, case.classes, np.random.default_rng(number), bias=case.bias, flips=case.flips)
        run = reviewer(case, table)
        wrong = (table.given != table.true).mean()
        for seed in range(number, runs, TABLES):
            progress = run(seed)
            found = progress.estimate
            left = (found._rows.column(progress.beliefs.labels) != table.true).mean()
            low, high = found.wrong_share_interval
            left_low, left_high = progress.remaining.ends
            results.append(
                {
                    "wrong": wrong,
                    "bias": found.wrong_share - wrong,
                    "covered": low - 1e-12 <= wrong <= high + 1e-12,
                    "width": high - low,
                    "left": left,
                    "left_bias": progress.remaining.value - left,
                    "left_covered": left_low - 1e-12 <= left <= left_high + 1e-12,
                    "left_width": left_high - left_low,
                }
            )
    return pd.DataFrame(results).mean()


def speed(rows: int = 100_000, looks: int = 400) -> dict[str, float]:
    """Seconds of processor time for each step, on a large table with features."""
    table = simulate(rows, 5, np.random.default_rng(0), bias=0.5, flips=0.1)
    found = demur.estimate_noise_from_scores(table.scores, table.given, random_state=0)
    seconds = {}

    def timed(name: str, work: Callable[[], object]):
        start = time.process_time()
        result = work()
        seconds[name] = time.process_time() - start
        return result

    found = found._with_table(table.X)
    pool = timed("encode", lambda: pool_of(found))
    timed("neighbours", lambda: found._features.neighbours.smoother)
    asks = next_asks(Progress(found, pool, Looks()), Looks(), size=looks, seed=0)
    progress = Progress(
        found, pool, Looks(tuple(asks), tuple(Answer(ask.position, table.true[ask.position]) for ask in asks))
    )
    timed("refit", lambda: progress.learned)
    timed("choose", lambda: next_asks(progress, progress.looks, size=50, seed=0))
    timed("figures", lambda: (progress.estimate, progress.remaining))
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}, speed; by default all")
    parser.add_argument("--runs", type=int, default=1_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", demur.DemurWarning)
    for name in arguments.cases or [*CASES, "speed"]:
        figures = speed() if name == "speed" else coverage(CASES[name], arguments.runs)
        print(f"{name:13}", *(f"{key} {value:.3f}" for key, value in figures.items()), sep="  ", flush=True)
