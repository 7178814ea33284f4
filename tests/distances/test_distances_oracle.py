"""Distances against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import (
    awkward_rows,
    cluster_counts,
    column_counts,
    kinds,
    row_counts,
    seeds,
    tolerance,
)
from support import DTYPES, METRICS, assert_nearest, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._centers import metrics
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._distances.costs import runner_up


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, row_counts, column_counts, cluster_counts, st.sampled_from("CF"))
def test_assign_and_transform(metric, dtype, seed, kind, n_rows, n_columns, n_clusters, order):
    rng = np.random.default_rng(seed)
    rows = awkward_rows(rng, kind, n_rows + n_clusters, n_columns, dtype)
    X, centers = np.asarray(rows[:n_rows], order=order), rows[n_rows:]
    expected = reference.distances(X, centers, metric)
    close = {"rtol": tolerance(dtype), "atol": tolerance(dtype) if metric == "cosine" else 0}

    labels, distances = fcj.assign(X, centers, metric=metric)
    assert_nearest(X, centers, labels, metric)
    assert_allclose(distances, expected.min(axis=1), **close)
    assert distances.dtype == dtype
    if kind == "ties" and metric != "cosine":
        assert_array_equal(labels, expected.argmin(axis=1))

    model = fcj.KMeans(metric=metric)
    model.cluster_centers_ = centers
    assert_allclose(model.transform(X), expected, **close)


@pytest.mark.parametrize("dtype", DTYPES)
@given(seeds, st.sampled_from(METRICS[:2]), row_counts, column_counts, cluster_counts)
def test_runner_up(dtype, seed, metric, n_rows, n_columns, n_clusters):
    rng = np.random.default_rng(seed)
    X, centers = (blobs(rng, size, n_columns, dtype=dtype) for size in (n_rows, n_clusters + 1))
    own = rng.integers(n_clusters + 1, size=n_rows, dtype=np.int32)
    table = reference.costs(X, centers, metric)
    table[np.arange(n_rows), own] = np.inf
    labels, costs = runner_up(Points(X, Workers(None)), metrics.METRICS[metric].norm, centers, own)
    assert_allclose([costs, table[np.arange(n_rows), labels]], [table.min(axis=1)] * 2, rtol=tolerance(dtype))
