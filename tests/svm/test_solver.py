import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from threadpoolctl import threadpool_info, threadpool_limits

from demur import DemurWarning, InputError
from demur.svm import DoubleHinge, max_alpha, restricted, solve, solve_path, solver
from demur.svm.problem import Problem
from demur.svm.restricted import Iterate

pytestmark = pytest.mark.filterwarnings("error")

PLAIN, NOISY = DoubleHinge.from_costs(), DoubleHinge.from_costs(flip_rates=(0.1, 0.3))
LINE, LABELS = np.arange(-3.0, 5)[:, None], np.array([-1, -1, -1, 1, -1, 1, 1, 1])


def primal_optimum(X, y, loss, alpha, weights, fit_intercept):
    """The textbook primal, whole, on columns scaled to a largest value of 1."""
    sizes = np.where(X.any(axis=0), np.abs(X).max(axis=0), 1)
    Z = y[:, None] * np.column_stack([X / sizes, -X / sizes, np.full(len(y), float(fit_intercept))])
    gentle = np.where(y > 0, loss.slopes[1], loss.slopes[0])
    rows = [np.hstack([-slope[:, None] * Z, -np.eye(len(y))]) for slope in (gentle, gentle + loss.extra_slope)]
    prices = np.r_[alpha / sizes, alpha / sizes, 0, weights / weights.sum()]
    bounds = [(0, None)] * (2 * len(sizes)) + [(None, None)] + [(0, None)] * len(y)
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(prices, np.vstack(rows), -np.r_[gentle, gentle], bounds=bounds, options=tight).fun


def objective(found, X, y, loss, alpha, weights=None):
    return np.average(loss(y, X @ found.coef + found.intercept), weights=weights) + alpha * np.abs(found.coef).sum()


def draw(rng, rows, columns, shift=0.5):
    y = np.where(rng.random(rows) < 0.35, 1, -1)
    return rng.normal(size=(rows, columns)) + shift * np.outer(y, np.arange(columns) < 3), y


AWKWARD = {
    "ordinary": lambda X, y, rng: X,
    "ties": lambda X, y, rng: X.round(),
    "duplicate columns": lambda X, y, rng: np.hstack([X, X, -X[:, :1]]),
    "constant columns": lambda X, y, rng: np.column_stack([X, 0 * y, 0 * y + 7.3]),
    "duplicate rows": lambda X, y, rng: X[rng.integers(4, size=len(y))],
    "separable": lambda X, y, rng: X + 6 * y[:, None],
    "scales": lambda X, y, rng: X * 10 ** rng.uniform(-7, 7, X.shape[1]),
    "heavy tails": lambda X, y, rng: X * np.exp(2 * rng.normal(size=X.shape)),
    "mostly zero": lambda X, y, rng: X * (rng.random(X.shape) < 0.15),
}


@pytest.mark.parametrize(("alpha", "best"), [(0.1, 29 / 30), (1, 101 / 72), (3, 121 / 60), (7, 7 / 3)])
def test_known_optima(alpha, best):
    found = solve(LINE, LABELS, alpha=alpha, loss=NOISY)
    assert (found.objective, objective(found, LINE, LABELS, NOISY, alpha)) == pytest.approx((best, best))
    assert found.converged
    assert found.duality_gap < 1e-12


