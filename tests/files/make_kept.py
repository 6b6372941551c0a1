"""Writes the kept files of the current format version: `python tests/files/make_kept.py [FOLDER]`.

Run it once for each new version, and never again: the point of a kept file is that an earlier release wrote it.
Beside each file goes what it gave then, which test_kept.py compares with what it gives now.
"""

import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur.files.archive import FORMAT_VERSION

KEPT = Path(__file__).parent / "kept"


def sample(rows=150):
    """A table with every kind of column, and its true and given labels. RandomState's stream never changes."""
    rng = np.random.RandomState(0)
    true = rng.rand(rows) < 0.35
    given = true ^ (rng.rand(rows) < np.where(true, 0.2, 0.1))
    words = np.where(true, "late and broken parcel", "quick and kind reply")
    table = pd.DataFrame(
        {
            "size": rng.randn(rows) + 4 * true,
            "age": rng.randn(rows) - 2 * true,
            "shop": np.where(true, rng.choice(["north", "east"], rows), rng.choice(["east", "south"], rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(0, 99, rows), "D"),
            "note": [f"{text} number {rng.randint(99)}" for text in words],
        }
    )
    names = np.array(["fine", "poor"], dtype=object)
    return table, names[true.astype(int)], names[given.astype(int)]


def things():
    """One of each kind that this release can save, by file name."""
    from demur.svm.dictionaries import DecisionStumps, GaussianBumps

    table, true, given = sample()
    numbers = table[["size", "age"]]
    noise = demur.NoiseModel.from_flip_rates({"fine": 0.1, "poor": 0.2}, true_prior={"fine": 0.65, "poor": 0.35})
    plan = demur.estimate_noise_from_scores(table["size"], given, random_state=0).plan_check(30, random_state=0)
    made = {"noise-model": noise, "check-plan": plan, "checked-estimate": plan.resolve(true[plan.rows])}
    for name, dictionary in {"stumps": DecisionStumps(cuts=4), "bumps": GaussianBumps(centers=8)}.items():
        made[f"reject-svc-{name}"] = demur.RejectSVC(dictionary=dictionary, noise=noise, cv=2).fit(numbers, given)
    for name, columns in {"NoiseAwareClassifier": table, "NoiseAwareSVC": numbers}.items():
        made[name] = getattr(demur, name)(cv=2, random_state=0).fit(columns, given)
    capped = demur.NoiseAwareClassifier(rule=demur.rules.ErrorCap(0.3), cv=2, random_state=0)
    made["checked-classifier"] = capped.fit(numbers, given, true_labels=[*true[:60], *[None] * 90])
    return made


def behaviour(thing):
    """Numbers that depend on all that the thing holds."""
    table, true, _ = sample()
    if isinstance(thing, demur.NoiseModel):
        return thing.contamination_matrix.ravel().tolist()
    if isinstance(thing, demur.CheckPlan):
        return [*thing.extend(5).rows.tolist(), *behaviour(thing.estimate), thing.resolve(true[thing.rows]).wrong_share]
    if isinstance(thing, demur.NoiseEstimate):
        return [*thing.flip_rates_interval.ravel().tolist(), *thing.wrong_probability[:20].tolist()]
    rows = table[list(getattr(thing, "feature_names_in_", table))].head(20)
    scores = thing.predict_proba(rows) if hasattr(thing, "predict_proba") else thing.decision_function(rows)
    return [*np.ravel(scores).tolist(), *(thing.predict(rows) == "poor").astype(float).tolist()]


def write_by_commands(folder):
    """An audit folder, and a model from `demur train`."""
    table, _, given = sample()
    with TemporaryDirectory() as scratch:
        source, model = f"{scratch}/table.csv", folder / "trained.demur"
        table.assign(label=given).to_csv(source, index=False)
        for arguments in (
            ["audit", source, "--out", str(folder / "audit"), "--check", "30"],
            ["train", source, "--out", str(model), "--reject-cost", "0.2", "--report", f"{scratch}/page.html"],
        ):
            assert CliRunner().invoke(app, [*arguments, "--label", "label"]).exit_code == 0
    (folder / "audit" / "report.html").unlink()  # `verify` writes it anew
    model.with_suffix(".json").write_text(json.dumps(behaviour(demur.load(model))) + "\n")


def write(folder):
    folder.mkdir(parents=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", demur.DemurWarning)
        for name, thing in things().items():
            demur.save(thing, folder / f"{name}.demur")
            (folder / f"{name}.json").write_text(json.dumps(behaviour(thing)) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else KEPT / f"v{FORMAT_VERSION}"
    write(target)
    write_by_commands(target)
