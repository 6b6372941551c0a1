"""Polars, Arrow and Hugging Face's datasets give what pandas gives, wherever pandas is taken."""

import io
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from stand_ins import CLASSES, labels, pictures, sentences, standing_in

import demur
from demur._core.frames import in_pandas
from demur._core.labels import encode_labels, per_row
from demur.classifiers.table_model import TableModel
from demur.report.pages.labels import suspects_section

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

ROWS = 90
TRUE, GIVEN = labels(ROWS)
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": RNG.normal(size=ROWS) + 3 * TRUE,
        "age": RNG.normal(size=ROWS),
        "count": pd.array([None, *RNG.integers(5, size=ROWS - 1)], dtype="Int64"),
        "shop": pd.Categorical(RNG.choice(["north", "south"], ROWS)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(99, size=ROWS), "D"),
        "note": sentences(TRUE),
        "vector": list(RNG.normal(size=(ROWS, 2))),
        "patient": np.arange(ROWS) // 2,
        "source": RNG.choice(["a", "b"], ROWS),
        "label": CLASSES[GIVEN],
        "truth": CLASSES[TRUE],
        "is_red": GIVEN == 2,
        "weight": RNG.random(ROWS) + 0.5,
        **{name: 0.1 + 0.7 * (code == TRUE) for code, name in enumerate(CLASSES)},
    }
)
FEATURES = ["size", "count", "shop", "day", "note", "vector"]
NUMBERS = ["size", "age"]
QUICK = {"cv": 2, "random_state": 0}


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def dataset(frame):
    """With its rows stored in another order, as after a shuffle."""
    frame = frame.astype({name: str for name in frame if frame[name].dtype == "category"})
    return datasets.Dataset(arrow(frame[::-1])).select(np.arange(len(frame))[::-1].tolist())


class Library:
    """Tables and columns of TABLE."""

    def __init__(self, make, column=lambda table, name: table[name]):
        self.table = lambda names: make(TABLE[names])
        self.column = lambda name: column(make(TABLE[[name]]), name)


LIBRARIES = {
    "polars": Library(pl.from_pandas),
    "lazy": Library(lambda frame: pl.from_pandas(frame).lazy(), lambda table, name: table.select(name)),
    "arrow": Library(arrow),
    "batch": Library(lambda frame: arrow(frame).combine_chunks().to_batches()[0]),
    "datasets": Library(dataset),
}


def audit(of):
    X = of.table([*FEATURES, "patient", "source"])
    options = {"groups": "patient", "by": "source", "sample_weight": of.column("weight")}
    return demur.estimate_noise(X, of.column("label"), **options, **QUICK).scores


def own_scorer(of):
    X = of.table([*NUMBERS, "patient"])
    return demur.estimate_noise(X, of.column("label"), groups="patient", scorer=LogisticRegression(), **QUICK).scores


def from_scores(of):
    scores = of.table(["red", "blue", "green"])  # named, and not in the classes' order
    options = {"groups": of.column("patient"), "by": of.column("source"), "true_labels": of.column("truth")}
    return demur.estimate_noise_from_scores(scores, of.column("label"), **options, random_state=0).flip_matrix


def review(of):
    X = of.table([*FEATURES, "patient"])
    done = demur.Review(X, of.column("label"), scores=of.table(list(CLASSES)), groups="patient", random_state=0)
    done.answer(np.arange(30), TABLE["truth"][:30])
    return done.probabilities


def classifier(of):
    model = demur.NoiseAwareClassifier(reject_cost=0.2, **QUICK)
    model.fit(of.table(FEATURES), of.column("label"), groups=of.column("patient"))
    abstained = demur.abstained(model, of.table(FEATURES))
    return np.column_stack([model.predict_proba(of.table(FEATURES)), abstained])


def table_model(of):
    model = demur.NoiseAwareClassifier(noise=None, **QUICK).fit(of.table(NUMBERS), of.column("is_red"))
    return TableModel.of(model).results(of.table(["age", "note", "size"]))


def texts(of):
    return demur.NoiseAwareClassifier(**QUICK).fit(of.column("note"), GIVEN).predict_proba(of.column("note"))


def svms(of):
    noise = demur.NoiseModel.from_flip_rates({False: 0.05, True: 0.2})
    models = [demur.NoiseAwareSVC(noise=noise, **QUICK), demur.RejectSVC(alpha=0.05, threshold=0.5)]
    X = of.table(NUMBERS)
    per_row = {"sample_weight": of.column("weight"), "groups": of.column("patient")}
    return [model.fit(X, of.column("is_red"), **per_row).decision_function(X) for model in models]


def measures(of):
    y = of.column("label")
    scores = of.table(["red", "blue", "green"])
    judged = demur.evaluate(
        y, of.column("truth"), scores=scores, sample_weight=of.column("weight"), noise=None, random_state=0
    )
    auc = demur.metrics.roc_auc_score(of.column("is_red"), of.column("size"), noise=None)
    return [auc, *judged.to_frame().to_numpy(float).ravel()]