@pytest.mark.parametrize(("loss", "scores", "cost"), [(NOISY, [-1, -1, 0, 1], 3 / 40), (PLAIN, [-1, -1, 0, 0], 1 / 8)])
def test_on_a_whole_population_only_the_corrected_loss_finds_the_bayes_rule(loss, scores, cost):
    true = np.array([[0.6, 0.3, 0.1, 0], [0, 0.1, 0.3, 0.6]]) * [[2 / 3], [1 / 3]]
    weights = (np.array([[0.9, 0.1], [0.3, 0.7]]).T @ true).ravel()
    X, y = np.vstack([np.eye(4)] * 2), np.repeat([0, 1], 4)
    f = solve(X, y, alpha=1e-6, loss=loss, sample_weight=weights, fit_intercept=False).coef
    assert f == pytest.approx(scores)
    assert np.select([f > 0.5, f < -0.5], true, true.sum(axis=0) / 4).sum() == pytest.approx(cost)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_whole_primal(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    X, y = draw(rng, *[(8, 3), (30, 60), (220, 8)][seed % 3])
    X = AWKWARD[kind](X, y, rng)
    loss = DoubleHinge.from_costs(
        reject_cost=rng.choice([0.05, 0.25, 0.5]),
        error_costs=(1, rng.choice([1, 4])),
        flip_rates=rng.choice([(0, 0), (0.1, 0.3)]),
    )
    alpha, fit_intercept = [0, 1e-4, 0.02, 0.3][seed % 4], rng.random() < 0.6
    weights = np.r_[1, rng.integers(4, size=len(y) - 1)] if rng.random() < 0.5 else np.ones(len(y))
    table = sparse.csr_array(X) if rng.random() < 0.4 else X
    found = solve(table, y, alpha=alpha, loss=loss, sample_weight=weights, fit_intercept=fit_intercept)
    best = pytest.approx(primal_optimum(X, y, loss, alpha, weights, fit_intercept), rel=1e-7, abs=1e-9)
    assert objective(found, X, y, loss, alpha, weights) == best
    assert found.objective - found.duality_gap == best


@pytest.mark.parametrize("guessed", [0, 5, -5])
def test_a_bad_guess_does_not_change_the_answer(monkeypatch, guessed):
    X, y = draw(np.random.default_rng(0), 400, 40)
    bad = Iterate(coef=guessed * np.eye(40)[0], intercept=0.0, gradient=np.zeros(40))
    monkeypatch.setattr(restricted, "guess", lambda *_: bad)
    best = primal_optimum(X, y, NOISY, 0.05, np.ones(400), True)
    assert solve(X, y, alpha=0.05, loss=NOISY).objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("alpha", [0.001, 0.03, 0.06])
def test_crowds_of_rows_on_a_kink_equal_their_weighted_summary(alpha):
    rng = np.random.default_rng(7)
    X = (rng.random((20_000, 5)) < 0.3).astype(float)
    y = np.where(rng.logistic(size=20_000) < X @ [2, 2, -2, 1, 0] - 1, 1, -1)
    cells, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    best = primal_optimum(cells[:, :-1], cells[:, -1], PLAIN, alpha, counts, True)
    assert objective(solve(X, y, alpha=alpha, loss=PLAIN), X, y, PLAIN, alpha) == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("container", [np.array, sparse.csc_array])
def test_a_column_far_from_zero_moves_only_the_intercept(container):
    X, y = draw(np.random.default_rng(1), 200, 4, shift=1)
    X = (1000 * X).round()
    near, far = (solve(container(X + shift), y, alpha=1, loss=PLAIN) for shift in (0, np.array([1.7e12, 0, 0, 0])))
    assert far.coef == pytest.approx(near.coef)
    assert far.intercept == pytest.approx(near.intercept - 1.7e12 * near.coef[0])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_separable_data_give_the_widest_margin_however_small_alpha_is(unit):
    X, y = draw(np.random.default_rng(2), 20, 50)
    widest = np.abs(solve(X, y, alpha=1e-3, loss=PLAIN).coef).sum()
    assert np.abs(solve(X * unit, y, alpha=1e-11 * unit, loss=PLAIN).coef).sum() * unit == pytest.approx(widest, 1e-3)


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([0, 0.01, 0.3]))
def test_the_lower_bound_holds_for_any_multipliers(seed, fit_intercept, alpha):
    rng = np.random.default_rng(seed)
    X, y = draw(rng, 12, 2)
    problem = Problem.build(X, y, loss=NOISY, sample_weight=None, fit_intercept=fit_intercept)
    floor = problem.lower_bound(problem.dual_upper * rng.uniform(-0.5, 2, problem.dual_upper.shape), alpha)
    assert floor <= primal_optimum(X, y, NOISY, alpha, np.ones(12), fit_intercept) + 1e-9


