"""The saved forms of the support vector machines and their parts."""

from numbers import Real
from typing import Any

import numpy as np

from demur._core.errors import Notice
from demur.classifiers.svc.noise_aware import NoiseAwareSVC
from demur.classifiers.svc.reject import RejectSVC
from demur.noise.following import unwrapped
from demur.noise.model import NoiseModel
from demur.persist.fields import Array, Codes, Count, Field, Flag, Many, Part, declare, declare_estimator
from demur.persist.record import Form
from demur.scoring.kernel_machine import KernelMachine
from demur.svm.dictionaries import DecisionStumps, GaussianBumps
from demur.svm.path import SolutionPath
from demur.svm.problem import DoubleHinge

_NUMBERS = "iuf"
_NOISE = Field("noise", write=lambda model: unwrapped(model.noise))
_FITTED_COLUMNS = (
    Field("n_columns", Count("columns"), "n_features_in_"),
    Field("column_names", Array("columns") | None, "feature_names_in_"),
)
_FITTED_CLASSIFIER = (
    *_FITTED_COLUMNS,
    Field("classes", Array("2")),
    Field("noise", NoiseModel | None),
    Field("warnings", Many(Notice), read=list),
    Field("alpha", Real),
)


def _scale(axis: str) -> Field:
    return Field("scale", Array(axis, "f") | None, check=lambda model: model.scale_ is None or model.scale_.min() > 0)


def _has_coefficient_for_each_feature(model: RejectSVC) -> bool:
    """The features are the outputs of its dictionary, or else the columns."""
    dictionary = model.dictionary_
    features = model.n_features_in_ if dictionary is None else len(dictionary.get_feature_names_out())
    return model.coef_.shape[1] == features


def _names_each_selected_feature(model: RejectSVC) -> bool:
    return len(model.selected_features_) == np.count_nonzero(model.coef_)


FORMS: list[Form[Any]] = [
    declare_estimator(
        "reject-svc",
        RejectSVC,
        [
            "reject_cost",
            "alpha",
            "threshold",
            "fit_intercept",
            "scale",
            "dictionary",
            _NOISE,
            "error_costs",
            "cv",
            "random_state",
            "n_jobs",
        ],
        *_FITTED_CLASSIFIER,
        Field("dictionary", Part(GaussianBumps | DecisionStumps, n_features_in_=Count("columns")) | None),
        Field("flip_rates_range", Array("2 2", _NUMBERS)),
        Field("loss", DoubleHinge),
        Field("coef", Array("1 features", _NUMBERS), check=_has_coefficient_for_each_feature),
        _scale("features"),
        Field("intercept", Array("1", _NUMBERS)),
        Field("score_decimals", int, "_score_decimals"),
        Field("threshold", Real),
        Field("path", SolutionPath, check=lambda model: np.all(model.path_.features < model.coef_.shape[1])),
        Field("objective", Real),
        Field("duality_gap", Real),
        Field("converged", Flag),
        Field("selected_features", Array("selected"), check=_names_each_selected_feature),
        fitted_if_has="coef_",
    ),
    declare_estimator(
        "noise-aware-svc",
        NoiseAwareSVC,
        [_NOISE, "loss", "C", "gamma", "scale", "max_exact", "n_components", "cv", "random_state", "n_jobs"],
        *_FITTED_CLASSIFIER,
        Field("C", Real),
        Field("gamma", Real),
        _scale("columns"),
        Field("machine", Part(KernelMachine, centres=Array("centres columns", may_be_sparse=True))),
        fitted_if_has="machine_",
    ),
    declare(
        "kernel-machine",
        KernelMachine,
        Field("centres", Array("centres columns", _NUMBERS, may_be_sparse=True)),
        Field("coef", Array("centres", _NUMBERS)),
        Field("intercept", Real),
        Field("gamma", Real),
        Field("score_limit", Real | None),
    ),
    declare_estimator(
        "gaussian-bumps",
        GaussianBumps,
        ["centers", "gamma", "scale", "random_state"],
        *_FITTED_COLUMNS,
        Field("centers", Array("bumps columns", _NUMBERS, may_be_sparse=True)),
        Field("gamma", Real),
        _scale("columns"),
        fitted_if_has="gamma_",
    ),
    declare_estimator(
        "decision-stumps",
        DecisionStumps,
        ["cuts"],
        *_FITTED_COLUMNS,
        Field("columns", Codes("stumps", below="columns")),
        Field("cuts", Array("stumps", _NUMBERS)),
        fitted_if_has="cuts_",
    ),
    declare(
        "double-hinge",
        DoubleHinge,
        Field("slopes", Many(Real, "2"), read=tuple),
        Field("extra_slope", Real),
        Field("band", Many(Real, "2"), read=tuple),
    ),
    declare(
        "solution-path",
        SolutionPath,
        Field("alphas", Array("alphas", _NUMBERS)),
        Field("features", Codes("features")),
        Field("coefs", Array("alphas features", _NUMBERS)),
        Field("intercepts", Array("alphas", _NUMBERS)),
        Field("objectives", Array("alphas", _NUMBERS)),
        Field("duality_gaps", Array("alphas", _NUMBERS)),
        Field("thresholds", Array("alphas", _NUMBERS) | None),
        Field("costs", Array("alphas", _NUMBERS) | None),
        Field("error_rates", Array("alphas", _NUMBERS) | None),
        Field("abstention_rates", Array("alphas", _NUMBERS) | None),
    ),
]
