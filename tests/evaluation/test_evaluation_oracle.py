"""Silhouettes against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import (
    cluster_counts,
    seeds,
    tolerance,
)
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, st.integers(3, 1100), st.sampled_from([2, 3, 16, 17, 67]), cluster_counts, st.sampled_from("CF"))
def test_silhouettes(metric, dtype, seed, n_rows, n_columns, n_clusters, order):
    rng = np.random.default_rng(seed)
    X = np.asarray(blobs(rng, n_rows, n_columns, dtype=dtype), order=order)
    labels = np.r_[0, 0, -1, rng.integers(n_clusters, size=n_rows - 3)]
    expected = reference.silhouette_samples(X, labels, metric=metric)
    assert_allclose(fcj.silhouette_samples(X, labels, metric=metric), expected, atol=10 * tolerance(dtype))
