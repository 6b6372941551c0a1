"""Vectors, and the formats that are made of arrays."""

import bz2
import gzip
import json
import lzma
import pickle
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import uproot
from pandas.testing import assert_frame_equal
from tables.test_writing_back import written_back

from demur._core import limits
from demur._core.errors import InputError
from demur.tables.formats import base
from demur.tables.reading import read_chunks, read_table

PULSE = np.array([[0.5, 1, 2], [3, 4, 5], [6, 7, np.nan], [9, 10, 11]], np.float32)
COLUMNS = {"pulse": PULSE, "energy": np.array([7, 8, 9, 10]), "y": np.array(["ñ", "gamma", "gamma", "ñ"])}
FLAT = pd.DataFrame(PULSE).add_prefix("pulse:").assign(energy=COLUMNS["energy"], y=COLUMNS["y"])
RECORDS = np.array(list(zip(*COLUMNS.values(), strict=True)), [("pulse", ">f4", 3), ("energy", ">i8"), ("y", "U5")])
JAGGED = ak.Array([[1.0], [], [2.0, 3.0], [4.0, 5.0, 6.0]])


def hdf5(path, arrays):
    with h5py.File(path, "w", track_order=True) as file:
        for name, array in arrays.items():
            file[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array


def root(path, trees, kind="mktree"):
    with uproot.recreate(path) as file:
        for name, arrays in trees.items():
            branches = {key: ak.Array(one.tolist() if key == "y" else one) for key, one in arrays.items()}
            getattr(file, kind)(name, branches)


def as_lists(columns):
    return {name: array.tolist() for name, array in columns.items()}


SAVERS = {
    "t.parquet": lambda path: pq.write_table(pa.table(as_lists(COLUMNS)), path),
    "fixed.parquet": lambda path: pq.write_table(
        pa.table(COLUMNS | {"pulse": pa.FixedSizeListArray.from_arrays(PULSE.ravel(), 3)}), path
    ),
    "t.jsonl": lambda path: pd.DataFrame(as_lists(COLUMNS)).to_json(path, orient="records", lines=True),
    "t.npy": lambda path: np.save(path, RECORDS),
    "t.npz": lambda path: np.savez_compressed(path, **COLUMNS | {"pulse": np.asfortranarray(PULSE[:, :, None])}),
    "t.h5": lambda path: hdf5(path, {f"run/{name}": array for name, array in COLUMNS.items()}),
    "records.h5": lambda path: hdf5(
        path, {"events": RECORDS.astype([("pulse", "f2", 3), ("energy", "u1"), ("y", h5py.string_dtype())])}
    ),
    "t.root": lambda path: root(path, {"events": COLUMNS}),
    "rntuple.root": lambda path: root(path, {"runs/events": COLUMNS}, "mkrntuple"),
}


@pytest.fixture(scope="module", params=SAVERS)
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / request.param
    SAVERS[request.param](path)
    return path


def check_is(frame, expected):
    assert_frame_equal(frame, expected, check_dtype=False, check_like=True)


def test_every_format_gives_the_same_table_whatever_its_name(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_CELLS_AT_ONCE", 1)
    monkeypatch.setattr(base, "_LEAST_ROWS_AT_ONCE", 3)
    renamed = tmp_path / "a:b.dat"
    renamed.write_bytes(saved.read_bytes())
    table = read_table(renamed, expect=["y"])
    check_is(table.frame, FLAT)
    assert table.notices == []
    check_is(pd.concat(chunk.frame for chunk in read_chunks(saved, rows=2)), FLAT)


def test_a_vector_is_ignored_whole_by_its_name(saved):
    table = read_table(saved, ignore=["Pulse"])
    assert sorted(table.frame) == ["energy", "pulse", "y"]
    assert np.ravel(json.loads(table.cells_of("pulse")[0])).tolist() == [0.5, 1, 2]


def test_a_copy_has_the_new_labels_and_all_else(saved):
    out, _ = written_back(saved, {0: "gamma", 2: "another class"})
    sources = ["checked", "given", "checked", "given"]
    table = read_table(out, expect=["y"]).frame
    check_is(table, FLAT.assign(y=["gamma", "gamma", "another class", "ñ"], g=FLAT["y"], s=sources))


@pytest.mark.parametrize("suffix", [".parquet", ".json", ".npy", ".npz", ".h5", ".root"])
def test_vectors_stay_vectors_in_another_format(tmp_path, suffix):
    SAVERS["t.jsonl"](tmp_path / "t.jsonl")
    SAVERS["t.npz"](tmp_path / "t.npz")
    out, _ = written_back([tmp_path / "t.jsonl", tmp_path / "t.npz"], {}, f"new{suffix}")
    check_is(read_table(out).frame, pd.concat([FLAT, FLAT], ignore_index=True).eval("g = y").assign(s="given"))
    assert "pulse" in read_table(out, ignore=["pulse"]).frame


def test_a_file_that_is_cut_short_is_refused(saved, tmp_path):
    content = saved.read_bytes()
    cut = tmp_path / saved.name
    for length in len(content) // 8, len(content) // 2 - 1:
        cut.write_bytes(content[:length])
        try:
            check_is(read_table(cut).frame, FLAT)  # ROOT files end in room to spare
        except InputError as error:
            assert "cut short" in str(error)
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [("MAX_ROWS", 3, "more than 3 rows"), ("MAX_COLUMNS", 4, "5 columns"), ("MAX_FILE_BYTES", 100, "100 bytes")],
)
def test_the_limits_hold(saved, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        read_table(saved)


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    zeros = np.zeros((2_000, 500), np.int8)
    np.savez_compressed(tmp_path / "t.npz", x=zeros)
    pq.write_table(pa.table({"x": list(zeros)}), tmp_path / "t.parquet")
    root(tmp_path / "t.root", {"events": {"x": zeros[:300]}})
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("x", (10**7, 10**4), "f8", chunks=True)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 900_000)
    for path in tmp_path.iterdir():
        assert path.stat().st_size < 100_000
        with pytest.raises(InputError, match="900,000 bytes"):
            read_table(path)


def test_gaps_and_single_elements_in_parquet(tmp_path):
    columns = {
        "v": [[1, 2], None, [], [3, None]],
        "picture": [[[1, 2], [3, 4]], None, None, [[5, 6], [7, 8]]],
        "y": [["a"], [], None, ["b"]],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", expect=["y"])
    numbers = table.frame.drop(columns="y").fillna(-1).to_numpy().tolist()
    assert numbers == [[1, 2, 1, 2, 3, 4], [-1] * 6, [-1] * 6, [3, -1, 5, 6, 7, 8]]
    assert table.labels("y")[0].tolist() == ["a", None, None, "b"]
    out, _ = written_back(tmp_path / "t.parquet", {0: "other", 1: "b"})
    assert pq.read_table(out)["y"].to_pylist() == [["other"], ["b"], None, ["b"]]


def test_a_plain_array_is_named_by_place_or_by_the_option(tmp_path):
    path = tmp_path / "t.npy"
    np.save(path, PULSE)
    assert read_table(path, expect=["x:2"]).frame["x:1"].tolist() == [1, 4, 7, 10]
    assert read_table(path, columns=["a", "b", "y"]).frame["b"].tolist() == [1, 4, 7, 10]
    with pytest.raises(InputError, match=r"no column 'y'.*numpy\.savez"):
        read_table(path, expect=["y"])
    with pytest.raises(InputError, match=r"2 names, but the array has shape \(4, 3\)"):
        read_table(path, columns=["a", "y"])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Trap()] * 4)
    np.save(tmp_path / "t.npy", objects)
    np.savez(tmp_path / "t.npz", x=PULSE, y=objects)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"holds Python objects.*astype\(str\)"):
            read_table(path, expect=["y"])
    assert "Python objects" in read_table(tmp_path / "t.npz").notices[0].message


