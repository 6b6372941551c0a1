import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import SCORED, codes, read, refused, run, snapshot, summary, table

import demur


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit(frame, *options):
    frame.to_csv("t.csv", index=False)
    return json.loads(run("audit", "t.csv", *(options or SCORED), "--json").stdout)


def test_the_command_gives_the_librarys_result_row_for_row():
    data = table(500)
    data.to_csv("t.csv.gz", index=False)
    shown = run("audit", "t.csv.gz", "--label", "LABEL", "--ignore", "id", "--ignore", "truth", "--ignore", "p")
    found = demur.estimate_noise(data[["x"]], data["label"], random_state=0)
    assert summary()["flip_rates"]["schön"]["value"] == pytest.approx(found.flip_rates[1])
    assert "Read as numbers: 'x'" in shown.stderr
    assert "rests on the labels alone" in shown.stdout
    assert re.search(r"check\.csv.*\n  demur verify t-audit$", shown.stdout)

    rows, check = read("t-audit/rows.csv"), read("t-audit/check.csv")
    at = rows["row"].astype(int) - 1
    ours = ["row", "given_label", "suggested_label", "wrong_probability", "flagged"]
    assert list(rows) == [*ours, "outlier_score", "outlier", "copy_group", *data]
    assert sorted(at) == list(range(500))
    assert rows["id"].tolist() == data["id"][at].tolist()
    assert rows["suggested_label"].tolist() == found.suggested_labels[at].tolist()
    assert rows["wrong_probability"].astype(float).tolist() == pytest.approx(found.wrong_probability[at], abs=1e-4)
    order = list(zip(rows["flagged"] == "True", found.suspicion[at], strict=True))
    assert order == sorted(order, reverse=True)
    assert order[0][0]
    assert list(check) == ["row", "true_label", "x", "demur_key"]
    assert set(check["true_label"]) == {""}
    assert (check["row"].astype(int) - 1).tolist() == found.plan_check(200, random_state=0).rows.tolist()


def test_json_is_the_summary_and_a_second_run_changes_nothing():
    result, before = audit(table()), snapshot()
    assert result == summary() == audit(table())
    assert snapshot() == before
    assert (result["rows"], result["classes"], result["basis"]) == (1500, ["fine", "schön"], "labels")
    for name, rate in {"fine": 0.1, "schön": 0.3}.items():
        assert result["flip_rates"][name]["low"] < rate < result["flip_rates"][name]["high"]
    assert demur.open_audit("t-audit").estimate.wrong_share == result["wrong_share"]["value"]


def test_users_cells_and_names_come_back_apart_from_ours_and_as_text():
    data = table().assign(Row="=1+1", input_row="1.50", true_label='a,"b"\nc').rename(columns={"label": "given_label"})
    data.loc[4, "given_label"] = None
    result = audit(data, "--label", "given_label", "--scores", "p")
    rows, check = read("t-audit/rows.csv").set_index("row"), read("t-audit/check.csv")
    assert {"renamed_column", "missing_labels"} <= set(codes(result))
    theirs = {"input_input_Row": "'=1+1", "input_row": "1.50", "input_true_label": 'a,"b"\nc'}
    assert rows.loc["5", list(theirs)].to_dict() == check.loc[0, list(theirs)].to_dict() == theirs
    assert rows.loc["5", ["given_label", "input_given_label", "wrong_probability"]].tolist() == ["", "", ""]


def test_without_the_flag_the_headline_is_a_floor_and_no_number_differs():
    floor = audit(table())
    declared = audit(table(), *SCORED, "--random-mistakes")
    assert "at least" in floor["headline"]
    assert declared["headline"].startswith("About")
    assert {key for key in floor if floor[key] != declared[key]} == {"headline", "rests_on", "random_mistakes"}
    assert f"First review the {floor['review_first']} rows at the top of" in run("audit", "t.csv", *SCORED).stdout


def test_one_file_for_each_class_leads_with_contamination():
    data = table(names=("background", "signal"))
    parts = {f"{name}.csv": part.drop(columns="label").reset_index(drop=True) for name, part in data.groupby("label")}
    for name, part in parts.items():
        part.to_csv(name, index=False)
    shown = run("audit", *parts, "--scores", "p", "--checkers-right", "--out", "t-audit").stdout
    assert shown.strip().startswith("Contamination")
    assert re.search("rows +contamination +flip rate", shown)
    rows, check = read("t-audit/rows.csv"), read("t-audit/check.csv")
    assert [parts[one.file]["id"][int(one.row) - 1] for one in rows.itertuples()] == rows["id"].tolist()
    given = data.set_index("id")["label"][check["id"]].to_numpy()
    assert "file" not in check
    assert abs(np.corrcoef(check["row"].astype(int), given == "signal")[0, 1]) < 0.2
    check.assign(true_label=check["truth"]).sort_values("row").to_csv("t-audit/check.csv", index=False)
    run("verify", "t-audit")
    assert summary()["check"]["rows_wrong"] == (check["truth"] != given).sum()


