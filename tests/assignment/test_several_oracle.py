"""`assign` with `n_nearest`, and assignment among shortlists, against the NumPy reference."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import (
    INT8,
    INT16,
    SCREENED_PASS,
    awkward_rows,
    cluster_counts,
    column_counts,
    forced,
    is_a,
    kinds,
    needing,
    row_counts,
    seeds,
    tolerance,
)
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._assignment.shortlists import GroupedRows, Shortlists
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._distances.kernels.norms import Squared

ALWAYS = SCREENED_PASS | {"_assignment.several._SCREEN_FROM_CLUSTERS_EACH": 1}


def check_nearest(X, centers, metric, count, given_as=np.asarray):
    labels, distances = fcj.assign(given_as(X), centers, metric=metric, n_nearest=count)
    assert labels.shape == distances.shape == (len(X), count) and labels.dtype == np.int32
    assert all(len(set(row)) == count for row in labels.tolist()) and (np.diff(distances) >= 0).all()
    close = {"rtol": tolerance(X.dtype), "atol": tolerance(X.dtype) * (metric == "cosine")}
    expected = reference.assign(X, centers, metric=metric, n_nearest=count)[1]
    assert_allclose(distances, expected, **close)
    assert_allclose(np.take_along_axis(reference.distances(X, centers, metric), labels, 1), expected, **close)


@pytest.mark.parametrize("dtype", DTYPES)
@given(seeds, st.sampled_from(METRICS), kinds, row_counts, column_counts, cluster_counts, st.integers(1, 70))
def test_several_nearest(dtype, seed, metric, kind, n_rows, n_columns, n_clusters, count):
    X = awkward_rows(np.random.default_rng(seed), kind, n_rows + n_clusters, n_columns, dtype)
    check_nearest(X[n_clusters:], X[:n_clusters], metric, min(count, n_clusters))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("screen", [needing("int16", INT16), needing("int8", INT8)])
@given(seeds, st.sampled_from(["euclidean", "cosine"]), kinds, row_counts, st.integers(6, 70), st.integers(1, 9))
def test_several_nearest_behind_a_screen(dtype, screen, seed, metric, kind, n_rows, n_columns, count):
    X = awkward_rows(np.random.default_rng(seed), kind, n_rows + 99, n_columns, dtype)
    X[:99, 0] += ~X[:99].any(axis=1)
    with forced(screen | ALWAYS, is_a("FindSeveral", lambda task: hasattr(task.estimates, "panels"))):
        check_nearest(X[99:], X[:99], metric, count)


@pytest.mark.parametrize("metric", METRICS)
def test_ties_zero_vectors_and_sparse_rows(metric, rng):
    X = rng.integers(0, 2, (300, 4)).astype(float)
    for centers in (X[:30], X[X.any(axis=1)][:30]):
        check_nearest(X, centers, metric, 7)
        check_nearest(X, centers, metric, 7, scipy.sparse.csr_array)
        if metric != "cosine":
            found, expected = (
                assign(X, centers, metric=metric, n_nearest=7) for assign in (fcj.assign, reference.assign)
            )
            assert_array_equal(found[0], expected[0])


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-200), ("f8", 1e200)])
def test_extreme_scales(dtype, scale, rng):
    X = blobs(rng, 200, 20)
    labels, distances = fcj.assign((X * scale).astype(dtype), (X[:9] * scale).astype(dtype), n_nearest=3)
    expected = reference.assign(X, X[:9], n_nearest=3)
    assert_array_equal(labels, expected[0])
    assert_allclose(distances / np.float64(scale), expected[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("X", "count", "message"),
    [([[0.0]], 3, "more than the number of centres, 2"), ([[0.0]], 0, "n_nearest"), ([[np.nan]], 1, "NaN at row 0")],
)
def test_bad_requests(X, count, message):
    with pytest.raises(ValueError, match=message):
        fcj.assign(X, [[0.0], [1.0]], n_nearest=count)


@pytest.mark.parametrize("slab_bytes", [2**30, 2**12])
@given(seeds, row_counts, column_counts, st.booleans())
def test_shortlists_and_hartigans_rule(slab_bytes, seed, n_rows, n_columns, hartigan):
    rng = np.random.default_rng(seed)
    X, centers, weights = blobs(rng, n_rows, n_columns), blobs(rng, 30, n_columns), rng.uniform(1, 9, n_rows)
    own = rng.integers(30, size=n_rows).astype(np.int32)
    table = np.array([[at, *rng.choice(30, 10)] for at in range(30)], np.int32)
    sizes, costs = np.bincount(own, weights, 30) + 3, reference.costs(X, centers)
    if hartigan:
        costs *= sizes / (sizes + np.where(own[:, None] == np.arange(30), -1, 1) * weights[:, None])
    with forced({"_assignment.shortlists.COPY_LIMIT": slab_bytes}, is_a("AssignAmong")):
        grouped = GroupedRows(Points(X, Workers(2), source_weights=weights), Squared(), own, 30)
        labels, found = grouped.assign(centers, Shortlists.of_table(table), own, sizes if hartigan else None)
    listed = np.take_along_axis(costs, table[own], 1)
    assert_array_equal(labels, table[own, listed.argmin(axis=1)])
    assert_allclose(found, listed.min(axis=1))
