"""The page of an evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.text import percent
from demur.metrics.evaluation_wording import headline as verdict
from demur.metrics.results import Comparison, Evaluation
from demur.metrics.truth import check_noise
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_wording import headline, samples_headline
from demur.noise.noise_model import NoiseModel
from demur.report.display import check_kind
from demur.report.label_sections import Labels
from demur.report.model_sections import Curves, Measures, as_range, differences
from demur.report.page import Line, Opening, Range, Step, how_often, render
from demur.report.suspects import Cells, RowNames, Suspects, check_cells

Noise: TypeAlias = NoiseEstimate | NoiseModel | None
_DOUBTS = {"overlap", "no_signal", "unmeasured_class", "noise_misfit", "out_of_range", "rates_not_constant"}


def evaluation_page(judged: Evaluation, *, noise: Noise = None, cells: Cells = None, title: str = "") -> str:
    """One self-contained HTML page on how good a model really is. Write it as UTF-8.

    Args:
        judged: The result of `evaluate`.
        noise: What `evaluate` was given. Adds how wrong the labels are, and the evidence.
        cells: The table that the estimate came from, or a function from positions to its rows. Adds the suspect rows.
        title: Names the data.
    """
    check_kind("judged", judged, Evaluation, "the result of evaluate")
    check_noise(noise)
    if noise is not None and (judged.basis == "given-labels" or noise.classes.tolist() != judged.classes.tolist()):
        raise InputError(f"This evaluation was not corrected by noise for {listed(noise.classes)}. Pass both the same.")
    return model_page(opening_of(judged, noise, title), judged, noise, cells)


def evaluation_file_page(
    judged: Evaluation,
    *,
    compared: Comparison | None,
    noise: Noise,
    origin: str,
    warnings: Sequence[Notice],
    title: str,
    cells: pd.DataFrame | None,
) -> str:
    """The page of `demur evaluate`, which speaks of commands and numbers rows from 1.

    `origin` is a sentence on where the noise comes from. `cells` is the table, if `noise` was estimated from its rows.
    """
    opening = replace(
        opening_of(judged, noise, title),
        footing=f"{origin} {judged.footing}",
        warnings=list(dict.fromkeys([*warnings, *judged.warnings, *(compared.warnings if compared else ())])),
    )
    if judged.basis != "spot-check":
        advice = "Before you rely on this, audit this file, have a person fill in its check.csv, and evaluate with it:"
        commands = "demur audit FILE --label COL\ndemur verify DIR\ndemur evaluate … --audit DIR"
        opening = replace(opening, step=Step(advice, commands))
    return model_page(opening, judged, noise, cells, lambda rows: [f"Row {at + 1}" for at in rows], compared=compared)


def model_page(
    opening: Opening,
    judged: Evaluation,
    noise: Noise,
    cells: Cells,
    names: RowNames | None = None,
    *,
    samples: bool = False,
    rule: str = "",
    compared: Comparison | None = None,
) -> str:
    suspects = None
    if cells is not None:
        if not isinstance(noise, NoiseEstimate):
            raise InputError("cells show the most suspect rows, which only an estimate of the noise knows. Omit them.")
        check_cells(noise, cells)
        suspects = Suspects.of(noise, cells, names)
    if samples and isinstance(noise, NoiseEstimate):
        opening = replace(opening, lede=samples_headline(findings_of(noise)))
    return render(
        "model.html",
        opening,
        rule=rule,
        verdict=None if compared is None else verdict(compared),
        differences=None if compared is None else differences(compared),
        measures=Measures.of(judged),
        curves=Curves.of(judged),
        labels=None if noise is None else Labels.of(noise, samples=samples),
        suspects=suspects,
    )


def opening_of(judged: Evaluation, noise: Noise, title: str) -> Opening:
    corrected = judged.basis != "given-labels"
    accuracy, given = as_range(judged.accuracy, corrected), judged.accuracy.uncorrected
    gauge = [Line("Truly right" if corrected else "Matches labels", [replace(accuracy, other=None, other_text="")])]
    if accuracy.other is not None:
        gauge.append(Line("Matches labels", [Range(percent(given), "", given, given, given)]))
    return Opening(
        kind="Model evaluation",
        title=str(title),
        checked=judged.basis == "spot-check",
        headline=_headline(judged, accuracy),
        lede=about_labels(noise),
        gauge=gauge if accuracy.value is not None else [],
        sureness=_sureness(judged),
        footing=judged.footing,
        step=_step(judged),
        warnings=judged.warnings,
    )


def about_labels(noise: Noise) -> str:
    if not isinstance(noise, NoiseModel):
        return "" if noise is None else headline(findings_of(noise))
    low, high = percent(noise.flip_rates.min()), percent(noise.flip_rates.max())
    return f"By the stated rates, {low if low == high else f'{low} to {high}'} of each class carries a wrong label."


def _headline(judged: Evaluation, accuracy: Range) -> str:
    if accuracy.value is None:
        return "The model answers no rows, so its accuracy is undefined."
    verb = "agrees with the given label on" if judged.basis == "given-labels" else "is right on about"
    rows = "rows" if judged.answered is None else "the rows that it answers"
    handed = "" if judged.answered is None else f" It hands {percent(1 - judged.answered.value)} to a person."
    if _in_doubt(judged):
        return f"The model may be right on anything from {accuracy.detail} of {rows}.{handed}"
    sure = f"{100 * judged.confidence:g}% interval"
    model = "The model" if judged.basis in ("given-labels", "spot-check") else "If label mistakes are random, the model"
    return f"{model} {verb} {accuracy.text} of {rows} ({sure}: {accuracy.detail}).{handed}"


def _in_doubt(judged: Evaluation) -> bool:
    return judged.basis not in ("given-labels", "spot-check") and any(one.code in _DOUBTS for one in judged.warnings)


def _sureness(judged: Evaluation) -> str:
    ranges = f"ranges like those here {how_often(judged.confidence)}"
    if judged.basis == "spot-check":
        return f"If the checked labels are right, {ranges}."
    if judged.basis == "given-labels":
        return f"If every label is right, {ranges}. Nothing here shows that they are."
    if _in_doubt(judged):
        return "Not very: the warnings below put the correction in doubt. Go by the ranges, not the single figures."
    return f"Nobody has checked on these rows that the mistakes are random. If they are, {ranges}."


def _step(judged: Evaluation) -> Step:
    if judged.basis == "spot-check":
        return Step("Quote the corrected figures with their ranges. Checking more rows would narrow them.")
    return Step("Before you rely on these figures, audit these rows and have a person check about 200 of them.")
