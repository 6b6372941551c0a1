"""Only too few rows, or no signal, make an estimator trust the labels. A bad argument is always an error."""

import numpy as np
import pytest
from simulated import gaussians
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit

import demur
from demur import DemurWarning, InputError, NoiseAwareClassifier, NoiseAwareSVC, NoiseModel, RejectSVC
from demur.classifiers.correction import noise_for_svm

DATA = gaussians(300, 0)
NO_SIGNAL = np.random.default_rng(5).normal(size=(300, 2))
ESTIMATORS = {
    "reject-svc": lambda: RejectSVC(noise="estimate", alpha=0.01, threshold=0.5, cv=2, random_state=0, n_jobs=1),
    "svc": lambda: NoiseAwareSVC(C=1, gamma=0.5, cv=2, random_state=0, n_jobs=1),
    "classifier": lambda: NoiseAwareClassifier(LogisticRegression(), cv=2, random_state=0, n_jobs=1),
}
BAD_PARAMETERS = [
    ({"cv": 1}, "at least 2 folds"),
    ({"cv": ShuffleSplit(2, random_state=0)}, "exactly one test set"),
    ({"n_jobs": 0}, "n_jobs must be"),
    ({"random_state": -1}, "random_state must be"),
]
BAD_COLUMNS = [({"groups": [1, 2, 3]}, "groups"), ({"sample_weight": [1, 2, 3]}, "sample_weight")]

each_estimator = pytest.mark.parametrize("name", ESTIMATORS)
few_or_many_rows = pytest.mark.parametrize("rows", [15, 300])


@each_estimator
@few_or_many_rows
@pytest.mark.parametrize(("parameters", "message"), BAD_PARAMETERS)
def test_a_bad_parameter_is_refused(name, rows, parameters, message):
    with pytest.raises(InputError, match=message):
        ESTIMATORS[name]().set_params(**parameters).fit(DATA.X[:rows], DATA.given[:rows])


@each_estimator
@few_or_many_rows
@pytest.mark.parametrize(("columns", "message"), BAD_COLUMNS)
def test_a_column_of_the_wrong_length_is_refused(name, rows, columns, message):
    with pytest.raises(InputError, match=message):
        ESTIMATORS[name]().fit(DATA.X[:rows], DATA.given[:rows], **columns)


@few_or_many_rows
def test_weights_that_leave_out_a_class_are_refused(rows):
    with pytest.raises(InputError, match="zero for every row of the class 0"):
        noise_for_svm("estimate", DATA.X[:rows], DATA.given[:rows], sample_weight=DATA.given[:rows])


@each_estimator
@pytest.mark.parametrize(("X", "reason"), [(DATA.X[:15], "too few rows"), (NO_SIGNAL, "no better than chance")])
def test_the_labels_are_trusted_with_a_warning(name, X, reason):
    with pytest.warns(DemurWarning) as caught:
        model = ESTIMATORS[name]().fit(X, DATA.given[: len(X)])
    (said,) = [str(one.message) for one in caught if one.message.code == "noise_not_estimated"]
    assert reason in said
    assert model.noise_ is None


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_only_an_estimate_that_measured_nothing_is_unusable():
    measured = demur.estimate_noise_from_scores(DATA.scores, DATA.given, random_state=0)
    for noise in (measured, NoiseModel.from_flip_rates([0.1, 0.3]), None):
        truth = noise_for_svm(noise, DATA.X, DATA.given)
        assert type(truth.noise) is type(noise)
        assert truth.doubts == ()
    no_signal = demur.estimate_noise_from_scores(NO_SIGNAL[:, 0], DATA.given, random_state=0)
    truth = noise_for_svm(no_signal, NO_SIGNAL, DATA.given)
    assert truth.noise is None
    assert [notice.code for notice in truth.doubts] == ["noise_not_estimated"]
