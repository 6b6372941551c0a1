"""The saved forms of classifiers. Their arguments, and those of rules, are checked when they are used."""

import os
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from demur._core.cells.kinds import Kind
from demur._core.errors import Notice
from demur._core.labels import named_classes
from demur._core.rows import Block
from demur.classifiers.correction import CheckedPosterior, ScoreCovariates
from demur.classifiers.held_out import HeldOut, RateRange
from demur.classifiers.noise_aware import NoiseAwareClassifier, adopt_decision, cases_of
from demur.classifiers.rules.decision import Decision
from demur.classifiers.rules.setting import (
    AbstainBudget,
    ErrorCap,
    LeastCost,
    MinMax,
    NeymanPearson,
    efficiency_of,
    with_efficiency,
)
from demur.classifiers.shares.estimator import ClassShares
from demur.classifiers.shares.unmixing import UnmixedSamples
from demur.classifiers.table_model import BuiltInClassifier, TableModel
from demur.metrics.truth import Noise
from demur.noise.calibration import Calibration
from demur.noise.following import unwrapped
from demur.persist.fields import (
    Among,
    Array,
    ByName,
    Codes,
    Count,
    Field,
    Many,
    Part,
    Recipe,
    Table,
    declare,
    declare_estimator,
)
from demur.persist.record import Form, Record
from demur.scoring.blend import Blend
from demur.scoring.encoder import Encoder
from demur.survey.logit import ConditionalLogit
from demur.survey.totals import Survey


def _finds_its_columns(model: TableModel) -> bool:
    return model.encoder is not None or hasattr(model.estimator, "feature_names_in_")


def _plain_embed(embed: Any) -> Any:
    """With any path as a string."""
    if isinstance(embed, list | tuple):
        return type(embed)(map(_plain_embed, embed))
    return os.fspath(embed) if isinstance(embed, os.PathLike) else embed


def _calibrates(model: NoiseAwareClassifier) -> bool:
    """Whether its calibration fits scores for its classes, as one row tried on it shows."""
    classes = len(model.classes_)
    try:
        return model.calibration_.posterior(np.full((1, classes), 1 / classes)).shape == (1, classes)
    except ValueError:  # NumPy's complaint about shapes
        return False


def _keep_decision(model: NoiseAwareClassifier, fitted: Record) -> None:
    """Format 1 may have no decision, so that the rule is set on first use. Formats 1 and 2 have no efficiency."""
    decision = fitted["decision"]
    if decision is None:
        return
    if decision.efficiency is None:
        decision = with_efficiency(decision, efficiency_of(decision, cases_of(model)))
    adopt_decision(model, decision)


PARAMETERS: list[str | Field] = [
    "estimator",  # first, so that a user's own estimator is what a refusal names
    Field("noise", write=lambda model: unwrapped(model.noise)),
    Field("named_classes", object, "classes", write=lambda model: named_classes(model.classes)),
    "reject_cost",
    "rule",
    "class_prior",
    "trusted_labels",
    "random_mistakes",
    Field("embed", write=lambda model: _plain_embed(model.embed)),
    "cv",
    "random_state",
    "n_jobs",
]

FORMS: list[Form[Any]] = [
    declare(
        "table-model",
        TableModel,
        Field("estimator", Part(BuiltInClassifier, classes_=Array("classes"))),
        Field(
            "kinds",
            ByName(Among(get_args(Kind))),
            check=lambda model: all(isinstance(name, str) for name in model.kinds),
        ),
        Field("encoder", Encoder | None, check=_finds_its_columns),
        Field("units", ByName(str)),
    ),
    declare_estimator(
        "noise-aware-classifier",
        NoiseAwareClassifier,
        PARAMETERS,
        Field("classes", Array("classes")),
        Field("feature_count", Count("columns") | None, "n_features_in_"),
        Field("feature_names", Array("columns") | None, "feature_names_in_"),
        Field("scorer", Blend),
        Field(
            "noise_in_use",
            Noise,
            "noise_",
            check=lambda model: model.noise_ is None or len(model.noise_.classes) == len(model.classes_),
        ),
        Field("calibration", Calibration | CheckedPosterior, check=_calibrates),
        Field("held_out", HeldOut, check=lambda model: np.array_equal(model.held_out_.classes, model.classes_)),
        Field("warnings", Many(Notice), read=list),
        Field("decision", Part(Decision, costs=Array("classes _")) | None, None, write=lambda model: model.decision_),
        fitted_if_has="held_out_",
        finish=_keep_decision,
    ),
    declare(
        "held-out",
        HeldOut,
        Field("classes", Array("classes"), check=lambda held_out: len(held_out.classes) >= 2),
        Field("rows", Part(Block, given=Codes("rows", below="classes"))),
        Field("posterior", Array("rows classes")),
        Field("posterior_given_label", Array("rows classes")),
        Field("inverse_design_effect", Real),
        Field("label_evidence", Part(RateRange, destinations=Array("classes classes")) | Survey),
        Field("is_anonymous", bool),
    ),
    declare(
        "rate-range",
        RateRange,
        Field("risks", Array("risks")),
        Field("low", Array("risks classes")),
        Field("high", Array("risks classes")),
        Field("destinations", Array("classes classes")),
        Field("assumption", str),
    ),
    declare(
        "checked-posterior",
        CheckedPosterior,
        Table(
            "covariates",
            ScoreCovariates,
            Field("covariates", Recipe([ScoreCovariates.RECIPE]), None, write=lambda covariates: covariates.RECIPE),
            Field("score_floor", Real),
            Field("score_scale", Real),
            Field("most_classes_in_pairs", Integral),
        ),
        Field("logit", ConditionalLogit),
    ),
    declare(
        "decision",
        Decision,
        Field("costs", Array("classes classes")),
        Field("abstain_above", Real),
        Field("statement", str),
        Field("met", bool),
        Field("abstention_rate", Real),
        Field("efficiency", Array("classes") | None),
        Field(
            "efficiency_interval",
            Array("classes 2") | None,
            check=lambda decision: (decision.efficiency is None) == (decision.efficiency_interval is None),
        ),
    ),
    declare(
        "class-shares",
        ClassShares,
        Field("classes", Array("classes")),
        Field("value", Array("classes")),
        Field("interval", Array("classes 2")),
        Field("confidence", Real),
        Field("footing", str),
        Field("warnings", Many(Notice), read=list),
    ),
    declare(
        "unmixed-samples",
        UnmixedSamples,
        Field("samples", Many(object, "samples"), read=list),
        Field("shares", Array("samples 2")),
        Field("shares_interval", Array("samples 2 2")),
        Field("confidence", Real),
        Field("p_value", Real),
        Field("model", NoiseAwareClassifier),
        Field("warnings", Many(Notice), read=list),
    ),
    declare("least-cost", LeastCost, Field("error_costs"), Field("reject_cost")),
    declare("min-max", MinMax),
    declare("neyman-pearson", NeymanPearson, Field("max_false_positive_rate"), Field("pos_label"), Field("confidence")),
    declare("abstain-budget", AbstainBudget, Field("max_share"), Field("confidence")),
    declare("error-cap", ErrorCap, Field("max_error"), Field("confidence")),
]
