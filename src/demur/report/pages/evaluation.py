"""The pages of an evaluation and of a fitted model."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import DemurWarning, InputError, Notice, listed
from demur._core.summary import Summary
from demur._core.text import percent
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.classifiers.table_model import held_out_evaluation
from demur.metrics.results import Comparison, Evaluation, standing
from demur.metrics.tags import TagEvaluation
from demur.metrics.truth import checked_noise
from demur.noise.estimate import NoiseEstimate
from demur.noise.model import NoiseModel
from demur.noise.tags import tag_estimate_of
from demur.noise.wording import samples_headline
from demur.report.pages.audit import row_names, tags_page
from demur.report.pages.labels import Cells, RowNames, labels_section, suspects_section
from demur.report.pages.measures import (
    class_table,
    confusion_section,
    differences_table,
    evaluation_curves,
    measures_table,
)
from demur.report.pages.page import Bar, Opening, Step, render, sure_if
from demur.report.pages.tags import tag_measures_table
from demur.report.plots.display import check_kind
from demur.workspace.state import Source

_AUDIT_COMMANDS = "demur audit FILE --label COL\ndemur verify DIR"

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
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> scores = X["x0"] - X["x1"]
    >>> guess = (scores > 0).map({True: "fraud", False: "ok"})
    >>> judged = demur.evaluate(given, guess, scores=scores, pos_label="fraud", noise=noise, random_state=0)
    >>> page = demur.report.evaluation_page(judged, noise=noise, title="tickets")
    >>> "<title>Model evaluation: tickets</title>" in page
    True
    """
    if isinstance(judged, TagEvaluation):
        return tag_model_page(judged, tag_estimate_of(noise), title=title)
    check_kind("judged", judged, Evaluation, "the result of evaluate")
    noise = checked_noise(noise)
    if noise is not None and (judged.basis == "given-labels" or noise.classes.tolist() != judged.classes.tolist()):
        raise InputError(f"This evaluation was not corrected by noise for {listed(noise.classes)}. Pass both the same.")
    return _page(_opening(judged, noise, title), judged, noise, cells)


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
    notices = [*warnings, *judged.warnings, *(() if compared is None else compared.warnings)]
    opening = _opening(judged, noise, title, origin, notices)
    if not opening.checked:
        advice = "Before you rely on this, audit this file, have a person fill in its check.csv, and evaluate with it:"
        opening = replace(opening, step=Step(advice, f"{_AUDIT_COMMANDS}\ndemur evaluate … --audit DIR"))
    return _page(opening, judged, noise, cells, lambda rows: [f"Row {row + 1}" for row in rows], compared=compared)


def training_page(model: NoiseAwareClassifier, *, cells: Cells = None, title: str = "", samples: bool = False) -> str:
    """Make a self-contained HTML page on a model's out-of-fold answers, and on the labels that it learned from.

    Parameters
    ----------
    model : NoiseAwareClassifier
        A fitted model, with its rule as it is now set.
    cells : pandas.DataFrame or callable, optional
        The table that its noise was estimated from, or a function from an array of positions to those rows.
        The page then shows the 30 most suspect rows. Only an estimate knows those, so `cells` is ignored if the
        model's flip rates were stated or its labels trusted.
    title : str, optional
        Names the data.
    samples : bool, default=False
        Whether each class was collected as a sample of its own. Contamination then leads.

    Returns
    -------
    str
        An HTML document that runs no script and loads nothing. Write it as UTF-8.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import demur
    >>> X, given, _ = demur.datasets.make_noisy_classification(random_state=0)
    >>> noise = demur.NoiseModel.from_flip_rates({"fraud": 0.3, "ok": 0.1})
    >>> model = demur.NoiseAwareClassifier(LogisticRegression(), noise=noise, random_state=0, n_jobs=1)
    >>> page = demur.report.training_page(model.fit(X, given), title="tickets")
    >>> "<title>Trained model: tickets</title>" in page
    True
    """
    check_kind("model", model, NoiseAwareClassifier, "a fitted NoiseAwareClassifier")
    if hasattr(model, "tagger_"):
        return tag_model_page(model.tagger_.evaluation, model.noise_, kind="Trained model", title=title)
    check_is_fitted(model, "held_out_")
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # the page shows them
        judged = held_out_evaluation(model)
    cells = cells if isinstance(model.noise_, NoiseEstimate) else None
    opening = _training_opening(judged, model.noise_, title, model.warnings_, other_mix=model.class_prior is not None)
    return _page(opening, judged, model.noise_, cells, samples=samples, rule=model.decision_.statement)


def training_file_page(
    judged: Evaluation,
    *,
    noise: Noise,
    source: Source,
    warnings: Sequence[Notice],
    statement: str,
    other_mix: bool,
    cells: pd.DataFrame | None,
) -> str:
    """The page of `demur train`, which speaks of commands and of the rows of files.

    `statement` is the rule in words. `other_mix` says that a class prior was stated.
    `cells` is the table without its labels, if `noise` was estimated from its rows.
    """
    opening = _training_opening(judged, noise, ", ".join(source.file_rows), warnings, other_mix=other_mix)
    if not opening.checked:
        advice = "Before you rely on it, audit the table, have a person fill in its check.csv, and train with that:"
        opening = replace(opening, step=Step(advice, f"{_AUDIT_COMMANDS}\ndemur train … --audit DIR"))
    names = partial(row_names, source)
    return _page(opening, judged, noise, cells, names, samples=source.label is None, rule=statement)


