"""The saved forms of the support vector machines and their parts.

An estimator's record has its parameters, as the user set them, and `fitted`: None, or a dict of what the fit found.
Each such dict also has `n_columns`, and `column_names` or None, of the table that it was fitted to.
That of a classifier has its `warnings`.

reject-svc
    Fitted: the two `classes`; `dictionary` and `noise`, each or None; `flip_rates_range` (2, 2); `loss`; `coef`
    (1, features) and `intercept` (1,); `score_decimals`, to which scores are rounded; `alpha`, `threshold` and `path`;
    `objective`, `duality_gap` and `converged`; and `selected_features`, a name for each coefficient that is not zero.
noise-aware-svc
    Fitted: the two `classes`; `noise` or None; `alpha`, `C` and `gamma`; and `machine`.
kernel-machine
    `centres` (n, columns), dense or sparse; `coef` (n,); `intercept`; `gamma`; and `score_limit`, the size to which
    scores are clipped, or None.
gaussian-bumps
    Fitted: `centers` (bumps, columns) and `gamma`.
decision-stumps
    Fitted: `columns` and `cuts`, one of each for a stump.
double-hinge
    The pairs `slopes` and `band`, and `extra_slope`.
solution-path
    `features` and `coefs` (alphas, features). For each of `alphas`: `intercepts`, `objectives`, `duality_gaps`, and,
    or else None, the held-out `thresholds`, `costs`, `error_rates` and `abstention_rates`.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from demur._core.errors import Notice
from demur.classifiers.svc.kernel_machine import KernelMachine
from demur.classifiers.svc.noise_aware import NoiseAwareSVC
from demur.classifiers.svc.reject import RejectSVC
from demur.noise.estimate_holder import unwrapped
from demur.noise.model import NoiseModel
from demur.persist.record import Form, Record
from demur.svm.dictionaries import DecisionStumps, GaussianBumps
from demur.svm.loss import DoubleHinge
from demur.svm.path import SolutionPath

Fields = dict[str, Any]


def _write_reject_svc(model: RejectSVC) -> Fields:
    return {
        "reject_cost": model.reject_cost,
        "alpha": model.alpha,
        "threshold": model.threshold,
        "fit_intercept": model.fit_intercept,
        "dictionary": model.dictionary,
        "noise": unwrapped(model.noise),
        "error_costs": model.error_costs,
        "cv": model.cv,
        "random_state": model.random_state,
        "n_jobs": model.n_jobs,
        "fitted": _write_reject_fit(model) if hasattr(model, "coef_") else None,
    }


def _write_reject_fit(model: RejectSVC) -> Fields:
    return _write_columns(model) | {
        "classes": model.classes_,
        "dictionary": model.dictionary_,
        "noise": model.noise_,
        "warnings": model.warnings_,
        "flip_rates_range": model.flip_rates_range_,
        "loss": model.loss_,
        "coef": model.coef_,
        "intercept": model.intercept_,
        "score_decimals": model._score_decimals,
        "alpha": model.alpha_,
        "threshold": model.threshold_,
        "path": model.path_,
        "objective": model.objective_,
        "duality_gap": model.duality_gap_,
        "converged": model.converged_,
        "selected_features": model.selected_features_,
    }


def _read_reject_svc(record: Record) -> RejectSVC:
    model = RejectSVC(
        reject_cost=record["reject_cost"],
        alpha=record["alpha"],
        threshold=record["threshold"],
        fit_intercept=record["fit_intercept"],
        dictionary=record["dictionary"],
        noise=record["noise"],
        error_costs=record["error_costs"],
        cv=record["cv"],
        random_state=record["random_state"],
        n_jobs=record["n_jobs"],
    )
    fitted = _fitted(record)
    if fitted is None:
        return model
    n_features = _count_features(fitted, _read_columns(fitted, model))
    model.classes_ = fitted.array("classes", 2)
    model.dictionary_ = fitted["dictionary"]
    model.noise_ = fitted.part("noise", NoiseModel | None)
    model.warnings_ = list(fitted.parts("warnings", Notice))
    model.flip_rates_range_ = _numbers(fitted, "flip_rates_range", 2, 2)
    model.loss_ = fitted.part("loss", DoubleHinge)
    model.coef_ = _numbers(fitted, "coef", 1, n_features)
    model.intercept_ = _numbers(fitted, "intercept", 1)
    model._score_decimals = fitted.part("score_decimals", int)
    model.alpha_ = fitted.part("alpha", Real)
    model.threshold_ = fitted.part("threshold", Real)
    model.path_ = fitted.part("path", SolutionPath)
    fitted.require((model.path_.features < n_features).all(), "path")
    model.objective_ = fitted.part("objective", Real)
    model.duality_gap_ = fitted.part("duality_gap", Real)
    model.converged_ = fitted.part("converged", bool | np.bool_)
    model.selected_features_ = fitted.array("selected_features", int(np.count_nonzero(model.coef_)))
    return model


def _count_features(fitted: Record, n_columns: int) -> int:
    """How many coefficients a RejectSVC needs: one for each output of its dictionary, or else for each column."""
    dictionary = fitted.part("dictionary", GaussianBumps | DecisionStumps | None)
    if dictionary is None:
        return n_columns
    fitted.require(hasattr(dictionary, "n_features_in_") and dictionary.n_features_in_ == n_columns, "dictionary")
    return len(dictionary.get_feature_names_out())


def _write_noise_aware_svc(model: NoiseAwareSVC) -> Fields:
    fitted = None
    if hasattr(model, "machine_"):
        fitted = _write_columns(model) | {
            "classes": model.classes_,
            "noise": model.noise_,
            "warnings": model.warnings_,
            "alpha": model.alpha_,
            "C": model.C_,
            "gamma": model.gamma_,
            "machine": model.machine_,
        }
    return {
        "noise": unwrapped(model.noise),
        "loss": model.loss,
        "C": model.C,
        "gamma": model.gamma,
        "max_exact": model.max_exact,
        "n_components": model.n_components,
        "cv": model.cv,
        "random_state": model.random_state,
        "n_jobs": model.n_jobs,
        "fitted": fitted,
    }


def _read_noise_aware_svc(record: Record) -> NoiseAwareSVC:
    model = NoiseAwareSVC(
        noise=record["noise"],
        loss=record["loss"],
        C=record["C"],
        gamma=record["gamma"],
        max_exact=record["max_exact"],
        n_components=record["n_components"],
        cv=record["cv"],
        random_state=record["random_state"],
        n_jobs=record["n_jobs"],
    )
    fitted = _fitted(record)
    if fitted is None:
        return model
    n_columns = _read_columns(fitted, model)
    model.classes_ = fitted.array("classes", 2)
    model.noise_ = fitted.part("noise", NoiseModel | None)
    model.warnings_ = list(fitted.parts("warnings", Notice))
    model.alpha_ = fitted.part("alpha", Real)
    model.C_ = fitted.part("C", Real)
    model.gamma_ = fitted.part("gamma", Real)
    model.machine_ = fitted.part("machine", KernelMachine)
    fitted.require(model.machine_.centres.shape[1] == n_columns, "machine")
    return model


def _write_machine(machine: KernelMachine) -> Fields:
    return {
        "centres": machine.centres,
        "coef": machine.coef,
        "intercept": machine.intercept,
        "gamma": machine.gamma,
        "score_limit": machine.score_limit,
    }


def _read_machine(record: Record) -> KernelMachine:
    centres = _numbers(record, "centres", None, None)
    return KernelMachine(
        centres=centres,
        coef=_numbers(record, "coef", centres.shape[0]),
        intercept=record.part("intercept", Real),
        gamma=record.part("gamma", Real),
        score_limit=record.part("score_limit", Real | None),
    )


def _write_bumps(bumps: GaussianBumps) -> Fields:
    fitted = None
    if hasattr(bumps, "gamma_"):
        fitted = _write_columns(bumps) | {"centers": bumps.centers_, "gamma": bumps.gamma_}
    return {"centers": bumps.centers, "gamma": bumps.gamma, "random_state": bumps.random_state, "fitted": fitted}


def _read_bumps(record: Record) -> GaussianBumps:
    bumps = GaussianBumps(centers=record["centers"], gamma=record["gamma"], random_state=record["random_state"])
    fitted = _fitted(record)
    if fitted is not None:
        n_columns = _read_columns(fitted, bumps)
        bumps.centers_ = _numbers(fitted, "centers", None, n_columns)
        bumps.gamma_ = fitted.part("gamma", Real)
    return bumps


def _write_stumps(stumps: DecisionStumps) -> Fields:
    fitted = None
    if hasattr(stumps, "cuts_"):
        fitted = _write_columns(stumps) | {"columns": stumps.columns_, "cuts": stumps.cuts_}
    return {"cuts": stumps.cuts, "fitted": fitted}


def _read_stumps(record: Record) -> DecisionStumps:
    stumps = DecisionStumps(cuts=record["cuts"])
    fitted = _fitted(record)
    if fitted is not None:
        n_columns = _read_columns(fitted, stumps)
        stumps.columns_ = _positions(fitted, "columns")
        fitted.require((stumps.columns_ < n_columns).all(), "columns")
        stumps.cuts_ = _numbers(fitted, "cuts", len(stumps.columns_))
    return stumps


def _write_loss(loss: DoubleHinge) -> Fields:
    return {"slopes": loss.slopes, "extra_slope": loss.extra_slope, "band": loss.band}


def _read_loss(record: Record) -> DoubleHinge:
    return DoubleHinge(
        slopes=_pair(record, "slopes"),
        extra_slope=record.part("extra_slope", Real),
        band=_pair(record, "band"),
    )


def _write_path(path: SolutionPath) -> Fields:
    return {
        "alphas": path.alphas,
        "features": path.features,
        "coefs": path.coefs,
        "intercepts": path.intercepts,
        "objectives": path.objectives,
        "duality_gaps": path.duality_gaps,
        "thresholds": path.thresholds,
        "costs": path.costs,
        "error_rates": path.error_rates,
        "abstention_rates": path.abstention_rates,
    }


def _read_path(record: Record) -> SolutionPath:
    alphas = _numbers(record, "alphas", None)
    features = _positions(record, "features")

    def held_out(name: str) -> np.ndarray | None:
        return None if record[name] is None else _numbers(record, name, len(alphas))

    return SolutionPath(
        alphas=alphas,
        features=features,
        coefs=_numbers(record, "coefs", len(alphas), len(features)),
        intercepts=_numbers(record, "intercepts", len(alphas)),
        objectives=_numbers(record, "objectives", len(alphas)),
        duality_gaps=_numbers(record, "duality_gaps", len(alphas)),
        thresholds=held_out("thresholds"),
        costs=held_out("costs"),
        error_rates=held_out("error_rates"),
        abstention_rates=held_out("abstention_rates"),
    )


def _fitted(record: Record) -> Record | None:
    fields = record.part("fitted", dict | None)
    return None if fields is None else Record(record.kind, fields)


def _write_columns(estimator: BaseEstimator) -> Fields:
    """A RejectSVC that was fitted to texts has no columns. Saving it fails at its dictionary, with the way out."""
    return {
        "n_columns": estimator.n_features_in_ if hasattr(estimator, "n_features_in_") else None,
        "column_names": estimator.feature_names_in_ if hasattr(estimator, "feature_names_in_") else None,
    }


def _read_columns(fitted: Record, estimator: BaseEstimator) -> int:
    """Tell the estimator which columns it was fitted to, and return their number."""
    n_columns = fitted.part("n_columns", Integral)
    estimator.n_features_in_ = n_columns
    if fitted["column_names"] is not None:
        estimator.feature_names_in_ = fitted.array("column_names", n_columns)
    return n_columns


def _numbers(record: Record, name: str, *shape: int | None) -> Any:
    values = record.array(name, *shape)
    record.require(values.dtype.kind in "iuf", name)
    return values


def _positions(record: Record, name: str) -> np.ndarray:
    values = record.array(name, None)
    record.require(values.dtype.kind in "iu" and (values >= 0).all(), name)
    return values


def _pair(record: Record, name: str) -> tuple[float, float]:
    values = record.parts(name, Real)
    record.require(len(values) == 2, name)
    return values[0], values[1]


FORMS: list[Form[Any]] = [
    Form(kind="reject-svc", cls=RejectSVC, write=_write_reject_svc, read=_read_reject_svc),
    Form(kind="noise-aware-svc", cls=NoiseAwareSVC, write=_write_noise_aware_svc, read=_read_noise_aware_svc),
    Form(kind="kernel-machine", cls=KernelMachine, write=_write_machine, read=_read_machine),
    Form(kind="gaussian-bumps", cls=GaussianBumps, write=_write_bumps, read=_read_bumps),
    Form(kind="decision-stumps", cls=DecisionStumps, write=_write_stumps, read=_read_stumps),
    Form(kind="double-hinge", cls=DoubleHinge, write=_write_loss, read=_read_loss),
    Form(kind="solution-path", cls=SolutionPath, write=_write_path, read=_read_path),
]
