import json
from pathlib import Path

import numpy as np
import pytest
from cli.commands import SCORED, read, refused, run, summary, table
from report.cases import Parsed

import demur
from demur._core.text import percent
from demur.report import training_page

EVALUATE = ("evaluate", "t.csv", "--label", "label", "--prediction", "guess", "--score", "p", "--positive", "schön")


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(600).assign(guess=lambda rows: np.where(rows["x"] > 1.2, "schön", "fine"))
    frame = frame.assign(id="=" + frame["id"])
    frame.drop(columns="truth").to_csv("t.csv", index=False)
    return frame


def page(path):
    return Parsed(Path(path).read_text(encoding="utf-8"))


def test_audit_and_verify_keep_the_page_in_step_with_the_folder(data):
    assert "report.html" in run("audit", "t.csv", *SCORED).stdout
    before, worst = page("t-audit/report.html"), read("t-audit/rows.csv")["row"][0]
    assert summary()["headline"] in before["header"]
    assert "demur verify ." in before["header"]
    assert before["suspects"].split("Row ")[1].startswith(f"{worst} ")
    assert f"=item-0-{worst}" in before["suspects"]
    assert "'=" not in before["suspects"]

    check = read("t-audit/check.csv")
    check.assign(true_label=data["truth"].to_numpy()[check["row"].astype(int) - 1]).to_csv(
        "t-audit/check.csv", index=False
    )
    Path("t-audit/report.html").write_text("my notes")
    run("verify", "t-audit")
    after = page("t-audit/report.html")["header"]
    assert summary()["headline"] in after
    assert "Spot-checked" in after
    assert "rows.csv" in after
    assert Path("t-audit/report-kept-1.html").read_text() == "my notes"


def test_evaluate_writes_a_page_and_says_where():
    result = run(*EVALUATE, "--estimate-from", "scores", "--show", "id", "--json")
    shown = page("t-evaluation.html")
    assert "t-evaluation.html" in result.stderr
    assert "=item-0-" in shown["suspects"]
    assert percent(json.loads(result.stdout)["accuracy"]["value"]) in shown["header"]


def test_a_bad_place_for_the_page_is_refused_unless_it_is_only_the_default():
    assert "would overwrite t.csv" in refused(*EVALUATE, "--report", "t.csv")
    assert "is a folder" in refused(*EVALUATE, "--report", ".")
    Path("t-evaluation.html").mkdir()
    assert "No report was written" in run(*EVALUATE, "--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3").stderr


@pytest.mark.parametrize(
    ("options", "path"), [((), "out/m-report.html"), (("--model", "reject-svm", "--report", "a/b.html"), "a/b.html")]
)
def test_train_writes_a_page_with_the_figures_that_it_prints(options, path):
    ignored = [word for name in ("id", "p", "guess") for word in ("--ignore", name)]
    arguments = ("--label", "label", "--out", "out/m.demur", "--reject-cost", 0.2, "--jobs", 1, *ignored, *options)
    printed, shown = json.loads(run("train", "t.csv", *arguments, "--json").stdout), page(path)
    assert percent(1 - printed["error"]["value"]) in shown["header"]
    assert printed["rule"]["statement"] in shown["rule"]
    assert "Uncorrected, area" in shown["curves"] and "Corrected, area" not in shown["curves"]
    assert "Row " in shown["suspects"] and "=item-0-" not in shown["suspects"]


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_under_overlap_the_command_and_the_library_show_the_same_doubt(data):
    clean = data.assign(x=(data["x"] - 3.6 * (data["truth"] == "schön")).round(3))[["x", "truth"]]
    clean.to_csv("t.csv", index=False)
    printed = json.loads(run("train", "t.csv", "--label", "truth", "--out", "m.demur", "--jobs", 1, "--json").stdout)
    model = demur.NoiseAwareClassifier(random_state=0, n_jobs=1).fit(clean[["x"]], clean["truth"])

    error = printed["error"]
    assert error["value"] == pytest.approx(error["uncorrected"])  # the labels are clean, so this is the true error
    doubt = f"its accuracy is anything from {percent(1 - error['high'])} to {percent(1 - error['low'])}"
    for shown in page("m-report.html"), Parsed(training_page(model)):
        assert doubt in shown["header"]
        assert f"Matches labels {percent(1 - error['value'])}" in shown["header"]
