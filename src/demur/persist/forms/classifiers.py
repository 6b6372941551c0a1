"""The saved forms of classifiers. K is the number of classes.

table-model
    `estimator`, a fitted classifier; `kinds` and `units`, by column name; `encoder`, or null.
noise-aware-classifier
    The constructor's arguments under their own names, and `fitted`. If that is true, also `classes` (K),
    `feature_count` and `feature_names` (each may be null), `scorer`, `noise_in_use` (or null), `calibration`,
    `held_out`, `warnings`, and `decision`: the saved rule as set under the saved class prior. The decision is null
    only in an upgraded file, whose rule is then set on first use.
held-out
    `classes` (K); `rows`; `posterior` and `posterior_given_label` (rows, K); `inverse_design_effect`; and
    `label_evidence`, a rate-range or a spot check of these rows.
rate-range
    `risks` (R), falling; `low` and `high` (R, K), one-sided limits on the flip rates; `destinations` (K, K);
    `assumption`.
checked-posterior
    `logit`; `covariates`, the name of a recipe; and the recipe's constants. "log-score-and-score" has `score_floor`,
    `score_scale` and `most_classes_in_pairs`.
decision
    `costs` (K, K), `abstain_above`, `statement`, `met`, `abstention_rate`; `efficiency` (K) and `efficiency_interval`
    (K, 2), which are null in an upgraded file.
class-shares
    `classes` and `value` (K), `interval` (K, 2), `confidence`, `footing`, `warnings`.
unmixed-samples
    `samples` (M), `shares` (M, 2), `shares_interval` (M, 2, 2), `confidence`, `p_value`, `model`, `warnings`.
least-cost, min-max, neyman-pearson, abstain-budget, error-cap
    The rule's arguments under their own names. Like a classifier's, they are checked when they are used.
"""

import os
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from demur._core.cells.kinds import Kind
from demur._core.errors import InputError, Notice
from demur._core.rows import Block
from demur.classifiers.correction import CheckedPosterior, ScoreCovariates
from demur.classifiers.held_out import HeldOut, RateRange
from demur.classifiers.noise_aware import NoiseAwareClassifier, adopt_decision
from demur.classifiers.noise_source import Noise
from demur.classifiers.rules.decision import Decision
from demur.classifiers.rules.setting import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson
from demur.classifiers.shares.estimator import ClassShares
from demur.classifiers.shares.unmixing import UnmixedSamples
from demur.classifiers.table_model import BuiltInClassifier, TableModel
from demur.noise.calibration import Calibration
from demur.noise.check.survey import Survey
from demur.noise.estimate_holder import unwrapped
from demur.noise.logit import ConditionalLogit
from demur.persist.record import Form, Record
from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder

Fields = dict[str, Any]


def _write_table_model(model: TableModel) -> Fields:
    return {"estimator": model.estimator, "kinds": model.kinds, "encoder": model.encoder, "units": model.units}


def _read_table_model(record: Record) -> TableModel:
    estimator = record.part("estimator", BuiltInClassifier)
    record.require(hasattr(estimator, "classes_"), "estimator")
    kinds = record.part("kinds", dict)
    record.require(all(isinstance(name, str) and kind in get_args(Kind) for name, kind in kinds.items()), "kinds")
    units = record.part("units", dict)
    record.require(all(isinstance(unit, str) for unit in units.values()), "units")
    encoder = record.part("encoder", Encoder | None)
    record.require(encoder is not None or hasattr(estimator, "feature_names_in_"), "encoder")
    return TableModel(estimator=estimator, kinds=kinds, encoder=encoder, units=units)


def _write_classifier(model: NoiseAwareClassifier) -> Fields:
    arguments = {
        "estimator": model.estimator,  # first, so that a user's own estimator is what a refusal names
        "noise": unwrapped(model.noise),
        "reject_cost": model.reject_cost,
        "rule": model.rule,
        "class_prior": model.class_prior,
        "trusted_labels": model.trusted_labels,
        "random_mistakes": model.random_mistakes,
        "embed": _plain_embed(model.embed),
        "cv": model.cv,
        "random_state": model.random_state,
        "n_jobs": model.n_jobs,
    }
    if not hasattr(model, "held_out_"):
        return arguments | {"fitted": False}
    return arguments | {
        "fitted": True,
        "classes": model.classes_,
        "feature_count": model.n_features_in_ if hasattr(model, "n_features_in_") else None,
        "feature_names": model.feature_names_in_ if hasattr(model, "feature_names_in_") else None,
        "scorer": model.scorer_,
        "noise_in_use": model.noise_,
        "calibration": model.calibration_,
        "held_out": model.held_out_,
        "warnings": model.warnings_,
        "decision": model.decision_,
    }


