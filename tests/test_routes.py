"""The same answers give the same figures, labels and model, by whichever route they come."""

import copy
import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import logged, read, run, summary

import demur
from demur.review_page.desk import Desk
from demur.review_page.routes import application
from demur.review_page.tabs import OpenTabs, Refitter
from demur.workspace.folder import AuditFolder

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

FOLDER = Path("t-audit")
LOOKS = 60


def by_a_rule(rows, seed):
    """The labeller takes every "cat" with a high `z` for a "dog"."""
    rng = np.random.default_rng(seed)
    is_dog = rng.random(rows) < 0.4
    X = pd.DataFrame({"x": rng.normal(size=rows) + 5 * is_dog, "z": rng.normal(size=rows)}).round(4)
    return X, np.where(is_dog | (X["z"] > 0.3), "dog", "cat"), np.where(is_dog, "dog", "cat")


X, GIVEN, TRUE = by_a_rule(300, seed=0)
NEW, _, NEW_TRUE = by_a_rule(200, seed=1)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited")
    with chdir(home), pytest.MonkeyPatch.context() as patch:
        patch.setattr("demur.report.pages.audit.folder_page", lambda *_: "")
        X.assign(y=GIVEN).to_csv("t.csv", index=False)
        run("audit", "t.csv", "--label", "y", "--check", LOOKS, "--jobs", 1)
    return home


@pytest.fixture
def fresh(audited, tmp_path, monkeypatch):
    """Moves to a new copy of the audit."""
    for page in "audit.folder_page", "evaluation.training_file_page", "evaluation.evaluation_file_page":
        monkeypatch.setattr(f"demur.report.pages.{page}", lambda *_, **__: "")
    return lambda name: monkeypatch.chdir(shutil.copytree(audited, tmp_path / name))


def answer_for(rows):
    """Every one is right, but that the third row is of no class and the fourth cannot be told."""
    answers = TRUE[rows].astype(object)
    answers[2:4] = "other", "?"
    return pd.Series(answers, index=rows)


def in_the_sheet(rows):
    lines = read(FOLDER / "check.csv")
    answers = (lines["row"].astype(int) - 1).map(answer_for(rows))
    lines.assign(true_label=answers).to_csv(FOLDER / "check.csv", index=False)


def in_label_studio(rows):
    run("verify", FOLDER, "--tasks", "tasks.json")
    tasks = {task["data"]["text"]: task for task in json.loads(Path("tasks.json").read_text())}
    done = []
    for row, answer in answer_for(rows).items():
        result = [{"from_name": "true_label", "to_name": "text", "type": "choices", "value": {"choices": [answer]}}]
        annotation = {"id": row, "completed_by": 1, "result": result}
        done.append(tasks[f"x: {X['x'][row]}\nz: {X['z'][row]}"] | {"id": row, "annotations": [annotation]})
    Path("export.json").write_text(json.dumps(done))
    run("verify", FOLDER, "--answers", "export.json")


def in_python(rows):
    demur.open_audit(FOLDER).answer(rows, answer_for(rows), checker="ana")


def on_the_page(rows):
    desk = Desk(AuditFolder.open(FOLDER), budget=None)
    tabs = OpenTabs()
    client = application(desk, tabs, Refitter(desk, tabs), who="ana", next_command="").test_client()
    for row, answer in answer_for(rows).items():
        call = {"position": row, "look": 0, "final": False, "answer": answer, "who": "", "lead": "", "note": ""}
        assert client.post("/api/answer", json=call).status_code == 200


def figures(found):
    return [found.wrong_share, *found.wrong_share_interval, *found.flip_rates, *found.flip_rates_interval.ravel()]


def of_estimate(found):
    return figures(found), ["other" if pd.isna(label) else label for label in found.suggested_labels]


def of_folder():
    """What `apply` writes first, so that it is the one to find any answers in the sheet."""
    run("apply", FOLDER, "--out", "new.csv")
    run("verify", FOLDER)
    result = summary()
    rates = result["flip_rates"].values()
    ends = [rate[end] for rate in rates for end in ("low", "high")]
    written = read("new.csv")["y"].tolist()
    assert pd.read_csv(FOLDER / "rows.csv").sort_values("row")["suggested_label"].tolist() == written
    return [*result["wrong_share"].values(), *(rate["value"] for rate in rates), *ends], written


def assert_same(results):
    first, labels = next(iter(results.values()))
    for name, (own, own_labels) in results.items():
        assert own == pytest.approx(first, abs=1e-6), name
        assert own_labels == labels, name
    assert np.mean(labels != TRUE) < np.mean(GIVEN != TRUE) / 3


