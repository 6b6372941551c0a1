"""Texts and pictures through the commands, from the audit to the corrected table and the predictions."""

import base64
import io
import json
import re
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, summary
from PIL import Image
from stand_ins import CLASSES, labels, pictures, sentences

from demur.review_page.desk import Desk
from demur.review_page.routes import row_content
from demur.workspace.folder import AuditFolder

TRUE, GIVEN = labels(120)
SOURCE = re.compile(r'data:image/jpeg;base64,([^"]+)')


@pytest.fixture
def no_pages(monkeypatch):
    for page in ("audit.folder_page", "evaluation.training_file_page"):
        monkeypatch.setattr(f"demur.report.pages.{page}", lambda *_, **__: "")


def colour(source):
    """The class of the picture in a page."""
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(source))))
    return 2 - pixels.mean(axis=(0, 1)).argmax()


def test_a_folder_of_pictures_is_audited_reviewed_and_corrected(stand_in):
    paths = pictures(TRUE, "pets/" + CLASSES[GIVEN].astype(object)).str.removeprefix("pets/")
    truth = dict(zip(paths, TRUE, strict=True))
    for name in ("red/notes.txt", "red/._0-001.png", "red/Thumbs.db", "red/empty.JPG"):
        Path("pets", name).touch()
    assert "Add --embed" in refused("audit", "pets")
    run("audit", "pets", "--embed", "--check", 20)

    warned = {one["code"]: one["message"] for one in summary("pets-audit")["warnings"]}
    assert warned["columns_left_out"].endswith("left out: 'red/notes.txt'.")
    assert "red/empty.JPG' is damaged" in warned["unusable_pictures"]
    assert summary("pets-audit")["embedded"]["image"]["model"] == str(stand_in.picture)
    rows = read("pets-audit/rows.csv")
    assert (rows["label"] != CLASSES[rows["image"].map(truth).fillna(0).astype(int)])[:8].all()
    page = Path("pets-audit/report.html").read_text()
    assert [colour(source) for source in SOURCE.findall(page)[:8]] == [truth[path] for path in rows["image"][:8]]

    assert list(read("pets-audit/check.csv")) == ["row", "true_label", "demur_key"]  # a path names its class
    with zipfile.ZipFile("pets-audit/check.xlsx") as workbook:
        assert sum(name.startswith("xl/media/") for name in workbook.namelist()) >= 15

    # The folder has the vectors, so the review needs neither the model nor the cache.
    for folder in (stand_in.picture, "cache"):
        shutil.rmtree(folder)
    desk = Desk(AuditFolder.open(Path("pets-audit")), budget=40)
    desk.ask(40, "me")
    for position in desk.waiting("me"):
        content = row_content(*desk.cards([position]))
        (picture,) = content["pictures"]
        assert not content["cells"]  # the path would tell the checker the given label
        answer = CLASSES[colour(SOURCE.match(picture["source"])[1])] if "source" in picture else "?"
        desk.record(position, str(answer), checker="me")
    assert "Warning (input" not in run("apply", "pets-audit", "--out", "fixed.csv").stderr
    fixed = read("fixed.csv").query("image != 'red/empty.JPG'")
    assert (fixed["label"] == CLASSES[fixed["image"].map(truth)]).all()
    assert stand_in.computed == 120


def test_paths_start_beside_their_table_and_a_model_predicts_from_them(stand_in, no_pages):
    Path("data").mkdir()
    with chdir("data"):
        pd.DataFrame({"photo": pictures(TRUE, "all"), "label": CLASSES[GIVEN]}).to_csv("t.csv", index=False)
        new = pictures(TRUE[:20], "new", seed=1)
        pd.DataFrame({"photo": [*new, "new/lost.png"]}).to_csv("new.csv", index=False)
    run("train", "data/t.csv", "--label", "label", "--embed-model", stand_in.picture, "--out", "m.demur")

    told = json.loads(run("predict", "m.demur", "data/new.csv", "--out", "p.csv", "--json").stdout)
    assert codes(told) == ["unusable_pictures"]
    predicted = read("p.csv")
    assert predicted["prediction"][:20].tolist() == CLASSES[TRUE[:20]].tolist()
    assert predicted.iloc[20, 3:].astype(float).tolist() == pytest.approx(np.bincount(TRUE) / 120, abs=0.07)

    stand_in.picture.rename("moved")
    assert "--embed-model" in refused("predict", "m.demur", "data/new", "--out", "q.csv")
    run("predict", "m.demur", "data/new", "--out", "q.csv", "--embed-model", "moved")
    assert read("q.csv")["photo"][0] == "1-000.png"
    assert read("q.csv").iloc[:, :-1].equals(predicted[:20])
    shutil.copy("data/new.csv", "astray.csv")
    assert "neither beside the file" in refused("predict", "m.demur", "astray.csv", "--out", "r.csv")


def test_a_path_may_be_the_id_of_its_row(stand_in, no_pages):
    pd.DataFrame({"photo": pictures(TRUE, "all"), "label": CLASSES[GIVEN]}).to_csv("t.csv", index=False)
    assert "no column left" in refused("audit", "t.csv", "--label", "label", "--id", "photo")
    run("audit", "t.csv", "--label", "label", "--id", "photo", "--embed")
    assert summary()["flagged_rows"] >= 8


def test_text_without_the_flag_gets_a_hint_and_with_it_vectors(stand_in, no_pages):
    pd.DataFrame({"text": sentences(TRUE), "label": CLASSES[GIVEN]}).to_csv("t.csv", index=False)
    assert "With --embed" in run("audit", "t.csv", "--label", "label").stderr
    assert (summary()["embedded"], stand_in.computed) == ({}, 0)
    told = run("audit", "t.csv", "--label", "label", "--embed").stderr
    assert "With --embed" not in told
    assert "Embedding texts: 0 of 120 done" in told
    first = read("t-audit/rows.csv")["row"][:8].astype(int) - 1
    assert (GIVEN != TRUE)[first].all()


def test_what_the_commands_cannot_embed_is_refused(stand_in):
    pictures(TRUE[:4], "flat")
    pictures(TRUE[:4], ["split/train/a", "split/train/b", "split/test/a", "split/test/b"])
    Path("parts").mkdir()
    pd.DataFrame({"label": [0, 1]}).to_parquet("parts/0.parquet")
    assert "a subfolder of pictures for each class" in refused("audit", "flat", "--embed")
    assert "look like parts of a data set" in refused("audit", "split", "--embed")
    assert "on Dask" in refused("audit", "parts", "--label", "label", "--embed")
    assert "--model blend" in refused("train", "split/train", "--embed", "--model", "svc", "--out", "m.demur")
