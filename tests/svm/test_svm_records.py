"""The saved forms of the support vector machines."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulated import gaussians
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.validation import check_is_fitted
from store.archives import again

import demur
from demur import InputError, NoiseAwareSVC, NoiseModel, RejectSVC
from demur.classifiers.svc import reject
from demur.persist.forms import from_records
from demur.persist.record import Record
from demur.persist.upgrades import upgrade
from demur.scoring import kernel_machine
from demur.svm import DecisionStumps, DoubleHinge, GaussianBumps

KEPT = Path(__file__).parents[1] / "store" / "kept" / "v1"
DATA = gaussians(80, 0, distance=3)
TABLE = pd.DataFrame(DATA.X, columns=["size", "age"])
NOISE = NoiseModel.from_flip_rates([0.1, 0.3])
ESTIMATORS = {
    "linear": RejectSVC(alpha=0.01, threshold=0.4, reject_cost=0.2, error_costs={0: 1, 1: 2}, fit_intercept=False),
    "with stumps": RejectSVC(alpha=0.01, dictionary=DecisionStumps(cuts=3), noise=NOISE, cv=2, random_state=1),
    "kernel": NoiseAwareSVC(noise=NOISE, C=2, gamma=0.5, max_exact=90, n_components=7, cv=3, random_state=1, n_jobs=1),
    "bumps": GaussianBumps(centers=4, gamma=0.3, random_state=2),
    "stumps": DecisionStumps(cuts=3),
    "scaled linear": RejectSVC(alpha=0.01, threshold=0.4, scale=True),
    "scaled kernel": NoiseAwareSVC(noise=NOISE, C=2, gamma=0.5, scale=True),
    "scaled bumps": GaussianBumps(centers=4, scale=True),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "thing.demur"


def fitted(name):
    return clone(ESTIMATORS[name]).fit(TABLE, DATA.true)


def output(estimator):
    return estimator.transform(TABLE) if hasattr(estimator, "transform") else estimator.decision_function(TABLE)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fitted_estimator_comes_back_with_every_attribute(name, path):
    estimator = fitted(name)
    loaded = again(estimator, path)
    assert repr(sorted(vars(loaded).items())) == repr(sorted(vars(estimator).items()))
    assert np.array_equal(output(loaded), output(estimator))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_unfitted_estimator_comes_back_unfitted(name, path):
    loaded = again(ESTIMATORS[name], path)
    assert repr(loaded) == repr(ESTIMATORS[name])
    with pytest.raises(NotFittedError):
        check_is_fitted(loaded)


@pytest.mark.parametrize("left_by_a_failed_fit", [{}, {"n_features_in_": 2}])
@pytest.mark.parametrize(
    ("kind", "estimator"),
    [
        ("reject-svc", RejectSVC(alpha=0.2)),
        ("noise-aware-svc", NoiseAwareSVC(C=2)),
        ("gaussian-bumps", GaussianBumps(centers=3)),
        ("decision-stumps", DecisionStumps(cuts=3)),
    ],
)
def test_an_unfitted_estimator_of_version_1_is_upgraded(kind, estimator, left_by_a_failed_fit):
    parameters = estimator.get_params(deep=False)
    unscaled = {"scale": False} if parameters.pop("scale", None) else {}
    old = Record(kind, parameters | left_by_a_failed_fit)
    assert vars(from_records(upgrade(old, 1))) == vars(estimator) | unscaled


@pytest.mark.parametrize(
    ("name", "file", "module", "constant", "value"),
    [
        ("linear", "reject-svc-bumps.demur", reject, "SCORE_DECIMALS", 1),
        ("kernel", "NoiseAwareSVC.demur", kernel_machine, "_HINGE_SCORE_LIMIT", 0.1),
    ],
)
def test_a_retuned_constant_changes_only_new_fits(name, file, module, constant, value, path, monkeypatch):
    demur.save(fitted(name), path)
    saved = output(demur.load(path))
    kept = output(demur.load(KEPT / file))
    monkeypatch.setattr(module, constant, value)
    assert not np.array_equal(output(fitted(name)), saved)
    assert np.array_equal(output(demur.load(path)), saved)
    assert np.array_equal(output(demur.load(KEPT / file)), kept)


@pytest.mark.parametrize(
    ("name", "attribute", "change", "field"),
    [
        ("linear", "coef_", lambda coef: coef[:, :1], "coef"),
        ("linear", "coef_", lambda coef: coef.astype(str), "coef"),
        ("linear", "classes_", lambda _: np.arange(3), "classes"),
        ("linear", "threshold_", str, "threshold"),
        ("linear", "feature_names_in_", lambda names: names[:1], "column_names"),
        ("linear", "selected_features_", lambda names: names[1:], "selected_features"),
        ("linear", "loss_", lambda _: DoubleHinge(slopes=(1.0,), extra_slope=0.0, band=(0.5, 0.5)), "slopes"),
        ("linear", "path_", lambda path: replace(path, features=path.features + 2), "path"),
        ("linear", "path_", lambda path: replace(path, coefs=path.coefs[:, 1:]), "coefs"),
        ("with stumps", "path_", lambda path: replace(path, costs=np.zeros(9)), "costs"),
        ("with stumps", "dictionary_", clone, "dictionary"),
        ("with stumps", "dictionary_", lambda _: None, "coef"),
        ("kernel", "machine_", lambda machine: replace(machine, coef=machine.coef[1:]), "coef"),
        ("kernel", "machine_", lambda machine: replace(machine, centres=machine.centres[:, :1]), "machine"),
        ("scaled linear", "scale_", lambda scales: scales[:1], "scale"),
        ("scaled kernel", "scale_", lambda scales: 0 * scales, "scale"),
        ("kernel", "noise_", lambda _: "estimate", "noise"),
        ("bumps", "centers_", lambda centers: centers[:, :1], "centers"),
        ("stumps", "columns_", lambda columns: columns + 1, "columns"),
        ("stumps", "columns_", lambda columns: columns - 1, "columns"),
        ("stumps", "cuts_", lambda cuts: cuts[1:], "cuts"),
    ],
)
def test_a_file_whose_parts_do_not_fit_together_is_refused(name, attribute, change, field, path):
    estimator = fitted(name)
    setattr(estimator, attribute, change(getattr(estimator, attribute)))
    demur.save(estimator, path)
    with pytest.raises(InputError, match=f"damaged.*the {field} of its"):
        demur.load(path)


def test_a_model_of_texts_is_refused_for_its_dictionary(path):
    model = RejectSVC(alpha=0.01, threshold=0.5, dictionary=CountVectorizer()).fit(["bad film", "good film"], [0, 1])
    with pytest.raises(InputError, match="a CountVectorizer is not built into demur"):
        demur.save(model, path)
