"""Totals and repeated headers are skipped in text and workbooks, rows that only resemble them stay."""

import numpy as np
import pandas as pd
import pytest

from demur._core.cells.relabelling import Relabelling
from demur._core.errors import InputError
from demur.tables.formats.base import Request
from demur.tables.reading import read_chunks, read_table
from demur.tables.writing import OwnFile

ROWS = 60
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "name": [f"shop {at}" for at in range(ROWS)],
        "sales": RNG.gamma(2, 50, ROWS).round(2),
        "shift": RNG.normal(size=ROWS).round(4),
        "visits": RNG.integers(1, 90, ROWS),
        "y": RNG.choice(["cat", "dog"], ROWS),
    }
)
NUMBERS = ["sales", "shift", "visits"]
CODED = DATA.drop(columns="name").assign(y=(DATA["y"] == "dog").astype(int))
NOTES = DATA[["name", "y"]]


def row(part=DATA, how="sum", **cells):
    return pd.DataFrame([{**part[NUMBERS].agg(how).round(2), **cells}])


def only(**cells):
    return pd.DataFrame([cells])


def with_subtotals(**cells):
    return [table for at in range(0, ROWS, 15) for table in (DATA[at : at + 15], row(DATA[at : at + 15], **cells))]


WITH_TOTALS = {
    "total": [DATA, row(name="Total")],
    "no word": [DATA, row()],
    "an unknown word": [DATA, row(name="Yhteensä", y="-")],
    "mean": [DATA, row(how="mean", name="Average")],
    "mean with no word": [DATA, row(how="mean")],
    "word among the labels": [DATA, row(y="TOTAL:")],
    "count among the labels": [DATA, row(name="Grand total", y=ROWS)],
    "one sum": [DATA, only(visits=DATA["visits"].sum())],
    "stale": [DATA, row(DATA[5:], name="Total")],
    "on top": [row(name="Total"), DATA],
    "statistics": [DATA, *(row(how=how, name=how.title()) for how in ("min", "mean", "median", "sum", "max"))],
    "subtotals": [*with_subtotals(name="North Total"), row(name="Grand Total")],
    "subtotals with no word": [*with_subtotals(), row()],
    "subtotals with the label": with_subtotals(name="Subtotal", y="cat"),
    "only numbers": [CODED, CODED.sum().to_frame().T],
    "word among numbers": [CODED, row(sales="Summe", y=CODED["y"].sum())],
    "nothing to sum": [NOTES, only(name="Total", y=ROWS)],
    "header": [DATA[:20], only(**{name: name for name in DATA}), DATA[20:]],
    "joined with totals": [DATA[:20], row(DATA[:20]), only(**{name: name for name in DATA}), DATA[20:], row(DATA[20:])],
}
REAL = {"name": "Total", "sales": 310.5, "shift": 0.31, "visits": 40, "y": "cat"}
WITHOUT_TOTALS = {
    "a company": [DATA, only(**REAL)],
    "a company with no label": [DATA, only(**REAL | {"y": None})],
    "a huge company": [DATA, only(**REAL | {"sales": 9e5, "visits": 9000})],
    "a huge company among codes": [CODED[["sales", "y"]].assign(name="x"), only(sales=9e5, y=1, name="Total Energies")],
    "the greatest of a class": [DATA[["sales"]].assign(y=["good", "average"] * 30), only(sales=9e5, y="average")],
    "a text": [NOTES, only(name="Total", y="cat")],
    "a text with no label": [NOTES, only(name="total waste of time")],
    "a class": [DATA.assign(y=DATA["y"].replace("dog", "Average"))],
    "no labels": [DATA.assign(y=DATA["y"].where(np.arange(ROWS) % 3 > 0))],
    "a counter": [pd.DataFrame({"id": range(1, 31), "y": ["a", "b", None, *"ab" * 13, None]})],
    "zeros": [pd.DataFrame({"a": [0] * 30, "b": [0] * 30, "y": [*"ab" * 14, "a", None]})],
    "Max": [DATA, only(**REAL | {"name": "Max", "y": None})],
    "one name of the header": [DATA, only(**REAL | {"name": "name", "y": "y"})],
}


