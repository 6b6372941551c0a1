import numpy as np
import pytest
from scipy.optimize import _minimize
from threadpoolctl import ThreadpoolController

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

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


@pytest.mark.parametrize("job", JOBS)
def test_optimisers_use_one_blas_thread_and_give_the_others_back(job, monkeypatch):
    blas = ThreadpoolController().select(user_api="blas")
    seen, optimise = set(), _minimize._minimize_lbfgsb

    def threads():
        return {pool["num_threads"] for pool in blas.info()}

    def watched(*arguments, **options):
        seen.update(threads())
        return optimise(*arguments, **options)

    monkeypatch.setattr(_minimize, "_minimize_lbfgsb", watched)
    with blas.limit(limits=2):
        JOBS[job]()
        assert (seen, threads()) == ({1}, {2})
