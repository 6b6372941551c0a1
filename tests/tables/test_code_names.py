"""Labels that are stored as codes, with their names beside them."""

from pathlib import Path

import datasets
import h5py
import numpy as np
import pytest
from cli.commands import run

from demur.review_page.desk import Desk
from demur.tables.formats.base import Request
from demur.tables.reading import code_names
from demur.workspace.folder import AuditFolder

CODES = np.arange(40) % 2
SIZES = np.random.default_rng(0).normal(4 * CODES)


def class_label(path):
    data = datasets.Dataset.from_dict({"size": SIZES, "y": CODES})
    data.cast_column("y", datasets.ClassLabel(names=["world", "sport"])).to_parquet(path)


def enum(path):
    with h5py.File(path, "w") as file:
        file["size"] = SIZES
        file["y"] = CODES.astype(h5py.enum_dtype({"world": 0, "sport": 1}))


@pytest.mark.parametrize("write", [class_label, enum])
def test_the_names_are_read_where_there_are_any(tmp_path, file, write):
    write(tmp_path / "t")
    assert code_names(tmp_path / "t", Request(), "y") == {"0": "world", "1": "sport"}
    for path, column in [(tmp_path / "t", "size"), (tmp_path / "gone", "y"), (file("y\n0\n"), "y")]:
        assert code_names(path, Request(), column) == {}


def test_the_review_page_tells_what_each_code_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("demur.report.pages.audit.folder_page", lambda *_, **__: "")
    class_label("t.parquet")
    run("audit", "t.parquet", "--label", "y", "--out", "out")
    assert Desk(AuditFolder.open(Path("out")), None).meanings == {"0": "world", "1": "sport"}