def test_score_columns_go_by_name_and_otherwise_by_the_classes_order():
    data = table(names=("2", "10")).assign(q=lambda frame: 1 - frame["p"])
    data = data.assign(p_2=data["q"], p_10=data["p"])
    for columns in ["p"], ["p_2"], ["p_10"], ["p_10", "p_2"], ["p_2", "p_10"], ["q", "p"]:
        audit(data, "--label", "label", *(f"--scores={name}" for name in columns))
        np.testing.assert_allclose(demur.open_audit("t-audit").estimate.scores, data[["p", "q"]])  # "10" sorts first


def test_trusted_checked_and_sliced_columns_reach_the_estimate():
    data = table()
    positives = data.assign(label=data["label"].where(data["truth"] == "schön", "fine"))
    result = audit(positives, *SCORED, "--trusted", "SCHÖN", "--check", "30")
    assert "hidden" in result["headline"]
    assert positives["label"][read("t-audit/check.csv")["row"].astype(int) - 1].tolist() == ["fine"] * 30

    result = audit(data.assign(seen=data["truth"].str.upper()[:100]), *SCORED, "--true-labels", "seen")
    assert result["check"]["rows_wrong"] == (data["truth"] != data["label"])[:100].sum()

    sliced = data.assign(label=data["label"].where(data.index % 2 == 0, data["truth"]), who=data.index % 2)
    assert "rates_differ" in codes(audit(sliced, *SCORED, "--by", "who", "--group", "id"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--label COL"),
        (["--label", "lable"], "t.csv: .*nearest to 'lable' is 'label'"),
        (["--label", "x"], "t.csv, column 'x': .*continuous"),
        ([*SCORED, "--trusted", "fin"], "--trusted is 'fin'.*'fine'"),
        ([*SCORED, "--true-labels", "id"], "column 'id' in row 1 is 'item-0-1'"),
        ([*SCORED, "--group", "label"], "--label and to --group"),
        ([*SCORED, "--scores", "x", "--scores", "gap"], "3 of the 2"),
        ([*SCORED, "--method", "best"], "--method must be"),
        (["--label", "label", "--scores", "gap"], "t.csv: .*first at row 8"),
        ([*SCORED, "--goal", "rank"], "fix or measure"),
        ([*SCORED, "--goal", "fix", "--earlier", "old"], "Leave out --goal fix"),
        ([*SCORED, "--out", "t.csv"], "Cannot write in t.csv"),
    ],
)
def test_bad_input_is_one_message(options, message):
    data = table(300)
    data.assign(gap=data["p"].drop(7)).to_csv("t.csv", index=False)
    assert re.search(message, refused("audit", "t.csv", *options))


def test_the_input_is_never_an_output():
    table().to_csv("rows.csv", index=False)
    assert "overwrite its input" in refused("audit", "rows.csv", *SCORED, "--out", ".")


@pytest.mark.parametrize("name", ["check.csv", "check.xlsx"])
def test_no_command_writes_over_answers(name):
    audit(table())
    check, path = read("t-audit/check.csv"), Path("t-audit", name)
    check.loc[150, "true_label"] = "even a slip"
    (check.to_excel if name.endswith("xlsx") else check.to_csv)(path, index=False)
    for command in ["audit", "t.csv", *SCORED], ["demo", "--out", "t-audit"]:
        assert f"{name} has answers" in refused(*command)
    path.write_text('row,verdict\n1,"fine')
    assert "may hold" in refused("audit", "t.csv", *SCORED)


def test_answers_saved_during_the_audit_stop_it(monkeypatch):
    def save_answers(*arguments, **options):
        Path("t-audit/check.csv").write_text("row,true_label\n1,fine\n")
        return estimate(*arguments, **options)

    estimate = demur.estimate_noise_from_scores
    audit(table())
    monkeypatch.setattr("demur.estimate_noise_from_scores", save_answers)
    run("audit", "t.csv", *SCORED, status=2)
    assert read("t-audit/check.csv")["true_label"].tolist() == ["fine"]


def test_notes_are_set_aside_before_a_new_audit():
    audit(table())
    for name in "check", "rows":
        read(f"t-audit/{name}.csv").assign(note="mine").to_csv(f"t-audit/{name}.csv", index=False)
    assert run("audit", "t.csv", *SCORED).stderr.count("is kept as") == 2
    for name in "check", "rows":
        assert "note" in read(f"t-audit/{name}-kept-1.csv")
        assert "note" not in read(f"t-audit/{name}.csv")


def test_the_demo_shows_the_truth_and_its_folder_can_be_verified():
    shown = run("demo").stdout
    rows, check = pd.read_csv("demur-demo/rows.csv"), pd.read_csv("demur-demo/check.csv")
    odd = rows[rows["digit"] % 2 == 1]
    truth, estimate = (odd["label"] == "even").mean(), summary("demur-demo")["flip_rates"]["odd"]["value"]
    assert re.search(f"flip rate of odd +{truth:.1%} +{estimate:.1%}", shown)
    assert abs(truth - estimate) < 0.04
    check.assign(true_label=np.where(check["digit"] % 2, "odd", "even")).to_csv("demur-demo/check.csv", index=False)
    assert "spot check of 200 rows" in run("verify", "demur-demo").stdout
