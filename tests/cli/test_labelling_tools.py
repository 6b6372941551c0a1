"""Exports of Label Studio, Argilla and MTurk as input, and a review's rows as Label Studio's tasks."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from cli.commands import SCORED, codes, logged, read, refused, run, summary, table
from voting import crowd

from demur.workspace.folder import AuditFolder
from demur.workspace.log import AnswerLog

DATA = crowd(150, 0, answered=0.7)
SIZES = DATA.X.round(2)[:, 0].tolist()
EARLY = "2020-01-01T10:00:00.000000Z"
LATE = "2100-01-01T10:00:00.000000Z"
FORMS = ["export.json", "export.min.json", "export.csv"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def annotation(who, question, choices, *, time=EARLY, skipped=False):
    result = [{"from_name": question, "to_name": "text", "type": "choices", "value": {"choices": choices}}]
    times = {"created_at": time, "updated_at": time, "lead_time": 2.5 + who}
    return {"completed_by": who, "result": result if choices else [], "was_cancelled": skipped, **times}


def csv_cell(cell):
    if isinstance(cell, dict):
        return json.dumps(cell)
    return "" if pd.isna(cell) else str(cell)


def export(tasks):
    """Write the three forms. The flat ones have a line for each annotation, with nothing chosen in a skip."""
    lines = []
    for number, task in enumerate(tasks, 1):
        task["id"] = number
        for one in task["annotations"]:
            one["id"] = len(lines) + 1
            line = task["data"] | {"id": number, "annotator": one["completed_by"], "annotation_id": one["id"]}
            for result in [] if one["was_cancelled"] else one["result"]:
                choices = result["value"]["choices"]
                line[result["from_name"]] = choices[0] if len(choices) == 1 else {"choices": choices}
            lines.append(line | {key: one[key] for key in ("created_at", "updated_at", "lead_time")})
        lines += [] if task["annotations"] else [task["data"] | {"id": number}]
    Path("export.json").write_text(json.dumps(tasks))
    Path("export.min.json").write_text(json.dumps(lines))
    flat = pd.DataFrame(lines, dtype=object).sort_index(axis=1)
    flat.map(csv_cell).to_csv("export.csv", index=False)


def voted_tasks():
    tasks = []
    for size, votes in zip(SIZES, DATA.votes.to_numpy(), strict=True):
        annotations = [annotation(who, "pet", [vote]) for who, vote in enumerate(votes, 1) if vote is not None]
        tasks.append({"data": {"size": size}, "annotations": annotations})
    tasks[0]["annotations"] += [annotation(8, "pet", ["dog"], skipped=True), annotation(9, "pet", [])]
    return [*tasks, {"data": {"size": 0.5}, "annotations": []}]


def uses(folder):
    return AuditFolder.open(Path(folder)).audit.source.uses


def features(folder):
    return [name for name, use in uses(folder).items() if use in ("number", "category", "date", "text")]


@pytest.mark.parametrize("form", FORMS)
def test_several_annotations_are_votes_and_a_skip_is_none(form):
    export(voted_tasks())
    assert "Read as a Label Studio export" in run("audit", form, "--label", "pet", "--out", "a").stderr
    votes = read("a/annotators.csv").set_index("annotator")["votes"].astype(int).sort_index()
    assert votes.to_dict() == dict(zip("1234", DATA.votes.count(), strict=True))
    assert features("a") == ["size"]
    assert len(read("a/rows.csv")) == 151
    assert "missing_labels" in codes(summary("a"))
    run("train", form, "--label", "pet", "--audit", "a", "--out", "model.demur")
    run("predict", "model.demur", form, "--out", "predicted.csv")


@pytest.mark.parametrize("form", FORMS)
def test_one_annotation_for_each_task_is_a_label(form):
    export(
        [
            {"data": {"size": size}, "annotations": [annotation(1, "pet", [name])]}
            for size, name in zip(SIZES, DATA.true, strict=True)
        ]
    )
    run("audit", form, "--label", "pet", "--out", "a")
    assert features("a") == ["size"]
    assert not Path("a/annotators.csv").exists()
    sheet = read("a/check.csv")
    sheet.assign(true_label=np.where(sheet["row"] == "1", "other", DATA.true[sheet["row"].astype(int) - 1])).to_csv(
        "a/check.csv", index=False
    )
    run("apply", "a", "--out", "fixed.csv")
    assert read("fixed.csv")["given_label"].tolist() == DATA.true.tolist()


def test_an_option_for_one_label_a_row_keeps_the_lines_with_each_task_in_one_fold():
    export(voted_tasks())
    run("audit", "export.csv", "--label", "pet", "--by", "annotator", "--out", "a")
    assert uses("a")["id"] == "group"
    assert features("a") == ["size"]


@pytest.mark.parametrize("form", FORMS)
def test_several_choices_in_one_annotation_are_refused(form):
    tasks = voted_tasks()
    tasks[3]["annotations"].append(annotation(7, "pet", ["cat", "dog"]))
    export(tasks)
    assert "several labels" in refused("audit", form, "--label", "pet")


def test_an_mturk_batch_has_votes_of_which_rejected_ones_do_not_count():
    long = DATA.long
    columns = {
        "HITId": [f"3HIT{item:05}X" for item in long["item"]],
        "Title": "Name the pet",
        "Reward": "$0.05",
        "WorkerId": long["annotator"],
        "AssignmentStatus": np.where(long["annotator"] == "poor", "Rejected", "Approved"),
        "SubmitTime": [f"Wed Mar 04 12:{line % 60:02}:07 PST 2020" for line in range(len(long))],
        "WorkTimeInSeconds": np.arange(len(long)) % 50,
        "LifetimeApprovalRate": "100% (12/12)",
        "Input.size": np.take(SIZES, long["item"]),
        "Answer.comment": "",
        "Answer.pet.label": long["label"],
    }
    header, lines = pd.DataFrame(columns).to_csv(index=False).split("\n", 1)
    Path("batch.csv").write_text(f"{header},Approve,Reject\n{lines}")  # its lines lack the last two cells
    run("audit", "batch.csv", "--label", "Answer.pet.label", "--out", "a")
    assert set(read("a/annotators.csv")["annotator"]) == {"expert", "good", "fair"}
    assert features("a") == ["Input.size"]
    assert "abstentions" in codes(summary("a"))


def argilla_record(number, size, responses, *, flat):
    """`responses` holds (user, label, status). The nested form has no place for a status."""
    record = {"id": f"r{number}", "status": "pending", "_server_id": None}
    if flat:
        users, labels, statuses = map(list, zip(*responses, strict=True)) if responses else [None] * 3
        answers = {"pet.responses": labels, "pet.responses.users": users, "pet.responses.status": statuses}
        return record | {"size": size, "pet.suggestion": "cat", "pet.suggestion.score": number / 200} | answers
    answers = [{"value": label, "user_id": user} for user, label, status in responses if status == "submitted"]
    return record | {
        "metadata": {"size": size},
        "suggestions": {"pet": {"value": "cat", "score": number / 200}},
        "responses": {"pet": answers} if answers else {},
    }


@pytest.mark.parametrize(
    ("flat", "label", "feature"), [(False, "responses.pet", "metadata.size"), (True, "pet.responses", "size")]
)
def test_argillas_responses_are_votes_and_a_draft_is_none(flat, label, feature):
    records = [argilla_record(150, 0.5, [], flat=flat), argilla_record(151, 0.7, [("good", "dog", "draft")], flat=flat)]
    for number, (size, (_, votes)) in enumerate(zip(SIZES, DATA.votes.iterrows(), strict=True)):
        responses = [(user, vote, "submitted") for user, vote in votes.dropna().items()]
        records.append(argilla_record(number, size, [*responses, ("idle", "dog", "discarded")], flat=flat))
    Path("records.json").write_text(json.dumps(records))
    assert "Read as an Argilla export" in run("audit", "records.json", "--label", label, "--out", "a").stderr
    votes = read("a/annotators.csv").set_index("annotator")["votes"].astype(int)
    assert votes.to_dict() == DATA.votes.count().to_dict()
    assert features("a") == [feature]
    run("apply", "a", "--out", "fixed.csv")
    assert len(read("fixed.csv")) == 152
    run("train", "records.json", "--label", label, "--audit", "a", "--out", "model.demur")
    run("predict", "model.demur", "records.json", "--out", "predicted.csv")
    assert len(read("predicted.csv")) == 152


def test_one_argilla_response_for_each_record_is_a_label():
    records = [
        argilla_record(number, size, [("ab"[number % 2], name, "submitted")], flat=False)
        for number, (size, name) in enumerate(zip(SIZES, DATA.true, strict=True))
    ]
    Path("records.json").write_text(json.dumps(records))
    run("audit", "records.json", "--label", "responses.pet", "--out", "a")
    assert features("a") == ["metadata.size"]
    run("apply", "a", "--out", "fixed.json")
    assert [line["given_label"] for line in json.loads(Path("fixed.json").read_text())] == DATA.true.tolist()


TABLE = table(400).assign(id=lambda rows: "<b>" + rows["id"])


def issued(*options):
    """The tasks, and the position of each one's row as its text shows it."""
    run("verify", "t-audit", "--tasks", "tasks.json", *options)
    tasks = json.loads(Path("tasks.json").read_text())
    return tasks, [int(task["data"]["text"].splitlines()[0].rpartition("-")[2]) - 1 for task in tasks]


