"""Responsibilities against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from strategies import (
    column_counts,
    row_counts,
    seeds,
    tolerance,
)
from support import COVARIANCE_TYPES, DTYPES, blobs, mixture_start

import fastcluster_jit as fcj
from fastcluster_jit import reference


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@given(seeds, row_counts, column_counts, st.sampled_from([1, 2, 3, 7, 18]))
def test_responsibilities(covariance_type, dtype, seed, n_rows, n_columns, n_components):
    rng = np.random.default_rng(seed)
    X = blobs(rng, n_rows + n_components, n_columns, dtype=dtype)
    start = mixture_start(rng, X, n_components, covariance_type)[:3]
    found = fcj.responsibilities(X[:n_rows], *start, covariance_type=covariance_type)
    expected = reference.responsibilities(X[:n_rows], *start, covariance_type=covariance_type)
    assert_allclose(found[0], expected[0], rtol=tolerance(dtype), atol=tolerance(dtype) * np.abs(expected[1]).max())
    assert_allclose(found[1], expected[1], rtol=tolerance(dtype))
    assert found[0].dtype == found[1].dtype == dtype
