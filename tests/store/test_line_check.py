import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from demur import InputError
from demur.workspace.cells import Cells
from demur.workspace.intake import moved_answers
from demur.workspace.log import Line
from demur.workspace.sheet import SheetForm
from demur.workspace.state import Source

LINES = 120
RNG = np.random.default_rng(0)
TIMES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 10**7, LINES), "s"))
CELLS = pd.DataFrame(
    {
        "label": RNG.choice(["no", "yes"], LINES),
        "site": RNG.choice(["north", "south", "east"], LINES),
        "size": (RNG.normal(size=LINES) * 2_000).round(4),
        "code": [f"{code:07}" for code in RNG.integers(0, 10**6, LINES)],
        "long": RNG.integers(10**17, 10**18, LINES),
        "time": TIMES,
        "text": [f"Größe {word}: a text that goes on for a while" for word in RNG.integers(0, 10**6, LINES)],
        "rare": np.where(np.arange(LINES) == 103, "odd", "usual"),
    }
).astype(str)

REWRITES = {
    "rounded": ("size", lambda cell: f"{float(cell):.1f}"),
    "grouped": ("size", lambda cell: f"{float(cell):,.2f}"),
    "decimal comma": ("size", lambda cell: cell.replace(".", ",")),
    "lost zeros": ("code", lambda cell: cell.lstrip("0")),
    "scientific": ("long", lambda cell: f"{int(cell):.5E}"),
    "15 digits": ("long", lambda cell: cell[:15] + "000"),
    "German date": ("time", lambda cell: f"{pd.Timestamp(cell):%d.%m.%Y %H:%M}"),
    "American date": ("time", lambda cell: f"{pd.Timestamp(cell):%m/%d/%y %I:%M:%S %p}"),
    "month's name": ("time", lambda cell: f"{pd.Timestamp(cell):%d-%b-%y}"),
    "cut": ("text", lambda cell: cell[:25]),
    "other encoding": ("text", lambda cell: cell.encode().decode("cp1252").replace("Ÿ", "?")),
}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def misfits(found, issued, keys=slice(None)):
    """The lines that are refused, when a sheet of the issued cells comes back with those that are found."""
    source = Source.of({"t.csv": LINES}, None, dict.fromkeys(issued, "text"), ())
    form = SheetForm(source=source, cells=Cells.of([issued], list(issued)), classes=["a"], identity="x")
    path = Path("check.csv")
    form.write(path, [Line(row, 1, "a") for row in range(LINES)], notes={})
    lines = pd.read_csv(path, dtype=str)
    lines.assign(**found, demur_key=lines["demur_key"].to_numpy()[keys]).to_csv(path, index=False)
    try:
        assert [line.position for line in form.read(path).lines] == list(range(LINES))
    except InputError as error:
        return [int(line) - 2 for line in re.findall(r"\d+", re.search(r"of its lines: (.*?)\.", str(error))[1])]
    return []


def swap(one, other):
    order = np.arange(LINES)
    order[[one, other]] = other, one
    return order


def swapped(cells, one, other):
    return cells.iloc[swap(one, other)].reset_index(drop=True)


@pytest.mark.parametrize(("name", "rewrite"), REWRITES.values(), ids=REWRITES)
def test_a_rewritten_column_passes_and_a_swap_still_shows(name, rewrite):
    issued = CELLS[[name]]
    found = issued.map(rewrite)
    assert misfits(found, issued) == []
    assert misfits(swapped(found, 20, 90), issued, keys=swap(20, 90)) == [20, 90]
    assert misfits(swapped(CELLS.assign(**found), 20, 90), CELLS) == [20, 90]


@pytest.mark.parametrize("names", [list(CELLS), ["label", "text"], ["label", "site"], ["label"], ["rare"]], ids=str)
def test_a_shift_is_found_however_few_the_cells(names):
    issued = CELLS[names]
    assert misfits(pd.concat([issued[:100], issued[100:].shift(-1)]), issued)


def test_a_text_that_was_sorted_alone_is_found():
    assert misfits(CELLS.assign(text=swapped(CELLS, 3, 4)["text"]), CELLS) == [3, 4]


@pytest.mark.parametrize("names", [list(CELLS), ["label", "text"], ["label", "site"]], ids=str)
def test_corrected_cells_pass(names):
    found = CELLS.copy()
    found.loc[5, "text"] = "reworded"
    found.loc[6, "site"] = "nroth"
    found.loc[found.index[found["label"] == "no"][-3:], "label"] = "yes"
    assert misfits(found[names], CELLS[names]) == []


def test_columns_that_cannot_be_recognised_are_passed_over():
    found = CELLS.assign(time="45123", text="", site=CELLS["site"].str[::-1], long="####")
    assert misfits(found, CELLS) == []
    assert misfits(swapped(found, 0, 1), CELLS) == [0, 1]


def test_scattered_corrections_are_seldom_taken_for_moved_answers():
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(300):
        before = rng.random(200) < 0.3
        now = before ^ (rng.random(200) < rng.uniform(0, 0.1))
        alarms += bool(moved_answers(before.astype(str).tolist(), now.astype(str).tolist()))
    assert alarms <= 1
