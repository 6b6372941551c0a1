"""Several tags a row, from the audit through every way of answering to the corrected table and a model."""

import json
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.commands import logged, read, refused, run, summary

import demur
from demur.workspace.vocabulary import TagVocabulary

NAMES = ["Late", "broken box", "refund"]
SCORES = [word for at in range(3) for word in ("--scores", f"p{at}")]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tagged(rows=300):
    """The features, the given tags and the true ones. The first tag is missed in 40% of its rows."""
    rng = np.random.default_rng(0)
    true = rng.random((rows, 3)) < [0.4, 0.3, 0.2]
    given = true & (rng.random((rows, 3)) > [0.4, 0.1, 0])
    given[:4] = [[1, 1, 0], [0, 0, 0], [1, 0, 1], [0, 1, 0]]
    scores = 1 / (1 + np.exp(3 - rng.normal(6 * true)))
    return pd.DataFrame(scores.round(4), columns=["p0", "p1", "p2"]), given, true


def lists(values, names=NAMES):
    return [[name for name, has in zip(names, row, strict=True) if has] for row in values]


def joined(values, sign="|"):
    return [sign.join(row) for row in lists(values)]


def audited(*options, rows=300):
    X, given, true = tagged(rows)
    X.assign(id=[f"r{row}" for row in range(rows)], tags=joined(given)).to_csv("t.csv", index=False)
    run("audit", "t.csv", "--tags", "tags", "--id", "id", *SCORES, "--check", 100, *options)
    return given, true


def fill_in(true, sheet="t-audit/check.csv", sign=", "):
    lines = read(sheet)
    lines["true_label"] = [joined(true, sign)[int(row) - 1].upper() or "none" for row in lines["row"]]
    lines.to_csv(sheet, index=False)
    return lines["row"].astype(int).to_numpy() - 1


def test_a_checked_sheet_gives_each_tags_rates_a_gate_and_the_corrected_table():
    given, true = audited("--checkers-right")
    assert read("t-audit/check.csv").columns.tolist() == ["row", "true_label", "id", "demur_key"]
    assert {"given_label", "suggested_label", "flagged"} <= set(read("t-audit/rows.csv"))
    assert "no row of this table" in run("verify", "t-audit", "--fail-above", 0.9, status=1).stderr

    rows = fill_in(true)
    shown = run("verify", "t-audit", "--next", 20, "--fail-above", 0.5, "--fail-below", "late=0.2")
    assert "rows may have a wrong tag" in shown.stderr
    assert len(read("t-audit/check.csv")) == 120
    found = summary()
    truly = (true & ~given)[:, 0].sum() / true[:, 0].sum()
    assert 0.1 < found["missed"]["Late"]["low"] < truly < found["missed"]["Late"]["high"]
    assert found["added"]["Late"]["value"] < 0.1
    assert found["review"]["corrected"] == (given != true)[rows].any(axis=1).sum()
    run("verify", "t-audit", "--fail-above", 0.05, status=1)

    run("apply", "t-audit", "--out", "fixed.csv")
    fixed = read("fixed.csv")
    assert fixed["given_label"].tolist() == joined(given)
    assert fixed["tags"][rows].tolist() == joined(true[rows])
    assert (fixed["tags"] != joined(true)).sum() < (given != true).any(axis=1).sum() / 2
    assert demur.open_audit("t-audit").labels[NAMES].to_numpy()[rows].tolist() == true[rows].tolist()


def test_a_mistyped_tag_is_refused_and_can_be_added():
    audited()
    lines = read("t-audit/check.csv")
    lines.loc[:2, "true_label"] = ["late; rude", "?", "None"]
    lines.to_csv("t-audit/check.csv", index=False)
    assert "'rude' is not a tag" in run("verify", "t-audit", status=2).stderr
    assert "could not be told" in run("verify", "t-audit", "--add-class", "a|b", status=2).stderr
    run("verify", "t-audit", "--add-class", "rude")
    assert [logged()[int(row) - 1] for row in lines["row"][:3]] == ["Late|rude", "?", "none"]


