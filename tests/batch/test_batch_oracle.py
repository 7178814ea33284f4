"""`k_means_batch`, and `assign` for many problems, against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import awkward_rows, column_counts, forced, is_a, kinds, seeds, tolerance
from support import DTYPES, METRICS, assert_nearest, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference


@pytest.mark.parametrize("metric", METRICS)
@given(seeds, st.sampled_from([2, 3, 9, 33]), st.integers(1, 9), st.integers(1, 12), st.booleans())
def test_a_given_start_takes_lloyds_steps(metric, seed, n_columns, k, max_iter, weighted):
    rng = np.random.default_rng(seed)
    X = [blobs(rng, n_rows, n_columns) for n_rows in rng.integers(k, 300, 4)]
    weights = [rng.uniform(0.1, 3, len(rows)) for rows in X] if weighted else None
    starts = np.array([rows[:k] for rows in X])
    with forced({}, is_a("FitEach")):
        found = fcj.k_means_batch(X, k, metric=metric, init=starts, sample_weight=weights, max_iter=max_iter, tol=0)
    for at, (centers, labels, inertia) in enumerate(zip(*found, strict=True)):
        expected = reference.kmeans(
            X[at], starts[at], metric=metric, sample_weight=weights and weights[at], max_iter=max_iter
        )
        assert_allclose(centers, expected.centers, atol=1e-9)
        assert_array_equal(labels, expected.labels)
        assert_allclose(inertia, expected.inertia, atol=1e-9)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, column_counts, st.integers(1, 20), st.booleans())
def test_labels_and_costs_of_default_fits_and_of_assign(dtype, metric, seed, kind, n_columns, k, weighted):
    rng = np.random.default_rng(seed)
    X = [awkward_rows(rng, kind, n_rows, n_columns, dtype) for n_rows in (1, 5, 64, 333, 6500 if n_columns < 4 else 99)]
    weights = [rng.integers(0, 3, len(rows)) if weighted else np.ones(len(rows)) for rows in X]
    for rows, row_weights in zip(X, weights, strict=True):
        rows[0, 0], row_weights[0] = 1, 1
    found = fcj.k_means_batch(X, k, metric=metric, sample_weight=weights if weighted else None, random_state=seed)
    assigned = fcj.assign(X, found[0], metric=metric)
    for rows, row_weights, centers, labels, inertia, again, distances in zip(
        X, weights, *found, *assigned, strict=True
    ):
        slack = tolerance(dtype) * (metric == "cosine")
        for each in (labels, again):
            assert_nearest(rows, centers, each, metric)
        cost = row_weights @ reference.costs(rows, centers, metric).min(axis=1)
        assert_allclose(inertia, cost, rtol=100 * tolerance(dtype), atol=slack * len(rows) + 1e-20)
        assert_allclose(distances, reference.assign(rows, centers, metric=metric)[1], tolerance(dtype), slack)
        if metric != "cosine":
            assert len(set(labels[row_weights > 0])) == min(k, len(np.unique(rows[row_weights > 0], axis=0)))