def answered(tasks, answers, **options):
    return [
        task | {"annotations": [annotation(4, "true_label", [answer], **options)]}
        for task, answer in zip(tasks, answers, strict=True)
    ]


@pytest.fixture
def audited():
    TABLE.drop(columns="truth").to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED, "--check", 30)


@pytest.mark.usefixtures("audited")
@pytest.mark.parametrize("form", FORMS)
def test_tasks_go_out_blind_and_come_back_as_answers(form):
    tasks, rows = issued()
    assert rows == (read("t-audit/check.csv")["row"].astype(int) - 1).tolist()
    assert tasks[0]["data"]["text"] == f"id: {TABLE['id'][rows[0]]}\nx: {TABLE['x'][rows[0]]}"
    choices = ElementTree.parse("tasks.xml").findall("Choices/Choice")
    assert [choice.get("value") for choice in choices] == ["fine", "schön", "?", "other"]

    done = answered(tasks, TABLE["truth"][rows])
    done[-1]["annotations"][0]["was_cancelled"] = True
    export(done[::-1])
    more, further = issued("--answers", form, "--next", 10)
    log = AnswerLog(Path("t-audit")).read()
    assert logged() == TABLE["truth"][rows[:-1]].to_dict()
    assert {(entry.checker, entry.time.year) for entry in log.entries} == {("Label Studio user 4", 2020)}
    assert len(further) == 10
    assert not set(further) & set(rows)

    export([*done, *answered(more, TABLE["truth"][further])])
    run("verify", "t-audit", "--answers", form)
    assert len(AnswerLog(Path("t-audit")).read().entries) == 39