def tag_model_page(
    judged: TagEvaluation, noise: Any, *, kind: str = "Model evaluation", title: str, summary: Summary | None = None
) -> str:
    """The page of a model of tags. `noise` is their estimate, or None. A command has its own `summary`."""
    checked = judged.basis == "spot-check"
    advice = "Before you rely on this, audit these rows, have a person check about 200, and use their answers."
    opening = Opening(
        kind=kind,
        title=str(title),
        checked=checked,
        summary=summary or judged._summary(),
        gauge=[Bar("F1", judged.measures["f1"])],
        sureness=sure_if("the checkers share few mistakes", judged.confidence)
        if checked
        else "Not at all, until a person checks some rows. The tags may be wrong in ways that these figures miss.",
        step=Step("Quote the figures with their ranges. Checking more rows would narrow them." if checked else advice),
    )
    overall = tag_measures_table(judged)
    by_tag = replace(class_table(judged), heading="Tag", subject="tags")  # type: ignore[arg-type]
    return tags_page(opening, noise, None, overall=overall, by_tag=by_tag, suspects=None)


def _page(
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
    """`rule` says how the model decides."""
    suspects = None
    if cells is not None:
        if not isinstance(noise, NoiseEstimate):
            raise InputError("cells show the most suspect rows, which only an estimate of the noise knows. Omit them.")
        suspects = suspects_section(noise, cells, names)
    if samples and isinstance(noise, NoiseEstimate):
        opening = replace(opening, lede=samples_headline(noise))
    return render(
        "model.html",
        opening,
        judged=judged,
        standing=standing(judged),
        rule=rule,
        overall=measures_table(judged),
        verdict=None if compared is None else compared._summary().headline,
        differences=None if compared is None else differences_table(compared),
        by_class=class_table(judged),
        confusion=confusion_section(judged),
        curves=evaluation_curves(judged),
        labels=None if noise is None else labels_section(noise, samples=samples),
        suspects=suspects,
    )


def _opening(judged: Evaluation, noise: Noise, title: str, origin: str = "", notices: Iterable[Notice] = ()) -> Opening:
    """`origin` and `notices` go before the evaluation's own footing and warnings."""
    summary = judged._summary()
    footing, *notes = summary.notes
    notices = list(dict.fromkeys([*notices, *summary.warnings]))
    checked = judged.basis == "spot-check"
    step = Step("Quote the corrected figures with their ranges. Checking more rows would narrow them.")
    if not checked:
        step = Step("Before you rely on these figures, audit these rows and have a person check about 200 of them.")
    return Opening(
        kind="Model evaluation",
        title=str(title),
        checked=checked,
        summary=replace(summary, notes=[f"{origin} {footing}".strip(), *notes], warnings=notices),
        lede=_about_labels(noise),
        gauge=_gauge(judged),
        sureness=_sureness(judged),
        step=step,
    )


def _training_opening(
    judged: Evaluation, noise: Noise, title: str, notices: Iterable[Notice], *, other_mix: bool
) -> Opening:
    origin = "Each training row was answered by a model that did not see it."
    if other_mix:
        origin += " The figures are for the training data's mix of classes, and not for the one stated."
    opening = _opening(judged, noise, title, origin, notices)
    step = Step("Try the model on new rows, and send those that it abstains on to a person.")
    if not opening.checked:
        step = Step("Before you rely on it, have a person check about 200 training rows, and train with their answers.")
    return replace(opening, kind="Trained model", step=step)


def _gauge(judged: Evaluation) -> list[Bar]:
    """The uncorrected accuracy gets a bar of its own."""
    if np.isnan(judged.accuracy.value):
        return []
    bars = [Bar(standing(judged).gauge, judged.accuracy)]
    if judged.corrected:
        bars.append(Bar.counted("Matches labels", judged.accuracy.uncorrected))
    return bars


def _about_labels(noise: Noise) -> str:
    if noise is None:
        return ""
    if isinstance(noise, NoiseEstimate):
        return noise._summary().headline
    low = percent(noise.flip_rates.min())
    high = percent(noise.flip_rates.max())
    rates = low if low == high else f"{low} to {high}"
    return f"By the stated rates, {rates} of each class carries a wrong label."


def _sureness(judged: Evaluation) -> str:
    if judged.basis == "spot-check":
        return sure_if("the checked labels are right", judged.confidence)
    if judged.basis == "given-labels":
        return f"{sure_if('every label is right', judged.confidence)} Nothing here shows that they are."
    if not judged.corrected and not judged.random_mistakes:
        return (
            "Not at all, until a person checks some rows. The ranges allow for chance and random mistakes, and not for "
            "mistakes that fall on hard items or follow a pattern, as those of people, rules and models do."
        )
    if standing(judged).in_doubt or not judged.corrected:
        return "Not very: the warnings below put the correction in doubt. Go by the ranges, not the single figures."
    return f"Nobody has checked on these rows that the mistakes are random. {sure_if('they are', judged.confidence)}"