def test_checkers_who_differ_make_a_dispute_that_can_be_settled():
    audited()
    review = demur.open_audit("t-audit")
    review.answer([0], [["late", "refund"]], checker="ana")
    review.answer([0], [[]], checker="ben")
    run("verify", "t-audit", "--next", 10, "--checker", "ana", "--checker", "ben")
    assert read("t-audit/answers.csv")[["answer", "disputed"]].to_numpy().tolist() == [
        ["Late|refund", "True"],
        ["none", "True"],
    ]
    fill_in(tagged()[2], "t-audit/check-ana.csv")
    run("verify", "t-audit", "--settle", "1=refund")
    assert summary()["review"]["checked"] >= 5
    run("apply", "t-audit", "--out", "fixed.csv")
    assert read("fixed.csv")["tags"][0] == "refund"


@pytest.mark.parametrize("form", ["json", "min.json", "csv"])
def test_label_studio_gets_a_multiple_choice_and_hands_it_back(form):
    audited()
    run("verify", "t-audit", "--tasks", "tasks.json")
    choices = ElementTree.parse("tasks.xml").find("Choices")
    assert (choices.get("choice"), {one.get("value") for one in choices}) == ("multiple", {*NAMES, "none", "?"})
    tasks = json.loads(Path("tasks.json").read_text())[:3]
    export = []
    for task, chosen in zip(tasks, [["refund", "Late"], ["none"], ["broken box"]], strict=True):
        result = {"type": "choices", "from_name": "true_label", "value": {"choices": chosen}}
        short = chosen[0] if len(chosen) == 1 else json.dumps(result["value"]) if form == "csv" else result["value"]
        whole = task | {"annotations": [{"completed_by": 1, "result": [result]}]}
        export.append(whole if form == "json" else task["data"] | {"true_label": short, "annotator": 1})
    Path(f"e.{form}").write_text(pd.DataFrame(export).to_csv(index=False) if form == "csv" else json.dumps(export))
    run("verify", "t-audit", "--answers", f"e.{form}")
    assert list(logged().values()) == ["Late|refund", "none", "broken box"]


def test_answers_follow_their_rows_into_the_next_version():
    audited()
    demur.open_audit("t-audit").answer([0, 1], [["refund"], []])
    read("t.csv")[::-1].to_csv("u.csv", index=False)
    run("audit", "u.csv", "--tags", "tags", "--id", "id", *SCORES, "--answers", "t-audit")
    assert logged("u-audit") == {299: "refund", 298: "none"}
    read("t.csv").assign(tags=["urgent", *read("t.csv")["tags"][1:]]).to_csv("w.csv", index=False)
    assert "know nothing of" in run("audit", "w.csv", "--tags", "tags", "--id", "id", "--answers", "t-audit").stderr
    assert logged("w-audit") == {0: "refund|urgent", 1: "none"}
    assert "--tags" in refused("audit", "u.csv", "--label", "tags", "--answers", "t-audit", "--out", "v")


def corrected(name, *options, names=NAMES, out=None):
    """After the first four rows are settled: one loses its tags, one gains three, one swaps a tag, and one stays."""
    run("audit", name, *options, *SCORES, "--check", 5)
    answers = lists([[0, 0, 0], [1, 1, 1], [0, 1, 1], [0, 1, 0]], names)
    demur.open_audit("t-audit").answer(range(4), answers, final=True)
    run("apply", "t-audit", "--checked-only", "--out", out or f"new-{name}")
    return out or f"new-{name}"


@pytest.mark.parametrize(
    "spelled",
    [
        ";".join,
        lambda row: " | ".join(row[::-1]).upper() or "none",
        ", ".join,
        lambda row: "".join(f"{tag};" for tag in row),
        repr,
        lambda row: json.dumps(row, separators=(",", ":")),
        lambda row: str(np.array(row)),
        lambda row: "{" + ",".join(row) + "}",
        lambda row: str([int(name in row) for name in NAMES]),
    ],
)
def test_a_csv_file_keeps_its_own_spelling_and_every_other_line(spelled):
    X, given, _ = tagged(80)
    X.assign(tags=list(map(spelled, lists(given)))).to_csv("t.csv", index=False)
    is_vector = spelled([]) == "[0, 0, 0]"
    new = corrected("t.csv", "--tags", "tags", *(["--classes", ",".join(NAMES)] if is_vector else []))
    assert read(new)["tags"][:4].tolist() == list(map(spelled, [[], NAMES, NAMES[1:], NAMES[1:2]]))
    old_lines, new_lines = (Path(name).read_text().splitlines()[4:] for name in ("t.csv", new))
    assert all(line.startswith(f"{old},") for old, line in zip(old_lines, new_lines, strict=True))


