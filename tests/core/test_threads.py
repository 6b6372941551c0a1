import sys

import numpy as np
import pytest
import sklearn
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

import demur
from demur._core import threads as demur_threads

RNG = np.random.default_rng(0)
TRUE = (RNG.random(600) < 0.3).astype(int)
X = RNG.normal(size=(600, 3)) + 2 * TRUE[:, None]
GIVEN = TRUE ^ (RNG.random(600) < np.where(TRUE, 0.25, 0.1))
SCORES = 0.1 + 0.65 / (1 + np.exp(6.85 - 2 * X.sum(axis=1)))


def spot_check():
    plan = demur.estimate_noise_from_scores(SCORES, GIVEN, random_state=0).plan_check(60, random_state=0)
    return plan.resolve(TRUE[plan.rows])


JOBS = {
    "audit": lambda: demur.estimate_noise(X, GIVEN, random_state=0),
    "spot check": spot_check,
    "evaluate": lambda: demur.evaluate(GIVEN, SCORES > 0.4, scores=SCORES, noise=spot_check(), random_state=0),
    "classifier": lambda: demur.NoiseAwareClassifier(cv=2, random_state=0).fit(X, GIVEN),
    "kernel machine": lambda: demur.NoiseAwareSVC(random_state=0).fit(X, GIVEN),
    "mixture": lambda: demur.mixture_proportion(X[GIVEN == 0], X[GIVEN == 1], method="roc", random_state=0),
}


@pytest.mark.filterwarnings("ignore::demur.DemurWarning")  # the table is small
@pytest.mark.parametrize("job", JOBS)
def test_optimisers_use_one_blas_thread_and_give_the_others_back(job, monkeypatch):
    blas = ThreadpoolController().select(user_api="blas")
    seen = set()

    def threads():
        return {pool["num_threads"] for pool in blas.info()}

    def watch(frame, _event, _argument):
        if frame.f_code is minimize.__code__:
            seen.update(threads())

    monkeypatch.setattr(demur_threads, "cpu_count", lambda: 1)  # a trace sees only its own thread
    earlier = sys.gettrace()
    with blas.limit(limits=2):
        sys.settrace(watch)
        try:
            JOBS[job]()
        finally:
            sys.settrace(earlier)
        assert (seen, threads()) == ({1}, {2})


def test_workers_get_the_callers_scikit_learn_configuration_and_one_blas_thread():
    blas = ThreadpoolController().select(user_api="blas")

    def look(_):
        return sklearn.get_config()["transform_output"], {pool["num_threads"] for pool in blas.info()}

    with blas.limit(limits=2), sklearn.config_context(transform_output="pandas"), demur_threads.thread_map(2) as run:
        assert run(look, range(3)) == [("pandas", {1})] * 3


def test_native_libraries_are_looked_for_again_only_after_an_import(monkeypatch):
    first = demur_threads._native_pools()
    assert demur_threads._native_pools() is first
    monkeypatch.setitem(sys.modules, "newly_imported", sys)
    assert demur_threads._native_pools() is not first
