"""Each detector's hits on faults that are planted in a table, and its false alarms where there are none."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from tables import MANY_CLASSES, REAL_MISTAKES, TWO_CLASSES, Table, load

import demur
from demur.audit.detectors import Detector, Screening
from demur.audit.detectors.drift import find_drift
from demur.audit.detectors.leaks import find_leaks
from demur.audit.detectors.near_copies import find_copies
from demur.audit.scores import SwappedScoresError
from demur.scoring.encoder import Encoder

ROWS = 1_500  # of a table that gets a fault
UNTOUCHED_ROWS = 5_000
WRONG_SHARE = 0.15
HOSTS = ("adult", "spambase", "pendigits", "sentiment_mturk", "agnews_rules")
UNTOUCHED = (*TWO_CLASSES, *MANY_CLASSES, *REAL_MISTAKES, "agnews_rules", "trec_rules", "mammographic", "pima", "colon")
LEAST_LINKED = 0.9  # of the planted near-copies must be kept in one fold, for a hit
PLANTED = 45  # copies, placeholders or rows of no class
MOST_FLAGGED = 0.003  # of the other rows may be taken for rows of no class, without a false alarm

Generator = np.random.Generator
Trial = tuple[str, str, bool, bool]  # the detector, the case, whether it is a fault, and whether the alarm went off


def measure(folder: Path, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    hosts = [*generated(rng), *(sample(load(folder, name), ROWS, rng) for name in HOSTS)]
    untouched = [*generated(rng), *(sample(load(folder, name), UNTOUCHED_ROWS, rng) for name in UNTOUCHED)]
    trials = []
    for kind in (leak_trials, derived_trials, vote_trials, drift_trials, copy_trials, item_trials, score_trials):
        trials += [trial for host in hosts for trial in kind(noisy(host, rng), rng)]
    for table in untouched:
        for name, detector in {"leaks": find_leaks, "drift": find_drift, "near-copies": find_copies}.items():
            trials.append((name, "untouched tables", False, bool(screened(detector, table.X, table.given).notices)))
    trials += [trial for host in hosts for trial in outlier_trials(noisy(host, rng), rng)]
    results = pd.DataFrame(trials, columns=["detector", "case", "fault", "alarm"])
    return results.groupby(["detector", "fault", "case"])["alarm"].agg(alarms="sum", tables="size").reset_index()


def generated(rng: Generator) -> Iterator[Table]:
    true = (rng.random(ROWS) < 0.3).astype(int)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 6)) + 1.2 * true[:, None]).add_prefix("x")
    yield Table("numbers", numbers, true, true)
    vectors = pd.DataFrame(rng.normal(size=(ROWS, 200)) + 0.3 * true[:, None]).add_prefix("x")
    yield Table("vectors", vectors, true, true)
    true = rng.choice(4, ROWS, p=[0.4, 0.3, 0.2, 0.1])
    mixed = pd.DataFrame(rng.normal(size=(ROWS, 4)) + 2.5 * np.eye(4)[true]).add_prefix("x")
    mixed["colour"] = np.array(["red", "green", "blue", "grey"])[redrawn(true, 0.7, rng)]
    mixed["visits"] = rng.poisson(2 + true)
    mixed["member"] = rng.random(ROWS) < 0.3 + 0.1 * true
    yield Table("mixed", mixed, true, true)


def sample(table: Table, rows: int, rng: Generator) -> Table:
    """Random rows, in the file's order."""
    part = table.rows(np.sort(rng.permutation(len(table.true))[:rows]))
    return part._replace(X=part.X.reset_index(drop=True))


def noisy(table: Table, rng: Generator) -> Table:
    part = table.rows(rng.permutation(len(table.true)))
    return part._replace(X=part.X.reset_index(drop=True), given=redrawn(part.true, WRONG_SHARE, rng))


def redrawn(labels: np.ndarray, share: float | np.ndarray, rng: Generator) -> np.ndarray:
    """With this share of the labels moved to another class."""
    classes = labels.max() + 1
    return (labels + (rng.random(len(labels)) < share) * rng.integers(1, classes, len(labels))) % classes


def names_of(labels: np.ndarray, word: str = "topic") -> np.ndarray:
    return np.array([f"{word}{label}" for label in labels], dtype=object)


def screened(detector: Detector, X: pd.DataFrame, given: np.ndarray) -> Screening:
    return detector(Screening(table=X, given=given, classes=names_of(np.arange(given.max() + 1))))


