"""A number in a dotted name enters a list of JSON, for reading and for writing back."""

import json

import numpy as np
import pytest

from demur._core.cells.relabelling import Relabelling
from demur._core.errors import InputError
from demur.tables.formats.base import Request
from demur.tables.reading import read_table
from demur.tables.writing import OwnFile

CONTENT = "body.choices.0.message.content"


def reply(*contents):
    return {"body": {"choices": [{"index": at, "message": {"content": one}} for at, one in enumerate(contents)]}}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("written", [lines, json.dumps])
def test_a_name_enters_a_list(file, written):
    path = file(written([reply("cat"), reply("dog", "cow"), reply(), {"body": None}]), "t.json")
    assert read_table(path, expect=[CONTENT]).labels(CONTENT)[0].tolist() == ["cat", "dog", None, None]


@pytest.mark.parametrize(
    ("name", "cells"), [("a.1", [2, 4]), ("words.0", ["x", "z"]), ("deep.0.1", ["q", "s"]), ("keyed.0", ["k", "m"])]
)
def test_lists_of_any_kind_are_entered(file, name, cells):
    rows = [
        {"a": [1, 2], "words": ["x", "y"], "deep": [["p", "q"]], "keyed": {"0": "k"}},
        {"a": [3, 4], "words": ["z"], "deep": [["r", "s"]], "keyed": {"0": "m"}},
    ]
    key = name.partition(".")[0]
    path = file(lines({key: row[key]} for row in rows), "t.jsonl")
    assert read_table(path, expect=[name]).cells_of(name).tolist() == cells


def test_a_place_past_the_end_is_refused(file):
    with pytest.raises(InputError, match=f"The nearest.*{CONTENT}"):
        read_table(file(lines([reply("cat"), reply("dog")]), "t.jsonl"), expect=[CONTENT.replace("0", "1")])


def test_a_copy_keeps_the_list(file, tmp_path):
    path = file(lines([reply("cat", "cow"), reply("dog"), reply()]), "t.jsonl")
    at = np.array([0, 2])
    names = {"label_column": CONTENT, "given_column": "g", "source_column": "s"}
    change = Relabelling(rows=3, decided=at, sources=["checked"] * 2, changed=at, labels=np.array(["x", "z"]), **names)
    OwnFile.open(path, Request(wanted=[CONTENT])).write(change, {}, tmp_path / "out.jsonl")
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == [
        reply("x", "cow") | {"g": "cat", "s": "checked"},
        reply("dog") | {"g": "dog", "s": "given"},
        {"body": {"choices": [{"message.content": "z"}]}, "g": None, "s": "checked"},
    ]
