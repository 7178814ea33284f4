"""A step of EM against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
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
@given(seeds, row_counts, column_counts, st.sampled_from([1, 2, 3, 7, 18]), st.booleans(), st.sampled_from([0.5, 4]))
def test_em_step(covariance_type, dtype, seed, n_rows, n_columns, n_components, weighted, separation):
    rng = np.random.default_rng(seed)
    X = blobs(rng, n_rows, n_columns, separation=separation, dtype=dtype)
    n_components = min(n_components, n_rows)
    weights, means, covariances, precisions = mixture_start(rng, X, n_components, covariance_type)
    shared = {"covariance_type": covariance_type, "reg_covar": 0.1}
    row_weights = rng.uniform(0.2, 3, n_rows) if weighted else None
    model = fcj.GaussianMixture(
        n_components, weights_init=weights, means_init=means, precisions_init=precisions, max_iter=1, tol=0, **shared
    ).fit(X, sample_weight=row_weights)
    expected = reference.gaussian_mixture(X, weights, means, covariances, sample_weight=row_weights, n_iter=1, **shared)
    precision = 10 * tolerance(dtype)
    assert_allclose(model.weights_, expected.weights, rtol=precision)
    assert_allclose(model.means_, expected.means, atol=precision)
    assert_allclose(model.covariances_, expected.covariances, atol=precision * expected.covariances.max())
    assert model.lower_bound_ == pytest.approx(expected.lower_bound, rel=precision)
    log_shares, log_densities = reference.responsibilities(
        X, model.weights_, model.means_, model.covariances_, covariance_type=covariance_type
    )
    assert_allclose(model.score_samples(X), log_densities, atol=precision * n_columns)
    assert_allclose(model.predict_proba(X), np.exp(log_shares), atol=precision * n_columns)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
