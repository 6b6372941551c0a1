"""Which lines of an export count, which of its columns are features, and whether its lines are votes or rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.commands import read, run, summary
from cli.test_labelling_tools import annotation, argilla_record, export
from voting import crowd

from demur import InputError
from demur._core.votes import table_of
from demur.cli.inputs.table import read_labelled
from demur.cli.options import FileOptions, Roles

DATA = crowd(120, 0)
SIZES = DATA.X.round(6)[:, 0]
LONG = DATA.long.assign(size=lambda lines: SIZES[lines["item"]])
TEXTS = np.array([f"a note on the pet with the number {item}" for item in range(120)], dtype=object)
IS_OUT = (LONG["annotator"] == "poor").to_numpy()
OTHERS = DATA.votes.drop(columns="poor")
SAVERS = {
    "t.csv": lambda lines: lines.to_csv("t.csv", index=False),
    "t.parquet": lambda lines: lines.to_parquet("t.parquet"),
    "t.jsonl": lambda lines: lines.to_json("t.jsonl", orient="records", lines=True),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled(*files, **roles):
    return read_labelled(list(map(Path, files)), Roles(**roles), FileOptions(), not_for_votes={})


def saved(lines, **roles):
    lines.to_csv("t.csv", index=False)
    return labelled("t.csv", **roles)


def tally(data):
    votes = table_of(data.votes)
    return pd.DataFrame(votes.tally(votes.weight), columns=votes.classes).astype(int).to_dict("list")


def tally_of(votes):
    return {name: (votes == name).sum(axis=1).tolist() for name in ("bird", "cat", "dog")}


def toloka(lines, is_out):
    columns = {"INPUT:size": lines["size"], "OUTPUT:pet": lines["label"], "HINT:text": lines["label"]}
    work = {"task_id": lines["item"], "worker_id": lines["annotator"], "started": "03/04/2020"}
    work["status"] = np.where(is_out, np.resize(["REJECTED", "SKIPPED", "EXPIRED"], len(lines)), "APPROVED")
    return pd.DataFrame(columns | {f"ASSIGNMENT:{name}": cells for name, cells in work.items()}), "OUTPUT:pet"


def toloka_without_ids(lines, is_out):
    table, label = toloka(lines, is_out)
    return table.drop(columns="ASSIGNMENT:task_id"), label


def prodigy(lines, is_out):
    columns = {"size": lines["size"], "_input_hash": -lines["item"], "_task_hash": lines["item"], "_view_id": "choice"}
    columns |= {"options": [[{"id": "cat"}, {"id": "dog"}]] * len(lines), "accept": [[one] for one in lines["label"]]}
    columns["answer"] = np.where(is_out, np.resize(["reject", "ignore"], len(lines)), "accept")
    return pd.DataFrame(columns | {"_annotator_id": lines["annotator"], "_timestamp": range(len(lines))}), "accept"


def appen(lines, is_out):
    columns = {"_unit_id": lines["item"], "_tainted": is_out, "_worker_id": lines["annotator"], "_trust": 1 - is_out}
    return pd.DataFrame(columns | {"pet": lines["label"], "pet_gold": None, "size": lines["size"]}), "pet"


def mturk(lines, is_out):
    columns = {"HITId": lines["item"], "WorkerId": lines["annotator"], "Input.size": lines["size"]}
    columns |= {"AssignmentStatus": np.where(is_out, "Rejected", "Submitted"), "Answer.pet": lines["label"]}
    return pd.DataFrame(columns), "Answer.pet"


def argilla(lines, is_out):
    lines = lines.assign(status=np.where(is_out, np.resize(["draft", "discarded"], len(lines)), "submitted"))
    records = [
        argilla_record(item, SIZES[item], own[["annotator", "label", "status"]].to_numpy().tolist(), flat=True)
        for item, own in lines.groupby("item")
    ]
    return pd.DataFrame(records), "pet.responses"


@pytest.mark.parametrize("file", SAVERS)
@pytest.mark.parametrize("tool", [toloka, toloka_without_ids, prodigy, appen, mturk, argilla])
def test_withdrawn_answers_never_count_and_bookkeeping_is_no_feature(tool, file):
    table, label = tool(LONG, IS_OUT)
    SAVERS[file](table)
    data = labelled(file, label=label)
    assert tally(data) == tally_of(OTHERS)
    assert sorted(table_of(data.votes).annotators) == sorted(OTHERS)
    assert data.X.to_numpy().tolist() == SIZES[:, None].tolist()

    lines = LONG[IS_OUT].reset_index(drop=True)
    SAVERS[file](tool(lines, lines.index < 20)[0])
    data = labelled(file, label=label)
    assert data.y.tolist() == [None] * 20 + lines["label"][20:].tolist()
    assert data.X.to_numpy().tolist() == SIZES[:, None].tolist()


@pytest.mark.parametrize(("tool", "file"), [(mturk, "t.csv"), (argilla, "t.parquet"), (argilla, "t.csv")])
def test_an_export_with_withdrawn_answers_is_written_back_as_it_was(tool, file):
    lines = LONG[IS_OUT].reset_index(drop=True)
    table, label = tool(lines, lines.index < 20)
    SAVERS[file](table)
    run("audit", file, "--label", label, "--out", "a")
    assert "input_not_used" not in run("apply", "a", "--out", "fixed.csv").stderr
    assert read("fixed.csv").columns.tolist() == [*table, "given_label", "label_source"]


def test_argillas_responses_may_be_given_as_votes():
    argilla(LONG, IS_OUT)[0].to_parquet("t.parquet")
    assert tally(labelled("t.parquet", votes=["pet.responses"])) == tally_of(OTHERS)


def test_to_reject_is_an_answer_where_prodigy_asks_yes_or_no():
    lines = pd.DataFrame({"size": SIZES, "_input_hash": np.arange(120) // 2, "_task_hash": range(120)})
    data = saved(lines.assign(label=["cat", "dog"] * 60, answer=["accept", "reject", "ignore"] * 40), label="answer")
    assert data.y.tolist() == ["accept", "reject", None] * 40
    assert data.features == ["size", "label"]


def tasks(labels=DATA.votes["poor"], sizes=SIZES, who=1):
    pairs = zip(sizes.tolist(), labels, strict=True)
    return [{"data": {"size": size}, "annotations": [annotation(who, "pet", [name])]} for size, name in pairs]


def test_a_few_tasks_that_were_annotated_twice_do_not_change_the_audit():
    some = tasks()
    export(some)
    run("audit", "export.json", "--label", "pet", "--out", "a")
    some[0]["annotations"].append(annotation(2, "pet", [DATA.true[0]]))
    export(some)
    run("audit", "export.json", "--label", "pet", "--out", "b")
    assert summary("b")["basis"] == summary("a")["basis"]
    assert labelled("export.json", label="pet").uses["id"] == "group"


def test_lines_stay_rows_if_hardly_any_has_company_and_there_are_features():
    lines = LONG[IS_OUT | (LONG["item"] == 0)]
    roles = {"label": "label", "item": "item", "annotator": "annotator"}
    data = saved(lines, **roles)
    assert (data.y.tolist(), data.features, data.uses["item"]) == (lines["label"].tolist(), ["size"], "group")
    assert saved(lines.drop(columns="size"), **roles).votes is not None


def test_an_annotation_that_a_reviewer_rejected_is_no_label():
    some = tasks()
    reviews = [{"accepted": True, "created_at": "2021"}, {"accepted": False, "created_at": "2020"}]
    marks = [{"last_action": "rejected"}, {"reviews": reviews[1:]}, {"reviews": reviews}]
    for task, mark in zip(some, [*marks, {"reviews": reviews[1:], "last_action": "updated"}], strict=False):
        task["annotations"][0] |= mark
    export(some)
    assert pd.isna(labelled("export.json", label="pet").y[:5]).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("history", "agreement", "features"),
    [('[{"result": "cat"}]', 100.0, []), ("smokes", "signed", ["history", "agreement"])],
)
def test_history_and_agreement_are_features_only_if_they_are_the_tasks_own(history, agreement, features):
    export(tasks())
    data = saved(read("export.csv").assign(history=history, agreement=agreement), label="pet")
    assert data.features == ["size", *features]


def test_a_taxonomy_in_a_csv_names_its_classes_and_keeps_its_spelling():
    export(tasks())
    lines = read("export.csv").assign(pet=[json.dumps([{"taxonomy": [["pet", name]]}]) for name in DATA.true])
    assert saved(lines, label="pet").classes == ["pet > bird", "pet > cat", "pet > dog"]
    run("audit", "t.csv", "--label", "pet", "--out", "a")
    run("apply", "a", "--out", "fixed.csv")
    assert set(read("fixed.csv")["pet"]) == set(lines["pet"])


def two_exports(first, second):
    for name, some in {"a.json": first, "b.json": second}.items():
        export(some)
        Path("export.json").rename(name)
    return "a.json", "b.json"


def test_the_tasks_of_two_installations_stay_apart():
    data = labelled(*two_exports(tasks(), tasks(sizes=SIZES + 1, who=2)), label="pet")
    assert (len(data.y), data.votes, data.features) == (240, None, ["size"])
    with pytest.raises(InputError, match="differ in 'size' from file to file"):
        labelled("a.json", "b.json", label="pet", item="id")

    twice = [
        [task | {"annotations": [*task["annotations"], annotation(3, "pet", ["cat"])]} for task in tasks(sizes=sizes)]
        for sizes in (SIZES, SIZES + 1)
    ]
    with pytest.raises(InputError, match="as those of two projects do"):
        labelled(*two_exports(*twice), label="pet")


def test_two_exports_of_the_same_tasks_are_votes():
    expected = tally_of(DATA.votes[["poor", "good"]])
    assert tally(labelled(*two_exports(tasks(), tasks(DATA.votes["good"], who=2)), label="pet")) == expected
    files = two_exports(tasks(), tasks(DATA.votes["good"]))  # on two machines, each annotator is the first
    with pytest.raises(InputError, match=r"add --item id\."):
        labelled(*files, label="pet")
    assert tally(labelled(*files, label="pet", item="id")) == expected


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (LONG, "--item item --annotator annotator"),
        (LONG.rename(columns={"item": "tweet_id", "annotator": "Rater"}), "--item tweet_id --annotator Rater"),
        (LONG.assign(item=TEXTS[LONG["item"]]).set_axis(["note", "user", "label", "size"], axis=1), "--item note --an"),
        (LONG.drop(columns="annotator"), r"--item item\."),
    ],
)
def test_any_other_table_of_judgements_is_not_taken_for_rows(lines, options):
    with pytest.raises(InputError, match=options):
        saved(lines, label="label")
    assert len(saved(lines, label="label", group=lines.columns[0]).y) == len(lines)


@pytest.mark.parametrize(
    "lines",
    [
        LONG.assign(size=range(480)).rename(columns={"item": "patient_id", "annotator": "rater"}),
        LONG.rename(columns={"item": "merchant_id", "annotator": "user_id"}),
        LONG.assign(item=LONG["item"] % 5, size=range(480)),
        LONG.assign(item=range(480)),
    ],
    ids=["visits", "purchases", "a category", "one answer each"],
)
def test_rows_that_only_share_a_value_stay_rows(lines):
    assert saved(lines, label="label").features == lines.columns.drop("label").tolist()


@pytest.mark.parametrize(
    "status", [{"review_status": np.where(IS_OUT, "Discarded", "done")}, {"was_skipped": IS_OUT}], ids=["word", "flag"]
)
def test_any_other_tools_withdrawn_answers_do_not_count(status):
    data = saved(LONG.assign(**status), label="label", item="item", annotator="annotator")
    assert (tally(data), data.features) == (tally_of(OTHERS), ["size"])
    data = saved(LONG.assign(item=range(480), **status), label="label")
    assert pd.isna(data.y).tolist() == IS_OUT.tolist()
    assert not status.keys() & set(data.features)


def test_the_status_of_an_item_is_a_feature():
    loans = LONG.assign(status=np.where(LONG["item"] % 2, "rejected", "approved"))
    data = saved(loans, label="label", item="item", annotator="annotator")
    assert (tally(data), data.features) == (tally_of(DATA.votes), ["size", "status"])
    for other in {}, {"judge": "Ann"}:
        assert not pd.isna(saved(loans[["label", "size", "status"]].assign(**other), label="label").y).any()


def test_doccanos_files_are_its_annotators():
    for name, votes in OTHERS.items():
        lines = pd.DataFrame({"id": range(120), "text": TEXTS, "label": [[vote] for vote in votes]})
        lines.assign(Comments=[[name]] + [[]] * 119).to_json(f"{name}.jsonl", orient="records", lines=True)
    data = labelled(*(f"{name}.jsonl" for name in OTHERS), label="label")
    assert (tally(data), data.features) == (tally_of(OTHERS), ["text"])
    assert sorted(table_of(data.votes).annotators) == sorted(OTHERS)


def test_an_exports_known_answers_are_gold():
    known = np.where(np.arange(120) < 30, DATA.true, None)
    table, label = toloka(LONG, IS_OUT)
    data = saved(table.assign(**{"GOLDEN:pet": known[LONG["item"]]}), label=label)
    assert (data.per_row["gold"].tolist(), data.features) == (known.tolist(), ["INPUT:size"])

    some = tasks()
    for row, task in enumerate(some):
        task["annotations"].append(annotation(2, "pet", [DATA.true[row]]) | {"ground_truth": row < 30})
    export(some)
    data = labelled("export.json", label="pet")
    assert (data.per_row["gold"].tolist(), data.features) == (known.tolist(), ["size"])