@pytest.mark.usefixtures("audited")
def test_of_right_answers_the_later_of_an_export_and_a_sheet_counts_and_a_split_task_is_undecided():
    run("audit", "t.csv", *SCORED, "--check", 30, "--checkers-right")
    tasks, rows = issued()
    sheet = read("t-audit/check.csv")
    sheet.loc[:1, "true_label"] = "fine"
    sheet.to_csv("t-audit/check.csv", index=False)
    done = answered(tasks[:3], ["schön"] * 3)
    done[1]["annotations"][0]["updated_at"] = LATE
    done[2]["annotations"].append(annotation(5, "true_label", ["fine"]))
    export(done)
    warnings = run("verify", "t-audit", "--answers", "export.json").stderr
    assert "answers_outdated" in warnings
    run("verify", "t-audit")
    outcomes = read("t-audit/answers.csv").set_index("row")["outcome"].to_dict()
    assert [outcomes[str(row + 1)] for row in rows[:3]] == ["fine", "schön", "?"]
    assert (summary()["review"]["undecided"], summary()["review"]["disputed"]) == (1, 2)


@pytest.mark.usefixtures("audited")
def test_annotators_are_checkers_and_an_older_export_reverts_nothing():
    def taken_in(*annotations):
        export([tasks[0] | {"annotations": [annotation(*one, time=time) for *one, time in annotations]}])
        run("verify", "t-audit", "--answers", "export.json")
        return read("t-audit/answers.csv").sort_values("checker")["answer"].tolist()

    tasks, _ = issued()
    first, second = (4, "true_label", ["fine"], EARLY), (5, "true_label", ["schön"], EARLY)
    third = (6, "true_label", ["schön"], "2021-01-01T10:00:00Z")
    edited = (4, "true_label", ["other"], LATE)
    assert taken_in(first, second) == ["fine", "schön"]
    assert taken_in(first, second, third) == taken_in(first, second) == ["fine", "schön", "schön"]
    assert taken_in(edited) == taken_in(first, second, third) == ["other", "schön", "schön"]


@pytest.mark.usefixtures("audited")
def test_each_checker_gets_tasks_and_a_second_look_is_a_new_answer_once():
    tasks, rows = issued()
    done = answered(tasks, ["other", "schön", "schön", "fine", *TABLE["truth"][rows[4:]]])
    export(done)
    team = ("--checker", "ana", "--checker", "ben")
    run("verify", "t-audit", "--answers", "export.json", "--next", 20, *team, "--tasks", "tasks.json")
    ana, ben = (json.loads(Path(f"tasks-{name}.json").read_text()) for name in ("ana", "ben"))
    assert len(ana) == len(ben) == 10
    assert {task["data"]["text"] for task in ana + ben} & {task["data"]["text"] for task in tasks}
    export([*done, *answered([*ana, *ben], ["?"] * 20)])
    for form in FORMS:
        run("verify", "t-audit", "--answers", form)
        assert read("t-audit/answers.csv")["answer"].eq("?").value_counts().to_dict() == {False: 30, True: 20}
    assert len(AnswerLog(Path("t-audit")).read().entries) == 50


@pytest.mark.usefixtures("audited")
def test_exports_and_names_that_do_not_fit_are_refused():
    tasks, _ = issued()
    export(answered(tasks, ["fine"] * 30))
    run("audit", "t.csv", *SCORED, "--seed", 1, "--out", "other")
    assert "is not one of this audit's" in refused("verify", "other", "--answers", "export.json")
    assert "may hold answers" in refused("verify", "t-audit", "--tasks", "export.json")
    assert "ends in .json" in refused("verify", "t-audit", "--tasks", "t.csv")
    assert "No task has an answer" in refused("verify", "t-audit", "--answers", "tasks.json")
    assert "no column 'row'" in refused("verify", "t-audit", "--answers", "t.csv")
    export(answered(tasks, ["fien"] * 30))
    assert "The nearest is 'fine'" in refused("verify", "t-audit", "--answers", "export.csv")
