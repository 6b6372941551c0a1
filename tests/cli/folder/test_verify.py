import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from cli.commands import SCORED, codes, read, refused, run, summary, table

import demur

CHECK = Path("t-audit/check.csv")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    home = tmp_path_factory.mktemp("audited")
    data = table()
    data.loc[data["label"].eq("fine").idxmax(), "label"] = "FINE"
    data.to_csv(home / "t.csv", index=False)
    run("audit", home / "t.csv", *SCORED, "--check", "60", "--out", home / "t-audit")
    (home / "t.csv").unlink()
    return home / "t-audit"


@pytest.fixture
def check(audited, tmp_path, monkeypatch):
    """The issued rows with their true labels filled in. The audited file is gone."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(audited, "t-audit")
    return read(CHECK).assign(true_label=lambda frame: frame["truth"])


def verify(lines=None, *options):
    if lines is not None:
        lines.to_csv(CHECK, index=False)
    return json.loads(run("verify", "t-audit", "--json", *options).stdout)


def expected(answers):
    data = table()
    found = demur.estimate_noise_from_scores(data["p"], data["label"], random_state=0)
    checked = found.plan_check(60, random_state=0).extend(40).resolve([*answers, *[None] * (100 - len(answers))])
    low, high = checked.wrong_share_interval
    return pytest.approx({"value": checked.wrong_share, "low": low, "high": high}, abs=1e-4)


def test_every_output_but_the_answers_is_updated(check):
    result = verify(check)
    assert result == summary() == verify()
    assert result["basis"] == demur.open_audit("t-audit").estimate.basis == "spot-check"
    assert result["wrong_share"] == expected(check["truth"])
    assert "label_spellings" in codes(result)
    rows = read("t-audit/rows.csv").set_index("row").loc[check["row"]]
    assert rows["suggested_label"].tolist() == rows["truth"].tolist() == check["truth"].tolist()
    assert CHECK.read_text("utf-8") == check.to_csv(index=False, lineterminator="\n")
    assert not list(CHECK.parent.glob("*kept*"))


def german_excel(lines):
    lines = lines.sort_values("x").astype({"x": float}).assign(true_label=lines["truth"].str.upper() + " ")
    lines.round(2).iloc[:, ::-1].to_csv(CHECK, index=False, sep=";", decimal=",", encoding="cp1252")


SAVED = {
    "german excel": german_excel,
    "unicode text": lambda lines: lines.to_csv(CHECK, index=False, sep="\t", encoding="utf-16"),
    "workbook": lambda lines: lines.astype({"row": int}).to_excel(CHECK.with_suffix(".xlsx"), index=False),
    "two columns": lambda lines: lines[["row", "true_label"]].rename(columns=str.title).to_csv(CHECK, index=False),
    "grouped digits": lambda lines: lines.assign(row=[f"{int(n):,}" for n in lines["row"]]).to_csv(CHECK, index=False),
    "nameless notes": lambda lines: lines.assign(**{"": "hard one"}).to_csv(CHECK, index=False),
    "doubled": lambda lines: pd.concat([lines, lines[:5], lines[5:9].assign(true_label="")]).to_csv(CHECK, index=False),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_trip_through_a_spreadsheet_changes_nothing(check, save):
    save(check)
    assert verify()["wrong_share"] == expected(check["truth"])


def test_a_partly_filled_file_is_valid_and_skipping_is_warned_of(check):
    check.loc[30:, "true_label"] = ""
    check.loc[:1, "true_label"] = ["\uff1f", "Other"]
    result = verify(check)
    assert result["wrong_share"] == expected(["?", "other", *check["truth"][2:30]])
    assert "check_out_of_order" not in codes(result)
    check.loc[31, "true_label"] = "fine"
    assert "check_out_of_order" in codes(verify(check))


def test_answers_outlive_their_deleted_lines_which_are_put_back(check):
    verify(check[:20])
    assert verify(check[20:])["wrong_share"] == expected(check["truth"])
    assert read(CHECK)["true_label"].tolist() == check["truth"].tolist()


def test_the_gate_does_not_pass_when_the_wrong_rows_are_skipped_or_the_table_has_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = table(600)
    data.to_csv("t.csv", index=False)
    run("audit", "t.csv", *SCORED)
    lines = read(CHECK)
    is_right = lines["truth"] == data["label"].to_numpy()[lines["row"].astype(int) - 1]
    lines.assign(true_label=lines["truth"].where(is_right, "")).to_csv(CHECK, index=False)
    run("verify", "t-audit", "--fail-above", 0.05, status=1)
    run("verify", "t-audit", "--fail-above", 0.9)
    data[::-1].to_csv("t.csv", index=False)
    assert "has changed" in run("verify", "t-audit", "--fail-above", 0.9, status=1).stderr


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_more_rows_follow_the_answered_ones_which_keep_their_notes(check, suffix):
    mine = check.sort_values("x", ignore_index=True).assign(
        note="ask; später", true_label=lambda f: f["truth"].str.title()
    )
    mine.to_csv(CHECK, index=False, sep=";") if suffix == ".csv" else mine.to_excel("t-audit/check.xlsx", index=False)
    original = CHECK.with_suffix(suffix).read_bytes()
    verify(None, "--more", "40")
    longer = read(CHECK)
    assert longer[:60].drop(columns="demur_key").equals(check.drop(columns="demur_key").assign(note="ask; später"))
    assert set(longer["true_label"][60:]) == {""}
    assert longer["row"].nunique() == 100
    assert Path("t-audit", f"check-kept-1{suffix}").read_bytes() == original
    result = verify(longer.assign(true_label=longer["truth"]))
    assert result["wrong_share"] == expected([*check["truth"], *longer["truth"][60:]])


def test_a_lost_check_file_can_be_issued_again(check):
    CHECK.unlink()
    assert "--more" in refused("verify", "t-audit")
    assert verify(None, "--more", "5000")["basis"] == "labels"
    assert read(CHECK)["row"][:60].tolist() == check["row"].tolist()
    assert len(read(CHECK)) == 1500


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines.assign(true_label=""), "has no answers"),
        (lambda lines: lines.replace({"true_label": {"fine": "fnie"}}), r"row \d+ is 'fnie'.*nearest is 'fine'"),
        (lambda lines: pd.concat([lines, lines[:1].assign(true_label="other")]), r"Row \d+ is answered .* 'other'"),
        (lambda lines: pd.concat([lines, lines[:1].assign(row="9999")]), "cannot find: '9999'"),
        (lambda lines: lines.assign(row=sorted(lines["row"])), "columns were sorted"),
        (lambda lines: table(seed=1)[:60].assign(row=lines["row"], true_label="fine"), "another audit"),
        (lambda lines: lines.drop(columns="row"), "no column 'row'"),
    ],
)
def test_a_file_that_cannot_count_is_refused_and_left_alone(check, change, message):
    change(check).to_csv(CHECK, index=False)
    assert re.search(message, refused("verify", "t-audit"))


@pytest.mark.parametrize("name", ["rows.csv", "check.xlsx"])
def test_a_file_that_is_open_in_a_program_is_named_and_a_later_run_finishes_the_work(check, monkeypatch, name):
    def replace(source, target, real=Path.replace):
        if Path("t-audit", name) in (source, target):
            raise PermissionError(13, "Permission denied")
        return real(source, target)

    check.to_csv(CHECK, index=False)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        run("verify", "t-audit", status=0 if name == "check.xlsx" else 2)  # no row is new to that sheet
        assert "Close it" in run("verify", "t-audit", "--more", "10", status=2).stderr
    assert verify()["wrong_share"] == expected(check["truth"])
    assert len(pd.read_excel("t-audit/check.xlsx", engine="calamine")) == 70


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cells.parquet", "", "changed"),
        ("audit.demur", "", "damaged"),
        ("answers.sqlite", "not a database" * 9, "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(check, name, content, message):
    check.to_csv(CHECK, index=False)
    Path("t-audit", name).write_text(content)
    assert message in refused("verify", "t-audit")
    assert "not an audit folder" in refused("verify", "elsewhere")
