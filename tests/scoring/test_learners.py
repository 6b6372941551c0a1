import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulated import flip_matrix, gaussians, realised_rates
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from demur import InputError, estimate_noise
from demur._core.threads import in_turn
from demur.noise.calibration import LabelLikelihood
from demur.scoring import blend, encoder
from demur.scoring.protocols import Features, Training, Widths
from demur.scoring.smooth import RidgePath, penalised_loss
from demur.scoring.trees import TreeLearner, load_lightgbm

DATA = gaussians(600, 0, distance=5)
SPLITS = list(KFold(2).split(DATA.X))


def test_with_no_flips_the_ridge_path_is_logistic_regression():
    design = (DATA.X - DATA.X.mean(axis=0)).astype(np.float32) / 2
    path = RidgePath(design, SPLITS, in_turn)
    _, logits = path.fit(LabelLikelihood.of_labels(DATA.given, np.eye(2), np.ones(600)))
    for train, test in SPLITS:
        weight = np.full(len(train), 1 / path.penalty)
        reference = LogisticRegression(tol=1e-8).fit(design[train], DATA.given[train], weight)
        assert_allclose(logits[0, test], reference.decision_function(design[test]), atol=0.03)


@pytest.mark.parametrize(("rates", "outputs"), [((0.1, 0.3), 1), ((0.1, 0.3, 0.2), 3)])
def test_the_gradient_matches_finite_differences(rates, outputs):
    rng = np.random.default_rng(0)
    likelihood = LabelLikelihood.of_labels(rng.integers(len(rates), size=40), flip_matrix(rates), rng.random(40))
    fixed = (rng.normal(size=(40, 2)), likelihood, np.array([0.5, 2, 0.1]))
    model = rng.normal(size=(outputs, 3))
    steps = 1e-2 * np.eye(model.size).reshape(-1, *model.shape)
    rises = [penalised_loss(model + step, *fixed)[0] - penalised_loss(model - step, *fixed)[0] for step in steps]
    assert_allclose(penalised_loss(model, *fixed)[1].ravel(), np.array(rises) / 2e-2, atol=2e-3)


def test_stored_trees_give_their_out_of_fold_logits_and_learn_the_true_class():
    features = Features(values=DATA.X, design=DATA.X)
    training = Training(features=features, splits=SPLITS, classes=2, table_rows=600, seed=0, run=in_turn)
    likelihood = LabelLikelihood.of_labels(DATA.given, flip_matrix((0.1, 0.3)), np.ones(600))
    trees, logits = TreeLearner.prepare(training).fit(likelihood)
    for fold, (_, test) in enumerate(SPLITS):
        assert_allclose(trees.logits(features, fold)[:, test], logits[:, test], atol=1e-4)
    assert np.mean((logits[0] > 0) == DATA.true) > 0.95


def test_a_missing_openmp_library_names_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('no libomp')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(InputError, match=r"no libomp.*macOS.*Linux.*Windows"):
        load_lightgbm()


@dataclass
class LengthEncoder:
    column: str
    widths = Widths(values=1, design=1)

    @classmethod
    def fit(cls, table, kinds):
        return [cls(name) for name, kind in kinds.items() if kind == "category"]

    def transform(self, table):
        lengths = table[self.column].str.len().to_numpy(float)[:, None]
        return Features(values=lengths, design=lengths)


def test_a_new_column_encoder_is_one_class_and_one_entry(monkeypatch):
    monkeypatch.setattr(encoder, "COLUMN_ENCODERS", [LengthEncoder, *encoder.COLUMN_ENCODERS])
    table = pd.DataFrame({"word": ["a", "a", "abc"]})
    features = encoder.Encoder.fit(table).transform(table)
    assert features.values.tolist() == [[1, 0], [1, 0], [3, -1]]
    assert features.categories == (1,)


@dataclass
class DifferenceLearner:
    training: Training
    in_pilot = False

    @classmethod
    def prepare(cls, training):
        return cls(training)

    def fit(self, likelihood):
        return self, self.logits(self.training.features, None)

    def logits(self, features, fold):
        return 3.5 * np.diff(features.values).T


def test_a_new_learner_is_one_class_and_one_entry(monkeypatch):
    monkeypatch.setattr(blend, "BASE_LEARNERS", [*blend.BASE_LEARNERS, DifferenceLearner])
    options = {"splits": SPLITS, "allowed": np.ones((2, 2), bool), "table_rows": 600, "seed": 0, "run": in_turn}
    table = pd.DataFrame(DATA.X, columns=["a", "b"])
    model, scores = blend.fit_blend(table, DATA.given, np.ones(600), **options)
    assert model.stack.weights[len(model.members) - 1] > 0.1
    assert_allclose(model.scores(table[:300], 0), scores[:300], atol=1e-3)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the table is small
def test_the_blend_finds_the_rates():
    found = estimate_noise(DATA.X, DATA.given, cv=2, random_state=0, n_jobs=1)
    assert_allclose(found.flip_rates, realised_rates(DATA), atol=0.04)


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")
def test_the_sharp_edges_of_a_rule_are_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((3000, 6))).add_prefix("x").assign(kind=rng.choice(list("abcdefgh"), 3000))
    true = ((X["x0"] > 0.6) & X["kind"].isin(list("abcd"))) | ((X["x1"] < 0.3) & (X["x2"] > 0.5))
    is_wrong = rng.random(3000) < np.where(true, 0.25, 0.05)
    flagged = estimate_noise(X, true ^ is_wrong, random_state=0).flagged
    assert 2 * np.sum(flagged & is_wrong) / (flagged.sum() + is_wrong.sum()) > 0.92