def test_any_separator_can_be_named_and_a_value_that_is_no_tag_stays():
    X, given, _ = tagged(80)
    X.assign(tags=["draft::Late", *joined(given, "::")[1:]]).to_csv("t.csv", index=False)
    new = corrected("t.csv", "--tags", "tags", "--separator", "::", "--classes", ",".join(NAMES))
    assert read(new)["tags"][:2].tolist() == ["draft", "Late::broken box::refund"]


def save(frame, name):
    if name.endswith(".npz"):
        np.savez(name, **{key: np.array(cells.tolist()) for key, cells in frame.items()})
    elif name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            file.update({key: cells.tolist() for key, cells in frame.items()})
    elif name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    elif name.endswith(".parquet"):
        pq.write_table(pa.table(frame.to_dict("list")), name)
    else:
        (frame.to_excel if name.endswith(".xlsx") else frame.to_csv)(name, index=False)


def stored(name, column):
    if name.endswith(".npz"):
        return np.load(name)[column].tolist()
    if name.endswith(".h5"):
        with h5py.File(name) as file:
            return [cell.decode() if isinstance(cell, bytes) else cell for cell in file[column][...].tolist()]
    if name.endswith(".jsonl"):
        return [json.loads(line)[column] for line in Path(name).read_text().splitlines()]
    if name.endswith(".xlsx"):
        columns = openpyxl.load_workbook(name).active.iter_cols(values_only=True)
        return [cell if cell is not None else "" for own in columns if own[0] == column for cell in own[1:]]
    return pq.read_table(name)[column].to_pylist() if name.endswith(".parquet") else read(name)[column].tolist()


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
@pytest.mark.parametrize("names", [NAMES, [3, 7, 12]])
def test_lists_stay_lists_of_their_own_type(name, names):
    X, given, _ = tagged(80)
    save(X.assign(tags=lists(given, names)), name)
    new = corrected(name, "--tags", "tags", names=names)
    assert stored(new, "tags") == [[], names, names[1:], *lists(given, names)[3:]]
    assert stored(new, "given_label") == lists(given, names)


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet", "t.xlsx", "t.npz", "t.h5"])
def test_texts_of_tags_are_written_in_every_format(name):
    X, given, _ = tagged(80)
    save(X.assign(tags=joined(given, ";")), name)
    expected = ["", "Late;broken box;refund", "broken box;refund", *joined(given, ";")[3:]]
    assert stored(corrected(name, "--tags", "tags"), "tags") == expected


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("t.csv", ["No", "Yes"]),
        ("t.csv", ["", "x"]),
        ("t.jsonl", [False, True]),
        ("t.parquet", [0, 1]),
        ("t.xlsx", [False, True]),
        ("t.npz", [0, 1]),
    ],
)
def test_a_column_for_each_tag_keeps_its_marks_also_where_no_row_had_the_tag(name, marks):
    X, given, _ = tagged(80)
    given[:, 2] = False
    save(X.join(pd.DataFrame(np.take(marks, given), columns=NAMES)), name)
    new = corrected(name, *(word for tag in NAMES for word in ("--tags", tag)))
    expected = np.take(marks, np.vstack([[[0, 0, 0], [1, 1, 1], [0, 1, 1]], given[3:]]))
    assert repr([stored(new, tag) for tag in NAMES]) == repr(expected.T.tolist())
    assert stored(new, "given_label") == joined(given)
    assert "no place for the tag" in run("verify", "t-audit", "--add-class", "rude", status=2).stderr


def test_the_choices_in_an_export_of_label_studio_are_corrected_in_place():
    X, given, _ = tagged(80)

    def task(data, chosen):
        result = {"type": "choices", "from_name": "topic", "to_name": "text", "value": {"choices": chosen}}
        return {"data": data, "annotations": [{"completed_by": 1, "result": [result] if chosen else []}]}

    tasks = list(map(task, X.to_dict("records"), lists(given)))
    Path("t.json").write_text(json.dumps([*tasks, {"data": tasks[0]["data"], "annotations": []}]))
    assert "nobody has answered 1 " in refused("audit", "t.json", "--tags", "topic")
    Path("t.json").write_text(json.dumps(tasks))
    new = json.loads(Path(corrected("t.json", "--tags", "topic")).read_text())
    chosen = [one["annotations"][0]["result"][0]["value"]["choices"] for one in new[:4]]
    assert chosen == [[], NAMES, NAMES[1:], NAMES[1:2]]