@pytest.mark.parametrize(("name", "value"), [("MOST_ROUNDS", 1), ("solve_restricted", lambda *_: None)])
def test_failure_warns_and_reports_a_gap_that_covers_the_optimum(monkeypatch, name, value):
    X, y = draw(np.random.default_rng(3), 60, 200)
    best = solve(X, y, alpha=0.01, loss=PLAIN).objective
    monkeypatch.setattr(restricted, name, value)
    with pytest.warns(DemurWarning, match="not solved exactly") as caught:
        found = solve(X, y, alpha=0.01, loss=PLAIN)
    assert caught[0].message.code == "not_converged"
    assert not found.converged
    assert found.objective - found.duality_gap <= best < found.objective


def test_a_wrong_answer_from_the_first_attempt_is_caught_and_repaired(monkeypatch):
    honest = restricted.solve_restricted

    def faulty(problem, alpha, working, settings):
        vertex = honest(problem, alpha, working, settings)
        return replace(vertex, coef=1.01 * vertex.coef) if settings is solver.QUICK else vertex

    monkeypatch.setattr(restricted, "solve_restricted", faulty)
    assert solve(LINE, LABELS, alpha=1, loss=NOISY).objective == pytest.approx(101 / 72)


@pytest.mark.parametrize("settings", solver.CAREFUL, ids=range(len(solver.CAREFUL)))
@pytest.mark.parametrize("alpha", [0, 0.05])
def test_each_fallback_is_exact_by_itself(monkeypatch, settings, alpha):
    X, y = draw(np.random.default_rng(8), 200, 30, shift=1)
    monkeypatch.setattr(solver, "QUICK", settings)
    monkeypatch.setattr(solver, "CAREFUL", ())
    best = primal_optimum(X, y, NOISY, alpha, np.ones(200), True)
    assert solve(X, y, alpha=alpha, loss=NOISY).objective == pytest.approx(best, abs=1e-9)


def solve_badly_scaled(seed):
    """A problem whose entries, and often weights, span ten or more orders of magnitude."""
    rng = np.random.default_rng(seed)
    X, y = draw(rng, *[(12, 4), (30, 20), (60, 6)][seed % 3], shift=1)
    X *= np.exp(rng.choice([4, 7, 10]) * rng.normal(size=X.shape))
    weights = np.exp(rng.choice([0, 6]) * rng.normal(size=len(y)))
    return solve(X, y, alpha=rng.choice([0, 1e-8, 1e-3, 0.1]), loss=NOISY, sample_weight=weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("position", "seeds"),
    [(0, (1006, 1111, 1423)), (1, (34, 41, 129)), (2, (85, 106)), (3, (340, 362, 605)), (4, (1486,))],
)
def test_each_fallback_solves_a_problem_that_the_others_do_not(monkeypatch, position, seeds):
    """The seeds come from a search. Should another HiGHS not need a fallback for them, search again or drop it."""
    warnings.simplefilter("ignore", DemurWarning)  # the module's mark would override a mark here
    solved = [seed for seed in seeds if solve_badly_scaled(seed).converged]
    monkeypatch.setattr(solver, "CAREFUL", solver.CAREFUL[:position] + solver.CAREFUL[position + 1 :])
    assert any(not solve_badly_scaled(seed).converged for seed in solved)


@pytest.mark.slow
@pytest.mark.timeout(method="thread")  # a signal does not reach into HiGHS
def test_a_primal_simplex_that_loops_is_stopped(monkeypatch):
    hurried = [replace(one, seconds=0.5) if np.isfinite(one.seconds) else one for one in solver.CAREFUL]
    monkeypatch.setattr(solver, "CAREFUL", hurried)
    with pytest.warns(DemurWarning, match="not solved exactly"):
        assert not solve_badly_scaled(169).converged


