"""Time and memory for ten million votes, beside crowd-kit's Dawid-Skene. Each runs in a process of its own."""

import numpy as np
import pandas as pd
from timing import in_fresh_process, peak_mebibytes, timed

import demur

ITEMS = (200_000, 2_000_000)
VOTES_PER_ITEM = 5
ANNOTATORS = 10_000
CLASS_SHARES = (0.5, 0.3, 0.15, 0.05)
SKILL = (4, 2)  # the Beta distribution of the chance that an annotator knows the class, and does not guess


def simulated(items: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(seed)
    true = rng.choice(len(CLASS_SHARES), items, p=CLASS_SHARES)
    item = np.repeat(np.arange(items), VOTES_PER_ITEM)
    annotator = rng.integers(ANNOTATORS, size=len(item))
    knows = rng.random(len(item)) < rng.beta(*SKILL, ANNOTATORS)[annotator]
    label = np.where(knows, true[item], rng.integers(len(CLASS_SHARES), size=len(item)))
    return pd.DataFrame({"task": item, "worker": annotator, "label": label}), true


def by_demur(votes: pd.DataFrame) -> np.ndarray:
    combined = demur.combine_votes(demur.Votes.from_long(votes["task"], votes["worker"], votes["label"]))
    assert len(combined.annotators) == ANNOTATORS
    return combined.labels


def by_crowd_kit(votes: pd.DataFrame) -> np.ndarray:
    from crowdkit.aggregation import DawidSkene

    return DawidSkene().fit_predict(votes).sort_index().to_numpy()


def combine(tool: str, items: int, seed: int) -> dict:
    votes, true = simulated(items, seed)
    work = {"demur": by_demur, "crowd-kit": by_crowd_kit}[tool]
    seconds, labels = timed(lambda: work(votes))
    return {
        "tool": tool,
        "votes": len(votes),
        "processor seconds": seconds,
        "peak GB": peak_mebibytes() / 1024,
        "error": np.mean(labels != true),
    }


def measure(seed: int) -> pd.DataFrame:
    runs = [(tool, items, seed) for items in ITEMS for tool in ("demur", "crowd-kit")]
    return pd.DataFrame([in_fresh_process(combine, *run) for run in runs])
