"""Every warning code is declared, documented, and provoked here.

A scenario is a use of the library or the command whose defaults are sound. Each code has a case for each of its
causes: a scenario with the one change that calls for it.
"""

import re
import warnings
from contextlib import chdir
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.commands import read, run, table
from simulated import gaussians
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from stand_ins import pictures, sentences, standing_in
from voting import SKILLS, crowd

import demur
from demur import NoiseModel
from demur._core.codes import Code
from demur.rules import NeymanPearson
from demur.svm import restricted

SEEDED = {"random_state": 0}
QUICK = {"random_state": 0, "n_jobs": 1}
TWO = gaussians(1500, 0)
THREE = gaussians(1500, 0, rates=(0.1, 0.2, 0.15), prior=(0.5, 0.3, 0.2))
OVERLAPPING = gaussians(1500, 0, distance=1)
FEW = gaussians(400, 0, distance=6, rates=(0.05, 0.1), prior=(0.55, 0.45))
STATED = NoiseModel.from_flip_rates([0.1, 0.3])
GUESS = (TWO.X[:, 1] - TWO.X[:, 0] > 1).astype(int)
CROWD = crowd(300, 0)
ROWS = table(400)[["x", "p", "label", "truth"]]
SCORES = ("--scores", "p")  # which spare an audit its learning
LABELLED = ROWS[["x", "label", "p"]]
SHORT = LABELLED[:60]  # for an audit that has to learn
NAMED = table(400)[["id", "x", "label", "p"]]
TEXT = LABELLED.to_csv(index=False, lineterminator="\n")
CHANCE = np.random.default_rng(1).random(1500)


def issued(scenario):
    """The codes that reach the user: as Python's warnings, on the result that it returns, or in a command's output."""
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", demur.DemurWarning)
        result = scenario()
    notices = [one.message for one in caught if one.category is demur.DemurWarning]
    notices += getattr(result, "warnings", [])
    return {*(notice.code for notice in notices), *re.findall(r"Warning \((\w+)\)", getattr(result, "output", ""))}


issued_by_default = cache(issued)


def first(count, value, values):
    """With this value in place of the first ones."""
    return [value] * count + list(values[count:])


def audit(data=TWO, *, scores=None, labels=None, **options):
    scores = data.scores if scores is None else scores
    return demur.estimate_noise_from_scores(scores, data.given if labels is None else labels, **options, **SEEDED)


def audit_of_three(data=THREE, **changes):
    return audit(data, **changes)


def audit_by_slice(labels=TWO.given):
    return audit(labels=labels, by=np.arange(1500) % 2)


def audit_of_table(data=FEW, *, columns=None, **options):
    X = pd.DataFrame(data.X, columns=["a", "b"]).assign(**columns or {})
    return demur.estimate_noise(X, data.given, scorer=LogisticRegression(), **options, **QUICK)


def with_column(values):
    return partial(audit_of_table, columns={"extra": values})


def audit_of_texts(texts=None):
    X = pd.DataFrame(FEW.X, columns=["a", "b"]).assign(text=sentences(FEW.true) if texts is None else texts)
    return demur.estimate_noise(X, FEW.given, cv=2, **QUICK)


def audit_of_pictures(*, embed=True, lost=0, with_pictures=True):
    paths = pictures(FEW.true[:40], "pictures")
    X = pd.DataFrame(FEW.X[:40], columns=["a", "b"]).assign(picture=first(lost, "pictures/lost.png", paths))
    with standing_in(Path.cwd()):
        return demur.estimate_noise(X if with_pictures else X[["a", "b"]], FEW.given[:40], embed=embed, cv=2, **QUICK)


def spot_check(true=TWO.true, *, skipped=0):
    plan = audit().plan_check(300, **SEEDED)
    return plan.resolve(first(skipped, None, true[plan.rows]))


def own_check(chosen=CHANCE < 0.15):
    return audit(true_labels=np.where(chosen, TWO.true, np.nan))


def review(*, asked=True):
    reviewed = demur.Review(FEW.X, FEW.given, scorer=LogisticRegression(), **QUICK)
    rows = reviewed.ask(50) if asked else np.arange(50)
    reviewed.answer(rows, FEW.true[rows])
    return reviewed.estimate


def combine(votes=CROWD.votes):
    return demur.combine_votes(votes, **QUICK)


def combine_lines(lines=CROWD.long):
    return combine(demur.Votes.from_long(lines["item"], lines["annotator"], lines["label"]))


def compare_labellers(gaps=0):
    plan = demur.plan_comparison(first(gaps, None, FEW.given), FEW.true, **SEEDED)
    return plan.resolve(FEW.true[plan.rows])


