"""What ten times the rows cost, in processor time and in memory above that of the loaded libraries."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import many_votes
import numpy as np
import pandas as pd
import uproot
from timing import in_fresh_process, peak_mebibytes, timed

import demur
from demur.tables.reading import read_table

COLUMNS = 10
LOOKS = 50
ROUNDS = 4
WARM_UP_ROWS = 1_000


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, COLUMNS)).round(5)).add_prefix("x")
    return frame.assign(y=(frame["x0"] + 0.3 * rng.standard_normal(rows) > 0.5).astype(int))


def review(rows: int, _: Path) -> Callable[[], object]:
    frame = table(rows)
    true = (frame["x0"] + frame["x1"] > 0.5).to_numpy(int)

    def work() -> object:
        looked = demur.Review(frame.drop(columns="y"), frame["y"], budget=LOOKS * ROUNDS, random_state=0)
        for _ in range(ROUNDS):
            asked = looked.ask(LOOKS)
            looked.answer(asked, true[asked])
        return looked.remaining

    return work


def votes(rows: int, _: Path) -> Callable[[], object]:
    cast, _true = many_votes.simulated(rows // many_votes.VOTES_PER_ITEM, 0)
    return lambda: demur.combine_votes(demur.Votes.from_long(cast["task"], cast["worker"], cast["label"])).labels


def write_hdf5(frame: pd.DataFrame, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.update({name: column.to_numpy() for name, column in frame.items()})


def write_root(frame: pd.DataFrame, path: Path) -> None:
    with uproot.recreate(path) as file:
        file.mktree("events", {name: column.to_numpy() for name, column in frame.items()})


def write_label_studio(frame: pd.DataFrame, path: Path) -> None:
    tasks = []
    for at, row in enumerate(frame.to_dict("records")):
        result = {"from_name": "y", "to_name": "text", "type": "choices", "value": {"choices": [str(row.pop("y"))]}}
        tasks.append({"id": at, "data": row, "annotations": [{"id": at, "completed_by": 1, "result": [result]}]})
    path.write_text(json.dumps(tasks))


WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "table.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "table.json": lambda frame, path: frame.to_json(path, orient="records"),
    "label-studio.json": write_label_studio,
    "table.npz": lambda frame, path: np.savez(path, **frame),
    "table.h5": write_hdf5,
    "table.root": write_root,
}


def write(name: str, rows: int, folder: Path) -> None:
    WRITERS[name](table(rows), folder / f"{rows}-{name}")


def reading(name: str, rows: int, folder: Path) -> Callable[[], object]:
    return partial(read_table, folder / f"{rows}-{name}", expect=["y"])


def cost(prepare: Callable[[int, Path], Callable[[], object]], rows: int, folder: Path) -> tuple[float, float]:
    prepare(WARM_UP_ROWS, folder)()
    before = peak_mebibytes()
    return timed(prepare(rows, folder))[0], peak_mebibytes() - before


def measure(_: int) -> pd.DataFrame:
    works = {"review": (review, 50_000), "votes": (votes, 200_000)}
    works |= {name: (partial(reading, name), 50_000) for name in WRITERS}
    results = []
    for name, (prepare, rows) in works.items():
        with tempfile.TemporaryDirectory() as folder:
            for size in (WARM_UP_ROWS, rows, 10 * rows) if name in WRITERS else ():
                in_fresh_process(write, name, size, Path(folder))
            seconds, memory = in_fresh_process(cost, prepare, rows, Path(folder))
            more_seconds, more_memory = in_fresh_process(cost, prepare, 10 * rows, Path(folder))
        results.append(
            {
                "work": name,
                "rows": 10 * rows,
                "seconds": more_seconds,
                "MiB": more_memory,
                "time ratio": more_seconds / seconds,
                "memory ratio": more_memory / max(memory, 1),
            }
        )
    return pd.DataFrame(results)
