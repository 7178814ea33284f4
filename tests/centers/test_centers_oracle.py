"""Medians against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import (
    seeds,
)
from support import DTYPES

import fastcluster_jit as fcj


@pytest.mark.parametrize("dtype", DTYPES)
@given(seeds, st.integers(1, 3000), st.sampled_from([0.1, 1, 12]), st.booleans())
def test_medians_of_heavy_tails_are_numpy_s(dtype, seed, n_rows, sigma, weighted):
    rng = np.random.default_rng(seed)
    X = (rng.lognormal(0, sigma, (n_rows, 3)).clip(1e-8, 1e12) * rng.choice([-1, 0, 1, 1], (n_rows, 3))).astype(dtype)
    repeats = rng.integers(1, 4 if weighted else 2, n_rows)
    model = fcj.KMeans(1, metric="manhattan", init=X[:1]).fit(X, sample_weight=repeats / 10 if weighted else None)
    assert_array_equal(model.cluster_centers_[0], np.median(X.repeat(repeats, axis=0), axis=0))
