"""`embed=` on audits, reviews and classifiers."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from stand_ins import CLASSES, labels, pictures, sentences

import demur
from demur.audit.detectors import Screening
from demur.audit.detectors.items import sharing_answers
from demur.pretrained import identity
from demur.scoring.encoder import Encoder
from demur.scoring.table_reading import embedded, media_of

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

TRUE, GIVEN = labels(150)
TEXTS = pd.DataFrame({"text": sentences(TRUE)})
QUICK = {"cv": 2, "random_state": 0}


def precision(found):
    return average_precision_score(GIVEN != TRUE, found.suspicion)


def codes(notices):
    return [notice.code for notice in notices]


def test_vectors_find_the_mistakes_that_words_cannot(stand_in):
    assert precision(demur.estimate_noise(TEXTS, GIVEN, **QUICK)) < 0.5
    assert stand_in.computed == 0
    assert precision(demur.estimate_noise(TEXTS, GIVEN, embed=True, **QUICK)) > 0.9


def test_vectors_stand_beside_the_words(stand_in):
    table = embedded(TEXTS, True)
    assert Encoder.fit(table).widths.design == Encoder.fit(TEXTS).widths.design + 26


def test_the_papers_methods_take_vectors_too(stand_in):
    found = demur.estimate_noise(TEXTS, GIVEN == 2, embed=True, method="posterior", **QUICK)
    assert average_precision_score((GIVEN == 2) != (TRUE == 2), found.suspicion) > 0.8


def test_a_picture_is_judged_by_its_content_and_not_by_its_folder(stand_in):
    X = pd.DataFrame({"id": range(150), "image": pictures(TRUE, CLASSES[GIVEN]).map(Path)})
    found = demur.estimate_noise(X, GIVEN, embed=True, **QUICK)
    assert precision(found) > 0.9
    assert "'id' looks like an ID or a row number, which can give the label away. It was left out" in str(
        found.warnings
    )
    assert "pictures_not_read" in codes(demur.estimate_noise(X, GIVEN, **QUICK).warnings)


def test_a_broken_picture_is_named_and_costs_only_its_row(stand_in):
    paths = pictures(TRUE, "all")
    Path(paths[3]).write_bytes(Path(paths[3]).read_bytes()[:60])
    Path(paths[5]).unlink()
    paths[7] = None
    found = demur.estimate_noise(paths, GIVEN, embed=True, **QUICK)
    (notice,) = [notice for notice in found.warnings if notice.code == "unusable_pictures"]
    assert "2 of 150 rows" in notice.message
    assert "'all/0-003.png' is damaged, or not a picture; 'all/0-005.png' was not found." in notice.message
    assert precision(found) > 0.8
    assert not found.flagged[[3, 5, 7]].any()


def test_copies_of_a_picture_are_one_item_and_broken_ones_are_not(stand_in):
    paths = pictures(TRUE[:30], "all")
    shutil.copy(paths[1], paths[9])
    Path(paths[3]).unlink()
    Path(paths[5]).unlink()
    items = sharing_answers(
        Screening(table=embedded(paths, True), given=np.zeros(len(paths), int), classes=np.arange(1))
    )
    assert np.flatnonzero(items != np.arange(30)).tolist() == [9]
    assert items[9] == 1


def test_a_review_learns_from_vectors_also_with_scores_of_its_own(stand_in):
    given = np.where(TRUE == 2, 0, TRUE)  # a rule that nearly always misses one class
    given[np.flatnonzero(TRUE == 2)[:3]] = 2
    scores = 0.1 + 0.7 * np.eye(3)[given]
    left = {}
    for embed in (None, True):
        review = demur.Review(TEXTS, given, scores=scores, embed=embed, budget=60, random_state=0)
        for _ in range(2):
            rows = review.ask(30)
            review.answer(rows, TRUE[rows])
        left[embed] = (review.labels != TRUE).sum()
    assert left[True] < left[None] / 2


def test_a_saved_classifier_keeps_to_its_model(stand_in):
    model = demur.NoiseAwareClassifier(embed=stand_in.text, **QUICK).fit(TEXTS, GIVEN)
    new = pd.DataFrame({"text": sentences(TRUE, seed=1)})
    assert (model.predict(new) == TRUE).mean() > 0.95
    demur.save(model, "model.demur")
    loaded = demur.load("model.demur")
    expected = model.predict_proba(new)
    assert np.array_equal(loaded.predict_proba(new), expected)
    assert loaded.predict_proba(pd.DataFrame({"text": [None]})).sum() == pytest.approx(1)
    with pytest.raises(demur.InputError, match="needs the column 'text'"):
        loaded.predict(new["text"].tolist())

    stand_in.text.rename("moved")
    with pytest.raises(demur.InputError, match="has gone"):
        loaded.predict(new)
    assert np.array_equal(loaded.set_params(embed="moved").predict_proba(new), expected)
    Path("moved/model.safetensors").write_bytes(b"other weights")
    with pytest.raises(demur.InputError, match=r"trained with .*text-model \(revision \w+\), and cannot read .*moved"):
        loaded.predict(new)


def test_only_texts_and_pictures_are_embedded():
    table = pd.DataFrame(
        {
            "text": sentences(TRUE),
            "shop": CLASSES[TRUE],
            "size": TRUE,
            "day": pd.date_range("2020-01-01", periods=150).strftime("%d %B %Y"),
            "photo": [f"my holiday photo {row}.JPG" for row in range(150)],
            "link": [f"https://example.org/{row}.jpg?size=2" for row in range(150)],
        }
    )
    assert media_of(table) == {"text": "text", "photo": "picture"}


@pytest.mark.parametrize(
    ("column", "code"),
    [(TRUE, "nothing_to_embed"), ([f"https://example.org/{row}.png" for row in range(150)], "pictures_not_read")],
)
def test_a_table_with_nothing_to_embed_says_so(stand_in, column, code):
    assert codes(embedded(pd.DataFrame({"x": column}), True).notices) == [code]


def test_what_cannot_be_embedded_is_refused(stand_in):
    shutil.copytree(stand_in.text, "second")
    cases = {
        "must be True, or a model's name": (TEXTS, {"embed": 3}),
        "scorer replaces those": (TEXTS, {"embed": True, "scorer": LogisticRegression()}),
        "sparse matrix": (sparse.eye_array(150, format="csr"), {"embed": True}),
        "reads pictures, and no column holds any": (TEXTS, {"embed": stand_in.picture}),
        "both read texts": (TEXTS, {"embed": [stand_in.text, "second"]}),
        "not a pretrained model's folder": (TEXTS, {"embed": "."}),
        "'./no/such/model' is not a folder": (TEXTS, {"embed": "./no/such/model"}),
        "No picture in the column '0' can be used.*'7.png' was not": (
            [f"{n}.png" for n in range(150)],
            {"embed": True},
        ),
    }
    for message, (X, options) in cases.items():
        with pytest.raises(demur.InputError, match=message):
            demur.estimate_noise(X, GIVEN, **options)
    assert stand_in.computed == 0


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(identity, "_LIBRARIES", ("not_installed_anywhere",))
    with pytest.raises(demur.InputError, match=r"pip install .\.\[embed\]"):
        demur.estimate_noise(TEXTS, GIVEN, embed=True)


@pytest.mark.slow
def test_nothing_of_the_extra_is_imported_unasked():
    code = (
        "import sys, demur.cli.inputs.noise, demur.cli.outputs\n"
        "demur.estimate_noise([f'text number {n}' for n in range(40)], [0, 1] * 20, cv=2)\n"
        "print({'torch', 'transformers', 'huggingface_hub', 'platformdirs', 'tqdm'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
