"""The order for review rests on the scorer's belief in the true class."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import gaussians
from sklearn.metrics import average_precision_score

import demur
from demur._core.rows import Block
from demur.noise.calibration import unmixing_by_anchors

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

DATA = gaussians(1_500, 0, distance=3.5, rates=(0.35, 0.02, 0.15, 0.05), prior=(0.4, 0.3, 0.2, 0.1))


@pytest.fixture(scope="module")
def found():
    return demur.estimate_noise(DATA.X, DATA.given, random_state=0)


def test_the_scorers_flips_are_undone_exactly(found):
    flips = np.array([[0.6, 0.4, 0, 0], [0, 1, 0, 0], [0, 0.1, 0.9, 0], [0.2, 0, 0, 0.8]])
    true_class = np.array([[1, 0, 0, 0], [0.25, 0.75, 0, 0], [0.5, 0, 0.3, 0.2]])
    block = Block(position=np.arange(3), given=np.array([1, 1, 3]), scores=true_class @ flips, weight=np.ones(3))
    unmixing = unmixing_by_anchors(np.vstack([block.scores, flips]))
    doubt_alone = replace(found, _suspicion_weight=0.0, _score_unmixing=unmixing)
    assert_allclose(doubt_alone._suspicion_of(block), [1, 0.25, 0.8])
    assert_allclose(replace(doubt_alone, _score_unmixing=None)._suspicion_of(block), [0.6, 0.15, 0.84])


def test_scores_that_never_favour_a_class_are_taken_as_they_are():
    assert unmixing_by_anchors(np.array([[0.99, 0.01], [0.7, 0.3]])) is None


def test_unmixed_scores_rank_better(found):
    is_wrong = DATA.given != DATA.true
    plain = replace(found, _score_unmixing=None)
    assert average_precision_score(is_wrong, found.suspicion) > average_precision_score(is_wrong, plain.suspicion)
    assert 0 <= found.suspicion.min() <= found.suspicion.max() <= 1


def test_a_saved_estimate_keeps_its_order(found, tmp_path):
    demur.save(found, tmp_path / "estimate.demur")
    assert_array_equal(demur.load(tmp_path / "estimate.demur").suspicion, found.suspicion)
