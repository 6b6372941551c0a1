"""Many classes whose scores have learned the mistakes, and the shortcuts that very many classes take."""

from itertools import count

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from simulated import assert_coverage
from sklearn.metrics import f1_score

import demur

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("demur.noise.rates.derived_figures._MOST_DRAWS", 100)


def paired(classes, rows, seed, *, most_rate=0.28, spread=1.3):
    """Each class's wrong labels go to its partner, at a rate of its own. The scores are the exact P(label | x)."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(rows, 3 * rows // 2 + 1, classes)
    true = rng.permutation(np.repeat(np.arange(classes), sizes))
    centres = spread * rng.normal(size=(classes, 16))
    distances = cdist(centres[true] + rng.normal(size=(len(true), 16)), centres, "sqeuclidean")
    rates = rng.uniform(0, most_rate, classes)
    flips = np.diag(1 - rates) + rates[:, None] * np.eye(classes)[np.arange(classes) ^ 1]
    given = true ^ (rng.random(len(true)) < rates[true])
    return softmax(np.log(sizes) - distances / 2, axis=1) @ flips, true, given


def test_learned_mistakes_are_counted_and_flagged():
    scores, true, given = paired(40, 25, 0)
    found = demur.estimate_noise_from_scores(scores, given, random_state=0)
    assert found.wrong_share == pytest.approx(np.mean(given != true), abs=0.04)
    assert found.flagged.mean() == pytest.approx(found.wrong_share, abs=0.04)
    assert f1_score(given != true, found.flagged) > 0.7


@pytest.mark.slow
def test_the_interval_holds_learned_mistakes():
    def holds(seed):
        scores, true, given = paired(16, 25, seed)
        low, high = demur.estimate_noise_from_scores(scores, given, random_state=0).wrong_share_interval
        return low <= np.mean(given != true) <= high

    assert_coverage(map(holds, count()))


def test_flat_scores_alone_are_no_mistakes():
    scores, true, _ = paired(40, 25, 1)
    found = demur.estimate_noise_from_scores(scores, true, random_state=0)
    assert found.wrong_share < 0.015
    assert found.wrong_share_interval[0] == 0
    assert not found.flagged.any()


def test_very_many_classes_flag_alike_by_every_route_and_precision():
    scores, true, given = paired(210, 16, 2)
    double, single = (
        demur.estimate_noise_from_scores(values, given, random_state=0) for values in (scores, scores.astype("f4"))
    )
    assert f1_score(given != true, single.flagged) > 0.6
    assert (single.flagged == single.rows_frame()["flagged"]).all()
    assert np.mean(single.flagged != double.flagged) < 0.002
    assert single.wrong_share_interval == pytest.approx(double.wrong_share_interval, abs=0.002)


def test_votes_on_very_many_classes_flag_their_unsure_first_choices():
    rng = np.random.default_rng(0)
    true = np.arange(840) % 210
    votes = np.where(rng.random((840, 3)) < 0.6, true[:, None], rng.integers(210, size=(840, 3)))
    found = demur.combine_votes(demur.Votes(votes)).estimate
    assert found.flagged.any()
    assert (found.flagged == found.rows_frame()["flagged"]).all()
