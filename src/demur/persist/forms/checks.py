"""The saved forms of spot checks and mixture proportions. K is the number of classes.

check-plan
    `findings`, the estimate that it was drawn from; `strata`; `seed`; and its draws: `drawn`, a block of rows in the
    order to check them, and the `stratum` of each.
strata
    `doubt_recipe` names the score that `band_edges` cut, which may use the `calibration`. `stratum_of_cell`
    (K, bands) maps a given label and a band to a stratum, or to -1. `sizes` has each stratum's rows, and `shares` its
    part of the check. `draw_recipe` names the generator of the random numbers.
spot-check
    A `survey`, and its results: `rates`, `agrees`, `rows_to_halve`, `flag_above` and `notices`.
survey
    `checked`, a block of rows in order of position. For each, `answers` has a class code, K for none of the classes
    or -2 for unsure; `design_weights` has one over its probability of being drawn; and `cross_fitted` (rows, K + 1)
    has P(true class) from a model that did not see its answer. For each label, `largest_weight` is the most that a
    row could have weighed, and `trusted` says whether it is never wrong. `mistake_model` judges the other rows:
    a mistake-model or row-posteriors. `review` is null for a spot check. In a review, a design weight may be below 1.
review-answers
    Every answer of a review: `answered`, sorted positions; `answers`; and `is_correction`, where the checker picked the
    row. `least_lead` is by how much the model's class must beat a given label to replace it.
    `unreached_positions`, sorted, are the unanswered rows that `unreached_shares` of the draws could not reach.
row-posteriors
    `probabilities` (rows of the table, K + 1), P(true class) by position.
mistake-model
    A conditional logit of K + 1 outcomes. `coefficients` and `scales` map the name of each covariate to a number, and
    `case_coefficients` that of each case covariate to an array (columns, K + 1). `offset` is (K + 1,). The covariates
    use the `calibration`, `posterior_floor`, `score_floor` and `tiny_score_floor`.
conditional-logit
    `coefficients` (covariates,), `case_coefficients` (columns, outcomes) and `offset` (outcomes,). The record that
    holds it says what the covariates are.
mixture-proportion
    `value`, `low`, `high`, `upper`, `weights` (rows of the mixture,), `sweights` (the same, or null) and `warnings`.
"""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from demur._core.errors import InputError, Notice
from demur._core.labels import MISSING, UNSURE
from demur._core.rows import Block
from demur.audit.mixture import MixtureProportion
from demur.noise.calibration import Calibration
from demur.noise.check.check_result import CheckSummary
from demur.noise.check.mistakes import (
    CASE_COVARIATES,
    COVARIATES,
    Floors,
    MistakeDesign,
    Mistakes,
    case_covariate_width,
)
from demur.noise.check.plan import DOUBT_RECIPES, DRAW_RECIPES, NO_STRATUM, CheckPlan, SampledRows, Strata, sample_of
from demur.noise.check.reviewed import Reviewed, RowPosteriors
from demur.noise.check.survey import Survey
from demur.noise.estimate import NoiseEstimate
from demur.noise.figures import Rates
from demur.noise.logit import ConditionalLogit
from demur.persist.record import Form, Record

Fields = dict[str, Any]


def _write_plan(plan: CheckPlan) -> Fields:
    sample = sample_of(plan)
    return {
        "findings": sample.findings,
        "strata": sample.strata,
        "seed": sample.seed,
        "drawn": sample.drawn,
        "stratum": sample.stratum,
    }


def _read_plan(record: Record) -> CheckPlan:
    findings = record.part("findings", NoiseEstimate)
    strata = record.part("strata", Strata)
    drawn = record.part("drawn", Block)
    stratum = record.array("stratum", len(drawn))
    record.require(len(strata.index) == len(findings.classes), "strata")
    record.require(drawn.scores.shape[1] == len(findings.classes), "drawn")
    record.require(are_codes(stratum, least=0, most=len(strata.sizes) - 1), "stratum")
    seed = record.part("seed", int)
    return CheckPlan(SampledRows(findings=findings, strata=strata, drawn=drawn, stratum=stratum, seed=seed))


def _write_strata(strata: Strata) -> Fields:
    return {
        "calibration": strata.calibration,
        "doubt_recipe": strata.doubt_recipe,
        "draw_recipe": strata.draw_recipe,
        "band_edges": strata.band_edges,
        "stratum_of_cell": strata.index,
        "sizes": strata.sizes,
        "shares": strata.shares,
    }


