"""Tables for the tests on Dask."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

FEATURES = ["a", "b"]


def noisy_table(rows, seed=0):
    """Flip rates of 0.1 for "no" and 0.3 for "yes", which is the rarer class."""
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < 0.3
    given = true ^ (rng.random(rows) < np.where(true, 0.3, 0.1))
    table = pd.DataFrame(rng.normal(size=(rows, 2)) + 3 * true[:, None], columns=FEATURES)
    return table.assign(label=np.where(given, "yes", "no"), truth=np.where(true, "yes", "no"))


def realised_rates(table):
    return (table["label"] != table["truth"])[table["label"].notna()].groupby(table["truth"]).mean().to_numpy()


def cut(table, *shares):
    """Partitions that end at these shares of the rows. A repeated share makes an empty one."""
    ends = [0, *(int(share * len(table)) for share in shares), len(table)]
    parts = [dask.delayed(table.iloc[start:stop]) for start, stop in pairwise(ends)]
    return dd.from_delayed(parts, meta=table.iloc[:0])