def saved(parts, path, **options):
    table = pd.concat([part.astype(object) for part in parts])
    table = table[list(max(parts, key=len))]
    table.to_csv(path, index=False, **options) if path.suffix == ".csv" else table.to_excel(path, index=False)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("case", WITH_TOTALS)
def test_a_table_with_totals_is_read_as_without(tmp_path, case, suffix):
    parts = WITH_TOTALS[case]
    table = read_table(saved(parts, tmp_path / f"t{suffix}"), expect=["y"])
    clean = read_table(saved([part for part in parts if len(part) > 1], tmp_path / f"clean{suffix}"), expect=["y"])
    pd.testing.assert_frame_equal(table.frame, clean.frame)
    assert {notice.code for notice in table.notices} == {"rows_skipped"}


@pytest.mark.parametrize("case", WITHOUT_TOTALS)
def test_real_rows_stay(tmp_path, case):
    parts = WITHOUT_TOTALS[case]
    table = read_table(saved(parts, tmp_path / "t.csv"), expect=["y"])
    assert (len(table.frame), table.notices) == (sum(map(len, parts)), [])


def test_unlabelled_rows_are_not_taken_for_means(tmp_path):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"score": rng.random(300).round(2), "y": rng.choice(["a", "b", "a", "b", None], 300)})
        assert len(read_table(saved([table], tmp_path / "t.csv")).frame) == 300


@pytest.mark.parametrize("counters", [1, 3])
@pytest.mark.parametrize("unlabelled", [[], [4_000], [900, 2_500, 4_999]])
def test_row_numbers_from_zero_are_not_taken_for_counts(tmp_path, counters, unlabelled):
    table = pd.DataFrame({f"index {at}": range(5_000) for at in range(counters)}).assign(y=["a", "b"] * 2_500)
    table.loc[unlabelled, "y"] = None
    assert len(read_table(saved([table], tmp_path / "t.csv")).frame) == 5_000


def test_totals_in_other_spellings(file):
    text = 'item;price;y\na;"1.200,50 €";x\nb;"300,25 €";z\nc;"10,00 €";x\n'
    for last in (';"1.510,75 €";\n', "Gesamt;3\n", "\nTotal\n"):
        assert read_table(file(text + last)).frame["item"].tolist() == ["a", "b", "c"]


def test_chunks_skip_them_too(tmp_path):
    chunks = list(read_chunks(saved(WITH_TOTALS["subtotals"], tmp_path / "t.csv"), rows=25))
    assert pd.concat(chunk.frame for chunk in chunks)["name"].to_dict() == DATA["name"].to_dict()


def test_a_header_in_another_order_is_refused(file):
    with pytest.raises(InputError, match="another order"):
        read_table(file("note,y\nfirst,a\ny,note\nb,second\n"))


def relabelled(path, position, rows):
    at = np.array([position])
    names = {"label_column": "y", "given_column": "g", "source_column": "s"}
    change = Relabelling(rows=rows, decided=at, sources=["checked"], changed=at, labels=np.array(["new"]), **names)
    out = path.with_stem("out")
    OwnFile.open(path, Request(wanted=["y"])).write(change, {}, out)
    return out


def test_a_copy_leaves_them_as_they_are(file):
    first = '\ufeff"n","y"\n1.2501,a\n2.5,b\n'
    text = first + "3.7501,Total\n" + first
    assert relabelled(file(text), 2, 4).read_text(encoding="utf-8") == (
        '\ufeff"n","y","g","s"\n1.2501,a,a,given\n2.5,b,b,given\n3.7501,Total\n'
        '\ufeff"n","y"\n1.2501,new,a,checked\n2.5,b,b,given\n'
    )


def test_a_copy_of_a_workbook_changes_the_right_row(tmp_path):
    copy = pd.read_excel(relabelled(saved(WITH_TOTALS["subtotals"], tmp_path / "t.xlsx"), 40, ROWS))
    assert copy["name"][copy["y"] == "new"].tolist() == ["shop 40"]
    assert copy["name"][copy["s"].isna()].tolist() == ["North Total"] * 4 + ["Grand Total"]
