"""The processor time of each feature, in Python and as a command, on a small table and on one ten times the usual size.

A command's time includes starting Python and writing its files. A peer does the nearest job that it can, often less:
the audit's is boosting and cleanlab's flags, with no outliers or copies, and the SVMs' is one linear fit, untuned.
cleanlab's search for outliers and its ActiveLab would take longer than all the rest, and are left out.
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.multilabel_classification.filter import find_label_issues as find_tag_issues
from crowdkit.aggregation import DawidSkene
from ppi_py import ppi_mean_ci
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import classification_report, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.svm import LinearSVC
from timing import timed

import demur

ROWS = (500, 50_000)
CLASS_SHARES = [0.55, 0.3, 0.15]
COLUMNS, TAGS, SEGMENTS, VOTERS = 20, 6, 12, 5
WRONG_SHARE, SLIPS, COPIES, OUTLIERS = 0.15, 0.1, 0.03, 0.01
LOOKS, ROUNDS = 200, 4

Line = tuple[str, float, float, float]  # the feature, and its seconds in Python, as a command, and by the peer


def seconds(work) -> float:
    return timed(work)[0]


def command(line: str) -> float:
    def clock() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    words = [sys.executable, "-m", "demur", *line.split()]
    return timed(lambda: subprocess.run(words, check=True, capture_output=True), clock)[0]


def boosting() -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(early_stopping=True, random_state=0)


class Simulated:
    """A table with some copies and outliers, and what a labeller, voters and a tagger made of it."""

    def __init__(self, rows: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        item = np.where(rng.random(rows) < COPIES, rng.integers(rows, size=rows), np.arange(rows))
        true = rng.choice(len(CLASS_SHARES), rows, p=CLASS_SHARES)
        values = rng.normal(scale=0.6, size=(len(CLASS_SHARES), COLUMNS))[true] + rng.normal(size=(rows, COLUMNS))
        values[rng.random(rows) < OUTLIERS] *= 4
        self.X, self.true = pd.DataFrame(values[item].round(4)).add_prefix("x"), true[item]
        self.given = self.slipped(self.true, WRONG_SHARE)
        self.segment = np.char.add("s", rng.integers(SEGMENTS, size=rows).astype(str))
        self.votes = pd.DataFrame({f"voter{k}": self.slipped(self.true, 2 * WRONG_SHARE) for k in range(VOTERS)})
        self.tags = (self.X.iloc[:, :TAGS] > 1) & (rng.random((rows, TAGS)) > WRONG_SHARE)

    def slipped(self, true: np.ndarray, chance: float) -> np.ndarray:
        return np.where(self.rng.random(len(true)) < chance, self.rng.permutation(true), true)

    def reviewed(self, review: demur.Review) -> demur.Review:
        for turn in range(ROUNDS):
            checker = f"checker {turn % 2}"
            rows = review.ask(LOOKS // ROUNDS, checker=checker)
            review.answer(rows, self.slipped(self.true[rows], SLIPS), checker=checker)
        return review

    def fill_in(self, path: str) -> None:
        sheet = pd.read_csv(path)
        sheet.assign(true_label=self.slipped(self.true[sheet["row"] - 1], SLIPS)).to_csv(path, index=False)


def main_road(table: Simulated) -> Iterator[Line]:
    X, given = table.X, table.given
    X.assign(y=given).to_csv("table.csv", index=False)
    X.to_csv("new.csv", index=False)
    ours, found = timed(lambda: demur.estimate_noise(X, given, random_state=0))
    peer, scores = timed(lambda: cross_val_predict(boosting(), X, given, method="predict_proba"))
    peer += seconds(lambda: find_label_issues(given, scores, n_jobs=1))
    audit = command("audit table.csv --label y --out audit")
    yield "audit, with outliers and copies", ours + seconds(found.rows_frame), audit, peer

    table.fill_in("audit/check.csv")
    ours, review = timed(lambda: table.reviewed(demur.Review(X, given, start=found, random_state=0)))
    yield "review with slips; verify", ours + seconds(lambda: str(review)), command("verify audit --next 50"), np.nan
    yield "apply", seconds(lambda: review.labels), command("apply audit --out corrected.csv"), np.nan

    guess = scores.argmax(axis=1)
    pd.DataFrame({"y": given, "guess": guess}).join(X).to_csv("judged.csv", index=False)
    ours = seconds(lambda: demur.evaluate(given, guess, scores=scores, noise=review.estimate))
    peer = seconds(lambda: (classification_report(given, guess), roc_auc_score(given, scores, multi_class="ovr")))
    yield "evaluate", ours, command("evaluate judged.csv --label y --prediction guess --audit audit"), peer

    ours, model = timed(lambda: demur.NoiseAwareClassifier(noise=review.estimate, random_state=0).fit(X, given))
    peer, boosted = timed(lambda: boosting().fit(X, given))
    yield "train", ours, command("train table.csv --label y --audit audit --out model.demur"), peer
    predict, peer = "predict model.demur new.csv --out predictions.csv", seconds(lambda: boosted.predict(X))
    yield "predict", seconds(lambda: model.predict(X)), command(predict), peer
    yield "shares", seconds(lambda: model.estimate_shares(X)), command("predict model.demur new.csv --shares"), np.nan


def votes_and_judges(table: Simulated) -> Iterator[Line]:
    votes, given = table.votes, table.given
    votes.to_csv("votes.csv", index=False)
    cast = votes.rename_axis(index="task", columns="worker").stack().reset_index(name="label")
    audit = command("audit votes.csv " + " ".join(f"--votes {name}" for name in votes))
    ours = seconds(lambda: str(demur.combine_votes(demur.Votes(votes))))
    yield "votes", ours, audit, seconds(lambda: DawidSkene().fit_predict(cast))

    def compared() -> None:
        plan = demur.plan_comparison(votes["voter0"], votes["voter1"], size=LOOKS)
        plan.resolve(table.true[plan.rows])

    compare = command("compare votes.csv --a voter0 --b voter1 --out sheet.csv")
    yield "comparing labellers", seconds(compared), compare, np.nan

    def by_ppi() -> None:
        for name, k in np.ndindex(SEGMENTS, len(CLASS_SHARES)):
            true, verdicts = (1.0 * (labels[table.segment == f"s{name}"] == k) for labels in (table.true, given))
            ppi_mean_ci(true[: LOOKS // SEGMENTS], verdicts[: LOOKS // SEGMENTS], verdicts)

    pd.DataFrame({"y": given, "segment": table.segment}).to_csv("verdicts.csv", index=False)
    audit = command("audit verdicts.csv --label y --goal measure --by segment --out judge")
    table.fill_in("judge/check.csv")
    ours, review = timed(lambda: table.reviewed(demur.Review(None, given, goal="measure", by=table.segment)))
    ours += seconds(lambda: review.shares(table.segment))
    yield "true shares by segment", ours, audit + command("verify judge"), seconds(by_ppi)


def tags_and_svms(table: Simulated) -> Iterator[Line]:
    X, tags, y = table.X, table.tags, table.given == 0

    def by_cleanlab() -> None:
        scores = [cross_val_predict(LogisticRegression(), X, tags[tag], method="predict_proba")[:, 1] for tag in tags]
        find_tag_issues([np.flatnonzero(row).tolist() for row in tags.to_numpy()], np.transpose(scores), n_jobs=1)

    X.assign(tags=["|".join(tags.columns[row]) for row in tags.to_numpy()]).to_csv("tags.csv", index=False)
    ours = seconds(lambda: demur.estimate_noise(X, demur.Tags(tags), random_state=0).flagged)
    yield "tags", ours, command("audit tags.csv --tags tags"), seconds(by_cleanlab)

    X.assign(y=y).to_csv("two.csv", index=False)
    train, peer = "train two.csv --label y --out svm.demur --model", seconds(lambda: LinearSVC().fit(X, y))
    yield "NoiseAwareSVC", seconds(lambda: demur.NoiseAwareSVC(random_state=0).fit(X, y)), np.nan, peer
    ours = seconds(lambda: demur.RejectSVC(random_state=0).fit(X, y))
    yield "RejectSVC", ours, command(f"{train} reject-svm --reject-cost 0.25"), peer


def measure(seed: int) -> pd.DataFrame:
    lines = []
    for rows in ROWS:
        table = Simulated(rows, seed)
        with tempfile.TemporaryDirectory() as folder, chdir(Path(folder)):
            lines += [(rows, *line) for part in (main_road, votes_and_judges, tags_and_svms) for line in part(table)]
    return pd.DataFrame(lines, columns=["rows", "feature", "Python", "command", "peer"])
