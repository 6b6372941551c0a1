"""`--goal measure`, from a judge's verdicts to true shares, a ranking and a gate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import codes, read, refused, run, summary

import demur
from demur.datasets import make_verdicts

TABLE, TRUE = make_verdicts(250, random_state=0)
MEASURE = ("--goal", "measure", "--by", "system", "--id", "id", "--checkers-right", "--confidence", 0.999)
VERDICTS = ("--label", "verdict", *MEASURE)
IS_CHECKED = np.random.default_rng(0).random(len(TABLE)) < 0.25


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(columns, *options, table=TABLE, name="t"):
    table[["id", "system", *columns]].to_csv(f"{name}.csv", index=False)
    return run("audit", f"{name}.csv", *options)


def answer(true, folder="t-audit"):
    sheet = read(f"{folder}/check.csv")
    sheet.assign(true_label=np.asarray(true)[sheet["row"].astype(int) - 1]).to_csv(f"{folder}/check.csv", index=False)


def shares_of(*arguments):
    return json.loads(run(*arguments, "--json").stdout)["shares"]


def holds(lines, truth):
    figures = pd.DataFrame(lines).set_index("segment").loc[truth.index]
    return (figures["low"] <= truth).all() and (truth <= figures["high"]).all()


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    home = tmp_path_factory.mktemp("measured")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        options = ("--group", "prompt_id", "--stated-confidence", "confidence", "--show", "second_verdict")
        said = audit(["prompt_id", "verdict", "confidence", "second_verdict"], *VERDICTS, *options)
        before = said.output, summary(), sorted(path.name for path in Path("t-audit").iterdir())
        answer(TRUE["verdict"])
        run("verify", "t-audit")
    return home, before


@pytest.fixture
def checked(measured):
    shutil.copytree(measured[0], ".", dirs_exist_ok=True)


def test_before_a_check_only_the_given_shares_are_told(measured):
    said, content, files = measured[1]
    assert "is unknown until a person has checked some" in said
    assert "Warning" not in said
    assert (content["goal"], content["shares"], content["warnings"]) == ("measure", None, [])
    assert not {"shares.csv", "annotators.csv"} & set(files)


def test_the_sheet_has_whole_prompts_and_hides_what_the_judge_said(checked):
    sheet = read("t-audit/check.csv")
    assert len(sheet) == 200
    assert sheet["prompt_id"].nunique() <= 51
    assert not {"verdict", "confidence", "system"} & set(sheet)


def test_the_flattered_system_comes_last_in_the_terminal_the_json_and_the_file(checked):
    said = run("verify", "t-audit")
    shares = summary()["shares"]
    assert holds(shares["ranking"], (TRUE["verdict"] == "pass").groupby(TABLE["system"]).mean())
    last = shares["ranking"][-1]
    assert (last["segment"], last["given"]) == ("delta", (TABLE["verdict"] == "pass")[3::4].mean())
    assert "overstate the share of 'pass' for 'delta'." in said.stdout
    assert "demur apply" not in said.stdout
    assert (shares["about"], len(shares["differences"]), codes(summary())) == ("these rows", 6, [])
    assert all(line["low"] <= line["value"] <= line["high"] for line in shares["differences"])

    written = pd.read_csv("t-audit/shares.csv", index_col=["segment", "class"])
    in_python = demur.open_audit("t-audit").shares(TABLE["system"])
    pd.testing.assert_frame_equal(written, in_python, atol=1e-4, check_index_type=False)


def test_segments_the_class_and_the_width_can_be_chosen_for_one_run(checked):
    chosen = shares_of("verify", "t-audit", "--by", "SECOND_VERDICT", "--positive", "fail", "--width", 0.9)
    assert holds(chosen["ranking"], (TRUE["verdict"] == "fail").groupby(TABLE["second_verdict"]).mean())
    assert set(read("t-audit/shares.csv")["segment"]) == {"fail", "pass"}
    usual = shares_of("verify", "t-audit")
    assert (chosen["looks_needed"], usual["by"], usual["of"]) == (0, "system", "pass")
    assert usual["looks_needed"] > 0
    run("verify", "t-audit", "--more", 20, "--next", 20)
    assert len(read("t-audit/check.csv")) == 240


def test_the_gate_goes_by_the_far_end_of_a_true_shares_interval(checked):
    atlas, *_, delta = summary()["shares"]["ranking"]
    limit = f"pass={atlas['low'] - 0.01}"
    run("verify", "t-audit", "--fail-below", limit, "--fail-above", "fail=0.9", "--segment", "Atlas")
    said = run("verify", "t-audit", "--fail-below", limit, "--segment", "atlas", "--segment", "delta", status=1).stderr
    assert "Failed --fail-below: the true share of 'pass' in 'delta'" in said
    between = f"pass={delta['value']}"
    assert "More answers" in run("verify", "t-audit", "--fail-above", between, "--segment", "delta", status=1).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--by", "sistem"), "nearest to 'sistem' is 'system'"),
        (("--positive", "good"), "--positive"),
        (("--width", 0), "above 0"),
        (("--fail-above", "much"), "from 0 to 1"),
        (("--fail-below", "pass=80"), "from 0 to 1"),
        (("--fail-below", "0.8"), "LABEL=SHARE"),
        (("--fail-below", "mean=0.8"), "'mean'"),
        (("--fail-above", "0.1", "--segment", "atlas"), "--segment goes with"),
        (("--fail-below", "pass=0.5", "--segment", "oak"), "'oak'"),
    ],
)
def test_choices_that_cannot_work_are_refused(checked, options, message):
    assert message in refused("verify", "t-audit", *options)


def test_a_column_of_human_grades_needs_no_review_and_may_hold_one_that_the_judge_never_gave():
    table = TABLE.assign(grade=2 * TABLE["grade"].clip(2), human=(2 * TRUE["grade"]).where(IS_CHECKED))
    said = audit(["grade", "human"], "--label", "grade", "--true-labels", "human", "--ordered", *MEASURE, table=table)
    content = summary()
    assert content["grades"] == ["2", "4", "6", "8", "10"]
    assert holds(content["shares"]["ranking"], 2 * TRUE["grade"].groupby(TABLE["system"]).mean())
    assert read("t-audit/shares.csv")["class"][:5].tolist() == content["grades"]
    assert "weighted kappa" in said.stdout
    assert "with '2', '4', '6', '8', '10'" in said.stdout
    assert (
        "mean grade in 'delta'"
        in run("verify", "t-audit", "--fail-below", "mean=8", "--segment", "delta", status=1).stderr
    )


def test_named_grades_keep_their_order_and_a_missing_one_can_be_added():
    names = np.array(["", "poor", "poor", "fair", "good", "good"])
    table = TABLE.assign(grade=names[TABLE["grade"]])
    table[["id", "system", "grade"]].to_csv("t.csv", index=False)
    assert "--classes" in refused("audit", "t.csv", "--label", "grade", "--ordered", *MEASURE)
    run("audit", "t.csv", "--label", "grade", "--ordered", "--classes", "poor,fair,good,great", *MEASURE)
    choices = pd.read_excel("t-audit/check.xlsx", "classes", header=None, engine="calamine")[0]
    assert choices.tolist() == ["poor", "fair", "good", "great", "?", "other"]

    audit(
        ["grade"], "--label", "grade", "--ordered", *MEASURE, table=TABLE.assign(grade=TABLE["grade"].clip(2)), name="u"
    )
    answer(TRUE["grade"], "u-audit")
    assert holds(
        shares_of("verify", "u-audit", "--add-class", "1")["ranking"], TRUE["grade"].groupby(TABLE["system"]).mean()
    )


def test_several_judges_are_votes():
    table = TABLE.assign(human=TRUE["verdict"].where(IS_CHECKED))
    votes = ("--votes", "verdict", "--votes", "second_verdict", "--true-labels", "human")
    audit(["verdict", "second_verdict", "human"], *votes, *MEASURE, table=table)
    assert holds(summary()["shares"]["ranking"], (TRUE["verdict"] == "pass").groupby(TABLE["system"]).mean())


def test_a_review_that_fixes_gives_shares_only_when_segments_are_named():
    table = TABLE.assign(human=TRUE["verdict"].where(IS_CHECKED))
    audit(
        ["verdict", "human"],
        "--label",
        "verdict",
        "--id",
        "id",
        "--show",
        "system",
        "--true-labels",
        "human",
        table=table,
    )
    assert shares_of("verify", "t-audit", "--by", "system")["ranking"][-1]["segment"] == "delta"
    assert Path("t-audit/shares.csv").exists()
    assert shares_of("verify", "t-audit") is None
    assert not Path("t-audit/shares.csv").exists()


def test_an_earlier_check_serves_the_next_batch_until_new_answers_refute_it(checked):
    table, true = make_verdicts(250, random_state=1)
    table["id"] += "-next"
    table[["id", "system", "verdict"]].to_csv("next.csv", index=False)
    assert "--earlier t-audit" in refused("audit", "next.csv", *VERDICTS, "--answers", "t-audit")
    assumed = shares_of("audit", "next.csv", *VERDICTS, "--earlier", "t-audit")
    assert (assumed["earlier_check"], len(read("next-audit/check.csv"))) == ("assumed", 50)
    assert holds(assumed["ranking"], (true["verdict"] == "pass").groupby(table["system"]).mean())
    run("verify", "next-audit", "--fail-below", "pass=0.01", status=1)
    run("audit", "next.csv", *VERDICTS, "--out", "unchecked")
    assert "was checked" in refused("audit", "next.csv", *VERDICTS, "--earlier", "unchecked", "--out", "third")

    answer(["fail"] * len(table), "next-audit")
    assert shares_of("verify", "next-audit")["earlier_check"] == "failed"
    assert codes(summary("next-audit")) == ["check_disagrees"]


def test_answers_that_were_given_to_fix_the_labels_can_be_carried_over_to_measure():
    audit(["verdict"], "--label", "verdict", "--id", "id", "--show", "system", "--checkers-right")
    answer(TRUE["verdict"])
    carried = shares_of("audit", "t.csv", *VERDICTS, "--answers", "t-audit", "--out", "new", "--check", 10)
    assert holds(carried["ranking"], (TRUE["verdict"] == "pass").groupby(TABLE["system"]).mean())


def test_too_many_segments_are_refused_only_where_they_would_be_ranked(monkeypatch):
    monkeypatch.setattr("demur.workspace.shares.MOST_SEGMENTS", 3)
    table = TABLE.assign(human=TRUE["verdict"].where(IS_CHECKED))
    audit(
        ["verdict", "human"],
        "--label",
        "verdict",
        "--id",
        "id",
        "--by",
        "system",
        "--true-labels",
        "human",
        table=table,
    )
    assert (summary()["shares"], len(read("t-audit/annotators.csv"))) == (None, 4)
    assert "names 4 segments" in refused("audit", "t.csv", *VERDICTS, "--ignore", "human", "--out", "other")
