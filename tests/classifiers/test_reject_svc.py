from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import norm
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from demur import InputError, NoiseModel, RejectSVC, estimate_noise
from demur.metrics.scorers import cost_scorer
from demur.svm import DecisionStumps, GaussianBumps, path, solver

NOISE = NoiseModel.from_flip_rates([0.1, 0.3])
FIXED = {"alpha": 0.01, "threshold": 0.5}


def gaussians(seed, rows, columns=1, share=0.5, rates=(0, 0)):
    """Classes about -1 and +1 in the first column, and their given labels."""
    rng = np.random.default_rng(seed)
    true = rng.random(rows) < share
    X = rng.normal(size=(rows, columns))
    X[:, 0] += 2 * true - 1
    return X, (true ^ (rng.random(rows) < np.where(true, rates[1], rates[0]))).astype(int)


def true_cost(model, share=0.5, costs=(1, 1)):
    coef, total = model.coef_[0], 0
    for sign, weight, cost in zip((-1, 1), (1 - share, share), costs, strict=True):
        margin = norm(coef[0] + sign * model.intercept_[0], np.linalg.norm(coef) + 1e-12)
        wrong = margin.cdf(-model.threshold_)
        total += weight * (cost * wrong + model.reject_cost * (margin.cdf(model.threshold_) - wrong))
    return total