def _plain_embed(embed: Any) -> Any:
    """With any path as a string."""
    if isinstance(embed, list | tuple):
        return type(embed)(map(_plain_embed, embed))
    return os.fspath(embed) if isinstance(embed, os.PathLike) else embed


def _read_classifier(record: Record) -> NoiseAwareClassifier:
    model = NoiseAwareClassifier(
        estimator=record["estimator"],
        noise=record["noise"],
        reject_cost=record["reject_cost"],
        rule=record["rule"],
        class_prior=record["class_prior"],
        trusted_labels=record["trusted_labels"],
        random_mistakes=record["random_mistakes"],
        embed=record["embed"],
        cv=record["cv"],
        random_state=record["random_state"],
        n_jobs=record["n_jobs"],
    )
    if not record.part("fitted", bool):
        return model

    model.classes_ = record.array("classes", None)
    classes = len(model.classes_)
    feature_count = record.part("feature_count", Integral | None)
    if feature_count is not None:
        model.n_features_in_ = feature_count
    if record["feature_names"] is not None:
        model.feature_names_in_ = record.array("feature_names", feature_count)
    model.scorer_ = record.part("scorer", Blend)
    model.noise_ = record.part("noise_in_use", Noise)
    model.calibration_ = record.part("calibration", Calibration | CheckedPosterior)
    record.require(_calibrates(model.calibration_, classes), "calibration")
    model.held_out_ = record.part("held_out", HeldOut)
    record.require(np.array_equal(model.held_out_.classes, model.classes_), "held_out")
    model.warnings_ = list(record.parts("warnings", Notice))
    decision = record.part("decision", Decision | None)
    if decision is not None:
        record.require(len(decision.costs) == classes, "decision")
        adopt_decision(model, decision)
    return model


def _calibrates(calibration: Calibration | CheckedPosterior, classes: int) -> bool:
    """Whether its arrays fit scores for this many classes, as one row tried on it shows."""
    try:
        return calibration.posterior(np.full((1, classes), 1 / classes)).shape == (1, classes)
    except ValueError:  # NumPy's complaint about shapes
        return False


def _write_held_out(held_out: HeldOut) -> Fields:
    return {
        "classes": held_out.classes,
        "rows": held_out.rows,
        "posterior": held_out.posterior,
        "posterior_given_label": held_out.posterior_given_label,
        "inverse_design_effect": held_out.inverse_design_effect,
        "label_evidence": held_out.label_evidence,
    }


def _read_held_out(record: Record) -> HeldOut:
    classes = record.array("classes", None)
    record.require(len(classes) >= 2, "classes")
    rows = record.part("rows", Block)
    record.require(np.isin(rows.given, np.arange(len(classes))).all(), "rows")
    evidence = record.part("label_evidence", RateRange | Survey)
    if isinstance(evidence, RateRange):
        record.require(len(evidence.destinations) == len(classes), "label_evidence")
    return HeldOut(
        classes=classes,
        rows=rows,
        posterior=record.array("posterior", len(rows), len(classes)),
        posterior_given_label=record.array("posterior_given_label", len(rows), len(classes)),
        inverse_design_effect=record.part("inverse_design_effect", Real),
        label_evidence=evidence,
    )


def _write_rate_range(rates: RateRange) -> Fields:
    return {
        "risks": rates.risks,
        "low": rates.low,
        "high": rates.high,
        "destinations": rates.destinations,
        "assumption": rates.assumption,
    }


def _read_rate_range(record: Record) -> RateRange:
    risks = record.array("risks", None)
    low = record.array("low", len(risks), None)
    classes = low.shape[1]
    return RateRange(
        risks=risks,
        low=low,
        high=record.array("high", len(risks), classes),
        destinations=record.array("destinations", classes, classes),
        assumption=record.part("assumption", str),
    )


def _write_checked_posterior(posterior: CheckedPosterior) -> Fields:
    covariates = posterior.covariates
    return {
        "logit": posterior.logit,
        "covariates": covariates.RECIPE,
        "score_floor": covariates.score_floor,
        "score_scale": covariates.score_scale,
        "most_classes_in_pairs": covariates.most_classes_in_pairs,
    }


def _read_checked_posterior(record: Record) -> CheckedPosterior:
    recipe = record.part("covariates", str)
    if recipe != ScoreCovariates.RECIPE:
        raise InputError(f"This model uses the covariates {recipe!r}, which this demur does not know. Upgrade demur.")
    covariates = ScoreCovariates(
        score_floor=record.part("score_floor", Real),
        score_scale=record.part("score_scale", Real),
        most_classes_in_pairs=record.part("most_classes_in_pairs", Integral),
    )
    return CheckedPosterior(covariates=covariates, logit=record.part("logit", ConditionalLogit))


