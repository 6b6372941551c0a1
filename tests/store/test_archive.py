import hashlib
import io
import json
import re
import subprocess
import sys
import zipfile
from dataclasses import is_dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from store.kept_things import sample

import demur
from demur import InputError, limits
from demur.files import archive
from demur.files.codec import decode, encode
from demur.files.saved_types import TYPES, class_of, name_of
from demur.scoring.blend import fit_blend
from demur.threads import thread_map

pytestmark = pytest.mark.filterwarnings("ignore::demur.errors.DemurWarning")
NOISE = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "thing.demur"


def again(thing, path):
    demur.save(thing, path)
    return demur.load(path)


def rewrite(path, name, change, *, checksum=True):
    """Change one member, and by default its checksum to match."""
    with zipfile.ZipFile(path) as file:
        members = {one: file.read(one) for one in file.namelist()}
    old, members[name] = members.get(name), change(members.get(name))
    assert members[name] != old
    if checksum and name != "manifest.json":
        manifest = json.loads(members["manifest.json"])
        manifest["sha256"][name] = hashlib.sha256(members[name]).hexdigest()
        members["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for one, content in members.items():
            file.writestr(one, content)


@pytest.fixture(scope="module")
def blend():
    table, _, labels = sample(400)
    codes, splits = (labels == "poor").astype(int), list(KFold(2).split(table))
    with thread_map(1) as run:
        return table, fit_blend(table, codes, np.ones(len(codes)), splits, np.ones((2, 2), bool), 400, 0, run)[0]


def test_every_type_in_the_table_exists():
    for name in TYPES:
        assert name_of(class_of(name)) == name
        assert is_dataclass(class_of(name)) or hasattr(class_of(name), "get_params")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(st.recursive(SCALARS, lambda one: st.lists(one) | st.tuples(one, one) | st.dictionaries(SCALARS, one)))
def test_plain_values_come_back_with_their_types(value):
    content = json.loads(json.dumps(encode([value])[0], allow_nan=False))
    assert repr(decode(content, array=None, text=None)) == repr([value])


@pytest.mark.parametrize(
    "classes",
    [np.array(pair) for pair in (["1", "é\n"], [-1, 1], [0.5, 2.0], [False, True])]
    + [np.array(["NA", "None"], object), np.array([3, 7], np.uint8)],
)
def test_labels_come_back_as_they_were(classes, path):
    table, true, labels = sample()
    y, truth = classes[(labels == "poor").astype(int)], classes[(true == "poor").astype(int)]
    plan = demur.estimate_noise_from_scores(table["size"], y, random_state=0).plan_check(40, random_state=1)
    model = demur.RejectSVC(alpha=0.01, threshold=0.3).fit(table[["size"]], y)
    plan_2, model_2 = again([plan, model], path)
    checked, checked_2 = (one.resolve(truth[plan.rows]) for one in (plan, plan_2))
    assert repr(checked_2.suggested_labels) == repr(checked.suggested_labels)
    assert repr(again(checked, path)) == repr(checked_2) == repr(checked)
    assert repr(model_2.predict(table[["size"]])) == repr(model.predict(table[["size"]]))


def test_arrays_keep_their_type_and_stay_shared(path):
    shared = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    first, second, noise, same, scalars, csr = again(
        [shared, shared, NOISE, NOISE, (np.int16(3), np.str_("a"), np.float32("inf")), sparse.csr_array(shared)], path
    )
    assert first is second and noise is same
    assert repr(first) == repr(shared) == repr(csr.toarray())
    assert repr(scalars) == repr((np.int16(3), np.str_("a"), np.float32("inf")))


def test_the_default_learners_score_alike_and_saving_is_repeatable(blend, path):
    table, model = blend
    demur.save(model, path)
    before = path.read_bytes()
    scores = model.scores(table)  # this fills the cached properties
    np.testing.assert_array_equal(again(model, path).scores(table), scores)
    assert path.read_bytes() == before
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist()} == {"json", "npy", "txt"}