def test_the_label_chooses_among_arrays_of_other_lengths(tmp_path):
    path = tmp_path / "t.npz"
    np.savez(path, x_all=np.ones((9, 3)), y_all=np.ones(9), x=PULSE, y=[1, 0, 0, 1], z=PULSE * 1j, rate=0.5)
    table = read_table(path, expect=["y"])
    assert list(table.frame) == ["x:0", "x:1", "x:2", "y"]
    assert [notice.message.rpartition(": ")[2] for notice in table.notices] == ["'x_all', 'y_all'.", "'z'."]
    with np.load(written_back(path, {0: "0", 1: "other"})[0]) as new:
        np.testing.assert_equal(new["y"], [0, np.nan, 0, 1])
        assert (new["g"].tolist(), new["rate"], new["x_all"].shape) == ([1, 0, 0, 1], 0.5, (9, 3))


def test_features_of_another_length_are_refused(tmp_path):
    np.savez(tmp_path / "t.npz", x=PULSE.T, y=COLUMNS["y"])
    with pytest.raises(InputError, match="4 rows in 'y' and 3 in 'x'"):
        read_table(tmp_path / "t.npz", expect=["y"])


def test_groups_that_are_alike_are_not_put_side_by_side(tmp_path):
    path = tmp_path / "t.h5"
    hdf5(path, {"train/x": PULSE[:, 0], "train/y": np.arange(4), "test/x": PULSE[:, 1], "test/y": np.arange(4)})
    with pytest.raises(InputError, match=r"several tables: .*--sheet"):
        read_table(path)
    assert read_table(path, sheet="/test").frame.to_dict("list") == {"x": [1, 4, 7, 10], "y": [0, 1, 2, 3]}
    assert read_table(path, sheet="/").frame.shape == (4, 4)
    with pytest.raises(InputError, match="no group 'tes'"):
        read_table(path, sheet="tes")


