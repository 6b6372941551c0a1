import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from store.archives import again, rewrite
from store.kept_things import sample

import demur
from demur import InputError
from demur._core import limits
from demur.persist import archive
from demur.persist.archive import decode, encode

NOISE = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3})


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(st.recursive(SCALARS, lambda one: st.lists(one) | st.tuples(one, one) | st.dictionaries(SCALARS, one)))
def test_plain_values_come_back_with_their_types(value):
    content = json.loads(json.dumps(encode([value], {})[0], allow_nan=False))
    assert repr(decode(content, array=None, text=None)) == repr([value])


@pytest.mark.parametrize(
    "classes",
    [np.array(pair) for pair in (["1", "é\n"], [-1, 1], [0.5, 2.0], [False, True])]
    + [np.array(["NA", "None"], object), np.array([3, 7], np.uint8)],
)
@pytest.mark.filterwarnings("ignore:There are too few rows:demur.DemurWarning")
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
    assert first is second
    assert noise is same
    assert repr(first) == repr(shared) == repr(csr.toarray())
    assert repr(scalars) == repr((np.int16(3), np.str_("a"), np.float32("inf")))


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
        ("manifest.json", lambda old: old.replace(b'format_version": ', b'format_version": 9'), False, "newer demur"),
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


def test_a_bug_in_demur_is_not_blamed_on_the_file(path, monkeypatch):
    def broken(*_):
        raise AttributeError("a bug")

    demur.save(NOISE, path)
    monkeypatch.setattr(demur.NoiseModel, "__post_init__", broken)
    with pytest.raises(AttributeError, match="a bug"):
        demur.load(path)
