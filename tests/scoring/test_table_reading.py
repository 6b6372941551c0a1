import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import demur
from demur import DemurWarning, InputError, NoiseAwareClassifier
from demur._core.cells.parsing import mark_typed, read_frame, read_like
from demur.classifiers.table_model import TableModel
from demur.scoring import columns
from demur.scoring.table_reading import training_table

ROWS = 150
RNG = np.random.default_rng(0)
TYPED = pd.DataFrame(
    {
        "mass": RNG.uniform(500, 3_000, ROWS).round(2),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 300, ROWS), "D"),
        "colour": RNG.choice(["red", "blue"], ROWS),
    }
)
Y = TYPED["mass"] + RNG.normal(0, 400, ROWS) > 2_000
WRITTEN = TYPED.assign(
    mass=[f"{mass:_.2f} kg".replace(".", ",").replace("_", ".") for mass in TYPED["mass"]],
    day=TYPED["day"].dt.strftime("%d/%m/%Y"),
)


def fit(X, y=Y, **options):
    return NoiseAwareClassifier(noise=None, cv=2, random_state=0, n_jobs=1, **options).fit(X, y)


@pytest.fixture(scope="module")
def on_types():
    return fit(TYPED)


@pytest.fixture(scope="module")
def on_strings(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.demur"
    demur.save(fit(WRITTEN), path)
    return demur.load(path)


def test_strings_give_the_model_and_the_predictions_that_types_do(on_types, on_strings):
    expected = on_types.predict_proba(TYPED)
    np.testing.assert_allclose(on_types.predict_proba(TYPED.astype(str)), expected)
    np.testing.assert_allclose(on_strings.predict_proba(WRITTEN), expected)
    np.testing.assert_allclose(on_strings.predict_proba(TYPED), expected)


def test_the_decimal_mark_and_the_order_of_dates_are_remembered(on_types, on_strings):
    written = pd.DataFrame({"mass": ["2.500 kg"], "day": ["01/09/2020"], "colour": ["red"]})
    expected = on_types.predict_proba(written.assign(mass=2_500, day=pd.Timestamp("2020-09-01")))
    np.testing.assert_allclose(on_strings.predict_proba(written), expected)
    np.testing.assert_allclose(TableModel.of(on_strings).predict_proba(written), expected)
    with pytest.raises(InputError, match="day or the month"):
        on_types.predict(written.assign(mass=2_500))


@pytest.mark.parametrize("cell", ["heavy", "5 lb"])
def test_a_word_or_another_unit_among_numbers_is_refused(on_strings, cell):
    new = WRITTEN.set_axis(WRITTEN.index[::-1])
    new.iloc[7, 0] = cell
    with pytest.raises(InputError, match=f"'mass', position 7 holds '{cell}'"):
        on_strings.predict(new)


def test_mostly_unseen_categories_are_warned_of(on_types):
    with pytest.warns(DemurWarning, match="'colour'.*'rot'") as caught:
        on_types.predict(TYPED.replace({"red": "rot", "blue": "rot"}))
    assert [one.message.code for one in caught] == ["unseen_categories"]
    on_types.predict(TYPED.assign(colour=["green", *TYPED["colour"][1:]]))


def test_new_values_are_no_surprise_where_training_had_many():
    model = fit(TYPED.assign(colour=[f"name{number}" for number in RNG.integers(0, ROWS, ROWS)]))
    assert len(model.predict(TYPED)) == ROWS


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ([*map(str, range(40)), "many"], "mixed_column"),
        (["01/02/2020", "03/04/2020"], "mixed_column"),
        (["1,234", "2,345"], "mixed_column"),
        (["007", "12"], "mixed_column"),
    ],
)
def test_what_cannot_be_read_safely_stays_as_it_is_with_a_notice(cells, code):
    frame, readings, notices = read_frame(pd.DataFrame({"a": cells}))
    assert frame["a"].tolist() == cells
    assert readings == {}
    assert [notice.code for notice in notices] == [code]


def test_categoricals_and_frames_that_were_read_already_are_not_parsed():
    digits = pd.DataFrame({"a": ["1", "2"], "b": [[1.0, 2.0], [3.0, 4.0]]})
    assert list(training_table(digits)[1]) == ["a"]
    assert training_table(digits.astype({"a": "category"}))[1] == {}
    assert training_table(mark_typed(digits)[["a", "b"]].iloc[:2])[1] == {}


def test_a_users_estimator_gets_the_strings():
    model = fit(
        WRITTEN[["mass"]], estimator=make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    )
    assert model.scorer_.models[0][0].categories_[0][0].endswith(" kg")


def test_a_partition_is_read_like_the_sample_whatever_it_holds():
    _, readings, _ = read_frame(WRITTEN)
    part = read_like(pd.DataFrame({"mass": ["2.500 kg", "heavy"], "day": ["01/09/2020", None]}), readings, strict=False)
    np.testing.assert_array_equal(part["mass"], [2_500, np.nan])
    assert part["day"][0] == pd.Timestamp("2020-09-01")


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_strings_on_dask_are_numbers_and_dates_too():
    table = dd.from_pandas(WRITTEN.assign(y=TYPED["mass"] > 2_000).iloc[:, [0, 3]], npartitions=3)
    found = demur.estimate_noise(table, "y", random_state=0, n_jobs=1)
    assert "column_decides_label" in [notice.code for notice in found.warnings]
    assert found.measured.all()


def test_the_end_of_a_long_text_is_read():
    endings = np.where(Y, "refund please", "thank you")
    texts = [f"{'-' * 10 + ' ' * 11_000} note {number} {ending}" for number, ending in enumerate(endings)]
    texts = [f"Ticket number {number} follows {text}" for number, text in enumerate(texts)]
    assert (fit(texts).predict(texts) == Y).mean() > 0.95


def test_a_text_past_the_limit_is_reported():
    texts = [f"a short text, number {number}" for number in range(30)]
    assert training_table(texts)[2] == []
    assert [notice.code for notice in training_table([*texts, "a " * columns.LONGEST_TEXT])[2]] == ["text_cut"]


def test_terms_are_counted_alike_in_batches(monkeypatch):
    texts = [["a", "b", "a"], [], ["b", "c"], ["a"]]
    monkeypatch.setattr(columns, "_TERMS_PER_BATCH", 1)
    assert columns._count(texts, {"a": 0, "b": 1}).toarray().tolist() == [[2, 1], [0, 0], [0, 1], [1, 0]]


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.parametrize("cells", [np.arange(ROWS) < 2, RNG.random(ROWS) * 1e-40, np.ones(ROWS)])
def test_a_table_that_trees_cannot_split_gives_a_model_that_saves(cells, tmp_path):
    X = pd.DataFrame({"a": cells})
    model = fit(X)
    demur.save(model, tmp_path / "model.demur")
    np.testing.assert_allclose(demur.load(tmp_path / "model.demur").predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2),
        GridSearchCV(make_pipeline(SVC()), [{"svc": [SVC(decision_function_shape="ovo")]}], cv=2),
    ],
)
def test_a_search_cannot_bring_back_a_column_for_each_pair(search):
    y = np.arange(ROWS) % 3
    X = pa.table({"a": 6 * y + RNG.normal(size=ROWS)})
    scores = fit(X, y, estimator=search).scorer_.scores(X)
    assert (scores.argmax(axis=1) == y).mean() > 0.95