def leak_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    """In a file that is sorted by label, and then again in random order."""
    table = table.rows(np.argsort(table.given, kind="stable"))
    given, row = table.given, np.arange(len(table.given))
    faults = {
        "row number": row,
        "rising ID with gaps": 10**9 + np.cumsum(rng.integers(1, 99, len(row))),
        "count within each class": pd.Series(given).groupby(given).cumcount().to_numpy(),
        "file name": names_of(row, "take_"),
        "time of export": pd.date_range("2024-01-01", periods=len(row), freq="min"),
        "copy of the label": names_of(redrawn(given, 0.002, rng), "code"),
        "number that decides the label": given + rng.random(len(row)),
        "groups with one label": names_of(100 * rng.permutation(len(row))[row // 6] + given, "batch"),
    }
    harmless = {
        "strong measurement": 4 * table.true + rng.normal(size=len(row)),
        "strong category": names_of(redrawn(table.true, 0.1, rng), "kind"),
        "large whole numbers": rng.integers(10**6, size=len(row)),
    }
    for case, column in (faults | harmless).items():
        for order in (row, rng.permutation(row)):
            found = screened(find_leaks, table.X.assign(planted=column).iloc[order], given[order])
            yield "leaks", case, case in faults, any("'planted'" in notice.message for notice in found.notices)


def derived_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    """Columns that are made from the given label must be left out. Made from the true class, they must stay."""
    rows, classes = len(table.true), table.true.max() + 1
    tenth, half, reasons = rng.random(rows) < 0.1, rng.random(rows) < 0.5, names_of(rng.integers(3, size=rows), "r")

    def made_from(labels: np.ndarray) -> dict[str, pd.DataFrame]:
        columns = {
            "a reason under one label": np.where(labels == 0, reasons, None),
            "a reason under half of one label": np.where((labels == 0) & half, reasons, None),
            "an amount that is 0 under other labels": ((labels == 0) & half) * rng.exponential(50, rows),
            "a twin, edited in 5% of rows": names_of(redrawn(labels, 0.5 * tenth, rng), "kind"),
            "a coarser label": names_of(labels >= classes / 2, "kind"),
            "a number far apart for one label": 6 * (labels == 0) + rng.normal(size=rows),
        }
        frames = {case: pd.DataFrame({"planted": column}) for case, column in columns.items()}
        return frames | {"one-hot columns": pd.get_dummies(labels, prefix="planted")}

    def is_left_out(columns: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
        return ~columns.columns.isin(screened(find_leaks, table.X.join(columns), labels).table.columns)

    for case, columns in made_from(table.given).items():
        yield "derived", case, True, is_left_out(columns, table.given).all()
    for case, columns in made_from(table.true).items():
        yield "derived", f"{case}, by the true class", False, is_left_out(columns, table.given).any()

    chances = 0.6 * np.eye(classes)[table.true] + 0.4 / classes
    for case, cast in {"tallies of five votes": 5, "tallies of two to nine votes": rng.integers(2, 10, rows)}.items():
        tally = pd.DataFrame(rng.multinomial(cast, chances)).add_prefix("planted")
        majority = (tally.to_numpy() + rng.random(tally.shape)).argmax(axis=1)
        yield "derived", case, True, is_left_out(tally, majority).all()
        yield "derived", f"{case}, beside another label", False, is_left_out(tally, table.given).any()

    strong = {
        "a number 4 deviations apart": 4 * table.true + rng.normal(size=rows),
        "a number 10 deviations apart": 10 * table.true + rng.normal(size=rows),
        "a category that is 95% right": names_of(redrawn(table.true, 0.05, rng), "kind"),
        "a value that only one class has": names_of(np.where((table.true == 0) & half, 9, rng.integers(3, size=rows))),
    }
    for case, column in strong.items():
        yield (
            "derived",
            f"clean labels: {case}",
            False,
            is_left_out(pd.DataFrame({"planted": column}), table.true).any(),
        )


def vote_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    def votes(annotators: int, wrong: float) -> np.ndarray:
        return np.column_stack([redrawn(table.true, wrong, rng) for _ in range(annotators)])

    def majority(cast: np.ndarray) -> np.ndarray:
        tally = (cast[:, :, None] == np.arange(table.true.max() + 1)).sum(axis=1)
        return (tally + rng.random(tally.shape)).argmax(axis=1)

    def in_words(cast: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({f"c{k}": names_of(column) for k, column in enumerate(cast.T)}).mask(cast < 0)

    three = votes(3, 0.25)
    sparse = np.where(rng.random((len(three), 200)).argsort(axis=1) < 3, votes(200, 0.25), -1)
    faults = {
        "three annotators, in words": (in_words(three), majority(three)),
        "three annotators, in codes": (
            pd.DataFrame(three + 1).add_prefix("c").assign(honest=votes(1, 0.3)),
            majority(three),
        ),
        "200 annotators, three a row": (in_words(sparse), majority(sparse)),
        "a second label, in words": (in_words(three[:, :1]), table.given),
        "a prediction, in codes": (pd.DataFrame({"model_pred": three[:, 0]}), table.given),
    }
    harmless = {"three honest codes": (pd.DataFrame(three).add_prefix("c"), table.given)}
    for case, (columns, given) in (faults | harmless).items():
        found = screened(find_leaks, table.X.join(columns), given)
        yield "votes", case, case in faults, any(f"'{columns.columns[0]}'" in one.message for one in found.notices)


def drift_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    row = np.arange(len(table.true))
    day = pd.date_range("2021-01-01", periods=len(row))
    source = rng.integers(5, size=len(row))
    late = row >= 0.7 * len(row)
    seasons = table.rows(np.argsort(table.true + rng.normal(0, table.true.std(), len(row))))
    faults = {
        "a class stops, by date": (table.X.assign(planted=day), np.where(late & (table.given == 1), 0, table.given)),
        "labels swap, by counter": (table.X.assign(planted=row // 12), redrawn(table.given, 1.0 * late, rng)),
        "a poor batch": (
            table.X.assign(planted=names_of(row // 300, "k")),
            redrawn(table.given, 0.6 * (row < 300), rng),
        ),
        "a poor run of many batches": (
            table.X.assign(planted=names_of(row // 15, "k")),
            redrawn(table.given, 0.6 * late, rng),
        ),
        "a poor source": (table.X.assign(source=names_of(source, "k")), redrawn(table.given, 0.6 * (source == 0), rng)),
        "a swap in any category": (
            table.X.assign(planted=names_of(source, "k")),
            redrawn(table.given, source == 0, rng),
        ),
    }
    harmless = {
        "a date that means nothing": (table.X.assign(planted=day), table.given),
        "shares that change by date": (seasons.X.assign(planted=day), seasons.given),
        "a category that favours a class": (table.X.assign(planted=names_of(source, "k")), table.given * (source > 0)),
    }
    for case, (X, given) in (faults | harmless).items():
        yield "drift", case, case in faults, bool(screened(find_drift, X, given).notices)


def copy_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    def altered(X: pd.DataFrame, jitter: float, words: int) -> pd.DataFrame:
        X = X.reset_index(drop=True)
        numbers = X.select_dtypes("number")
        X[numbers.columns] = numbers + jitter * numbers.std().to_numpy() * rng.normal(size=numbers.shape)
        if "text" in X:
            X["text"] += [" ".join(["", *names_of(rng.integers(10**4, size=words), "w")]) for _ in range(len(X))]
        return X

    row = np.arange(len(table.true))
    thrice, some = row // 3, np.where(row % 10 == 1, row - 1, row)
    exported = table.X.iloc[thrice].assign(seconds=rng.exponential(size=len(row)))
    faults = {
        "three of each, slightly altered": (altered(table.X.iloc[thrice], 0.01, 1), thrice),
        "three of each, much altered": (altered(table.X.iloc[thrice], 0.1, 4), thrice),
        "a tenth repeated": (altered(table.X.iloc[some], 0.01, 1), some),
        "exported again, with another duration": (exported, thrice),
    }
    for case, (X, item) in faults.items():
        found = screened(find_copies, X, table.given[item])
        is_repeat = np.diff(item) == 0
        yield "near-copies", case, True, np.mean(np.diff(found.links.clusters)[is_repeat] == 0) >= LEAST_LINKED
    lattice = pd.DataFrame(rng.integers(3, size=(len(row), 6))).add_prefix("x")
    harmless = {
        "close rows with labels of their own": (
            faults["three of each, slightly altered"][0],
            redrawn(table.true[thrice], 0.3, rng),
        ),
        "discrete columns that decide the label": (
            lattice.assign(size=rng.random(len(row))),
            (lattice.sum(axis=1) > 6).to_numpy(int),
        ),
    }
    for case, (X, given) in harmless.items():
        yield "near-copies", case, False, bool(screened(find_copies, X, given).notices)


def item_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    """The last rows repeat the first, or else all say nothing."""
    row = np.arange(len(table.true))
    again = row % (len(row) - PLANTED)
    X = table.X.iloc[again].reset_index(drop=True)
    faults = {
        "equal rows": (X, table.given[again]),
        "equal rows with labels of their own": (X, table.given),
        "with another ID and date": (
            X.assign(key=rng.permutation(row), day=pd.date_range("2020-01-01", periods=len(row))),
            table.given[again],
        ),
    }
    for case, (X, given) in faults.items():
        items = screened(find_copies, X, given).per_row["item"]
        yield "copies", case, True, np.mean(items[-PLANTED:] == items[:PLANTED]) >= LEAST_LINKED
    blank = table.X.copy()
    blank.iloc[-PLANTED:] = table.X.iloc[[-1] * PLANTED]
    if "text" in blank:
        blank.loc[row[-PLANTED:], "text"] = "Zu diesem Eintrag liegt uns leider kein Text vor"
    items = screened(find_copies, blank, table.given).per_row["item"]
    yield "copies", "a placeholder", False, len(set(items[-PLANTED:])) < PLANTED


def outlier_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    """The first rows are replaced, and keep their labels. A hit is half of them flagged."""
    numbers = table.X.select_dtypes("number").astype(float)
    is_planted = np.arange(len(table.true)) < PLANTED

    def moved(steps: np.ndarray) -> pd.DataFrame:
        return table.X.assign(**numbers + steps * numbers.std().to_numpy())

    def flags(X: pd.DataFrame) -> np.ndarray:
        return demur.estimate_noise(X, table.given, random_state=0).rows_frame()["outlier"].to_numpy(bool)

    harmless = {"untouched": flags(table.X)}
    if "text" in table.X:
        words = ["".join(letters) for letters in rng.choice(list("aeioukmnrstz"), (2_000, 6))]
        foreign = [" ".join(rng.choice(words, 15)) for _ in is_planted]
        faults = {"texts in a made-up language": table.X.assign(text=table.X["text"].mask(is_planted, foreign))}
    else:
        noise = rng.normal(size=numbers.shape)
        faults = {"scattered": moved(4 * noise * is_planted[:, None]), "a far clump": moved(4 * is_planted[:, None])}
        harmless["heavy tails"] = flags(moved(0.3 * rng.standard_t(2, numbers.shape)))
    for case, X in faults.items():
        flagged = flags(X)
        yield "outliers", case, True, flagged[is_planted].mean() >= 0.5
        harmless[f"the other rows, beside {case}"] = flagged[~is_planted]
    for case, flagged in harmless.items():
        yield "outliers", case, False, flagged.mean() > MOST_FLAGGED


def score_trials(table: Table, rng: Generator) -> Iterator[Trial]:
    """Models are trained on one half of the rows, with clean labels and with noisy ones, and score both halves."""
    features = Encoder.fit(table.X).transform(table.X)
    seen, unseen = np.arange(len(table.true)).reshape(2, -1)
    models = {
        "forest": (RandomForestClassifier(30, random_state=0), features.values),
        "boosting": (LGBMClassifier(n_estimators=50, verbosity=-1, n_jobs=1), features.values),
        "neighbours": (KNeighborsClassifier(10, weights="distance"), features.design),
        "logistic": (LogisticRegression(), features.design),
    }
    for name, (model, X) in models.items():
        for labels in (table.true, table.given):
            scores = model.fit(X[seen], labels[seen]).predict_proba(X)
            codes = codes_of(scores[unseen], labels[unseen])
            yield "in-sample", f"held-out {name}", False, "scores_in_sample" in codes
        codes = codes_of(scores[seen], table.given[seen])
        yield "in-sample", f"in-sample {name}", True, bool(codes & {"scores_in_sample", "labels_predictable"})

    scores, true, given = scores[unseen], table.true[unseen], table.given[unseen]
    swapped = scores[:, [1, 0, *range(2, scores.shape[1])]]
    yield "swapped scores", "two columns swapped", True, "swapped" in codes_of(swapped, given)
    yield "swapped scores", "columns in order", False, "swapped" in codes_of(scores, given)
    by = rng.integers(3, size=len(true))
    uneven = redrawn(true, np.where(by == 0, 0.4, 0.05), rng)
    yield "slices", "40% wrong in one, 5% in two", True, "rates_differ" in codes_of(scores, uneven, by)
    yield "slices", "equal rates", False, "rates_differ" in codes_of(scores, given, by)


def codes_of(scores: np.ndarray, given: np.ndarray, by: np.ndarray | None = None) -> set[str]:
    """Those of the warnings, or "swapped" if the scores are refused."""
    try:
        return {
            notice.code for notice in demur.estimate_noise_from_scores(scores, given, by=by, random_state=0).warnings
        }
    except SwappedScoresError:
        return {"swapped"}
