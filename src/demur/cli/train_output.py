"""What `demur train` prints."""

import math
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from demur import __version__
from demur._core.labels import encode_labels
from demur._core.text import percent
from demur.cli.audit_input import AuditInput
from demur.cli.console import say, show_json, show_notices, show_table
from demur.cli.evaluate_output import figures_of
from demur.cli.training import Trained
from demur.metrics.results import Measure
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.report.of_audit import row_names
from demur.report.of_evaluation import model_page
from demur.report.of_training import training_opening
from demur.report.page import Step

FORMAT_VERSION = 1
_MOST_CLASSES_SHOWN = 12
_NAMES = {"error": "error among answered cases", "abstention_rate": "abstention rate"}


def show_training(trained: Trained, out: Path, *, as_json: bool) -> None:
    if as_json:
        show_json(_summary(trained, out))
    else:
        _show_text(trained, out)
    show_notices(notice for notice in trained.notices if notice.code != "rule_not_met" or as_json)


def page_of(trained: Trained, given: AuditInput) -> str:
    source, noise, judged = given.source, trained.noise, trained.judged
    other_mix = getattr(trained.model.estimator, "class_prior", None) is not None
    opening = training_opening(judged, noise, ", ".join(source.file_rows), trained.notices, other_mix=other_mix)
    if not trained.met:
        opening = replace(opening, headline=f"The cap cannot be met. {opening.headline}")
    if judged.basis != "spot-check":
        advice = "Before you rely on it, audit the table, have a person fill in its check.csv, and train with that:"
        commands = "demur audit FILE --label COL\ndemur verify DIR\ndemur train … --audit DIR"
        opening = replace(opening, step=Step(advice, commands))
    cells = None
    if isinstance(noise, NoiseEstimate) and findings_of(noise).came_from(*encode_labels(given.y)):
        cells = given.table.frame.drop(columns=[source.label], errors="ignore")
    names, samples = partial(row_names, source), source.label is None
    return model_page(opening, judged, noise, cells, names, samples=samples, rule=trained.statement)


def _show_text(trained: Trained, out: Path) -> None:
    judged, (overall, by_class) = trained.judged, _expected(trained)
    if not trained.met:
        say(f"The cap cannot be met. {trained.statement}", style="bold")
        say()
    labels = "the given" if judged.basis == "given-labels" else "true"
    say(f"What to expect on {labels} labels, from cross-validation on {judged.rows:,} rows.", style="bold")
    rows = {_NAMES[name]: one for name, one in overall.items()}
    rows |= {f"error on {label!r}": by_class[label] for label in list(by_class)[:_MOST_CLASSES_SHOWN]}
    rows = {name: one for name, one in rows.items() if not math.isnan(one.value)}
    cells = [
        [_shown(one.value), f"{_shown(one.low)} to {_shown(one.high)}", _shown(one.uncorrected)]
        for one in rows.values()
    ]
    say()
    show_table(pd.DataFrame(cells, list(rows), ["value", f"{100 * judged.confidence:g}% interval", "uncorrected"]))
    if len(by_class) > _MOST_CLASSES_SHOWN:
        say(f"--json has all {len(by_class):,} classes.")
    if 0 < overall["abstention_rate"].value < 1:
        say("A class's error also counts answered cases only, and a class with none is left out.")
    if mix := _at_class_prior(trained):
        say(
            "These are for the training rows' mix of classes. At --class-prior, expect an error of about "
            f"{_shown(mix['error'])} and an abstention rate of about {_shown(mix['abstention_rate'])}."
        )
    say()
    if trained.met:
        say(f"Rule: {trained.statement}")
    say(judged.footing)
    if judged.basis != "given-labels":
        say("The uncorrected figures take the given labels as right.")
    say()
    say(f"Saved {out}. Next: demur predict {out} FILE --out predictions.csv")


def _summary(trained: Trained, out: Path) -> dict[str, Any]:
    judged, (overall, by_class) = trained.judged, _expected(trained)
    classes = judged.classes.tolist()
    rates = np.zeros(len(classes)) if trained.noise is None else trained.noise.flip_rates
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "model": trained.name,
        "out": str(out),
        "rows": judged.rows,
        "classes": classes,
        "columns": dict(trained.model.kinds),
        "rule": {"statement": trained.statement, "met": trained.met},
        "confidence": judged.confidence,
        "basis": judged.basis,
        "rests_on": judged.footing,
        "noise": {"source": trained.noise_source, "flip_rates": dict(zip(classes, rates.tolist(), strict=True))},
        **figures_of(overall),
        "error_by_class": figures_of(by_class),
        "at_class_prior": _at_class_prior(trained),
        "warnings": [asdict(notice) for notice in trained.notices],
    }


def _expected(trained: Trained) -> tuple[dict[str, Measure], dict[str, Measure]]:
    """The overall figures, and each true class's error. Errors count answered cases, and are NaN if there are none."""
    judged = trained.judged
    abstention = Measure(0.0, 0.0, 0.0, 0.0) if judged.answered is None else _complement(judged.answered)
    answered = judged.confusion.uncorrected[:, :-1].any()
    nothing = Measure(*[math.nan] * 4)
    by_class = {
        label: _complement(each["recall"]) if judged.confusion.counts[k, :-1].any() else nothing
        for k, (label, each) in enumerate(judged.by_class.items())
    }
    return {"error": _complement(judged.accuracy) if answered else nothing, "abstention_rate": abstention}, by_class


def _at_class_prior(trained: Trained) -> dict[str, float | None] | None:
    prior, counts = getattr(trained.model.estimator, "class_prior", None), trained.judged.confusion.counts
    if prior is None or not counts.sum(axis=1).all():
        return None
    joint = counts / counts.sum(axis=1, keepdims=True) * np.array([*prior.values()])[:, None]
    answered = joint[:, :-1].sum()
    error = float(1 - np.trace(joint) / answered) if answered else None
    return {"error": error, "abstention_rate": float(joint[:, -1].sum())}


def _complement(one: Measure) -> Measure:
    return Measure(1 - one.value, 1 - one.high, 1 - one.low, 1 - one.uncorrected)


def _shown(share: float | None) -> str:
    return "n/a" if share is None else percent(share)