def test_sparse_input_stays_sparse_and_unchanged():
    rng, rows = np.random.default_rng(4), 4000
    columns = (100_000 * rng.random(10 * rows) ** 8).astype(int)
    X = sparse.csc_array((np.ones(10 * rows), (np.arange(rows).repeat(10), columns)), shape=(rows, 100_000))
    y, before = X[:, [0]].toarray().ravel() + rng.normal(size=rows) > 2.5, X.copy()
    tracemalloc.start()
    found = solve(X, y, alpha=0.005, loss=PLAIN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.converged
    assert found.coef[0] > 0
    assert (before != X).nnz == 0
    assert peak < 8 * rows * 100_000 / 100


def test_known_max_alpha():
    assert max_alpha(LINE, LABELS, loss=NOISY) == pytest.approx(19 / 4)


@pytest.mark.parametrize("seed", range(18))
def test_max_alpha_is_where_the_first_feature_enters(seed):
    rng = np.random.default_rng(seed)
    X, y = draw(rng, 40, 6, shift=1)
    X, fit_intercept = list(AWKWARD.values())[seed // 2](X, y, rng), seed % 2 == 0
    top = max_alpha(X, y, loss=NOISY, fit_intercept=fit_intercept)
    at, below = (primal_optimum(X, y, NOISY, a, np.ones(40), fit_intercept) for a in (top, 0.999 * top))
    found = solve(X, y, alpha=top, loss=NOISY, fit_intercept=fit_intercept)
    assert not found.coef.any()
    assert found.objective == pytest.approx(at, rel=1e-9)
    assert top == 0 or below < at - 1e-9


def test_the_path_is_one_point_when_no_feature_helps():
    X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
    path = solve_path(X, y, loss=PLAIN)
    assert (path.alphas.tolist(), path.n_selected.tolist(), path.objectives.tolist()) == ([0], [0], [pytest.approx(1)])


@pytest.mark.parametrize("shape", [(60, 90), (1600, 6)])
def test_the_warm_path_equals_cold_solutions(shape):
    X, y = draw(np.random.default_rng(5), *shape)
    path = solve_path(X, y, loss=NOISY)
    assert path.n_selected[0] == 0 < path.n_selected[1]
    assert (np.diff(path.alphas) < 0).all()
    for alpha, coef, intercept in list(zip(path.alphas, path.coefs, path.intercepts, strict=True))[::3]:
        value = NOISY(y, X[:, path.features] @ coef + intercept).mean() + alpha * np.abs(coef).sum()
        assert value == pytest.approx(solve(X, y, alpha=alpha, loss=NOISY).objective, rel=1e-8)


def test_the_path_reaches_a_narrow_column():
    X, y = draw(np.random.default_rng(6), 100, 2, shift=1.5)
    assert solve_path(X * [1e5, 1], y, loss=PLAIN).n_selected[-1] == 2


def test_given_alphas_are_solved_largest_first():
    path = solve_path(LINE, LABELS, loss=NOISY, alphas=[1, 7, 0.1, 3])
    assert path.objectives == pytest.approx([7 / 3, 121 / 60, 101 / 72, 29 / 30])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"X": LINE * np.nan}, "NaN"),
        ({"X": LINE[:3]}, "3 rows"),
        ({"X": LINE.ravel()}, "table"),
        ({"sample_weight": -np.ones(8)}, "sample_weight"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        solve(**({"X": LINE, "y": LABELS, "alpha": 1, "loss": PLAIN} | change))


def test_a_solve_uses_one_blas_thread_and_gives_the_others_back(monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen, margins = set(), Problem.margins
    monkeypatch.setattr(Problem, "margins", lambda *arguments: seen.update(threads()) or margins(*arguments))
    with threadpool_limits(2):
        solve(LINE, LABELS, alpha=0.01, loss=PLAIN)
        assert (seen, threads()) == ({1}, {2})