def test_a_copy_of_hdf5_keeps_attributes_types_and_other_groups(tmp_path):
    path = tmp_path / "t.h5"
    hdf5(path, {"run/x": PULSE, "run/y": np.array([[1], [0], [0], [1]], np.int8), "setup/gains": np.arange(7)})
    with h5py.File(path, "r+") as file:
        file["run/y"].attrs["meaning"] = "neutron"
    with h5py.File(written_back(path, {0: "0"})[0]) as new:
        assert (new["run/y"][:].tolist(), new["run/y"].dtype) == ([[0], [0], [0], [1]], np.int8)
        assert (new["run/y"].attrs["meaning"], len(new["setup/gains"])) == ("neutron", 7)
        assert new["run/s"].asstr()[:2].tolist() == ["checked", "given"]


def test_hdf5_reads_no_other_file(tmp_path):
    hdf5(tmp_path / "other.h5", {"z": np.arange(4)})
    (tmp_path / "raw").write_bytes(b"abcd")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["x"] = np.arange(4)
        file["linked"] = h5py.ExternalLink(tmp_path / "other.h5", "z")
        file.create_dataset("stored", (4,), "u1", external=str(tmp_path / "raw"))
    table = read_table(tmp_path / "t.h5")
    assert (list(table.frame), "'stored'" in table.notices[0].message) == (["x"], True)


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple", "hdf5"])
def test_jagged_columns_are_left_out_but_written_back(tmp_path, kind):
    path = tmp_path / "t.dat"
    if kind == "hdf5":
        hdf5(path, COLUMNS | {"hits": np.array([np.array(row) for row in JAGGED.tolist()], h5py.vlen_dtype(float))})
    else:
        root(path, {"events": COLUMNS | {"hits": JAGGED}}, kind)
    table = read_table(path, expect=["y"])
    check_is(table.frame[list(FLAT)], FLAT)
    assert [(notice.code, "'hits'" in notice.message) for notice in table.notices] == [("columns_left_out", True)]
    assert pq.read_table(written_back(path, {}, "new.parquet")[0])["hits"].to_pylist() == JAGGED.tolist()
    with uproot.open(written_back(path, {}, "new.root")[0]) as new:
        assert new[new.keys()[0]]["hits"].array().tolist() == JAGGED.tolist()