def test_a_column_of_single_numbers_becomes_text_for_a_second_tag():
    X, given, _ = tagged(80)
    X.assign(tags=given.argmax(axis=1) + 1).to_csv("t.csv", index=False)
    new = corrected("t.csv", "--tags", "tags", names=[1, 2, 3], out="new.parquet")
    assert stored(new, "tags")[:4] == ["", "1|2|3", "2|3", "2"]


@pytest.mark.parametrize("names", [["a", "b"], ["a|b", "a", "b"], ["[x]", "none of it"], list(map(str, range(100)))])
def test_every_answer_reads_back_as_itself(names):
    vocabulary = TagVocabulary(names)
    codes = [0, 1, 3, 2 ** len(names) - 2, 2 ** len(names) - 1]
    texts = list(map(vocabulary.text, codes))
    assert (list(map(vocabulary.code, texts)), vocabulary.match(texts)[0].tolist()) == (codes, texts)


@pytest.mark.parametrize(
    "arguments",
    [
        "audit t.csv --tags tags --label p0",
        "audit t.csv --tags tags --goal measure",
        "audit t.csv --tags tags --by p0",
        "audit t.csv --tags tags --trusted Late",
        "audit t.csv --tags tags --weight p0",
        "audit t.csv --label tags --separator ;",
        "audit t.csv --label tags",
        "audit t.parquet --label tags",
        "train t.csv --tags tags --out m.demur --model svc",
        "train t.csv --tags tags --out m.demur --max-error 0.1",
        "evaluate t.csv --tags tags --prediction p0 --against p1",
    ],
)
def test_what_does_not_go_with_tags_is_refused(arguments):
    X, given, _ = tagged()
    save(X.assign(tags=joined(given)), "t.csv")
    save(X.assign(tags=lists(given)), "t.parquet")
    assert "--tags" in refused(*arguments.split())


def test_a_column_without_any_tag_is_refused_but_predictions_may_have_none_or_another_separator():
    X, given, _ = tagged()
    save(X.assign(tags=joined(given), nothing="", commas=joined(given, ", ")), "t.csv")
    assert "no row has a tag" in refused("audit", "t.csv", "--tags", "nothing")
    for column, accuracy in {"nothing": (~given).all(axis=1).mean(), "commas": 1}.items():
        judged = json.loads(run("evaluate", "t.csv", "--tags", "tags", "--prediction", column, "--json").stdout)
        assert (judged["accuracy"]["value"], judged["classes"]) == (pytest.approx(accuracy), NAMES)


def test_tags_on_dask_are_refused():
    Path("parts").mkdir()
    save(tagged()[0].assign(tags="a|b"), "parts/0.parquet")
    assert "not on Dask" in refused("audit", "parts", "--tags", "tags")


def test_a_model_learns_from_the_audit_and_is_measured_by_it_on_rows_in_any_order():
    given, true = audited("--checkers-right", rows=400)
    fill_in(true)
    run("apply", "t-audit", "--out", "fixed.csv")
    shared = ["--tags", "tags", "--audit", "t-audit", "--json"]
    trained = json.loads(run("train", "fixed.csv", *shared, "--out", "m.demur").stdout)
    assert (trained["basis"], list(trained["columns"])) == ("spot-check", ["p0", "p1", "p2"])
    run("predict", "m.demur", "t.csv", "--out", "guess.csv")
    guess = read("guess.csv")
    assert guess.columns.tolist() == ["row", "prediction", "abstained", *(f"probability_{tag}" for tag in NAMES)]
    assert (guess["prediction"] != joined(true)).mean() < (given != true).any(axis=1).mean() / 2
    assert "gives tags" in refused("predict", "m.demur", "t.csv", "--shares")

    read("t.csv").assign(guess=joined(true))[::-1].to_csv("judged.csv", index=False)
    accuracy = json.loads(run("evaluate", "judged.csv", "--prediction", "guess", *shared).stdout)["accuracy"]
    assert accuracy["uncorrected"] == pytest.approx((given == true).all(axis=1).mean())
    assert accuracy["value"] > 0.93 > accuracy["uncorrected"]
    assert "Macro F1" in Path("judged-evaluation.html").read_text()
    assert "--audit" in refused("evaluate", "fixed.csv", "--tags", "tags", "--prediction", "given_label")
    assert "model" in refused("audit", "fixed.csv", "--tags", "tags")
    assert "no figures" in run("train", "fixed.csv", "--tags", "tags", "--out", "n.demur").stdout
