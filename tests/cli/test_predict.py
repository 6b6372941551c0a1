import numpy as np
import pandas as pd
import pytest
from cli.commands import in_a_new_process, read, refused, run, table

import demur
from demur.classifiers.table_model import prediction_rows


def rows(count, seed):
    frame = table(count, seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((20 * frame["x"]).round(), "D")
    return frame[["id", "x", "label"]].assign(
        day=days.dt.strftime("%Y-%m-%d"),
        code=np.resize(["007", "12", "12"], count),
        mass=np.resize(["5 kg", "7 kg"], count),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    rows(600, 0).to_csv(folder / "t.csv", index=False)
    run("train", folder / "t.csv", "--label", "label", "--out", folder / "m", "--reject-cost", 0.1, "--jobs", 1)
    return folder / "m"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(model, frame, *options):
    frame.to_csv("new.csv", index=False)
    run("predict", model, "new.csv", "--out", "p.csv", *options)
    return read("p.csv")


def test_columns_go_by_name_and_chunks_change_nothing(model, monkeypatch):
    new = rows(250, 1)
    whole = predicted(model, new)
    assert list(whole) == ["row", "prediction", "abstained", "probability_fine", "probability_schön"]
    assert whole["row"].tolist() == [str(row) for row in range(1, 251)]
    monkeypatch.setattr("demur.classifiers.table_model.ROWS_AT_ONCE", 100)
    shuffled = new.drop(columns=["id", "label"]).iloc[:, ::-1].rename(columns=str.upper).assign(extra="?!")
    assert predicted(model, shuffled).equals(whole)
    in_python = demur.load(model).predict_proba(new)
    assert whole.iloc[:, 3:].to_numpy(float) == pytest.approx(in_python, abs=1e-6)


def test_predicting_loads_nothing_for_pages(model):
    rows(3, 1).to_csv("new.csv", index=False)
    shown, loaded = in_a_new_process("predict", model, "new.csv", "--out", "p.csv")
    assert "Wrote 3 rows" in shown
    assert "pandas" in loaded
    assert not loaded & {"matplotlib", "jinja2", "dask"}


def test_unseen_categories_gaps_and_kept_columns(model):
    new = rows(4, 1).assign(id=["001", "=1+1", "", "4"], code=["new", "", "12", "007"], day="")
    result = predicted(model, new, "--keep", "ID", "--keep", "code")
    assert result["id"].tolist() == ["001", "'=1+1", "", "4"]
    assert result["code"].tolist() == new["code"].tolist()
    assert result.iloc[:, 3:5].to_numpy(float).sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_categories_match_in_any_spelling_and_unseen_ones_are_counted():
    frame = table(400, 0)
    frame = frame[["label"]].assign(shade=np.where(frame["x"] > frame["x"].median(), "Dark Red", "blue"), x=frame["x"])
    frame.to_csv("t.csv", index=False)
    run("train", "t.csv", "--label", "label", "--out", "m", "--jobs", 1)
    assert predicted("m", frame).equals(predicted("m", frame.assign(shade=frame["shade"].str.upper() + " ")))
    frame.assign(shade=["mauve"] * 3 + ["blue"] * 397).to_csv("new.csv", index=False)
    assert "3 in 'shade'" in run("predict", "m", "new.csv", "--out", "p.csv", "--json").stdout


def test_an_empty_chunk_has_the_same_columns(model):
    loaded, new = demur.load(model), rows(3, 1)
    assert list(prediction_rows(loaded, new[:0])) == list(prediction_rows(loaded, new))


@pytest.mark.parametrize(
    "change, options, words",
    [
        (lambda new: new.drop(columns=["x", "day"]), (), "no column 'x', 'day'"),
        (lambda new: new.assign(mass="5 lb"), (), "was in kg"),
        (lambda new: new.assign(x=[*new["x"][:-1], "tall"]), (), "row 250"),
        (lambda new: new, ("--out", "new.csv"), "overwrite"),
        (lambda new: new, ("--out", "p.xls"), "cannot write"),
        (lambda new: new.assign(row=1), ("--keep", "row"), "already"),
    ],
)
def test_a_refusal_leaves_the_earlier_output(model, change, options, words, monkeypatch):
    monkeypatch.setattr("demur.classifiers.table_model.ROWS_AT_ONCE", 100)
    predicted(model, rows(3, 1))
    change(rows(250, 1)).to_csv("new.csv", index=False)
    out = () if "--out" in options else ("--out", "p.csv")
    assert words in refused("predict", model, "new.csv", *out, *options)


def test_models_saved_from_python():
    frame = table(300)
    with pytest.warns(demur.DemurWarning, match="looks like an ID"):
        blend = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(frame[["id", "x"]], frame["label"])
    demur.save(blend, "m")
    assert predicted("m", frame[["x"]])["prediction"].tolist() == blend.predict(frame[["id", "x"]]).tolist()

    svm = demur.RejectSVC(alpha=0.05, threshold=0.5).fit(frame[["x", "p"]], frame["label"])
    demur.save(svm, "m")
    scores = predicted("m", frame[["p", "x"]])["score_schön"].to_numpy(float)
    assert scores == pytest.approx(svm.decision_function(frame[["x", "p"]]), abs=1e-6)
    frame.assign(x=frame["x"].mask(frame.index == 6)).to_csv("new.csv", index=False)
    assert "'x', row 7" in refused("predict", "m", "new.csv", "--out", "p.csv")

    demur.save(svm.fit(frame[["x"]].to_numpy(), frame["label"]), "m")
    assert "without names" in refused("predict", "m", "new.csv", "--out", "p.csv")
    demur.save(demur.NoiseModel.from_flip_rates([0.1, 0.2]), "m")
    assert "not a fitted model" in refused("predict", "m", "new.csv", "--out", "p.csv")