def test_one_of_several_trees_is_chosen(tmp_path):
    path = tmp_path / "t.root"
    root(path, {"runs": {"gain": np.arange(2)}, "events": COLUMNS})
    assert len(read_table(path, expect=["y"]).frame) == 4
    assert len(read_table(path, sheet="Runs").frame) == 2
    with pytest.raises(InputError, match="several trees: 'runs', 'events'"):
        read_table(path)


@pytest.mark.parametrize(("name", "library"), [("t.h5", "h5py"), ("t.root", "uproot")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, library):
    SAVERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"need the physics extra"):
        read_table(tmp_path / name)


def database(path):
    with closing(sqlite3.connect(path)) as connection:
        FLAT.to_sql("t", connection)


def tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.add(__file__, "t.csv")


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.jsonl", "{}")


def pandas_store(path):
    with h5py.File(path, "w") as file:
        file.create_group("frame").attrs["pandas_type"] = b"frame"


UNSUPPORTED = {
    "pickle": lambda path: path.write_bytes(pickle.dumps(FLAT)),
    "Feather": FLAT.to_feather,
    "ORC": FLAT.to_orc,
    "Stata": lambda path: FLAT[["energy"]].to_stata(path),
    "SQLite": database,
    "MATLAB": lambda path: scipy.io.savemat(path, {"x": PULSE}, appendmat=False),
    "bzip2": lambda path: path.write_bytes(bz2.compress(FLAT.to_csv().encode())),
    "xz": lambda path: path.write_bytes(lzma.compress(b"x,y\n1,a\n")),
    "tar": tar,
    "gzipped Parquet": lambda path: path.write_bytes(gzip.compress(FLAT.to_parquet())),
    "a zip archive": zipped,
    "a sparse matrix": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(PULSE)),
    "a pandas store": pandas_store,
}


@pytest.mark.parametrize("what", UNSUPPORTED)
def test_an_unsupported_format_is_refused_in_one_line(tmp_path, what):
    path = tmp_path / "t.npz"
    UNSUPPORTED[what](path)
    with pytest.raises(InputError, match=rf"^[^\n]*t\.npz: This is ({what}|.*not a table that demur reads)[^\n]*$"):
        read_table(path)


@pytest.mark.parametrize(
    "content",
    [FLAT[["y"]].to_xml(parser="etree"), "\n<!DOCTYPE html>\n<p>Sign in, please</p>", "@RELATION iris\n@DATA\n1,a\n"],
)
def test_other_text_is_no_table_with_the_label(file, content):
    with pytest.raises(InputError, match=r"t\.csv: "):
        read_table(file(content), expect=["y"])


@pytest.mark.parametrize("first", ["root", "ORC", "ID3", "BZh1", "CDF", "Obj", "X", "FEA1", "<id>", "%"])
def test_a_header_that_starts_like_a_signature_is_text(file, first):
    assert list(read_table(file(f"{first},y\n1,a\n2,b\n")).frame) == [first, "y"]


@pytest.mark.parametrize("size", [512, 4_096])
def test_hdf5_is_recognised_after_a_block_of_the_users(tmp_path, size):
    with h5py.File(tmp_path / "t.mat", "w", userblock_size=size) as file:
        file["y"] = [3, 4]
    with (tmp_path / "t.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert read_table(tmp_path / "t.mat").frame["y"].tolist() == [3, 4]


def test_hdf5_labels_stay_compressed_beside_a_row_of_no_class(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["x"] = [1, 2, 3]
        file.create_dataset("y", data=[0, 1, 1], dtype=h5py.enum_dtype({"a": 0, "b": 1}), compression="gzip")
    with h5py.File(written_back(tmp_path / "t.h5", {2: "other"})[0]) as new:
        assert np.array_equal(new["y"], [0, 1, np.nan], equal_nan=True)
        assert new["y"].compression == "gzip"
        assert h5py.check_enum_dtype(new["g"].dtype) == {"a": 0, "b": 1}
