"""From a classifier's out-of-fold scores and its `noise=` argument to probabilities of the true class."""

from typing import Any, NamedTuple

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur.audit.entry_points import LEAST_ROWS, audit_rows
from demur.audit.from_rows import Settings
from demur.audit.labelled import Labelled
from demur.classifiers.checked_posterior import CheckedPosterior
from demur.classifiers.held_out import HeldOut, RateRange, kept_rows
from demur.classifiers.noise_source import cannot_estimate, model_to_train_under
from demur.noise.calibration import Calibration
from demur.noise.check.survey import Survey
from demur.noise.estimate import NoiseEstimate, findings_of, survey_of
from demur.noise.noise_model import NoiseModel
from demur.noise.rates.counts import inverse_design_effect

_KEPT_CELLS = 400_000  # rows x classes of out-of-fold scores that a model keeps


class Correction(NamedTuple):
    noise: NoiseEstimate | NoiseModel | None
    calibration: Calibration | CheckedPosterior
    held_out: HeldOut
    notices: list[Notice]


def correct(
    noise: Any, rows: Block, sample: Block, labels: Labelled, settings: Settings, notices: list[Notice]
) -> Correction:
    """`rows` are all the rows, and `sample` those that the models were trained on."""
    noise, notices = _settled(noise, rows, labels, settings, notices)
    size = max(20_000, _KEPT_CELLS // len(labels.classes))
    survey = survey_of(noise, labels.classes, labels.given)
    if survey is not None:
        return Correction(noise, *_by_check(noise, survey, rows, size), notices)

    flip_matrix, doubt = _rates(noise, labels.classes)
    calibration = Calibration.fit(sample[:: 1 + len(sample) // size], flip_matrix)
    kept = kept_rows(rows, None, size)
    held_out = HeldOut(
        labels.classes,
        kept,
        calibration.posterior(kept.scores),
        calibration.posterior_given_label(kept),
        inverse_design_effect(kept),
        doubt,
    )
    usable = not isinstance(noise, NoiseEstimate) or noise.measured.any()
    return Correction(noise if usable else None, calibration, held_out, notices)


def _settled(
    noise: Any, rows: Block, labels: Labelled, settings: Settings, notices: list[Notice]
) -> tuple[NoiseEstimate | NoiseModel | None, list[Notice]]:
    """The noise to correct for, estimated here if that was asked for, and all the warnings."""
    if labels.answers is not None and not isinstance(noise, str):
        raise InputError("true_labels are used to estimate the noise, so they need noise='estimate'.")
    if not isinstance(noise, str):
        notices = [*labels.notices, *notices]
    elif labels.counts.sum() < LEAST_ROWS:
        return None, [*labels.notices, *notices, cannot_estimate("There are too few rows.")]
    else:
        noise = audit_rows(rows, labels, settings, notices)
        notices = [notice for notice in noise.warnings if notice.code != "no_signal"]
    if isinstance(noise, NoiseEstimate) and not noise.measured.any():
        notices.append(cannot_estimate("The scores are no better than chance."))
    return noise, notices


def _rates(noise: NoiseEstimate | NoiseModel | None, classes: np.ndarray) -> tuple[np.ndarray, RateRange]:
    model = model_to_train_under(noise, classes)
    if model is None:
        return np.eye(len(classes)), RateRange.known(np.eye(len(classes)), "the given labels are all right")
    if isinstance(noise, NoiseEstimate):
        return model.flip_matrix, RateRange.estimated(noise)
    assumption = "the stated flip rates are right and constant within each class"
    return model.flip_matrix, RateRange.known(model.flip_matrix, assumption)


def _by_check(found: NoiseEstimate, survey: Survey, rows: Block, size: int) -> tuple[CheckedPosterior, HeldOut]:
    kept = kept_rows(findings_of(found).rows, survey, size)  # type: ignore[arg-type]
    belief, scores = survey.posterior_given_label(kept)[:, :-1], rows.scores[kept.position]
    calibration = CheckedPosterior.fit(scores, belief * (kept.weight / kept.weight.mean())[:, None])
    return calibration, HeldOut(
        found.classes, kept, calibration.posterior(scores), belief, inverse_design_effect(kept), survey
    )