@pytest.mark.filterwarnings("ignore:These splits put groups or duplicate rows")  # as the checks of weights do
@pytest.mark.parametrize(
    "model",
    [
        RejectSVC(**FIXED),
        pytest.param(RejectSVC(cv=2, n_jobs=1), marks=pytest.mark.slow),
        pytest.param(RejectSVC(dictionary=GaussianBumps(), **FIXED), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model, monkeypatch):
    monkeypatch.setattr(path, "MOST_ALPHAS", 6)
    check_estimator(model, on_skip=None)
    check_dataframe_column_names_consistency("RejectSVC", model)


@pytest.mark.parametrize("seed", range(2))
def test_under_noise_the_true_cost_is_near_the_bayes_cost(seed):
    X, y = gaussians(seed, 5000, 2, rates=(0.1, 0.3))
    model = RejectSVC(noise=NOISE, n_jobs=1).fit(X, y)
    assert true_cost(model) < 0.127 + 0.01
    assert model.threshold_ < 0.45
    assert true_cost(RejectSVC(alpha=model.alpha_, threshold=0.5).fit(X, y)) > 0.16


def test_heavy_noise_takes_the_threshold_below_the_reject_cost():
    X, y = gaussians(0, 20_000, rates=(0.35, 0.35))
    model = RejectSVC(alpha=0.001, noise=NoiseModel.from_flip_rates([0.35, 0.35])).fit(X, y)
    assert model.threshold_ < 0.25
    assert true_cost(model) < 0.137


def test_unequal_costs_follow_the_class_they_name():
    X, y = gaussians(1, 6000, share=0.3, rates=(0.1, 0.3))
    x = np.linspace(-8, 8, 4001)
    negative, positive = 0.7 * norm.pdf(x + 1), 0.3 * norm.pdf(x - 1)
    bayes = np.trapezoid(np.min([negative, 4 * positive, 0.25 * (negative + positive)], axis=0), x)
    model = RejectSVC(alpha=0.001, noise=NOISE, error_costs={0: 1, 1: 4}).fit(X, y)
    assert true_cost(model, 0.3, (1, 4)) < bayes + 0.01

    noise = NoiseModel.from_flip_rates({"ok": 0.1, "fraud": 0.3})
    named = RejectSVC(alpha=0.001, noise=noise, error_costs={"ok": 1, "fraud": 4}).fit(X, np.where(y, "fraud", "ok"))
    assert named.decision_function(X) == pytest.approx(-model.decision_function(X), abs=1e-8)
    assert named.threshold_ == model.threshold_


def test_the_plain_svm_minimises_the_hinge_and_never_abstains():
    X, y = gaussians(2, 100, 3)
    model = RejectSVC(reject_cost=0.5, fit_intercept=False, **FIXED).fit(X, y)
    hinge = np.maximum(1 - (2 * y - 1) * (X @ model.coef_[0]), 0).mean() + 0.01 * np.abs(model.coef_).sum()
    assert model.objective_ == pytest.approx(hinge)
    assert model.converged_
    assert model.duality_gap_ < 1e-9
    assert not model.predict(np.vstack([X, [0, 0, 0]]), return_abstained=True)[1].any()


def test_a_score_on_the_threshold_abstains():
    model = RejectSVC(**FIXED).fit([[-0.3], [0.3]], ["a", "b"])
    assert model.predict([[-0.15], [0.15], [0.151]], return_abstained=True)[1].tolist() == [True, True, False]


@pytest.mark.parametrize("options", [{}, {"threshold": 0.4}, {"reject_cost": 0.5}])
def test_the_paths_costs_are_those_of_a_grid_search(options):
    X, y = gaussians(3, 150, 4, share=0.4, rates=(0.1, 0.3))
    cv = StratifiedKFold(3)
    model = RejectSVC(noise=NOISE, error_costs={0: 1, 1: 0.8}, cv=cv, fit_intercept=False, **options).fit(X, y)
    found = model.path_
    grid = [{"alpha": [found.alphas[k]], "threshold": [found.thresholds[k]]} for k in (2, 5, -1)]
    scorer = cost_scorer(reject_cost=model.reject_cost, noise=NOISE, error_costs=model.error_costs)
    scores = GridSearchCV(model, grid, scoring=scorer, cv=cv).fit(X, y).cv_results_["mean_test_score"]
    assert -scores == pytest.approx(found.costs[[2, 5, -1]])
    is_usual = abs(found.thresholds - 0.5) < 0.01 if not options else slice(None)  # another must gain clearly
    assert found.costs[found.alphas == model.alpha_] <= found.costs[is_usual].min() + 1e-9
    assert model.coef_[0, found.features] == pytest.approx(found.coefs[found.alphas == model.alpha_][0])


def test_with_no_useful_feature_alpha_is_zero_and_the_model_abstains():
    model = RejectSVC().fit(np.ones((20, 2)), [0, 1] * 10)
    assert model.alpha_ == 0
    assert model.selected_features_.size == 0
    assert model.predict(np.ones((1, 2)), return_abstained=True)[1].all()


def test_sparse_input_threads_and_split_generators_change_nothing():
    X, y = gaussians(4, 80, 5)
    dense = RejectSVC(cv=KFold(3), n_jobs=1).fit(X, y)
    other = RejectSVC(cv=KFold(3).split(X), n_jobs=2).fit(sparse.coo_array(X), y)
    assert other.path_.costs == pytest.approx(dense.path_.costs)
    assert other.coef_ == pytest.approx(dense.coef_)


@pytest.mark.filterwarnings("ignore:.*look like near-copies")
@pytest.mark.parametrize(("jitter", "grouped"), [(0, False), (0.01, False), (0.7, True)])
def test_copies_near_copies_and_groups_stay_in_one_fold(jitter, grouped):
    rng = np.random.default_rng(5)
    item = np.tile(np.arange(40), 3)
    X, y = rng.normal(size=(40, 60))[item] + rng.normal(0, jitter, (120, 60)), item % 2
    model = RejectSVC(alpha=0.01, cv=3, random_state=0).fit(X, y, groups=item if grouped else None)
    assert model.path_.costs[0] > 0.2  # the labels are noise, and only a leak would beat abstaining


def test_the_folds_follow_the_seed_and_not_the_order_of_the_rows():
    X, y = gaussians(0, 100)
    order = np.argsort(X[:, 0])

    def cost(rows, seed):
        return RejectSVC(alpha=0.01, random_state=seed).fit(X[rows], y[rows]).path_.costs[0]

    assert cost(order, None) == pytest.approx(cost(slice(None), None))
    assert len({cost(order, seed) for seed in range(4)}) > 1


def test_every_fold_sees_each_value_of_a_few_discrete_ones():
    y = np.arange(30) % 2
    assert RejectSVC().fit(y[:, None], y).score([[0], [1]], [0, 1]) == 1


def test_splits_need_not_test_every_row():
    X, y = gaussians(0, 100)
    model = RejectSVC(alpha=0.01, threshold="cv", cv=[(np.arange(70), np.arange(70, 90))]).fit(X, y)
    assert model.path_.abstention_rates[0] * 20 == pytest.approx(round(model.path_.abstention_rates[0] * 20))


def test_a_supervised_dictionary_never_sees_held_out_labels():
    X, y = np.random.default_rng(6).normal(size=(60, 3000)), np.arange(60) % 2
    assert RejectSVC(alpha=0.01, dictionary=SelectKBest(k=20)).fit(X, y).path_.costs[0] > 0.2


def test_selected_features_have_names():
    frame = pd.DataFrame({"noise": [0, 1, 0, 1], "age": [20, 30, 50, 60]})
    y, texts = [0, 0, 1, 1], ["a film", "the film", "a good film", "the good film"]

    def selected(X, dictionary):
        return RejectSVC(dictionary=dictionary, scale=False, **FIXED).fit(X, y).selected_features_.tolist()

    assert selected(frame, None) == ["age"]
    assert selected(frame, DecisionStumps()) == ["age > 40"]
    assert selected(frame, FunctionTransformer()) == ["basis1"]
    assert selected(texts, CountVectorizer()) == ["good"]


def test_bumps_learn_what_no_line_can():
    X = np.random.default_rng(7).normal(size=(600, 2))
    y = np.hypot(*X.T) < 1.1
    model = RejectSVC(dictionary=GaussianBumps(centers=30), **FIXED).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.93


def test_bounds_on_a_fitted_model():
    X, y = gaussians(8, 50_000, rates=(0.1, 0.3))
    model = RejectSVC(noise=NOISE, dictionary=DecisionStumps(cuts=4), **FIXED).fit(X, y)
    X_new, true = gaussians(9, 50_000)
    labels, mask = model.predict(X_new, return_abstained=True)
    error = ((labels != true) & ~mask).mean()
    noisy = model.held_out_bounds(*gaussians(9, 50_000, rates=(0.1, 0.3)))
    assert error < noisy.error_upper < error + 0.015 < noisy.error_rate
    assert "0.1 and 0.3" in noisy.assumes
    assert error < model.held_out_bounds(X_new, true, labels_are_true=True).error_upper < error + 0.003
    in_sample = model.margin_bounds(X, y)
    assert error < in_sample.error_upper < 1
    assert mask.mean() < in_sample.abstention_upper < 1
    with pytest.raises(InputError, match="feature_bound"):
        model.margin_bounds(X, y, feature_bound=0.5)


@pytest.mark.slow
def test_leukemia(public_table):
    table = pd.read_csv(public_table("leukemia"))
    model = RejectSVC().fit(table.drop(columns="label"), table["label"])
    assert model.converged_
    assert 0 < len(model.selected_features_) < 72
    assert model.path_.costs.min() < 0.1


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": "auto"},
        {"alpha": np.nan},
        {"threshold": -1},
        {"reject_cost": 0},
        {"fit_intercept": "no"},
        {"scale": "no"},
        {"dictionary": "stumps"},
        {"error_costs": {"a": 1, "b": 2}},
        {"error_costs": (1, 2)},
        {"error_costs": [[1, 2], [2, 0]]},
        {"cv": 1},
    ],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        RejectSVC(**options).fit(*gaussians(0, 20))


def test_more_classes_point_to_the_classifier_that_takes_them():
    with pytest.raises(InputError, match="NoiseAwareClassifier"):
        RejectSVC().fit(np.eye(3), ["a", "b", "c"])


def test_estimated_noise_is_used_and_the_bounds_allow_for_less():
    X, y = gaussians(10, 2000, rates=(0.1, 0.3))
    found = estimate_noise(X, y, random_mistakes=True, random_state=0)
    passed, asked = (RejectSVC(noise=noise, random_state=0, **FIXED).fit(X, y) for noise in (found, "estimate"))
    assert asked.noise_.flip_rates == pytest.approx([0.1, 0.3], abs=0.08)
    assert passed.coef_ == pytest.approx(asked.coef_)
    assert passed.flip_rates_range_.tolist() == [[0, upper] for upper in found.flip_rates_upper]
    assert asked.flip_rates_range_.tolist() == passed.flip_rates_range_.tolist()
    scores = [cost_scorer(reject_cost=0.25, noise=noise)(asked, X, y) for noise in (found, asked.noise_)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("labels", [(0.5, 1.5), (-7, 3), ("no", "yes"), (False, True)])
def test_any_two_labels(labels):
    model = RejectSVC(alpha=0.01, cv=2).fit([[-2], [-1], [1], [2]], np.repeat(labels, 2))
    assert tuple(model.predict([[-5], [5]])) == labels


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([["a"], ["b"]], [0, 1], "encode others with dictionary="),
        ([[np.nan], [1]], [0, 1], "SimpleImputer"),
        ([[0], [1]], [0, 1, 1], "for each row of X"),
        ([[0], [1]], [0, np.nan], "y must hold"),
        ([[0], [1]], ["a", None], "y must hold"),
        ([[0], [1]], [1, 1], "only one class"),
    ],
)
def test_bad_data(X, y, message):
    with pytest.raises(InputError, match=message):
        RejectSVC(**FIXED).fit(X, y)


