"""Each distinct content is paid for once."""

import logging
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from stand_ins import labels, pictures, sentences

import demur
from demur.pretrained.column_vectors import embed_column
from demur.pretrained.identity import Pretrained


def vectors(cells, folder):
    return embed_column(pd.Series(cells), Pretrained.named(folder), None)[0].vectors


def test_vectors_have_length_one_and_gaps_have_none(stand_in):
    found = vectors(["a a a b b b b", None, " ", "b", " b "], stand_in.text)
    expected = np.zeros((5, 26))
    expected[0, [ord("a") % 26, ord("b") % 26]] = 0.6, 0.8
    expected[3:, ord("b") % 26] = 1
    assert found == pytest.approx(expected, abs=1e-3)
    assert stand_in.batches == [["a a a b b b b", "b"]]


def test_a_second_run_pays_only_for_what_is_new(stand_in):
    first = vectors(["one", "two three", "four"], stand_in.text)
    second = vectors(["four", "five", "one"], stand_in.text)
    assert stand_in.batches == [["two three", "four", "one"], ["five"]]
    assert np.array_equal(second[[2, 0]], first[[0, 2]])
    assert b"two three" not in b"".join(path.read_bytes() for path in Path("cache").iterdir())


def test_a_picture_is_known_by_its_content(stand_in):
    paths = pictures([0, 1], "a")
    first = vectors(paths, stand_in.picture)
    shutil.copy(paths[0], "renamed.png")
    assert np.array_equal(vectors(["renamed.png", Path(paths[1]).read_bytes()], stand_in.picture), first)
    assert stand_in.computed == 2
    shutil.copy(pictures([2], "b")[0], paths[0])
    assert not np.array_equal(vectors(paths, stand_in.picture)[0], first[0])


def test_a_changed_model_shares_no_vectors_with_the_old(stand_in):
    vectors(["one"], stand_in.text)
    (stand_in.text / ".gitattributes").write_text("not of the model")
    vectors(["one"], stand_in.text)
    assert stand_in.computed == 1
    (stand_in.text / "config.json").write_text("{}")
    vectors(["one"], stand_in.text)
    assert stand_in.computed == 2


def test_an_interrupted_run_goes_on_where_it_stopped(stand_in, monkeypatch, caplog):
    texts = sentences(labels(1_200)[0])
    compute = stand_in.vectors

    def interrupted(items):
        if stand_in.batches:
            raise KeyboardInterrupt
        return compute(items)

    with monkeypatch.context() as patch:
        patch.setattr(stand_in, "vectors", interrupted)
        with pytest.raises(KeyboardInterrupt):
            vectors(texts, stand_in.text)
    with caplog.at_level(logging.INFO, "demur"):
        assert vectors(texts, stand_in.text).any(axis=1).all()
    assert stand_in.computed == 1_200
    assert caplog.messages == ["Embedding texts: 0 of 688 done", "Embedding texts: 512 of 688 done"]


def test_a_cache_that_cannot_be_used_is_named_and_can_be_turned_off(stand_in, monkeypatch):
    vectors(["one"], stand_in.text)
    (file,) = Path("cache").iterdir()
    file.write_text("damaged" * 100)
    with pytest.raises(demur.InputError, match="Delete it if it is damaged"):
        vectors(["one"], stand_in.text)
    monkeypatch.setenv("DEMUR_CACHE", str(file))
    with pytest.raises(demur.InputError, match="set DEMUR_CACHE"):
        vectors(["one"], stand_in.text)
    monkeypatch.setenv("DEMUR_CACHE", "off")
    assert vectors(["one"], stand_in.text).any()
    assert not Path("off").exists()


def test_only_its_owner_can_read_the_cache(stand_in):
    vectors(["one"], stand_in.text)
    assert [path.stat().st_mode & 0o077 for path in (Path("cache"), *Path("cache").iterdir())] == [0, 0]


def test_weights_that_are_rewritten_are_noticed_where_ctime_is_the_time_of_creation(stand_in, monkeypatch):
    def as_on_windows(path, **options):
        status = os.stat(path, **options)  # noqa: PTH116
        return SimpleNamespace(**{name: getattr(status, name) for name in dir(status)} | {"st_ctime_ns": 0})

    monkeypatch.setattr(Path, "stat", as_on_windows)
    revisions = set()
    for second in (1, 2):
        (stand_in.text / "weights").write_bytes(bytes([second]))
        os.utime(stand_in.text / "weights", (second, second))
        revisions.add(Pretrained.named(stand_in.text).revision)
    assert len(revisions) == 2


def test_half_an_emoji_costs_a_text_nothing_else(stand_in):
    found = embed_column(
        pd.Series(["a b\ud83d", "c d\ud83d", "a b"], dtype=object), Pretrained.named(stand_in.text), None
    )
    assert stand_in.computed == 3
    assert np.array_equal(found[0].vectors[0], found[0].vectors[2])


def test_a_model_of_timm_reads_pictures(stand_in):
    (stand_in.text / "config.json").write_text('{"architecture": "resnet18", "pretrained_cfg": {}}')
    assert Pretrained.named(stand_in.text).medium == "picture"
