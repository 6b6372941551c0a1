"""The figures of examples/neutron_gamma.py over several seeds, with and without pile-up."""

import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

EXAMPLE = Path(__file__).parents[1] / "examples" / "neutron_gamma.py"
RUNS = 5
PILE_UP_SHARES = (0.0, 0.1)
NEW_PULSES = 30_000


def one_run(pile_up: float, seed: int) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        tables = runpy.run_path(str(EXAMPLE))["main"](Path(folder), new_count=NEW_PULSES, pile_up=pile_up, seed=seed)
    contamination, area, _, methods, _, shares = tables.values()
    estimates = pd.concat([contamination.add_prefix("contamination of ", axis=0), area, shares])
    estimates["coverage"] = estimates["true"].between(estimates["low"], estimates["high"]).astype(float)
    return pd.concat([estimates, methods]).rename_axis("figure").reset_index().assign(pile_up=pile_up)


def measure(seed: int) -> pd.DataFrame:
    runs = pd.concat([one_run(share, seed + run) for share in PILE_UP_SHARES for run in range(RUNS)])
    return runs.groupby(["pile_up", "figure"], sort=False).mean().reset_index()
