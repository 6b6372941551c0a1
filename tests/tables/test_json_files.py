import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from tables.test_writing_back import written_back

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats import json as json_format
from demur.tables.formats import text
from demur.tables.reading import read_chunks, read_table

ROWS = [
    {"x": 1.5, "city": "Köln", "y": "a"},
    {"x": -2, "city": "Gießen", "y": "b"},
    {"x": None, "city": "Ulm", "y": "b"},
]
FRAME = pd.DataFrame(ROWS)


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


SAVED_AS = {
    "lines": lines(ROWS),
    "list": json.dumps(ROWS),
    "indented": json.dumps(ROWS, indent=4),
    "windows": "\ufeff" + lines(ROWS, "\r\n\r\n"),
    "powershell": lines(ROWS).encode("utf-16"),
    "gzip": gzip.compress(lines(ROWS).encode()),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "joined lists": json.dumps(ROWS[:1]) + "\n" + json.dumps(ROWS[1:]),
    "nan": lines(ROWS).replace("null", "NaN"),
    "absent key": lines([*ROWS[:2], {"y": "b", "city": "Ulm"}]),
    "label lists": lines(row | {"y": [row["y"]]} for row in ROWS),
    "under a key": json.dumps({"version": 1, "names": ["a", "b"], "rows": ROWS}),
    "lists by column": json.dumps(FRAME.to_dict("list")),
    **{f"pandas {orient}": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split")},
    "pandas table": FRAME.to_json(orient="table", index=False),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("name", ["t.json", "t.txt"])
def test_every_way_to_save_gives_the_clean_result(file, way, name, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 7)
    path = file(SAVED_AS[way], name)
    chunks = read_chunks(path, rows=2, expect=["y"])
    for frame in read_table(path, expect=["y"]).frame, pd.concat(chunk.frame for chunk in chunks):
        assert_frame_equal(frame, FRAME, check_dtype=False)


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_corrected_copy_has_the_shape_of_its_file(file, way):
    out, _ = written_back(file(SAVED_AS[way], "t.json"), {1: "a"})
    expected = FRAME.assign(y=["a", "a", "b"], g=["a", "b", "b"], s=["given", "checked", "given"])
    assert_frame_equal(read_table(out, expect=["y"]).frame, expected, check_dtype=False)
    if way.startswith("pandas"):
        assert_frame_equal(pd.read_json(out, orient=way.split()[1]), expected, check_dtype=False)


def test_nested_keys_get_dotted_names_unless_an_option_names_them(file):
    rows = [{"user": None, "y": {"name": "a"}}, {"user": {"age": 3, "home": {"city": "Ulm"}}, "y": {"name": "b"}}]
    path = file(lines(rows), "t.jsonl")
    assert list(read_table(path).frame) == ["user.age", "user.home.city", "y.name"]
    whole = read_table(path, ignore=["USER"])
    assert json.loads(whole.cells_of("user")[1]) == rows[1]["user"]


def test_a_late_key_and_a_late_type_reach_every_chunk(file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 10)
    path = file(lines([{"y": 1}, {"y": 2}, {"y": 1}, {"y": "many", "late": 0.5}]), "t.jsonl")
    chunks = list(read_chunks(path, rows=1, expect=["y"]))
    assert [chunk.cells_of("y").iloc[0] for chunk in chunks] == ["1", "2", "1", "many"]
    np.testing.assert_equal([chunk.frame["late"].iloc[0] for chunk in chunks], [np.nan, np.nan, np.nan, 0.5])


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([2**60 + 1, None], [2**60 + 1, None]),
        ([2**70, 1], [str(2**70), "1"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([[1, 10**30], [1, 2]], [str([1, 10**30]), "[1, 2]"]),
        (["2020-01-31", "2020-01-31T10:00:00+02:00"], ["2020-01-31", "2020-01-31T10:00:00+02:00"]),
        ([True, "no"], ["true", "no"]),
        ([["a"], [], "b"], ["a", None, "b"]),
        ([[3], [], [4]], [3, None, 4]),
        (["cut \ud83d", "whole \U0001f600"], ["cut \ufffd", "whole \U0001f600"]),
        ([["a", "b"], [{"c": 1}]], ['["a", "b"]', '[{"c": 1}]']),
    ],
)
@pytest.mark.parametrize("form", ["[{}]", "{}"])
def test_cells_are_exact(file, values, cells, form):
    rows = (",\n" if "[" in form else "\n").join(json.dumps({"v": value}) for value in values)
    table = read_table(file(form.format(rows), "t.json"))
    assert [None if pd.isna(cell) else cell for cell in table.cells_of("v")] == cells


def test_one_object_may_be_one_row(file):
    frame = read_table(file('{"text": "Good.", "v": [1, 2], "by": {"id": 3}}', "t.json")).frame
    assert frame.to_dict("records") == [{"text": "Good.", "v:0": 1, "v:1": 2, "by.id": 3}]


def test_one_of_several_tables_is_named(file):
    path = file(json.dumps({"train": ROWS, "test": ROWS[:1]}), "t.json")
    with pytest.raises(InputError, match=r"several tables: 'train', 'test'.*--sheet"):
        read_table(path, expect=["y"])
    assert len(read_table(path, sheet="test").frame) == 1


@pytest.mark.parametrize("content", ["[id],[y]\n1,a\n2,b\n", "{id},y\n1,a\n2,b\n"])
def test_a_header_in_brackets_is_not_json(file, content):
    assert read_table(file(content)).frame.shape == (2, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("[]", "no rows"),
        ("[{}]", "no columns"),
        (lines(ROWS)[:-9], "Line 3 is not valid JSON"),
        (json.dumps(ROWS)[:-1], "Line 1 is not valid JSON at its end"),
        (lines(ROWS) + "{'y': 'a'}\n" + lines(ROWS), "Line 4 is not valid JSON at \"'y'"),
        ("[[1, 2], [3, 4]]", r"Row 1 is \[1, 2\], and not an object"),
        ('{"x": [1, 2], "y": [3]}', "'x' has 2 values and 'y' has 1"),
        ('[{"a.b": 1, "a": {"b": 2}}]', "'a.b' is both a key and"),
        ('[{"v": [1, 2]}, {"v": [1, 2, 3]}]', "'v' holds lists of unequal lengths: 2 in row 1 and 3 in row 2"),
        ('[{"v": [1, 2]}, {"v": [1]}]', "'v' holds lists of unequal lengths: 2 in row 1 and 1 in row 2"),
        (lines(ROWS) + '{"y": "a", "y": "b"}', "Line 4 .* the key 'y' twice"),
        ('[{"a": %s}]' % ("[" * 100_000), "nested too deeply"),
        (lines(ROWS).encode("cp1252"), "not utf-8 text.*--encoding"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_named(file, content, message, small_blocks):
    with pytest.raises(InputError, match=rf"t\.json: .*{message}"):
        read_table(file(content, "t.json"))


def test_a_row_with_several_labels_is_refused(file):
    with pytest.raises(InputError, match="one label or value for each row"):
        read_table(file(lines([{"y": [1, 2]}, {"y": [1]}]), "t.jsonl"), expect=["y"])


@pytest.mark.parametrize(
    ("where", "limit", "value", "message"),
    [
        (limits, "MAX_ROWS", 2, "more than 2 rows"),
        (limits, "MAX_COLUMNS", 2, "3 columns"),
        (limits, "MAX_FILE_BYTES", 100, "100 bytes"),
        (json_format, "MAX_VALUE", 20, "20 characters"),
    ],
)
def test_the_limits_hold(file, monkeypatch, where, limit, value, message):
    monkeypatch.setattr(where, limit, value)
    monkeypatch.setattr(text, "BLOCK", 7)
    with pytest.raises(InputError, match=message):
        read_table(file(SAVED_AS["gzip"], "t.jsonl.gz"))


def test_one_line_may_be_longer_than_a_line_of_csv(file, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 20)
    assert len(read_table(file(SAVED_AS["list"], "t.json")).frame) == 3


def test_a_corrected_copy_keeps_nesting_and_the_form_of_the_labels(file):
    rows = [
        {"id": 2**70, "meta": {"tags": ["p", "q"]}, "y": ["a"], "text": "cut \ud83d"},
        {"y": ["b"], "v": [0.1, 2]},
        {"y": []},
    ]
    out, _ = written_back(file("".join(json.dumps(row) + "\n" for row in rows), "t.jsonl"), {0: "other", 2: "b"})
    assert list(map(json.loads, out.read_text(encoding="utf-8").splitlines())) == [
        rows[0] | {"y": ["other"], "g": ["a"], "s": "checked"},
        rows[1] | {"g": ["b"], "s": "given"},
        {"y": ["b"], "g": [], "s": "checked"},
    ]


def test_the_suffix_chooses_between_a_list_and_lines(file):
    path = file(SAVED_AS["lines"], "t.jsonl")
    assert len(json.loads(written_back(path, {}, "new.json")[0].read_bytes())) == 3
    assert gzip.decompress(written_back(path, {}, "new.ndjson.gz")[0].read_bytes()).count(b"}\n") == 3


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\\n{[é\U0001f600', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("pq"), inner, max_size=2),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.lists(ANY_JSON, min_size=1, max_size=3), st.integers(1, 9), st.sampled_from([None, 1]))
def test_any_values_come_back_from_blocks_of_any_size(tmp_path_factory, values, block, indent):
    rows = [{"v": value, "y": "a"} for value in values]
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", block)
        assert len(read_table(path, expect=["y"], kinds={}).frame) == len(rows)
        out, _ = written_back(path, {})
    assert json.loads(out.read_bytes()) == [row | {"g": "a", "s": "given"} for row in rows]


@pytest.mark.parametrize("block", [1, 10_000])
@pytest.mark.parametrize(
    ("first", "late"),
    [(None, 3), (None, {"a": 1}), (1, 0.5), (1, 2**70), (1, "NA"), (1, True), ("a", 1), ("a", ["b"]), ([], [1, 2])],
)
def test_lines_that_differ_from_the_first_are_read_as_in_a_list(file, monkeypatch, first, late, block):
    rows = [{"v": first, "y": "a"}, {"v": first, "y": "a"}, {"v": late, "y": "b"}]
    expected = read_table(file(json.dumps(rows), "t.json")).written[0]
    monkeypatch.setattr(json_format, "_SAMPLE_LENGTH", 1)
    monkeypatch.setattr(text, "BLOCK", block)
    assert_frame_equal(read_table(file(lines(rows), "t.jsonl")).written[0], expected, check_like=True)


@pytest.mark.parametrize("form", ["[\n{},\n{}\n]\n", "{}\n{}\n"])
def test_a_corrected_copy_keeps_every_digit(file, form):
    numbers = '"v": [0.12345678901234567890123, 1.10, 1E400]'
    out, _ = written_back(file(form.format(*(f'{{{numbers}, "y": {y}}}' for y in ("0.0", "1.0"))), "t.json"), {0: "1"})
    ends = ['"g": 0.0, "s": "checked"', '"g": 1.0, "s": "given"']
    assert out.read_text() == form.format(*(f'{{{numbers}, "y": 1.0, {end}}}' for end in ends))


def choice(name):
    return {"from_name": "y", "to_name": "text", "type": "choices", "value": {"choices": [name]}}


def test_a_corrected_copy_of_label_studios_tasks_keeps_them_whole(file):
    comment = {"from_name": "c", "type": "textarea", "value": {"text": ["Hm."]}}
    tasks = [
        {"id": 1, "data": {"y": "a guess"}, "annotations": [], "meta": {"batch": "june"}},
        {"id": 2, "data": {}, "annotations": [{"result": [comment, choice("a")]}], "predictions": [{"score": 0.5}]},
        {"id": 3, "data": {}, "annotations": [{"result": [choice("b")]}, {"result": [choice("a")]}]},
    ]
    out, _ = written_back(file(json.dumps(tasks), "t.json"), {0: "a", 1: "b"})
    assert json.loads(out.read_bytes()) == [
        tasks[0] | {"data": {"y": "a guess", "g": None, "s": "checked"}, "annotations": [{"result": [choice("a")]}]},
        tasks[1] | {"data": {"g": "a", "s": "checked"}, "annotations": [{"result": [comment, choice("b")]}]},
        tasks[2] | {"data": {"g": ["b", "a"], "s": ["given", "given"]}},
    ]


def test_a_label_among_a_tasks_data_is_corrected_there(file):
    tasks = [{"data": {"y": name}, "predictions": []} for name in "ab"]
    out, _ = written_back(file(json.dumps(tasks), "t.json"), {0: "b"})
    assert json.loads(out.read_bytes())[0] == {"data": {"y": "b", "g": "a", "s": "checked"}, "predictions": []}