def _read_strata(record: Record) -> Strata:
    doubt_recipe = record.part("doubt_recipe", str)
    draw_recipe = record.part("draw_recipe", str)
    _require_known([doubt_recipe], DOUBT_RECIPES, "doubt score")
    _require_known([draw_recipe], DRAW_RECIPES, "random draw")
    band_edges = record.array("band_edges", None)
    index = record.array("stratum_of_cell", None, len(band_edges) + 1)
    sizes = record.array("sizes", None)
    record.require(are_codes(index, least=NO_STRATUM, most=len(sizes) - 1), "stratum_of_cell")
    return Strata(
        calibration=record.part("calibration", Calibration),
        doubt_recipe=doubt_recipe,
        draw_recipe=draw_recipe,
        band_edges=band_edges,
        index=index,
        sizes=sizes,
        shares=record.array("shares", len(sizes)),
    )


def _write_check(check: CheckSummary) -> Fields:
    return {
        "survey": check._survey,
        "rates": check._rates,
        "agrees": check.agrees,
        "rows_to_halve": check.rows_to_halve,
        "flag_above": check._flag_above,
        "notices": check._notices,
    }


def _read_check(record: Record) -> CheckSummary:
    survey = record.part("survey", Survey)
    rates = record.part("rates", Rates)
    classes = len(survey.trusted)
    record.require(rates.joint.shape == (classes + 1, classes), "rates")
    return CheckSummary(
        _survey=survey,
        _rates=rates,
        agrees=record.part("agrees", bool),
        rows_to_halve=record.part("rows_to_halve", int),
        _flag_above=record.part("flag_above", float),
        _notices=record.parts("notices", Notice),
    )


def _write_survey(survey: Survey) -> Fields:
    return {
        "checked": survey.checked,
        "answers": survey.answers,
        "design_weights": survey.design_weights,
        "cross_fitted": survey.held_out,
        "largest_weight": survey.largest_weight,
        "trusted": survey.trusted,
        "mistake_model": survey.mistakes,
        "review": survey.reviewed,
    }


def _read_survey(record: Record) -> Survey:
    checked = record.part("checked", Block)
    rows, classes = checked.scores.shape
    record.require(rows > 0 and (np.diff(checked.position) > 0).all(), "checked")
    answers = record.array("answers", rows)
    record.require(are_codes(answers, least=UNSURE, most=classes) and MISSING not in answers, "answers")
    design_weights = record.array("design_weights", rows)
    reviewed = record.part("review", Reviewed | None)
    record.require((design_weights >= (1 if reviewed is None else 0)).all(), "design_weights")
    record.require(reviewed is None or are_codes(reviewed.answers, least=UNSURE, most=classes), "review")
    mistakes = record.part("mistake_model", Mistakes | RowPosteriors)
    record.require(is_model_of(mistakes, classes), "mistake_model")
    record.require(isinstance(mistakes, Mistakes) or checked.position[-1] < len(mistakes.probabilities), "checked")
    return Survey(
        checked=checked,
        answers=answers,
        design_weights=design_weights,
        held_out=record.array("cross_fitted", rows, classes + 1),
        largest_weight=record.array("largest_weight", classes),
        trusted=record.array("trusted", classes),
        mistakes=mistakes,
        reviewed=reviewed,
    )


def is_model_of(model: Mistakes | RowPosteriors, classes: int) -> bool:
    """Whether it has an outcome for each of so many classes, and one for none of them."""
    outcomes = len(model.model.offset) if isinstance(model, Mistakes) else model.probabilities.shape[1]
    return bool(outcomes == classes + 1)


def _write_reviewed(reviewed: Reviewed) -> Fields:
    return {
        "answered": reviewed.answered,
        "answers": reviewed.answers,
        "is_correction": reviewed.is_correction,
        "least_lead": reviewed.lead,
        "unreached_positions": reviewed.unreached_positions,
        "unreached_shares": reviewed.unreached_shares,
    }


def _read_reviewed(record: Record) -> Reviewed:
    answered = record.array("answered", None)
    unreached = record.array("unreached_positions", None)
    record.require((np.diff(answered) > 0).all(), "answered")
    record.require((np.diff(unreached) > 0).all(), "unreached_positions")
    return Reviewed(
        answered=answered,
        answers=record.array("answers", len(answered)),
        is_correction=record.array("is_correction", len(answered)),
        lead=record.part("least_lead", float),
        unreached_positions=unreached,
        unreached_shares=record.array("unreached_shares", len(unreached)),
    )


def _write_posteriors(posteriors: RowPosteriors) -> Fields:
    return {"probabilities": posteriors.probabilities}


def _read_posteriors(record: Record) -> RowPosteriors:
    return RowPosteriors(record.array("probabilities", None, None))


