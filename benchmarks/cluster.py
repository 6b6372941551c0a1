"""`demur audit` on a folder of Parquet files, with two workers of limited memory: time, rate error and peak memory."""

import json
import logging
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

FLIP_RATES = (0.1, 0.3)
# The command, which then reports its own peak memory and processor time.
CLIENT = """
import atexit, pathlib, resource, sys
from demur.cli import main

def report(path=pathlib.Path(sys.argv.pop(1))):
    used = resource.getrusage(resource.RUSAGE_SELF)
    path.write_text(f"{used.ru_maxrss} {used.ru_utime + used.ru_stime}")

atexit.register(report)
main()
"""
MB_PER_UNIT = 1e-6 if sys.platform == "darwin" else 1024e-6  # of ru_maxrss


def write_table(folder: Path, rows: int, columns: int, rows_per_file: int, seed: int) -> np.ndarray:
    """Two Gaussian classes, 4 deviations apart along five columns. Returns the flip rates that came about."""
    rng, counts = np.random.default_rng(seed), np.zeros(4)
    folder.mkdir()
    for number, start in enumerate(range(0, rows, rows_per_file)):
        size = min(rows_per_file, rows - start)
        true = rng.random(size) < 0.3
        flipped = rng.random(size) < np.take(FLIP_RATES, true)
        X = rng.standard_normal((columns, size), dtype=np.float32)
        X[:5] += np.float32(4 / np.sqrt(5)) * true
        table = pd.DataFrame(X.T).add_prefix("x").assign(label=(true ^ flipped).astype(np.int8))
        table.to_parquet(folder / f"part.{number}.parquet", compression=None, use_dictionary=False)
        counts += np.bincount(2 * true + flipped, minlength=4)
    return counts[1::2] / (counts[::2] + counts[1::2])


def usage() -> tuple[float, float]:
    used = resource.getrusage(resource.RUSAGE_SELF)
    return used.ru_maxrss * MB_PER_UNIT, used.ru_utime + used.ru_stime


def measure(
    rows: int = 30_000_000, *, columns: int = 20, rows_per_file: int = 500_000, memory: str = "1.5GB", seed: int = 0
) -> pd.DataFrame:
    """One row of figures. The table takes 4 bytes a cell in the temporary folder, and the audit some 60 a row."""
    from distributed import Client, LocalCluster

    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
            local_directory=name,
        ) as cluster,
        Client(cluster) as client,
    ):
        data, out, used = (Path(name, part) for part in ("table", "audit", "used"))
        # A worker writes the table, as a child process would inherit this one's peak memory.
        truth = client.submit(write_table, data, rows, columns, rows_per_file, seed).result()
        client.restart()
        before = client.run(usage)
        options = ["--label", "label", "--out", out, "--scheduler", cluster.scheduler_address, "--jobs", "2", "--json"]
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", CLIENT, used, "audit", data, *options], stdout=subprocess.PIPE, check=True
        )
        seconds, after = time.perf_counter() - start, client.run(usage)
        client_peak, client_seconds = map(float, used.read_text().split())
    rates = np.array([one["value"] for one in json.loads(done.stdout)["flip_rates"].values()])
    worker_seconds = sum(spent - before.get(worker, (0, 0))[1] for worker, (_, spent) in after.items())
    figures = {
        "rows": rows,
        "columns": columns,
        "seconds": seconds,
        "processor_seconds": client_seconds + worker_seconds,
        "rate_error": np.abs(rates - truth).max(),
        "worker_peak_mb": max(peak for peak, _ in after.values()),
        "client_peak_mb": client_peak * MB_PER_UNIT,
        "workers_lost": len(set(before) - set(after)),
    }
    return pd.DataFrame([figures])


if __name__ == "__main__":
    print(measure(*map(int, sys.argv[1:])).to_string(index=False))
