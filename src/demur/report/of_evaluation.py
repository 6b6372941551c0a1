"""The page of an evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from demur._core.errors import InputError, Notice, listed
from demur._core.text import percent
from demur.metrics.evaluation_wording import conditions, is_copy
from demur.metrics.evaluation_wording import headline as verdict
from demur.metrics.judged import assumptions, standing
from demur.metrics.results import Comparison, Evaluation
from demur.metrics.standing import Standing
from demur.metrics.truth import check_noise
from demur.noise.estimate import NoiseEstimate, findings_of
from demur.noise.estimate_holder import unwrapped
from demur.noise.estimate_wording import headline, samples_headline
from demur.noise.noise_model import NoiseModel
from demur.report.curve_sections import evaluation_curves_section
from demur.report.display import check_kind
from demur.report.label_sections import labels_section
from demur.report.model_sections import differences_table, measure_range, measures_section
from demur.report.page import Line, Opening, Range, Step, exact_share, how_often, level_text, render
from demur.report.suspects import Cells, RowNames, check_cells, suspects_section

Noise: TypeAlias = NoiseEstimate | NoiseModel | None


def evaluation_page(judged: Evaluation, *, noise: Noise = None, cells: Cells = None, title: str = "") -> str:
    """Make a self-contained HTML page on how good a model really is.

    Parameters
    ----------
    judged : Evaluation
        The result of `evaluate`.
    noise : NoiseEstimate or NoiseModel, optional
        What `evaluate` was given. Adds how wrong the labels are, and the evidence.
    cells : pandas.DataFrame or callable, optional
        The table that `noise` was estimated from, or a function from an array of positions to those rows.
        The page then shows the 30 most suspect rows.
    title : str, optional
        Names the data.

    Returns
    -------
    str
        An HTML document that runs no script and loads nothing. Write it as UTF-8.

    Examples
    --------
    >>> import numpy as np
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.4
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.2, 0.1))
    >>> scores = rng.normal(np.where(true, 1, -1))
    >>> noise = demur.NoiseModel.from_flip_rates({False: 0.1, True: 0.2})
    >>> judged = demur.evaluate(given, scores > 0, scores=scores, noise=noise, random_state=0)
    >>> page = demur.report.evaluation_page(judged, noise=noise, title="tickets")
    >>> "<title>Model evaluation: tickets</title>" in page
    True
    """
    check_kind("judged", judged, Evaluation, "the result of evaluate")
    noise = unwrapped(noise)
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
    notices = [*warnings, *judged.warnings]
    if compared is not None:
        notices += compared.warnings
    opening = replace(
        opening_of(judged, noise, title),
        footing=f"{origin} {assumptions(judged)}",
        warnings=list(dict.fromkeys(notices)),
    )
    if judged.basis != "spot-check":
        advice = "Before you rely on this, audit this file, have a person fill in its check.csv, and evaluate with it:"
        commands = "demur audit FILE --label COL\ndemur verify DIR\ndemur evaluate … --audit DIR"
        opening = replace(opening, step=Step(advice, commands))
    return model_page(opening, judged, noise, cells, _rows_from_one, compared=compared)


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
    """What the pages of an evaluation and of a trained model share. `rule` says how the model decides."""
    suspects = None
    if cells is not None:
        if not isinstance(noise, NoiseEstimate):
            raise InputError("cells show the most suspect rows, which only an estimate of the noise knows. Omit them.")
        check_cells(noise, cells)
        suspects = suspects_section(noise, cells, names)
    if samples and isinstance(noise, NoiseEstimate):
        opening = replace(opening, lede=samples_headline(findings_of(noise)))
    return render(
        "model.html",
        opening,
        rule=rule,
        verdict=None if compared is None else verdict(compared),
        differences=None if compared is None else differences_table(compared),
        measures=measures_section(judged),
        curves=evaluation_curves_section(judged),
        labels=None if noise is None else labels_section(noise, samples=samples),
        suspects=suspects,
    )


def opening_of(judged: Evaluation, noise: Noise, title: str) -> Opening:
    words = standing(judged)
    accuracy = measure_range(judged.accuracy, corrected=words.is_corrected)
    return Opening(
        kind="Model evaluation",
        title=str(title),
        checked=judged.basis == "spot-check",
        headline=_headline(judged, accuracy),
        lede=" ".join([*conditions(judged), _about_labels(noise)]).strip(),
        gauge=_gauge(accuracy, words),
        sureness=_sureness(judged),
        footing=assumptions(judged),
        step=_step(judged),
        warnings=judged.warnings,
    )


def _rows_from_one(positions: np.ndarray) -> list[str]:
    return [f"Row {position + 1}" for position in positions]


def _gauge(accuracy: Range, words: Standing) -> list[Line]:
    """The uncorrected accuracy gets a bar of its own."""
    if accuracy.value is None:
        return []
    alone = replace(accuracy, uncorrected=None, uncorrected_text="")
    lines = [Line(words.gauge, [alone])]
    if accuracy.uncorrected is not None:
        lines.append(Line("Matches labels", [exact_share(accuracy.uncorrected)]))
    return lines


def _about_labels(noise: Noise) -> str:
    if noise is None:
        return ""
    if isinstance(noise, NoiseEstimate):
        return headline(findings_of(noise))
    low = percent(noise.flip_rates.min())
    high = percent(noise.flip_rates.max())
    rates = low if low == high else f"{low} to {high}"
    return f"By the stated rates, {rates} of each class carries a wrong label."


def _headline(judged: Evaluation, accuracy: Range) -> str:
    if accuracy.value is None:
        return "The model answers no rows, so its accuracy is undefined."
    verb = "agrees with the given label on" if judged.basis == "given-labels" else "is right on about"
    rows = "rows" if judged.answered is None else "the rows that it answers"
    handed = "" if judged.answered is None else f" It hands {percent(1 - judged.answered.value)} to a person."
    interval = f"{level_text(judged.confidence)} interval: {accuracy.interval_text}"
    words = standing(judged)
    if is_copy(judged):
        return "The predictions are the given labels, or nearly so: these labels cannot judge them."
    if words.caveat:
        figure = f"{accuracy.text} of {rows} ({interval})"
        if _in_doubt(judged):
            figure = f"anything from {accuracy.interval_text} of {rows}"
        lead = words.phrase[0].upper() + words.phrase[1:]
        return f"{lead}, the model counts as right on {figure}. {words.caveat}{handed}"
    if _in_doubt(judged):
        return f"The model may be right on anything from {accuracy.interval_text} of {rows}.{handed}"
    model = "If label mistakes are random, the model" if _assumes_random_mistakes(judged) else "The model"
    return f"{model} {verb} {accuracy.text} of {rows} ({interval}).{handed}"


def _assumes_random_mistakes(judged: Evaluation) -> bool:
    return judged.basis not in ("given-labels", "spot-check")


def _in_doubt(judged: Evaluation) -> bool:
    """Whether the correction may be so far off that the headline gives only the interval."""
    is_out_of_range = any(one.code == "out_of_range" for one in judged.warnings)
    return standing(judged).in_doubt or (is_out_of_range and _assumes_random_mistakes(judged))


def _sureness(judged: Evaluation) -> str:
    ranges = how_often(judged.confidence)
    if judged.basis == "spot-check":
        return f"If the checked labels are right, {ranges}."
    if judged.basis == "given-labels":
        return f"If every label is right, {ranges}. Nothing here shows that they are."
    if judged.basis in ("labels", "votes") and not judged.random_mistakes:
        return (
            "Not at all, until a person checks some rows. The ranges allow for chance, and not for mistakes that fall "
            "on hard items or follow a pattern, as those of people, rules and models do."
        )
    if _in_doubt(judged):
        return "Not very: the warnings below put the correction in doubt. Go by the ranges, not the single figures."
    return f"Nobody has checked on these rows that the mistakes are random. If they are, {ranges}."


def _step(judged: Evaluation) -> Step:
    if judged.basis == "spot-check":
        return Step("Quote the corrected figures with their ranges. Checking more rows would narrow them.")
    return Step("Before you rely on these figures, audit these rows and have a person check about 200 of them.")