@pytest.mark.parametrize("options", [{}, FIXED, {"alpha": 0.01, "reject_cost": 0.5}], ids=str)
@pytest.mark.parametrize("noise", [None, NOISE, "estimate"], ids=["trusted", "known", "estimate"])
def test_groups_of_the_wrong_length_are_refused_even_where_no_fold_needs_them(options, noise):
    with pytest.raises(InputError, match="groups must hold one value for each of the 200 rows"):
        RejectSVC(noise=noise, **options).fit(*gaussians(0, 200), groups=[1, 2, 3])


def test_groups_may_be_a_table_of_one_column():
    X, y = gaussians(0, 60)
    groups = pd.DataFrame({"patient": np.arange(60) // 3})
    column, table = (RejectSVC(alpha=0.01).fit(X, y, groups=one) for one in (groups["patient"], groups))
    assert table.path_.costs == column.path_.costs


def highs_accepts(threads):
    """HiGHS runs only with the number of threads that it was first given on the calling thread."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", threads)
    return highs.run() == highspy.HighsStatus.kOk


def test_highs_starts_no_workers_for_the_threads_of_the_folds(monkeypatch):
    serial = []
    scores = path.Fold.scores

    def watched(fold, alpha):
        found = scores(fold, alpha)
        serial.append(highs_accepts(threads=1))
        return found

    monkeypatch.setattr(path.Fold, "scores", watched)
    RejectSVC(alpha=0.01, cv=3, n_jobs=2).fit(*gaussians(0, 60))
    assert serial == [True] * 3


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_fit_works_beside_the_callers_own_use_of_highs(n_jobs):
    def caller():
        assert highs_accepts(threads=3)
        assert RejectSVC(alpha=0.01, cv=3, n_jobs=n_jobs).fit(*gaussians(0, 60)).converged_
        assert highs_accepts(threads=3)

    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(caller).result()


def test_the_threshold_stays_near_one_half_where_few_rows_cannot_tell():
    model = RejectSVC(cv=StratifiedKFold(5))
    thresholds = [model.fit(*gaussians(seed, 50, columns=200, share=0.35)).threshold_ for seed in range(8)]
    assert thresholds == pytest.approx([0.5] * 8, abs=0.1)


def test_tuning_on_near_optima_ends_in_an_exact_model_as_good_as_exact_tunings(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 120))
    y = X[:, :80].sum(axis=1) + 3 * rng.normal(size=2400) > 2
    quick = RejectSVC(cv=2).fit(X[:400], y[:400])
    assert len(quick.selected_features_) > solver._MOST_FEATURES_TUNED_EXACTLY
    assert quick.converged_
    assert quick.objective_ == pytest.approx(
        RejectSVC(alpha=quick.alpha_, threshold=0.5).fit(X[:400], y[:400]).objective_
    )
    monkeypatch.setattr(solver, "_MOST_FEATURES_TUNED_EXACTLY", np.inf)
    exact = RejectSVC(cv=2).fit(X[:400], y[:400])
    scorer = cost_scorer(reject_cost=0.25)
    assert scorer(quick, X[400:], y[400:]) == pytest.approx(scorer(exact, X[400:], y[400:]), abs=0.015)