def evaluate(labels=TWO.given, predicted=GUESS, *, noise=STATED, **options):
    return demur.evaluate(labels, predicted, noise=noise, **options, **SEEDED)


def evaluate_by_audit(data=TWO):
    guess = (data.X[:, 1] - data.X[:, 0] > 1).astype(int)
    return evaluate(data.given, guess, noise=audit(data))


def evaluate_by_other_check(true=TWO.true):
    other = gaussians(1000, 1)
    return evaluate(other.given, (other.X[:, 1] - other.X[:, 0] > 1).astype(int), noise=spot_check(true))


def evaluate_three(**options):
    return evaluate(THREE.given, THREE.scores.argmax(axis=1), scores=THREE.scores, noise=None, **options)


def fit(data=TWO, *, noise=STATED, **options):
    return demur.NoiseAwareClassifier(LogisticRegression(), noise=noise, **options, **QUICK).fit(data.X, data.given)


def fit_by_audit(data=TWO):
    return fit(data, noise="estimate")


def fit_to_cap(cap=0.2):
    return fit(rule=NeymanPearson(cap))


def fit_svm(rounds=restricted.MOST_ROUNDS):
    """Which extreme values defeat the solver depends on the platform, so its search is cut short instead."""
    with mock.patch.object(restricted, "MOST_ROUNDS", rounds):
        return demur.RejectSVC(alpha=0.01, threshold=0.5, noise=None).fit(
            gaussians(60, 0, columns=200).X, FEW.given[:60]
        )


def fit_in_units(unit=1):
    return demur.RejectSVC(alpha=0.01, threshold=0.5).fit(FEW.X * [1, unit], FEW.given)


def predict_colours(colours=("red", "blue")):
    model = demur.NoiseAwareClassifier(noise=None, cv=2, **QUICK)
    model.fit(pd.DataFrame({"colour": np.take(["red", "blue"], FEW.true[:100])}), FEW.given[:100])
    model.predict(pd.DataFrame({"colour": np.take(colours, FEW.true)}))


def shares(data=TWO, *, between=0):
    return fit(data).estimate_shares(np.vstack([gaussians(3000, 1).X, np.full((between, 2), 1.4)]))


def unmix(*, third_shape=0):
    samples = [gaussians(300, seed, prior=(1 - share, share)).X for seed, share in enumerate((0.1, 0.5, 0.9))]
    samples[1][:third_shape] -= 5
    return demur.unmix_samples(samples, **QUICK)


def command(*arguments):
    """Drawing its page would take most of a small command's time."""
    with (
        mock.patch("demur.report.pages.audit.folder_page", return_value=""),
        mock.patch("demur.report.pages.evaluation.evaluation_file_page", return_value=""),
        mock.patch("demur.report.pages.evaluation.training_file_page", return_value=""),
    ):
        return run(*arguments)


def train(rows=ROWS):
    rows[["x", "label"]].to_csv("t.csv", index=False)
    return command("train", "t.csv", "--label", "label", "--random-mistakes", "--out", "m.demur", "--jobs", 1)


def audit_file(name="t.csv", *options):
    return command("audit", name, "--label", "label", "--out", "a", "--jobs", 1, *options)


def audit_text(text=TEXT, *options):
    Path("t.csv").write_text(text, encoding="utf-8")
    return audit_file("t.csv", *SCORES, *options)


def audit_labels(labels=ROWS["label"]):
    return audit_text(LABELLED.assign(label=labels).to_csv(index=False))


def audit_features(**columns):
    SHORT.assign(**columns).to_csv("t.csv", index=False)
    return audit_file()


def audit_headless(first_lines=""):
    lines = pd.DataFrame({"size": np.where(SHORT["x"] > 2, "large", "small"), "label": SHORT["label"]})
    Path("t.csv").write_text(first_lines + lines.to_csv(index=False, header=False), encoding="utf-8")
    return audit_file("t.csv", "--columns", "size,label")


def audit_notes(notes=("the first", "the second", "the third")):
    """Each sample is a file of notes, of which the first starts with these."""
    for label, start in enumerate([notes, ()]):
        Path(f"{label}.csv").write_text("\n".join(["note", *start, *sentences(FEW.true[:40], label)]))
    return command("audit", "0.csv", "1.csv", "--out", "a", "--jobs", 1)


def audit_workbook(change=lambda book, sheet: None):
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as writer:
        LABELLED.to_excel(writer, index=False)
        change(writer.book, writer.book.active)
    return audit_file("t.xlsx", *SCORES)


def audit_parquet(**columns):
    pq.write_table(pa.table(SHORT.to_dict("list") | columns), "t.parquet")
    return audit_file("t.parquet")