def bounds(of):
    X, y = of.table(NUMBERS), of.column("is_red")
    model = demur.RejectSVC(alpha=0.05, threshold=0.5).fit(X, y)
    return [model.held_out_bounds(X, y).error_rate, model.margin_bounds(X, y).error_rate]


def chances(of):
    noise = demur.NoiseModel.from_flip_rates({False: 0.05, True: 0.2})
    return noise.wrong_probability(np.tile([0.7, 0.3], (ROWS, 1)), of.column("is_red"))


def mixture(of):
    options = {"scorer": LogisticRegression(), "random_state": 0}
    return demur.mixture_proportion(of.table(NUMBERS), of.table(NUMBERS[::-1]), **options).weights


def page_cells(of):
    found = demur.estimate_noise_from_scores(TABLE[CLASSES], TABLE["label"], random_state=0)
    return [float(row.cells[0].text) for row in suspects_section(found, of.table(NUMBERS)).rows[:10]]


@pytest.mark.parametrize(
    "use",
    [
        audit,
        own_scorer,
        from_scores,
        review,
        mixture,
        page_cells,
        classifier,
        table_model,
        svms,
        bounds,
        chances,
        measures,
    ],
)
def test_each_library_gives_what_pandas_gives(use):
    expected = np.asarray(use(Library(lambda frame: frame)), dtype=float)
    for name, library in LIBRARIES.items():
        np.testing.assert_allclose(np.asarray(use(library), dtype=float), expected, err_msg=name)


@pytest.mark.parametrize("name", ["polars", "arrow", "datasets"])
def test_a_column_of_texts_is_a_table(name):
    assert texts(LIBRARIES[name]).shape == (ROWS, 3)


def test_a_pipeline_of_the_users_gets_its_own_library():
    scorer = make_pipeline(FunctionTransformer(lambda X: X.select(pl.col("size") * 2)), LogisticRegression())
    X = LIBRARIES["lazy"].table([*NUMBERS, "patient"])
    found = demur.estimate_noise(X, GIVEN, scorer=scorer, groups="patient", **QUICK)
    model = demur.NoiseAwareClassifier(scorer, **QUICK).fit(X, GIVEN)
    assert min(np.mean(found.scores.argmax(axis=1) == TRUE), model.score(X, TRUE)) > 0.6


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda cells: datasets.Dataset.from_dict({"y": cells})["y"]])
def test_whole_numbers_beside_a_gap_stay_whole(make):
    long = 2**60
    classes, given = encode_labels(make([long, None, long + 1]))
    assert (classes.tolist(), given.tolist()) == ([long, long + 1], [0, -1, 1])


def test_a_table_without_an_index_is_not_said_to_have_another():
    y = TABLE["label"].set_axis(np.arange(ROWS)[::-1])
    X = LIBRARIES["polars"].table(NUMBERS)
    warnings = demur.estimate_noise(X, y, **QUICK).warnings + demur.NoiseAwareClassifier(**QUICK).fit(X, y).warnings_
    assert "index_mismatch" not in [notice.code for notice in warnings]


def test_the_pictures_of_a_dataset_are_embedded(tmp_path):
    paths = pictures(TRUE, str(tmp_path)).tolist()
    cells = [*paths[:40], *(Image.open(io.BytesIO(Path(path).read_bytes())) for path in paths[40:-1]), None]
    feature = datasets.Image()
    stored = datasets.Dataset.from_dict({"image": [cell and feature.encode_example(cell) for cell in cells]})
    stored = stored.cast_column("image", feature)
    with standing_in(tmp_path):
        model = demur.NoiseAwareClassifier(embed=True, **QUICK).fit(stored["image"], GIVEN)
        assert np.mean(model.predict(stored["image"]) == TRUE) > 0.9
        found = demur.estimate_noise(stored, GIVEN, embed=True, **QUICK)
    assert all(row.cells[0].picture for row in suspects_section(found, stored).rows[:3])


def test_a_dataset_shows_the_columns_of_its_format_and_the_fields_of_its_records():
    stored = datasets.Dataset.from_dict({"x": [1, 2], "meta": [{"label": "a"}, {"label": "b"}]})
    assert in_pandas(stored.with_format("numpy", columns=["x"])).to_dict("list") == {"x": [1, 2]}
    assert per_row("y", stored["meta"]["label"]).tolist() == ["a", "b"]


def test_what_is_no_table_is_refused_with_the_way_out():
    stored = dataset(TABLE[NUMBERS])
    cases = {
        "Pass one of them": (datasets.DatasetDict(train=stored), {}),
        "without streaming": (stored.to_iterable_dataset(), {}),
        "same name": (pa.table([TRUE, TRUE], names=["a", "a"]), {}),
        "groups='ward' is not a column": (arrow(TABLE[NUMBERS]), {"groups": "ward"}),
    }
    for message, (X, options) in cases.items():
        with pytest.raises(demur.InputError, match=message):
            demur.estimate_noise(X, GIVEN, **options)