def predictions(noise):
    model = demur.NoiseAwareClassifier(noise=noise, random_state=0, n_jobs=1).fit(X, GIVEN)
    return model.predict_proba(NEW)


def trained():
    run("train", "t.csv", "--label", "y", "--audit", FOLDER, "--out", "model.demur", "--jobs", 1)
    return demur.load("model.demur").estimator.predict_proba(NEW)


def test_a_plans_rows(fresh):
    plan = demur.estimate_noise(X, GIVEN, random_state=0, n_jobs=1).plan_check(LOOKS, random_state=0)
    checked = plan.resolve(answer_for(plan.rows))
    results = {"plan": of_estimate(checked)}
    for route in in_the_sheet, in_label_studio, in_python:
        fresh(route.__name__)
        route(plan.rows)
        results[route.__name__] = of_folder()
    results["open_audit"] = of_estimate(demur.open_audit(FOLDER).estimate)
    assert_same(results)

    fresh("unread")
    in_the_sheet(demur.open_audit(FOLDER).waiting)
    by_command = trained()
    np.testing.assert_allclose(by_command, predictions(checked), atol=1e-6)
    assert np.mean((by_command[:, 1] > 0.5) != (NEW_TRUE == "dog")) < 0.05


def test_a_reviews_rows(fresh):
    """The folder's plan is left open, and its first round is the one that a review of the same table draws."""
    review = demur.Review(X, GIVEN, random_state=0, n_jobs=1)
    rows = review.ask(LOOKS)
    review.answer(rows, answer_for(rows))
    results = {"review": of_estimate(review.estimate)}

    for route in in_the_sheet, in_label_studio, in_python, on_the_page:
        fresh(route.__name__)
        assert demur.open_audit(FOLDER).ask(LOOKS).tolist() == rows.tolist()
        run("verify", FOLDER, "--next", LOOKS - np.isin(rows, read(FOLDER / "check.csv")["row"].astype(int) - 1).sum())
        route(rows)
        results[route.__name__] = of_folder()
    assert_same(results)
    np.testing.assert_allclose(trained(), predictions(review), atol=1e-6)


def test_a_teams_slips_and_second_looks(fresh):
    def said(rows, checker):
        slips = (rows + len(checker)) % 7 == 0
        return np.where(slips ^ (TRUE[rows] == "dog"), "dog", "cat")

    def rounds(review):
        for _ in range(3):
            asked = {checker: review.ask(20, checker=checker) for checker in team}
            for checker, rows in asked.items():
                review.answer(rows, said(rows, checker), checker=checker)

    team = ["ana", "boris"]
    review = demur.Review(X, GIVEN, random_state=0, n_jobs=1)
    rounds(review)
    assert review.answers["disputed"].any()
    assert review.answers["row"].duplicated().any()
    results = {"review": of_estimate(review.estimate)}

    fresh("python")
    rounds(demur.open_audit(FOLDER))
    results["python"] = of_folder()

    fresh("sheets")
    for _ in range(3):
        run("verify", FOLDER, "--next", 40, *(f"--checker={checker}" for checker in team))
        for checker in team:
            lines = read(FOLDER / f"check-{checker}.csv")
            answers = said(lines["row"].to_numpy(int) - 1, checker)
            lines.assign(true_label=answers).to_csv(FOLDER / f"check-{checker}.csv", index=False)
    results["sheets"] = of_folder()
    assert_same(results)
    np.testing.assert_allclose(pd.read_csv(FOLDER / "checkers.csv", index_col=0), review.checkers, atol=1e-4)


def test_evaluate_sees_the_answers_in_a_sheet_that_was_not_read(fresh):
    fresh("unread")
    in_the_sheet(demur.open_audit(FOLDER).waiting)
    X.assign(y=GIVEN, guess=TRUE).to_csv("p.csv", index=False)
    options = ("--label", "y", "--prediction", "guess", "--audit", FOLDER, "--json")
    assert json.loads(run("evaluate", "p.csv", *options).stdout)["basis"] == "spot-check"


def test_a_folders_review_can_be_saved_and_copied_and_the_copy_leaves_the_folder_alone(fresh):
    fresh("saved")
    in_the_sheet(demur.open_audit(FOLDER).waiting)
    review = demur.open_audit(FOLDER)
    demur.save(review, "review.demur")
    before = logged()
    for other in demur.load("review.demur"), copy.deepcopy(review):
        assert figures(other.estimate) == pytest.approx(figures(review.estimate))
        other.answer(other.ask(1), ["cat"])
    assert logged() == before
    with pytest.raises(demur.InputError, match="cow"):
        review.answer([0], ["cow"])
