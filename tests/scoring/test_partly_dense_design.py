"""Pretrained vectors beside words make a sparse design with some full columns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from demur.scoring.smooth import Landmarks


@pytest.mark.parametrize("full_columns", [0, 5])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_full_columns_count_once_in_a_similarity(full_columns, precision):
    rng = np.random.default_rng(0)
    shares = rng.permutation([0.01] * 40 + [1] * full_columns)
    rows = (rng.normal(size=(300, len(shares))) * (rng.random((300, len(shares))) < shares)).astype(precision)
    found = Landmarks(points=sparse.csr_array(rows[:200]), squared_width=2.0).similarity(sparse.csr_array(rows[200:]))
    assert found.dtype == precision
    assert_allclose(found, 2 / (2 + cdist(rows[200:], rows[:200], "sqeuclidean")), rtol=1e-5)
