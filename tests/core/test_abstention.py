import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from demur import InputError, NoiseModel, RejectSVC, abstained
from demur.metrics.scorers import cost_scorer

rng = np.random.default_rng(0)
y = rng.choice(["ham", "spam"], 120, p=[0.6, 0.4])
X = 50 + 10 * (rng.normal(size=(120, 2)) + (y == "spam")[:, None])
SCALED = StandardScaler().fit_transform(X)


def model():
    return RejectSVC(alpha=0.02, threshold=0.5)


def search(estimator, **options):
    return GridSearchCV(estimator, {}, **({"cv": 2, "scoring": cost_scorer(reject_cost=0.25)} | options))


class Echo(ClassifierMixin, BaseEstimator):
    """Answers with the label that it is shown, and abstains on -1."""

    classes_ = np.arange(3)

    def predict(self, X, *, return_abstained=False):
        return np.maximum(X, 0), np.equal(X, -1)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda: make_pipeline(StandardScaler(), model()),
        lambda: make_pipeline("passthrough", StandardScaler(), make_pipeline(model())),
        lambda: search(make_pipeline(StandardScaler(), model())),
        lambda: search(make_pipeline(StandardScaler(), search(model()))),
        lambda: FrozenEstimator(make_pipeline(StandardScaler(), model()).fit(X, y)),
    ],
)
def test_the_mask_is_found_at_any_depth(build, routing):
    mask = np.abs(model().fit(SCALED, y).decision_function(SCALED)) <= 0.5
    with config_context(enable_metadata_routing=routing):
        assert 0 < mask.sum() < 120
        assert (abstained(build().fit(X, y), X) == mask).all()


@pytest.mark.parametrize("routing", [False, True])
def test_return_abstained_passes_through_pipelines(routing):
    with config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(StandardScaler(), make_pipeline(model())).fit(X, y)
        labels, mask = pipeline.predict(X, return_abstained=True)
        assert (labels == pipeline.predict(X)).all()
        assert (mask == abstained(pipeline, X)).all()


def test_models_that_cannot_say():
    with pytest.raises(InputError, match="LogisticRegression cannot abstain"):
        abstained(LogisticRegression().fit(SCALED, y), SCALED)
    with pytest.raises(InputError, match="refit=True"):
        abstained(search(model(), refit=False).fit(X, y), X)
    for unfitted in (model(), search(model())):
        with pytest.raises(NotFittedError):
            abstained(unfitted, X)


def test_the_scorer_by_hand():
    actions, labels, weights = [0, 2, -1, 1], [0, 1, 1, 2], [4, 3, 2, 1]
    by_class = cost_scorer(reject_cost=0.5, error_costs={0: 1, 1: 2, 2: 7})
    by_cell = cost_scorer(reject_cost=0.5, error_costs=[[0, 1, 1], [1, 0, 3], [1, 5, 0]])
    assert cost_scorer(reject_cost=0.5)(Echo(), actions, labels) == pytest.approx(-2.5 / 4)
    assert by_class(Echo(), actions, labels, sample_weight=weights) == pytest.approx(-(6 + 1 + 7) / 10)
    assert pickle.loads(pickle.dumps(by_cell))(Echo(), actions, labels) == pytest.approx(-(3 + 0.5 + 5) / 4)


def test_the_scorer_is_unbiased_under_noise_and_unclipped():
    flips = np.array([[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0, 0.3, 0.7]])
    true = np.array([[1, 10, 2, 3], [2, 1, 6, 0], [3, 0, 1, 4]])  # by true class and action (-1, 0, 1, 2)
    costs = {"reject_cost": 0.3, "error_costs": {0: 1, 1: 2, 2: 5}}
    corrected = cost_scorer(noise=NoiseModel.from_flip_matrix(flips), **costs)
    actions, labels = np.tile([-1, 0, 1, 2], 3), np.repeat([0, 1, 2], 4)
    wanted = cost_scorer(**costs)(Echo(), actions, labels, sample_weight=true.ravel())
    assert corrected(Echo(), actions, labels, sample_weight=(flips.T @ true).ravel()) == pytest.approx(wanted)
    assert corrected(Echo(), [0], [0]) > 0


def test_an_ordinary_classifier_is_scored_as_never_abstaining():
    plain = LogisticRegression().fit(SCALED, y)
    assert cost_scorer(reject_cost=0.1)(plain, SCALED, y) == pytest.approx(plain.score(SCALED, y) - 1)


@pytest.mark.parametrize("several", [False, True])
def test_a_search_routes_weights_to_the_scorer(several):
    weights, scorer, split = np.arange(120.0), cost_scorer(reject_cost=0.25), (np.arange(60), np.arange(60, 120))
    fitted = model().fit(X[:60], y[:60], sample_weight=weights[:60])
    with config_context(enable_metadata_routing=True):
        inner = model().set_fit_request(sample_weight=True)
        found = search(inner, cv=[split], scoring={"score": scorer} if several else scorer, refit="score")
        found.fit(X, y, sample_weight=weights)
    assert found.best_score_ == pytest.approx(scorer(fitted, X[60:], y[60:], sample_weight=weights[60:]))


def test_bad_scorers():
    with pytest.raises(InputError, match="noise must be"):
        cost_scorer(reject_cost=0.2, noise="estimate")
    with pytest.raises(InputError, match="Label 2 is not"):
        cost_scorer(reject_cost=0.2, noise=NoiseModel.from_flip_rates([0.1, 0.2]))(Echo(), [0], [2])
    with pytest.raises(InputError, match="error_costs must map"):
        cost_scorer(reject_cost=0.2, error_costs=[1, 2, 3])(Echo(), [0], [2])
