"""Writes the kept files of a format version: `python tests/store/make_kept.py VERSION`.

Run it with the release that writes that version, and the extra `embed`. It adds what is missing and never
replaces anything, since the point of a kept file is that an earlier release wrote it. Beside each file go the figures
that it gave then.
"""

import json
import shutil
import sys
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur.workspace.folder import AuditFolder

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from store.kept_things import NUMBERS, figures, sample, tags_of, things, votes_on

KEPT = Path(__file__).parent / "kept"
MORE = 15  # rows that a kept folder is extended by


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def figures_path(path):
    return path.with_name(f"{path.stem}.figures.json")


def true_labels(lines):
    """The right answer for each line of a check sheet. The size of a row tells which row of the sample it is."""
    table, true, _ = sample()
    nearest = abs(lines["size"].to_numpy(float)[:, None] - table["size"].to_numpy()).argmin(axis=1)
    return true[nearest]


def answer(folder, lines, name="check.csv"):
    """Fill in the first lines of one of the folder's sheets."""
    sheet = pd.read_csv(folder / name, dtype=str, keep_default_na=False)
    sheet.loc[: lines - 1, "true_label"] = true_labels(sheet)[:lines]
    sheet.to_csv(folder / name, index=False)


def extended(folder, *options):
    """The rows to check after `verify --more`, which changes the folder."""
    run("verify", folder, "--more", MORE, *options)
    opened = AuditFolder.open(folder)
    return opened.audit.source.files.places(np.array([seat.position for seat in opened.history.issued])).to_dict("list")


def write_by_commands():
    """Audit folders and the models of `demur train`, in the working folder."""
    table, true, given = sample()
    labelled = table.assign(label=given)
    labelled.to_csv("table.csv", index=False)
    labelled.assign(truth=[*true[:40], *[""] * 110]).to_csv("checked.csv", index=False)
    for name, rows in table[NUMBERS].groupby(given):
        rows.to_csv(f"{name}.csv", index=False)
    Path("parquet").mkdir()
    labelled[:90].to_parquet("parquet/part-1.parquet")
    labelled[90:].to_parquet("parquet/part-2.parquet")

    label, check = ["--label", "label"], ["--check", 30]
    run("audit", "table.csv", *label, *check, "--out", "audit")
    run("audit", "fine.csv", "poor.csv", *check, "--out", "audit-of-files")
    run("audit", "checked.csv", *label, *check, "--true-labels", "truth", "--out", "audit-with-true-labels")
    run("audit", "parquet", *label, *check, "--jobs", 1, "--out", "audit-on-dask")
    for source, name in [("audit", "audit-answered"), ("audit-on-dask", "audit-on-dask-answered")]:
        folder = Path(shutil.copytree(source, name))
        answer(folder, 30)
        run("verify", folder, "--more", 20)
        answer(folder, 42)
        run("verify", folder)

    reviewed = Path(shutil.copytree("audit-answered", "audit-reviewed"))
    answer(reviewed, 50)
    run("verify", reviewed, "--next", 15)
    answer(reviewed, 65)
    run("verify", reviewed)
    table.join(votes_on(true, given)).to_csv("votes.csv", index=False)
    votes = ["--votes", "first", "--votes", "careful", "--votes", "hasty"]
    run("audit", "votes.csv", *votes, *check, "--out", "audit-of-votes")

    run("train", "table.csv", *label, "--reject-cost", 0.2, "--out", "trained.demur")
    run("train", "table.csv", *label, "--model", "svc", "--out", "trained-svc.demur")
    run("train", "table.csv", *label, "--model", "reject-svm", "--out", "trained-reject-svm.demur")
    by_audit = ["--audit", "audit-answered", "--ignore", "note", "--max-error", 0.3]
    run("train", "table.csv", *label, *by_audit, "--out", "trained-by-audit.demur")
    shutil.rmtree("parquet")


def write_newer_folders():
    """Those of a team, of a judge's verdicts, of embedded texts and of tags, and a model of tags."""
    table, true, given = sample()
    run("audit", "table.csv", "--label", "label", "--check", 10, "--out", "folder-of-team")
    run("verify", "folder-of-team", "--next", 30, "--checker", "first", "--checker", "second")
    for name in ("first", "second"):
        answer(Path("folder-of-team"), 12, f"check-{name}.csv")
    run("verify", "folder-of-team", "--settle", "3=poor")

    measure = ["--goal", "measure", "--by", "shop", "--check", 30]
    run("audit", "table.csv", "--label", "label", *measure, "--out", "folder-of-judge")
    answer(Path("folder-of-judge"), 25)
    run("verify", "folder-of-judge")

    run("audit", "table.csv", "--label", "label", "--embed", "--check", 30, "--out", "folder-with-vectors")
    answer(Path("folder-with-vectors"), 25)
    run("verify", "folder-with-vectors")

    table[NUMBERS].assign(topics=demur.Tags(tags_of(table, given)).texts()).to_csv("tags.csv", index=False)
    run("audit", "tags.csv", "--tags", "topics", "--check", 30, "--out", "folder-of-tags")
    sheet = pd.read_csv("folder-of-tags/check.csv", dtype=str, keep_default_na=False)
    true_tags = [", ".join(tags) or "none" for tags in demur.Tags(tags_of(table, true)).to_lists()]
    sheet.assign(true_label=[true_tags[int(row) - 1] for row in sheet["row"]]).to_csv(
        "folder-of-tags/check.csv", index=False
    )
    run("verify", "folder-of-tags")
    run("train", "tags.csv", "--tags", "topics", "--audit", "folder-of-tags", "--out", "trained-tags.demur")


def held_by(folder):
    """What people put into one of the newer folders, and what they have still to answer."""
    review = demur.open_audit(folder)
    answers = review.answers[["row", "checker", "look", "answer", "final"]].map(str)
    return {
        "answers": answers.to_numpy().tolist(),
        "waiting": review.waiting.tolist(),
        "classes": review.classes.tolist(),
    }


def write(target):
    for name, thing in things().items():
        demur.save(thing, f"{name}.demur")
    write_by_commands()
    write_newer_folders()
    target.mkdir(exist_ok=True)
    for path in Path().glob("*.demur"):
        if not (target / path.name).exists():
            shutil.copy(path, target)
    for path in [*Path().glob("audit*"), *Path().glob("folder-*")]:
        if not (target / path.name).exists():
            shutil.copytree(path, target / path.name, ignore=shutil.ignore_patterns("report.html", "*-kept-*", ".*"))

    for path in [*target.glob("*.demur"), *filter(Path.is_dir, target.iterdir())]:
        if not figures_path(path).exists():
            read = held_by if path.name.startswith("folder-") else extended
            held = read(Path(shutil.copytree(path, f"copy-{path.name}"))) if path.is_dir() else None
            figures_path(path).write_text(json.dumps(held or figures(demur.load(path))) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", demur.DemurWarning)
    scratch = Path(gettempdir(), "demur-kept")  # an audit on Dask remembers where its input was
    target = KEPT.resolve() / f"v{int(sys.argv[1])}"
    scratch.mkdir()
    try:
        with chdir(scratch):
            write(target)
    finally:
        shutil.rmtree(scratch)
