"""Runs the command in this process, on small tables."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from demur.cli import app
from demur.workspace.log import AnswerLog

SCORED = ("--label", "label", "--scores", "p")


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert status in (None, result.exit_code), result.output
    return result


def refused(*arguments):
    """The one message, after checking that nothing in the working folder changed."""
    before = snapshot()
    result = run(*arguments, status=2)
    assert (result.stdout, result.stderr.count("Error: "), snapshot()) == ("", 1, before)
    return result.stderr.splitlines()[-1]


def in_a_new_process(*arguments):
    """What the command prints, and the modules that it imports."""
    command = [sys.executable, "-X", "importtime", "-m", "demur", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def table(rows=1500, seed=0, names=("fine", "schön")):
    """Flip rates of 0.1 and 0.3, with the true label and the exact chance `p` of the second given label."""
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < 0.3
    x = rng.normal(size=rows) + 5 * true
    given = true ^ (rng.random(rows) < np.where(true, 0.3, 0.1))
    chance = 0.1 + 0.6 / (1 + 0.7 / 0.3 * np.exp(12.5 - 5 * x))
    ids = [f"item-{seed}-{row}" for row in range(1, rows + 1)]
    columns = {"id": ids, "x": x.round(3), "p": chance, "label": np.take(names, given), "truth": np.take(names, true)}
    return pd.DataFrame(columns)


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return pd.DataFrame(rows, columns=header)


def summary(folder="t-audit"):
    return json.loads(Path(folder, "summary.json").read_text())


def logged(folder="t-audit"):
    """Each row's latest standing answer, by position."""
    return {row: entries[-1].answer for row, entries in AnswerLog(Path(folder)).read().standing.items()}


def codes(result):
    return [warning["code"] for warning in result["warnings"]]
