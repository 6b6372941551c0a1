"""What `demur evaluate` prints."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from demur import __version__
from demur._core.errors import Notice
from demur.cli.console import say, show_json, show_notices, show_table, tell
from demur.cli.evaluate_input import JudgedFile, Origin
from demur.metrics.evaluation_wording import class_table, headline, measure_table
from demur.metrics.results import Comparison, Evaluation, Measure
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.noise_model import NoiseModel
from demur.report.of_evaluation import model_page, opening_of
from demur.report.page import Step

FORMAT_VERSION = 1
_MOST_CLASSES_SHOWN = 30


def show_evaluation(
    judged: Evaluation,
    compared: Comparison | None,
    noise: NoiseModel | NoiseEstimate,
    origin: Origin,
    notices: Iterable[Notice],
    *,
    as_json: bool,
) -> None:
    warnings = list(dict.fromkeys([*notices, *judged.warnings, *(compared.warnings if compared else ())]))
    if as_json:
        tell(origin.sentence)
        show_json(_summary(judged, compared, noise, origin, warnings))
    else:
        _show_text(judged, compared, origin)
    show_notices(warnings)


def page_of(
    given: JudgedFile,
    judged: Evaluation,
    compared: Comparison | None,
    noise: NoiseModel | NoiseEstimate,
    origin: Origin,
) -> str:
    table, opening = given.table, opening_of(judged, noise, Path(given.table.name).name)
    opening = replace(
        opening,
        footing=f"{origin.sentence} {judged.footing}",
        warnings=list(dict.fromkeys([*given.notices, *judged.warnings, *(compared.warnings if compared else ())])),
    )
    if judged.basis != "spot-check":
        advice = "Before you rely on this, audit this file, have a person fill in its check.csv, and evaluate with it:"
        commands = "demur audit FILE --label COL\ndemur verify DIR\ndemur evaluate … --audit DIR"
        opening = replace(opening, step=Step(advice, commands))
    codes, cells = pd.Index(given.classes).get_indexer(given.y), None
    if isinstance(noise, NoiseEstimate) and findings_of(noise).came_from(noise.classes, codes):
        cells = table.frame.drop(columns=table.column(given.columns.label))
    return model_page(opening, judged, noise, cells, lambda rows: [f"Row {at + 1}" for at in rows], compared=compared)


def _show_text(judged: Evaluation, compared: Comparison | None, origin: Origin) -> None:
    say(headline(judged), style="bold")
    for table in (measure_table(judged), class_table(judged).head(_MOST_CLASSES_SHOWN)):
        say()
        show_table(table)
    if len(judged.classes) > _MOST_CLASSES_SHOWN:
        say(f"--json has all {len(judged.classes):,} classes.")
    if "precision" not in judged.measures:
        say("Name a --positive class to get its precision, recall and F1 among the measures.")
    if compared is not None:
        say()
        say(f"{headline(compared)} A is --prediction, and B is --against.", style="bold")
        say()
        show_table(measure_table(compared))
    say()
    say(f"{origin.sentence} {judged.footing}")


def _summary(
    judged: Evaluation,
    compared: Comparison | None,
    noise: NoiseModel | NoiseEstimate,
    origin: Origin,
    warnings: list[Notice],
) -> dict[str, Any]:
    classes = judged.classes.tolist()
    return {
        "format_version": FORMAT_VERSION,
        "demur_version": __version__,
        "rows": judged.rows,
        "classes": classes,
        "positive": judged.pos_label,
        "average": judged.average,
        "confidence": judged.confidence,
        "basis": judged.basis,
        "rests_on": f"{origin.sentence} {judged.footing}",
        "noise": {"source": origin.source, "flip_rates": dict(zip(classes, noise.flip_rates.tolist(), strict=True))},
        "warnings": [asdict(notice) for notice in warnings],
        **figures_of(judged.measures),
        "by_class": {label: figures_of(measures) for label, measures in judged.by_class.items()},
        "confusion": {name: getattr(judged.confusion, name).tolist() for name in ("counts", "uncorrected", "other")},
        "difference": None if compared is None else figures_of(compared.measures),
    }


def figures_of(measures: Mapping[str, Measure]) -> dict[str, dict[str, float | None]]:
    return {
        name: {key: None if math.isnan(value) else value for key, value in asdict(measure).items()}
        for name, measure in measures.items()
    }