def test_an_estimate_loads_without_the_learners(path):
    table, _, labels = sample()
    demur.save(demur.estimate_noise_from_scores(table["size"], labels), path)
    code = "import sys, demur; demur.load(sys.argv[1]); print('lightgbm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stdout == "False\n"


class Mine(demur.RejectSVC):
    pass


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (demur.RejectSVC(dictionary=StandardScaler()), r"RejectSVC.dictionary: a StandardScaler .* joblib"),
        (demur.RejectSVC(cv=KFold()), r"RejectSVC.cv: .* list of splits"),
        (demur.RejectSVC(cv=KFold().split(range(9))), "list of splits"),
        (demur.RejectSVC(random_state=np.random.default_rng()), "whole number"),
        (Mine(), "a Mine is not built into demur"),
        ("model.demur", "path second"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(thing, message, path):
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        demur.save(thing, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_cut_or_a_changed_byte_never_gives_another_model(path):
    demur.save(NOISE, path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 41):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short"):
            demur.load(path)
    for at in range(0, len(whole), 3):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = demur.load(path)
        except InputError:
            continue
        assert repr(loaded) == repr(NOISE)


def npy(array, **header):
    stream = io.BytesIO()
    if header:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, **header})
    else:
        np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "change", "checksum", "message"),
    [
        ("arrays/1.npy", lambda _: npy(np.eye(2)), False, "altered"),
        ("notes.txt", lambda _: b"hello", False, "added"),
        ("manifest.json", lambda old: old.replace(b'version": 1', b'version": 2'), False, "newer demur"),
        ("content.json", lambda old: old.replace(b"noise-model", b"os.getcwd"), True, "does not know"),
        ("content.json", lambda old: old.replace(b"true_prior", b"other"), True, "damaged"),
        ("content.json", lambda _: b"[" * 100_000, True, "damaged"),
        ("arrays/1.npy", lambda _: npy(np.array([{}])), True, "not a plain array"),
        ("arrays/1.npy", lambda _: npy(None, shape=(10**12,)), True, "not a plain array"),
        ("arrays/1.npy", lambda _: npy(np.ones((2, 2))), True, "sum to 1"),
        ("arrays/1.npy", lambda _: bytes(10**8), False, "too large"),
    ],
)
def test_an_altered_file_is_refused(name, change, checksum, message, path):
    demur.save(NOISE, path)
    rewrite(path, name, change, checksum=checksum)
    with pytest.raises(InputError, match=message):
        demur.load(path)


@pytest.mark.parametrize(
    ("pattern", "new"),
    [
        (rb"(?s)leaf_value.*", b""),
        (rb"(?<=tree_sizes=)\d", b"99"),
        (rb"(?<=left_child=)[1-9]", b"0"),
        (rb"(?<=num_leaves=)\d", b"9"),
        (rb"(?<=num_cat=)0", b"5"),
        (rb"(?<=num_tree_per_iteration=)1", b"0"),
        (rb"(?<=\[boosting): ", b""),
    ],
)
def test_damaged_trees_never_reach_lightgbm(pattern, new, blend, path):
    demur.save(blend[1].trees, path)
    name = next(name for name in zipfile.ZipFile(path).namelist() if name.startswith("trees/"))
    rewrite(path, name, lambda old: re.sub(pattern, new, old, count=1))
    with pytest.raises(InputError, match="LightGBM"):
        demur.load(path)


@pytest.mark.parametrize(("module", "limit"), [(limits, "MAX_FILE_BYTES"), (archive, "MAX_TEXT_BYTES")])
def test_the_size_limits_hold_both_ways(module, limit, path, monkeypatch):
    demur.save(NOISE, path)
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(InputError, match="limit of 100"):
        demur.load(path)
    with pytest.raises(InputError, match="not saved"):
        demur.save(NOISE, path)


def test_a_missing_file_is_named(path):
    with pytest.raises(InputError, match=r"no file .*thing"):
        demur.load(path)
