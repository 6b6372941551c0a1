"""Processor time and peak memory of reading tables. Run: python benchmarks/reading.py"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from timing import peak_mebibytes

from demur.tables.csv_writing import csv_lines
from demur.tables.reading import read_chunks, read_table

CHUNK_ROWS = 20_000


def numbers(path: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=(rows, columns)), rng.integers(2, size=rows)])
    header = ",".join([*(f"x{at}" for at in range(columns)), "y"])
    np.savetxt(path, values, fmt="%.5g", delimiter=",", header=header, comments="")


def texts(path: Path, rows: int, words: int) -> None:
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(rng.choice(list("abcdefghé"), 6)) + end for end in ["", "", ".", ",", '"'] * 600])
    cells = [" ".join(row) for row in rng.choice(vocabulary, (rows, words)).tolist()]
    pd.DataFrame({"text": cells, "y": rng.choice(["no", "yes"], rows)}).to_csv(path, index=False)


def read_and_echo(path: Path) -> None:
    """What an audit does: type the table, and spell its cells for the audit folder."""
    for part in read_table(path, expect=["y"]).echo():
        for _ in csv_lines(part):
            pass


def read_in_chunks(path: Path) -> None:
    for _ in read_chunks(path, rows=CHUNK_ROWS, expect=["y"]):
        pass


def measured(work: Callable[[Path], None], path: Path) -> tuple[float, float]:
    start = time.process_time()
    work(path)
    return time.process_time() - start, peak_mebibytes()


def main() -> None:
    tables = [
        ("300,000 x 20 numbers", numbers, 300_000, 20),
        ("50,000 texts of 40 words", texts, 50_000, 40),
        ("100 x 20,000 numbers", numbers, 100, 20_000),
    ]
    print("| table | work | processor seconds | peak MB |\n|---|---|---|---|")
    # A process for each task, so that each has a peak of its own.
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder, "table.csv")
        for name, write, rows, width in tables:
            pool.apply(write, (path, rows, width))
            for work in read_and_echo, read_in_chunks:
                seconds, megabytes = pool.apply(measured, (work, path))
                print(f"| {name} | {work.__name__} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
