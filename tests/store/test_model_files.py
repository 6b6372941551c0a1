import numpy as np
import pandas as pd
import pytest

import demur
from demur.rules import AbstainBudget, ErrorCap, LeastCost, MinMax, NeymanPearson

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

NOISE = demur.NoiseModel.from_flip_rates({"a": 0.1, "b": 0.3})
rng = np.random.default_rng(0)
TRUE = rng.random(500) < 0.3
X = pd.DataFrame({"x": rng.normal(size=500) + 3 * TRUE, "z": rng.normal(size=500)})
Y = np.where(TRUE ^ (rng.random(500) < np.where(TRUE, 0.3, 0.1)), "b", "a")
CHECKED = np.where(np.arange(500) < 150, np.where(TRUE, "b", "a"), None)


def again(model, folder):
    demur.save(model, folder / "model.demur")
    return demur.load(folder / "model.demur")


@pytest.mark.parametrize("noise, true_labels", [("estimate", None), ("estimate", CHECKED), (NOISE, None), (None, None)])
def test_the_classifier_comes_back_with_its_rule_still_changeable(noise, true_labels, tmp_path):
    model = demur.NoiseAwareClassifier(noise=noise, cv=2, random_state=0).fit(X, Y, true_labels=true_labels)
    first = again(model, tmp_path)
    assert np.array_equal(first.predict_proba(X), model.predict_proba(X))
    costs = LeastCost(reject_cost=0.1, error_costs={"a": 1, "b": 3})
    outcomes = set()
    for rule in (costs, MinMax(), NeymanPearson(0.2, pos_label="b"), AbstainBudget(0.3), ErrorCap(0.2)):
        wanted = model.set_params(rule=rule).predict(X, return_abstained=True)
        for loaded in (first.set_params(rule=rule), again(model, tmp_path)):
            assert np.array_equal(loaded.predict(X, return_abstained=True), wanted)
            assert loaded.decision_.statement == model.decision_.statement
        outcomes.add(np.array(wanted).astype(str).tobytes())
    assert len(outcomes) >= 3


@pytest.mark.parametrize(
    "model",
    [
        demur.NoiseAwareSVC(noise=NOISE, C=1, gamma=0.5),
        demur.NoiseAwareSVC(noise=NOISE, C=1, gamma=0.5, loss="logistic", max_exact=10, n_components=30),
        demur.RejectSVC(noise=NOISE, alpha=0.05),
    ],
)
def test_an_svm_comes_back(model, tmp_path):
    loaded = again(model.fit(X, Y), tmp_path)
    assert np.array_equal(loaded.decision_function(X), model.decision_function(X))
    assert np.array_equal(loaded.predict(X), model.predict(X))
