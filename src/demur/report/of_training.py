"""The page of a fitted model."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from demur._core.errors import DemurWarning, Notice
from demur.classifiers.held_out_evaluation import held_out_evaluation
from demur.classifiers.noise_aware import NoiseAwareClassifier
from demur.metrics.results import Evaluation
from demur.noise.estimate import NoiseEstimate
from demur.report.display import check_kind
from demur.report.of_audit import row_names
from demur.report.of_evaluation import Noise, model_page, opening_of
from demur.report.page import Opening, Step
from demur.report.suspects import Cells
from demur.store.audit_state import Source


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
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> import demur
    >>> rng = np.random.default_rng(0)
    >>> true = rng.random(2000) < 0.4
    >>> given = true ^ (rng.random(2000) < np.where(true, 0.2, 0.1))
    >>> X = rng.normal(np.where(true, 2, -2))[:, None]
    >>> noise = demur.NoiseModel.from_flip_rates({False: 0.1, True: 0.2})
    >>> model = demur.NoiseAwareClassifier(LogisticRegression(), noise=noise, random_state=0, n_jobs=1)
    >>> page = demur.report.training_page(model.fit(X, given), title="tickets")
    >>> "<title>Trained model: tickets</title>" in page
    True
    """
    check_kind("model", model, NoiseAwareClassifier, "a fitted NoiseAwareClassifier")
    check_is_fitted(model, "held_out_")
    with warnings.catch_warnings(action="ignore", category=DemurWarning):  # the page shows them
        judged = held_out_evaluation(model)
    cells = cells if isinstance(model.noise_, NoiseEstimate) else None
    opening = training_opening(judged, model.noise_, title, model.warnings_, other_mix=model.class_prior is not None)
    return model_page(opening, judged, model.noise_, cells, samples=samples, rule=model.decision_.statement)


def training_file_page(
    judged: Evaluation,
    *,
    noise: Noise,
    source: Source,
    warnings: Sequence[Notice],
    statement: str,
    met: bool,
    other_mix: bool,
    cells: pd.DataFrame | None,
) -> str:
    """The page of `demur train`, which speaks of commands and of the rows of files.

    `statement` is the rule in words, and `met` whether its cap is met. `other_mix` says that a class prior was stated.
    `cells` is the table without its labels, if `noise` was estimated from its rows.
    """
    opening = training_opening(judged, noise, ", ".join(source.file_rows), warnings, other_mix=other_mix)
    if not met:
        opening = replace(opening, headline=f"The cap cannot be met. {opening.headline}")
    if judged.basis != "spot-check":
        advice = "Before you rely on it, audit the table, have a person fill in its check.csv, and train with that:"
        commands = "demur audit FILE --label COL\ndemur verify DIR\ndemur train … --audit DIR"
        opening = replace(opening, step=Step(advice, commands))
    names = partial(row_names, source)
    return model_page(opening, judged, noise, cells, names, samples=source.label is None, rule=statement)


def training_opening(
    judged: Evaluation, noise: Noise, title: str, notices: Iterable[Notice], *, other_mix: bool
) -> Opening:
    opening = opening_of(judged, noise, title)
    scope = "Each training row was answered by a model that did not see it."
    if other_mix:
        scope += " The figures are for the training data's mix of classes, and not for the one stated."
    step = Step("Try the model on new rows, and send those that it abstains on to a person.")
    if judged.basis != "spot-check":
        step = Step("Before you rely on it, have a person check about 200 training rows, and train with their answers.")
    return replace(
        opening,
        kind="Trained model",
        footing=f"{scope} {opening.footing}",
        step=step,
        warnings=list(dict.fromkeys([*notices, *judged.warnings])),
    )