def _write_mistakes(mistakes: Mistakes) -> Fields:
    design = mistakes.design
    model = mistakes.model
    widths = [case_covariate_width(name, classes=len(model.offset) - 1) for name in design.case_names]
    case_coefficients = np.split(model.case_coefficients, np.cumsum(widths)[:-1])
    return {
        "calibration": design.calibration,
        "posterior_floor": design.floors.posterior,
        "score_floor": design.floors.score,
        "tiny_score_floor": design.floors.tiny_score,
        "scales": design.scales,
        "coefficients": dict(zip(design.scales, model.coefficients.tolist(), strict=True)),
        "case_coefficients": dict(zip(design.case_names, case_coefficients, strict=True)),
        "offset": model.offset,
    }


def _read_mistakes(record: Record) -> Mistakes:
    offset = record.array("offset", None)
    scales = _by_name(record, "scales")
    coefficients = _by_name(record, "coefficients")
    case_coefficients = _by_name(record, "case_coefficients")
    names = tuple(coefficients.fields)
    case_names = tuple(case_coefficients.fields)
    _require_known(names, COVARIATES, "covariate")
    _require_known(case_names, CASE_COVARIATES, "covariate")

    outcomes = len(offset)
    case_rows = [
        case_coefficients.array(name, case_covariate_width(name, outcomes - 1), outcomes) for name in case_names
    ]
    design = MistakeDesign(
        calibration=record.part("calibration", Calibration),
        floors=Floors(
            posterior=record.part("posterior_floor", float),
            score=record.part("score_floor", float),
            tiny_score=record.part("tiny_score_floor", float),
        ),
        scales={name: scales.part(name, float) for name in names},
        case_names=case_names,
    )
    record.require(len(scales.fields) == len(names), "coefficients")
    model = ConditionalLogit(
        coefficients=np.array([coefficients.part(name, float) for name in names]),
        case_coefficients=np.vstack(case_rows),
        offset=offset,
    )
    return Mistakes(design=design, model=model)


def _write_logit(model: ConditionalLogit) -> Fields:
    return {"coefficients": model.coefficients, "case_coefficients": model.case_coefficients, "offset": model.offset}


def _read_logit(record: Record) -> ConditionalLogit:
    offset = record.array("offset", None)
    return ConditionalLogit(
        coefficients=record.array("coefficients", None),
        case_coefficients=record.array("case_coefficients", None, len(offset)),
        offset=offset,
    )


def _write_mixture(found: MixtureProportion) -> Fields:
    return {
        "value": found.value,
        "low": found.low,
        "high": found.high,
        "upper": found.upper,
        "weights": found.weights,
        "sweights": found.sweights,
        "warnings": found.warnings,
    }


def _read_mixture(record: Record) -> MixtureProportion:
    return MixtureProportion(
        value=record.part("value", float),
        low=record.part("low", float),
        high=record.part("high", float),
        upper=record.part("upper", float),
        weights=record.array("weights", None),
        sweights=None if record["sweights"] is None else record.array("sweights", len(record["weights"])),
        warnings=list(record.parts("warnings", Notice)),
    )


def _by_name(record: Record, name: str) -> Record:
    """A field that maps names to values, as a record, so that each value can be checked like a field."""
    values = record.part(name, dict)
    record.require(len(values) > 0, name)
    return Record(f"{record.kind}'s {name}", values)


def are_codes(codes: np.ndarray, *, least: int, most: int) -> bool:
    return codes.dtype.kind == "i" and bool(((least <= codes) & (codes <= most)).all())


def _require_known(names: Iterable[str], known: Container[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"This file uses the {what} {name!r}, which this demur does not know. Upgrade demur.")


FORMS: list[Form[Any]] = [
    Form(kind="check-plan", cls=CheckPlan, write=_write_plan, read=_read_plan),
    Form(kind="strata", cls=Strata, write=_write_strata, read=_read_strata),
    Form(kind="spot-check", cls=CheckSummary, write=_write_check, read=_read_check),
    Form(kind="survey", cls=Survey, write=_write_survey, read=_read_survey),
    Form(kind="review-answers", cls=Reviewed, write=_write_reviewed, read=_read_reviewed),
    Form(kind="row-posteriors", cls=RowPosteriors, write=_write_posteriors, read=_read_posteriors),
    Form(kind="mistake-model", cls=Mistakes, write=_write_mistakes, read=_read_mistakes),
    Form(kind="conditional-logit", cls=ConditionalLogit, write=_write_logit, read=_read_logit),
    Form(kind="mixture-proportion", cls=MixtureProportion, write=_write_mixture, read=_read_mixture),
]