def _write_decision(decision: Decision) -> Fields:
    return {
        "costs": decision.costs,
        "abstain_above": decision.abstain_above,
        "statement": decision.statement,
        "met": decision.met,
        "abstention_rate": decision.abstention_rate,
        "efficiency": decision.efficiency,
        "efficiency_interval": decision.efficiency_interval,
    }


def _read_decision(record: Record) -> Decision:
    classes = record.array("costs", None, None).shape[0]
    has_efficiency = record["efficiency"] is not None
    return Decision(
        costs=record.array("costs", classes, classes),
        abstain_above=record.part("abstain_above", Real),
        statement=record.part("statement", str),
        met=record.part("met", bool),
        abstention_rate=record.part("abstention_rate", Real),
        efficiency=record.array("efficiency", classes) if has_efficiency else None,
        efficiency_interval=record.array("efficiency_interval", classes, 2) if has_efficiency else None,
    )


def _write_shares(shares: ClassShares) -> Fields:
    return {
        "classes": shares.classes,
        "value": shares.value,
        "interval": shares.interval,
        "confidence": shares.confidence,
        "footing": shares.footing,
        "warnings": shares.warnings,
    }


def _read_shares(record: Record) -> ClassShares:
    classes = record.array("classes", None)
    return ClassShares(
        classes=classes,
        value=record.array("value", len(classes)),
        interval=record.array("interval", len(classes), 2),
        confidence=record.part("confidence", Real),
        footing=record.part("footing", str),
        warnings=list(record.parts("warnings", Notice)),
    )


def _write_unmixed(mixed: UnmixedSamples) -> Fields:
    return {
        "samples": mixed.samples,
        "shares": mixed.shares,
        "shares_interval": mixed.shares_interval,
        "confidence": mixed.confidence,
        "p_value": mixed.p_value,
        "model": mixed.model,
        "warnings": mixed.warnings,
    }


def _read_unmixed(record: Record) -> UnmixedSamples:
    samples = record.part("samples", list)
    return UnmixedSamples(
        samples=samples,
        shares=record.array("shares", len(samples), 2),
        shares_interval=record.array("shares_interval", len(samples), 2, 2),
        confidence=record.part("confidence", Real),
        p_value=record.part("p_value", Real),
        model=record.part("model", NoiseAwareClassifier),
        warnings=list(record.parts("warnings", Notice)),
    )


_RULE_FORMS: list[Form[Any]] = [
    Form(
        "least-cost",
        LeastCost,
        write=lambda rule: {"error_costs": rule.error_costs, "reject_cost": rule.reject_cost},
        read=lambda record: LeastCost(error_costs=record["error_costs"], reject_cost=record["reject_cost"]),
    ),
    Form("min-max", MinMax, write=lambda rule: {}, read=lambda record: MinMax()),
    Form(
        "neyman-pearson",
        NeymanPearson,
        write=lambda rule: {
            "max_false_positive_rate": rule.max_false_positive_rate,
            "pos_label": rule.pos_label,
            "confidence": rule.confidence,
        },
        read=lambda record: NeymanPearson(
            max_false_positive_rate=record["max_false_positive_rate"],
            pos_label=record["pos_label"],
            confidence=record["confidence"],
        ),
    ),
    Form(
        "abstain-budget",
        AbstainBudget,
        write=lambda rule: {"max_share": rule.max_share, "confidence": rule.confidence},
        read=lambda record: AbstainBudget(max_share=record["max_share"], confidence=record["confidence"]),
    ),
    Form(
        "error-cap",
        ErrorCap,
        write=lambda rule: {"max_error": rule.max_error, "confidence": rule.confidence},
        read=lambda record: ErrorCap(max_error=record["max_error"], confidence=record["confidence"]),
    ),
]

FORMS: list[Form[Any]] = [
    Form("table-model", TableModel, _write_table_model, _read_table_model),
    Form("noise-aware-classifier", NoiseAwareClassifier, _write_classifier, _read_classifier),
    Form("held-out", HeldOut, _write_held_out, _read_held_out),
    Form("rate-range", RateRange, _write_rate_range, _read_rate_range),
    Form("checked-posterior", CheckedPosterior, _write_checked_posterior, _read_checked_posterior),
    Form("decision", Decision, _write_decision, _read_decision),
    Form("class-shares", ClassShares, _write_shares, _read_shares),
    Form("unmixed-samples", UnmixedSamples, _write_unmixed, _read_unmixed),
    *_RULE_FORMS,
]