def audit_json(rows=SHORT):
    rows.to_json("t.jsonl", orient="records", lines=True)
    return audit_file("t.jsonl")


def audit_arrays(**arrays):
    np.savez("t.npz", x=FEW.X[:60], label=FEW.given[:60], **arrays)
    return audit_file("t.npz")


def on_dask(*arguments):
    """On a worker in this process, which starts at once."""
    distributed = pytest.importorskip("distributed")
    local = {
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        return command(*arguments, "--scheduler", cluster.scheduler_address)


def audit_parts(last="last.parquet"):
    Path("parts").mkdir()
    LABELLED[:300].to_parquet("parts/first.parquet")
    LABELLED[300:].to_parquet(f"parts/{last}")
    return on_dask("audit", "parts", "--label", "label", "--out", "a", "--check", 20)


def verify_parts(place="parts"):
    """Only a table too long for all its rows to be listed has cells that the folder lacks."""
    with (
        mock.patch("demur.distributed.audit_folder.MOST_LISTED", 20),
        mock.patch("demur.workspace.creation.SAMPLED_IN_POOL", 1),
    ):
        audit_parts()
    Path("parts").rename(place)
    fill_in()
    return on_dask("verify", "a")


def audit_picture_folder(*others):
    pictures(FEW.true[:40], np.take(["pets/cat", "pets/dog"], FEW.given[:40]))
    for name in others:
        Path("pets", name).write_text("No picture.")
    with standing_in(Path.cwd()):
        return command("audit", "pets", "--embed", "--jobs", 1)


def audit_batch(rejected=""):
    lines = CROWD.long.set_axis(["HITId", "WorkerId", "Answer.pet"], axis=1)
    lines.assign(AssignmentStatus=np.where(lines["WorkerId"] == rejected, "Rejected", "Approved")).to_csv(
        "t.csv", index=False
    )
    return command("audit", "t.csv", "--label", "Answer.pet", "--jobs", 1)


def fill_in(answers=ROWS["truth"], more_rows=()):
    sheet = pd.concat([read("a/check.csv"), pd.DataFrame({"row": more_rows}, dtype=object)])
    sheet.assign(true_label=np.take(np.array(answers), sheet["row"].astype(int) - 1)).to_csv("a/check.csv", index=False)


def verify(*, unasked=0, edited="notes.txt"):
    audit_text()
    Path("a", edited).write_text("My notes")
    fill_in(more_rows=np.setdiff1d(np.arange(1, 401), read("a/check.csv")["row"].astype(int))[:unasked])
    return command("verify", "a")


def verify_again(answers=ROWS["truth"]):
    verify()
    fill_in(answers)
    return command("verify", "a")


def audit_new_version(rows=NAMED, *, carried=False):
    """Of a table that has answers."""
    options = (*SCORES, "--id", "id", "--label", "label")
    NAMED.to_csv("t.csv", index=False)
    command("audit", "t.csv", *options, "--out", "a")
    fill_in()
    rows.to_csv("t.csv", index=False)
    return command("audit", "t.csv", *options, "--out", "b", *(("--answers", "a") if carried else ()))


def carry(rows=NAMED):
    return audit_new_version(rows, carried=True)


def apply(*, kept_as="t.csv", **columns):
    audit_text(LABELLED.assign(**columns).to_csv(index=False))
    Path("t.csv").rename(kept_as)
    fill_in()
    return command("apply", "a", "--out", "new.csv")


def apply_to_tree(out="new.parquet"):
    with pytest.importorskip("uproot").recreate("t.root") as file:
        file["events"] = {"x": FEW.X[:, 0], "p": FEW.scores[:, 1], "label": FEW.given}
    audit_file("t.root", *SCORES)
    fill_in(FEW.true)
    return command("apply", "a", "--out", out)


def evaluate_file(folder="other"):
    ROWS.to_csv("t.csv", index=False)
    Path(folder).mkdir()
    rates = ("--flip-rate", "fine=0.1", "--flip-rate", "schön=0.3")
    return command("evaluate", "t.csv", "--label", "label", "--prediction", "truth", *rates)


NO_SIGNAL = gaussians(1500, 0, distance=0)
BLIND_TO_LAST = np.column_stack(
    [THREE.scores[:, :2] / THREE.scores[:, :2].sum(axis=1, keepdims=True) * 0.8, np.full(1500, 0.2)]
)
IN_ODD_SLICE = np.where((np.arange(1500) % 2 == 1) & (CHANCE < 0.5), 0, TWO.given)
GROUPS = np.arange(400) % 40
VOTERS = {f"vote {at}": FEW.given ^ (np.arange(400) % 5 == at) for at in range(3)}
COPIES = np.arange(400) % 100
DRIFTING = TWO._replace(given=np.where((np.arange(1500) > 1000) & (CHANCE < 0.8), 0, TWO.given))

CASES = {
    "no_signal": [partial(audit, NO_SIGNAL), partial(audit_of_three, scores=BLIND_TO_LAST)],
    "overlap": [
        partial(audit, OVERLAPPING),
        partial(audit_of_three, gaussians(1500, 0, distance=1, rates=(0.1, 0.2, 0.15), prior=(0.5, 0.3, 0.2))),
    ],
    "few_rows": [partial(audit, gaussians(200, 0))],
    "labels_predictable": [partial(audit, gaussians(1500, 0, distance=8, rates=(0, 0)))],
    "nearly_independent": [partial(evaluate, noise=NoiseModel.from_flip_rates([0.45, 0.5]))],
    "vc_loose": [partial(audit, method="vc")],
    "missing_labels": [partial(audit, labels=first(5, None, TWO.given))],
    "tiny_class": [partial(audit_of_table, FEW._replace(given=np.array(first(5, 2, FEW.given))))],
    "id_column": [with_column(np.arange(400))],
    "label_copy": [
        with_column(FEW.given),
        partial(audit_of_table, columns=VOTERS),
        partial(audit_of_table, columns={"prediction": FEW.true}),
    ],
    "column_decides_label": [partial(audit_of_table, FEW._replace(given=(FEW.X[:, 1] > 2).astype(int)))],
    "group_column": [with_column(GROUPS[::-1] * 2 + FEW.given)],
    "near_copies": [
        partial(audit_of_table, FEW._replace(X=FEW.X[COPIES] + 1e-5 * CHANCE[:400, None], given=FEW.given[COPIES]))
    ],
    "label_drift": [partial(audit_of_table, DRIFTING, columns={"day": np.arange(1500) // 100})],
    "scores_in_sample": [partial(audit, scores=0.3 + 0.3 * TWO.given + 0.1 * CHANCE)],
    "folds_leak": [partial(audit_of_table, cv=KFold(2), groups=GROUPS)],
    "rates_differ": [partial(audit_by_slice, IN_ODD_SLICE)],
    "check_disagrees": [partial(spot_check, TWO.true ^ (CHANCE < 0.3))],
    "check_out_of_order": [partial(spot_check, skipped=30)],
    "check_not_random": [partial(own_check, np.where(TWO.given != TWO.true, 0.75, 0.5) > CHANCE)],
    "review_not_measured": [partial(review, asked=False), partial(carry, NAMED.assign(label=ROWS["truth"]))],
    "answers_unasked": [partial(verify, unasked=1)],
    "answers_changed": [partial(verify_again, ROWS["label"])],
    "answers_outdated": [partial(verify_again, ROWS["truth"].mask(CHANCE[:400] < 0.1, ""))],
    "answers_carried": [partial(audit_new_version, carried=True)],
    "items_changed": [
        partial(carry, NAMED.assign(x=first(20, 99, NAMED["x"]))),
        partial(carry, NAMED.replace("schön", "schöner")),
    ],
    "classes_rewritten": [partial(audit_labels, ROWS["label"].replace("fine", "1-2"))],
    "few_votes": [partial(combine, crowd(300, 0, answered=0.25).votes)],
    "votes_disagree": [partial(combine, crowd(300, 0, skills=dict.fromkeys(SKILLS, 0.36)).votes)],
    "shared_votes": [partial(combine, CROWD.votes.assign(copy=CROWD.votes["poor"]))],
    "abstentions": [
        partial(combine_lines, pd.concat([CROWD.long, CROWD.long[:5]])),
        partial(audit_batch, rejected="poor"),
    ],
    "class_never_wins": [partial(combine, CROWD.votes.assign(poor=first(5, "fox", CROWD.votes["poor"])))],
    "labeller_gaps": [partial(compare_labellers, gaps=5)],
    "noise_misfit": [
        partial(evaluate, noise=NoiseModel.from_flip_rates([0.3, 0.45])),
        partial(evaluate, TWO.true[:12], GUESS[:12]),
    ],
    "prediction_is_label": [partial(evaluate, predicted=TWO.given)],
    "uncorrected_class": [
        partial(evaluate_by_audit, NO_SIGNAL),
        partial(train, ROWS.assign(x=ROWS["x"] - 3.6 * (ROWS["truth"] == "schön"), label=ROWS["truth"])),
        partial(evaluate_three, class_prior=[0.1, 0.2, 0.7]),
        partial(evaluate_by_other_check, np.where(CHANCE < 0.02, "other", TWO.true.astype(object))),
    ],
    "undefined_measure": [partial(evaluate, predicted=np.zeros(1500, int))],
    "scores_reversed": [partial(evaluate, scores=TWO.scores[:, 0])],
    "noise_not_estimated": [partial(fit_by_audit, NO_SIGNAL)],
    "rule_not_met": [partial(fit_to_cap, 1e-4), partial(fit_to_cap, 0.005)],
    "unseen_categories": [partial(predict_colours, ("rot", "blau"))],
    "not_converged": [partial(fit_svm, rounds=1)],
    "unlike_scales": [partial(fit_in_units, 100)],
    "not_a_mixture": [partial(shares, between=400), partial(unmix, third_shape=80)],
    "shares_unknown": [partial(shares, NO_SIGNAL)],
    "rows_skipped": [
        partial(audit_text, f"Tickets of May\n\n{TEXT}"),
        partial(audit_text, TEXT.replace("\n", "\n\n", 3)),
        partial(audit_text, f"{TEXT}{LABELLED['x'].sum():.3f},Total,{LABELLED['p'].sum():.3f}\n"),
        partial(audit_headless, "kind,class\n"),
    ],
    "unnamed_column": [partial(audit_text, TEXT.removeprefix("x"))],
    "short_rows": [partial(audit_text, TEXT.replace("\n", ",note\n", 1))],
    "quoted_lines": [partial(audit_notes, ('"the first', "the second", 'the third"'))],
    "mixed_column": [
        partial(audit_features, size=first(15, "small", np.arange(60) % 30)),
        partial(audit_features, area=[f"00{at % 7}" for at in range(60)]),
    ],
    "label_spellings": [
        partial(audit_labels, first(5, "Fine", ROWS["label"])),
        partial(audit_of_three, labels=first(5, -1, THREE.given)),
        partial(combine, CROWD.votes.assign(poor=first(50, "ABSTAIN", CROWD.votes["poor"]))),
    ],
    "merged_cells": [partial(audit_workbook, lambda _, sheet: sheet.merge_cells("B2:B4"))],
    "formulas_not_computed": [
        partial(audit_workbook, lambda _, sheet: sheet.cell(2, 1, "=1+1")),
        partial(audit_parquet, day=pa.array(first(1, 2**31 - 1, np.arange(60) % 7), pa.int32()).cast(pa.date32())),
    ],
    "json_text": [partial(audit_json, SHORT.assign(tags=[["new", "urgent"][: at % 3] for at in range(60)]))],
    "text_cut": [partial(audit_of_texts, first(1, "a long text " * 20_000, sentences(FEW.true)))],
    "columns_left_out": [
        partial(audit_arrays, edges=np.arange(5)),
        partial(audit_workbook, lambda book, _: book.create_sheet("notes").append(["A note"])),
        partial(audit_parts, "last.old"),
        partial(audit_picture_folder, "notes.txt"),
    ],
    "unusable_pictures": [partial(audit_of_pictures, lost=1)],
    "pictures_not_read": [partial(audit_of_pictures, embed=None)],
    "nothing_to_embed": [partial(audit_of_pictures, with_pictures=False)],
    "file_kept": [partial(verify, edited="report.html")],
    "renamed_column": [partial(audit_text, TEXT.replace("x", "flagged", 1)), partial(apply, label_source="a rule")],
    "input_not_used": [partial(apply, kept_as="moved.csv"), partial(verify_parts, "moved")],
    "tree_only": [partial(apply_to_tree, "new.root")],
    "no_report": [partial(evaluate_file, "t-evaluation.html")],
}


def test_the_manual_and_the_cases_have_each_declared_code_once():
    manual = (Path(__file__).parents[1] / "docs" / "warnings.md").read_text(encoding="utf-8")
    documented = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE)))
    assert sorted(documented) == sorted(get_args(Code))
    assert sorted(CASES) == sorted(get_args(Code))


@pytest.mark.parametrize(
    ("code", "case"), [pytest.param(code, case, id=code) for code, cases in CASES.items() for case in cases]
)
def test_a_code_is_issued_where_it_applies_and_not_for_sound_input(code, case):
    assert code in issued(case)
    assert code not in issued_by_default(case.func)


def test_a_saved_result_keeps_a_code_that_is_no_longer_issued(tmp_path):
    gone = demur.Notice("true_labels_replaced", "The figures now rest on the sheet alone.")
    demur.save(replace(audit(), _notices=(gone,)), tmp_path / "found.demur")
    assert demur.load(tmp_path / "found.demur").warnings == [gone]
