"""Input that can be read in two ways gets the right reading, or a refusal that names the way out."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import read, refused, run
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import demur
from demur.cli.inputs.table import read_labelled
from demur.cli.options import FileOptions, Roles

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")
ROWS = 300


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled(file, **roles):
    return read_labelled([Path(file)], Roles(**roles), FileOptions(), not_for_votes={})


def saved_votes(index):
    """Unanimous votes as they come back from a file, and a table whose segment is each item's class."""
    true = np.random.default_rng(0).choice(["cat", "dog"], ROWS, p=[0.7, 0.3])
    demur.save(demur.combine_votes(pd.DataFrame(dict.fromkeys("abc", true), index=index)), "votes.demur")
    return demur.load("votes.demur"), pd.DataFrame({"segment": true, "size": np.arange(ROWS) % 7}, index=index)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(ROWS),
        pd.Index(np.random.default_rng(0).permutation(ROWS)),
        pd.Index([f"item {row}" for row in range(ROWS)]),
        pd.MultiIndex.from_product([range(ROWS // 2), ["p", "q"]]),
    ],
    ids=["counting", "shuffled", "names", "levels"],
)
def test_saved_votes_find_their_items_in_a_sorted_table(index):
    combined, X = saved_votes(index)
    demur.save(combined, "again.demur")
    review = demur.Review(X.sort_values("size"), demur.load("again.demur"), by="segment")
    segments = review._brief.segments
    assert segments.names[segments.codes].tolist() == review.labels.tolist() == X["segment"].tolist()


def test_saved_votes_refuse_a_table_of_other_items():
    combined, X = saved_votes(pd.Index([f"item {row}" for row in range(ROWS)]))
    with pytest.raises(demur.InputError, match="cannot be matched"):
        demur.Review(X.rename(index=str.upper), combined)


@pytest.mark.parametrize("cells", [("status", "approved", "rejected"), ("cancelled", "no", "yes")])
def test_a_status_that_may_describe_the_items_costs_no_label_unasked(cells):
    name, *words = cells
    loans = pd.DataFrame({"size": range(60), "annotator": "Ann", "label": ["low", "high"] * 30})
    loans[name] = np.resize([words[0], *words], 60)
    loans.to_csv("t.csv", index=False)
    assert f"--keep {name} or --ignore {name}" in refused("audit", "t.csv", "--label", "label")
    for option in "keep", "ignore":
        data = labelled("t.csv", label="label", **{option: [name]})
        assert (data.y.tolist(), name in data.features) == (loans["label"].tolist(), option == "keep")


def test_a_status_that_is_named_for_the_answers_withdraws_them():
    status = np.resize(["approved", "approved", "rejected"], 60)
    lines = pd.DataFrame({"size": range(60), "annotator": "Ann", "label": ["low", "high"] * 30})
    lines.assign(answer_status=status).to_csv("t.csv", index=False)
    assert pd.isna(labelled("t.csv", label="label").y).tolist() == (status == "rejected").tolist()


def nested_records(counts, statuses):
    records = [
        {
            "id": f"r{row}",
            "status": status,
            "_server_id": f"s{row}",
            "metadata": {"size": row % 7},
            "responses": {"pet": [{"value": ["cat", "dog"][row % 2], "user_id": f"u{user}"} for user in range(count)]},
        }
        for row, (count, status) in enumerate(zip(counts, statuses, strict=True))
    ]
    Path("records.json").write_text(json.dumps(records))
    return labelled("records.json", label="responses.pet")


def test_the_answer_of_a_record_that_argilla_left_pending_is_a_draft():
    statuses = np.resize(["completed", "completed", "pending"], 60)
    assert pd.isna(nested_records([1] * 60, statuses).y).tolist() == (statuses == "pending").tolist()


def test_a_pending_record_may_lack_responses_but_is_refused_if_it_has_enough():
    statuses = ["completed"] * 50 + ["pending"] * 10
    assert len(nested_records([3] * 50 + [2] * 10, statuses).votes.items) == 60
    with pytest.raises(demur.InputError, match="flatten=True"):
        nested_records([3] * 60, statuses)


@pytest.mark.parametrize("grades", [[-1, 0, 1], [-1, 0, 1, 2], ["Score: -1", "0", "**1**", "2"]])
def test_minus_one_is_the_lowest_grade_of_a_short_scale(grades):
    y = grades * 15
    review = demur.Review(None, y, ordered=True, goal="measure", checkers_right=True)
    rows = review.ask(len(y))
    review.answer(rows, np.array(y)[rows])
    assert review.mean()["value"].item() == pytest.approx((len(grades) - 3) / 2)

    pd.DataFrame({"grade": y}).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--label", "grade", "--ordered", "--goal", "measure", "--out", "a")
    assert demur.open_audit("a").grades.tolist() == [str(grade - 1) for grade in range(len(grades))]


def test_minus_one_is_in_doubt_below_a_longer_scale_and_no_grade_below_a_long_one():
    with pytest.raises(demur.InputError, match="lowest grade"):
        demur.Review(None, [-1, 0, 1, 2, 3] * 15, ordered=True)
    for scale in [1, 2, 3], list(range(11)):
        assert demur.Review(None, [-1, *scale] * 15, ordered=True).grades.tolist() == scale


@pytest.mark.parametrize("source", ["nothing", "features", "scores"])
def test_a_batch_with_one_verdict_gets_its_true_rate(source):
    x = np.random.default_rng(0).normal(size=1000)
    true = np.where(x > -1, "pass", "fail")
    review = demur.Review(
        x[:, None] if source == "features" else None,
        ["pass"] * len(x),
        classes=["pass", "fail"],
        scores=x if source == "scores" else None,
        goal="measure",
        checkers_right=True,
        random_state=0,
    )
    rows = review.ask(150)
    review.answer(rows, true[rows])
    _, low, high = review.shares().loc["pass"]
    assert high - 0.15 < low < np.mean(true == "pass") < high


def test_the_command_measures_one_verdict_once_the_classes_are_named():
    true = np.random.default_rng(0).choice(["pass", "fail"], 1000, p=[0.85, 0.15])
    human = np.where(np.arange(1000) % 5 == 0, true, "")
    pd.DataFrame({"verdict": "pass", "human": human}).to_csv("t.csv", index=False)
    options = ["audit", "t.csv", "--label", "verdict", "--true-labels", "human", "--goal", "measure", "--out", "a"]
    assert "--classes" in refused(*options)
    run(*options, "--classes", "pass,fail")
    _, low, high = demur.open_audit("a").shares().loc["pass"]
    assert high - 0.15 < low < np.mean(true == "pass") < high
    assert len(read("a/rows.csv")) == 1000


def trial():
    """The dose decides the outcome, and so looks like a copy of the label."""
    rng = np.random.default_rng(0)
    dose = rng.choice([5, 10, 20], ROWS)
    return pd.DataFrame({"dose": dose, "age": rng.normal(size=ROWS)}), np.where(dose == 10, "well", "ill")


@pytest.mark.parametrize("learner", [None, LogisticRegression()], ids=["default", "own"])
def test_a_column_that_is_kept_is_learned_from(learner):
    X, y = trial()
    y = np.where(X["dose"] > 5, "well", "ill") if learner else y
    found = demur.estimate_noise(X, y, scorer=learner, cv=2, random_state=0)
    assert found.disagreement > 0.2
    assert any("demur_keep" in notice.message for notice in found.warnings)
    X.attrs["demur_keep"] = ["dose"]
    assert demur.estimate_noise(X, y, scorer=learner, cv=2, random_state=0).disagreement == 0
    assert demur.NoiseAwareClassifier(learner, cv=2, random_state=0).fit(X, y).predict(X).tolist() == y.tolist()


def test_a_column_that_matches_a_tag_can_be_kept():
    tags = pd.DataFrame(np.random.default_rng(0).random((ROWS, 2)) < 0.4, columns=["red", "big"])
    X = pd.DataFrame({"is_red": tags["red"].astype(int), "size": np.arange(ROWS) % 7})
    for kept, is_learned in ([], False), ("is_red", True), ({"is_red"}, True):
        X.attrs["demur_keep"] = kept
        model = demur.NoiseAwareClassifier(noise=None, cv=2, random_state=0).fit(X, demur.Tags(tags))
        assert (model.predict(X)[:, model.classes_.tolist().index("red")] == tags["red"]).all() == is_learned


def test_the_commands_keep_a_column_and_the_folder_remembers():
    X, y = trial()
    X.assign(label=y).to_csv("t.csv", index=False)
    options = ["t.csv", "--label", "label", "--keep", "Dose"]
    assert "left out" not in run("audit", *options, "--out", "a").output
    assert demur.open_audit("a").estimate._features.encoded.design.shape[1] > 1
    run("train", *options, "--trust-labels", "--out", "m.demur")
    assert demur.load("m.demur").predict(X).tolist() == y.tolist()
    assert "--keep is for features" in refused("audit", *options, "--ignore", "dose")


def test_splits_that_leak_give_way_to_the_default_folds():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(ROWS, 2)), rng.random(ROWS) < 0.3
    options = {"scorer": LogisticRegression(), "groups": np.arange(ROWS) % 30, "random_state": 0}
    found = demur.estimate_noise(X, y, cv=list(KFold(2).split(X)), **options)
    assert "folds_leak" in [notice.code for notice in found.warnings]
    np.testing.assert_array_equal(found.scores, demur.estimate_noise(X, y, **options).scores)


def test_shares_from_labels_alone_also_give_the_figure_for_an_outcome_left_to_chance():
    rng = np.random.default_rng(0)

    def cases(at_risk):
        is_at_risk = rng.random(3000) < at_risk
        return rng.normal(size=(3000, 1)) + 5 * is_at_risk[:, None], rng.random(3000) < np.where(is_at_risk, 0.8, 0.2)

    model = demur.NoiseAwareClassifier(LogisticRegression(), random_state=0).fit(*cases(0.3))
    X, outcome = cases(0.05)
    stated = model.estimate_shares(X).footing.partition("the share of True is about ")[2].partition("%")[0]
    assert float(stated) / 100 == pytest.approx(outcome.mean(), abs=0.03)
