"""Saved models predict from records as from a table, on several threads, and behind a web function."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import demur
from demur import InputError, NoiseAwareClassifier
from demur.cli import app
from demur.rules import AbstainBudget

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the table is small

RNG = np.random.default_rng(0)
ROWS = 240
TABLE = pd.DataFrame(
    {
        "size": RNG.normal(size=ROWS).round(2),
        "age": RNG.integers(18, 80, ROWS),
        "plan": RNG.choice(["free", "pro", "team"], ROWS),
        "joined": (pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(40, size=ROWS), "D")).astype(str),
    }
)
NUMBERS = TABLE[["size", "age"]]
LABELS = np.where(TABLE["size"] + (TABLE["plan"] == "pro") + RNG.normal(size=ROWS) / 2 > 0.8, "yes", "no")
RECORDS = TABLE.to_dict("records")[:30]
QUICK = {"noise": None, "random_state": 0, "n_jobs": 1}
TAGS = demur.Tags(pd.DataFrame({"big": TABLE["size"] > 0, "old": TABLE["age"] > 60}))
FITS = {
    "classifier": lambda: NoiseAwareClassifier(reject_cost=0.2, cv=2, **QUICK).fit(TABLE, LABELS),
    "tags": lambda: NoiseAwareClassifier(reject_cost=0.2, cv=2, **QUICK).fit(TABLE, TAGS),
    "reject svm": lambda: demur.RejectSVC(alpha=0.01, threshold=0.5).fit(NUMBERS, LABELS),
    "kernel svm": lambda: demur.NoiseAwareSVC(C=1, gamma=0.1, **QUICK).fit(NUMBERS, LABELS),
}


def trained(source, out, *options):
    command = ["train", str(source), "--label", "label", "--trust-labels", "--out", str(out), *options]
    result = CliRunner().invoke(app, command)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, fit in FITS.items():
        demur.save(fit(), folder / name)
    TABLE.assign(label=LABELS).to_csv(folder / "table.csv", index=False)
    trained(folder / "table.csv", folder / "command.demur")
    trained(folder / "table.csv", folder / "svm.demur", "--model", "reject-svm", "--reject-cost", "0.3")
    return folder


@pytest.fixture(scope="module", params=[*FITS, "command.demur", "svm.demur"])
def model(request, folder):
    return demur.load(folder / request.param)


def figures(model, X):
    if hasattr(model, "results"):
        return model.results(X).iloc[:, -1].to_numpy()
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


def as_table(model, records):
    return pd.DataFrame(records)[list(getattr(model, "feature_names_in_", TABLE))]


def test_records_give_what_their_table_gives(model):
    table = as_table(model, RECORDS)
    assert_array_equal(model.predict(RECORDS), model.predict(table))
    assert_allclose(figures(model, RECORDS), figures(model, table), atol=1e-12)
    assert_allclose(figures(model, RECORDS[3]), figures(model, table)[3:4], atol=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda record: dict(reversed(record.items())),
        lambda record: {**record, "note": {"from": ["a", "b"]}},
        lambda record: {name: str(value) for name, value in record.items()},
        lambda record: {name.upper(): value for name, value in record.items()},
    ],
    ids=["order", "extra field", "numbers as text", "case"],
)
def test_how_a_record_is_written_changes_nothing(model, change):
    expected = figures(model, RECORDS[:2])
    assert_allclose(figures(model, change(RECORDS[0])), expected[:1], atol=1e-12)
    assert_allclose(figures(model, [RECORDS[0], change(RECORDS[1])]), expected, atol=1e-12)


def test_a_null_is_a_gap(model):
    empty = dict.fromkeys(TABLE)
    if isinstance(model, demur.RejectSVC | demur.NoiseAwareSVC):
        with pytest.raises(InputError, match="NaN"):
            model.predict(empty)
    else:
        assert_allclose(figures(model, empty), figures(model, TABLE.reindex([0, -1]))[1:], atol=1e-12)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([RECORDS[0], {"agee": 30, "size": 1, "plan": "pro", "joined": None}], "position 1.*named 'age'.*'agee'"),
        ({}, "named 'size'.*has none"),
        (RECORDS[0] | {"size": "\ud800"}, "The field 'size'"),
        ([RECORDS[0], None], "position 1.*not a dict"),
        (TABLE.to_dict("list"), "several values.*a dict for each row"),
        (RECORDS[0] | {"size": TABLE["size"]}, "'size' holds several values"),
        (RECORDS[0] | {"size": {1, 2}}, "'size' holds several values"),
        (RECORDS[0] | {"size": "large"}, "'large'"),
    ],
)
def test_a_bad_record_is_refused(model, X, message):
    with pytest.raises(InputError, match=message):
        model.predict(X)


def test_nested_fields_and_vectors_are_named_as_in_a_file(tmp_path):
    records = [
        {"user": {"plan": plan}, "pulse": [size, age / 7], "label": label}
        for size, age, plan, label in zip(TABLE["size"], TABLE["age"], TABLE["plan"], LABELS, strict=True)
    ]
    pd.DataFrame(records).to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    trained(tmp_path / "rows.jsonl", tmp_path / "model.demur")
    model = demur.load(tmp_path / "model.demur")
    table = pd.DataFrame({"user.plan": TABLE["plan"], "pulse:0": TABLE["size"], "pulse:1": TABLE["age"] / 7})
    assert_array_equal(model.predict_proba(records), model.predict_proba(table))
    with pytest.raises(InputError, match="'pulse' has more numbers than in training"):
        model.predict(records[0] | {"pulse": [1, 2, 3]})


def test_a_model_without_names_refuses_records_and_one_fitted_on_records_takes_them():
    on_array = NoiseAwareClassifier(LogisticRegression(), **QUICK).fit(NUMBERS.to_numpy(), LABELS)
    with pytest.raises(InputError, match="columns without names"):
        on_array.predict(RECORDS[0])
    records = NUMBERS.to_dict("records")
    own = NoiseAwareClassifier(make_pipeline(DictVectorizer(), LogisticRegression()), **QUICK).fit(records, LABELS)
    assert_allclose(own.predict_proba(records[5]), own.predict_proba(records)[5:6])


def test_a_few_rows_of_numbers_get_what_they_get_among_many():
    table = pd.concat([NUMBERS] * 3).astype(float).mask(lambda cells: cells > 75, np.inf)
    model = NoiseAwareClassifier(cv=2, **QUICK).fit(NUMBERS, LABELS)
    assert_allclose(model.predict_proba(table[:100]), model.predict_proba(table)[:100], atol=1e-12)


def test_the_rule_of_a_model_from_the_command_can_be_changed(folder):
    model = demur.load(folder / "command.demur")
    assert not demur.abstained(model, RECORDS).any()
    assert model.set_params(reject_cost=None, rule=AbstainBudget(0.5)) is model
    assert 0.3 < model.decision_.abstention_rate <= 0.5
    assert demur.abstained(model, RECORDS).any()
    with pytest.raises(InputError, match="not 'noise'"):
        model.set_params(noise="estimate")
    with pytest.raises(InputError, match=r"not 'reject_cost'.*train it again"):
        demur.load(folder / "svm.demur").set_params(reject_cost=0.1)


@pytest.mark.parametrize("name", ["classifier", "command.demur"])
def test_threads_that_share_a_fresh_model_get_what_one_gets(folder, name):
    expected = demur.load(folder / name).predict_proba(RECORDS)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(demur.load(folder / name).predict_proba, RECORDS))
    assert_allclose(np.vstack(found), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["command.demur", "svm.demur"])
def test_the_web_example_answers_records_and_explains_a_refusal(folder, name):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "serving.py"))
    client = example["make_app"](folder / name).test_client()
    answers = client.post("/predict", json=RECORDS).get_json()
    assert [answer["abstained"] for answer in answers] == demur.abstained(
        demur.load(folder / name), TABLE[:30]
    ).tolist()
    assert client.post("/predict", json=RECORDS[0]).get_json() == [pytest.approx(answers[0])]
    for bad in ({"size": 1}, [], "size", [1, 2], RECORDS[0] | {"age": "old"}):
        refusal = client.post("/predict", json=bad)
        assert refusal.status_code == 400
        assert "age" in refusal.get_json()["error"]
