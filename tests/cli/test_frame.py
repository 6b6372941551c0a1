import json
import re

import pytest
from cli.commands import SCORED, codes, in_a_new_process, refused, run, table


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("command", "words"), [((), ("demo", "audit", "verify")), (("train",), ("--id", "--sheet"))])
def test_help_loads_no_scientific_library(command, words):
    shown, loaded = in_a_new_process(*command, "--help")
    assert all(word in shown for word in words)
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "scipy", "sklearn", "lightgbm", "matplotlib"}


def test_a_near_miss_leads_to_the_option():
    assert "--scores" in run("audit", "t.csv", "--score", "p", status=2).stderr.splitlines()[-1]
    assert "--score" in run("evaluate", "t.csv", "--scores", "p", status=2).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "words",
    [
        ("audit", *SCORED),
        (
            "evaluate",
            "--label",
            "label",
            "--prediction",
            "truth",
            "--flip-rate",
            "fine=0.1",
            "--flip-rate",
            "schön=0.3",
        ),
        ("compare", "--a", "label", "--b", "truth"),
    ],
)
def test_json_has_each_warning_that_is_shown_and_none_of_an_earlier_command(words, tmp_path):
    data = table(300)
    (tmp_path / "t-evaluation.html").mkdir()  # so that no page can be written there
    data.assign(label=data["label"].mask(data.index < 9, data["label"].str.upper())).to_csv("t.csv", index=False)
    shown = run(*words, "t.csv", "--json")
    assert "label_spellings" in codes(json.loads(shown.stdout))
    assert sorted(codes(json.loads(shown.stdout))) == sorted(re.findall(r"^Warning \((\w+)\)", shown.stderr, re.M))
    data.to_csv("u.csv", index=False)
    assert "label_spellings" not in codes(json.loads(run(*words, "u.csv", "--json").stdout))


def test_users_text_is_neither_markup_nor_escapes():
    table(names=("[/bold]:smile:", "b\x1b[2J")).to_csv("t.csv", index=False)
    shown = run("audit", "t.csv", *SCORED, "--out", "[red]\x1b[1m")
    assert "\x1b" not in shown.output
    assert "[/bold]:smile:  " in shown.stdout
    assert r"b\x1b[2J  " in shown.stdout
    assert r"[red]\x1b[1m" in shown.stderr
    assert r"[/x]\x07.csv" in refused("audit", "[/x]\a.csv", *SCORED)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(OSError(28, "No space left"), 2, "No space left"), (KeyboardInterrupt(), 130, "Interrupted")],
)
def test_a_failure_while_writing_leaves_one_message_and_no_folder(error, status, message, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    table().to_csv("t.csv", index=False)
    monkeypatch.setattr("demur.workspace.creation.save", fail)
    assert message in run("audit", "t.csv", *SCORED, status=status).stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    ("words", "option"),
    [
        (("audit", "t.csv", "--label", "label", "--label=truth"), "--label"),
        (("audit", "t.csv", *SCORED, "--group", "id", "--group", "x"), "--group"),
        (("verify", "t-audit", "--more", 1, "--more", 2), "--more"),
        (("evaluate", "t.csv", "--label", "label", "--prediction", "truth", "--prediction", "id"), "--prediction"),
        (("train", "t.csv", "--label", "label", "--out", "a", "--out", "b"), "--out"),
    ],
)
def test_an_option_with_one_value_cannot_be_given_twice(words, option):
    table(100).to_csv("t.csv", index=False)
    assert f"{option} is given 2 times" in refused(*words)


def test_repeatable_options_switches_and_values_that_look_like_options_are_no_repeats():
    table(100).rename(columns={"id": "--label"}).to_csv("t.csv", index=False)
    shown = run("audit", "t.csv", *SCORED, "--ignore", "--label", "--ignore", "x", "--json", "--json")
    assert '"--label": "ignored"' in shown.stdout


def test_columns_names_a_file_with_no_header_for_every_command():
    data = table(300)[["label", "x", "truth"]]
    data.to_csv("t.csv", index=False)
    data.to_csv("bare.csv", index=False, header=False)
    named = ("bare.csv", "--columns", "label, x,truth")
    rates = ("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3")
    assert "--columns" in refused("audit", "bare.csv", "--label", "label")
    assert "--columns" in refused("audit", "bare.csv", "--columns", "label,x", "--label", "label")
    assert "--columns" in refused("audit", "bare.csv", "--columns", "", "--label", "label")
    for command, options, figure in [
        (["audit"], ("--label", "label", "--scores", "x"), "wrong_share"),
        (["evaluate"], ("--label", "label", "--prediction", "truth", *rates), "accuracy"),
        (["train"], ("--label", "label", "--ignore", "truth", "--out", "m.demur", *rates), "error"),
        (["predict", "m.demur"], ("--out", "p.csv"), "rows"),
    ]:
        with_header = json.loads(run(*command, "t.csv", *options, "--json").stdout)
        assert json.loads(run(*command, *named, *options, "--json").stdout)[figure] == with_header[figure]
