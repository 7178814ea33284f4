"""Sparse rows give what the same rows give when dense."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from support import CENTER_ESTIMATORS, DTYPES, METRICS, assert_same_fit, assert_same_partition, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference

each_metric = pytest.mark.parametrize("metric", METRICS)
each_class = pytest.mark.parametrize("cls", CENTER_ESTIMATORS)


def thinned(rng, n_rows, n_columns, density=0.3, dtype=np.float64):
    X = blobs(rng, n_rows, n_columns, dtype=dtype) * (rng.random((n_rows, n_columns)) < density)
    X[0, 0] = 1
    return X


@each_metric
@pytest.mark.parametrize("dtype", DTYPES)
@given(
    st.integers(0, 2**32),
    st.integers(70, 400),
    st.sampled_from([1, 3, 17, 90, 1100]),
    st.sampled_from([1, 2, 9, 17, 70]),
    st.sampled_from([0.02, 0.6, 1]),
    st.sampled_from([0, 1000]),
)
def test_distances_equal_the_oracle_s(metric, dtype, seed, n_rows, n_columns, n_clusters, density, offset):
    X = thinned(np.random.default_rng(seed), n_rows, n_columns, density, dtype)
    X[:, 0] += offset
    model, rows = fcj.KMeans(metric=metric), scipy.sparse.csr_array(X)
    model.cluster_centers_ = X[:n_clusters]
    expected, precision = reference.distances(X, X[:n_clusters], metric), 2e-4 if dtype == np.float32 else 1e-10
    close = {"rtol": precision, "atol": precision if metric == "cosine" else 0}
    labels, distances = fcj.assign(rows, X[:n_clusters], metric=metric)
    assert_allclose(model.transform(rows), expected, **close)
    assert_allclose(distances, expected.min(axis=1), **close)
    assert_allclose(expected[np.arange(n_rows), labels], expected.min(axis=1), **close)


@each_metric
@pytest.mark.parametrize(("n_columns", "density", "n_clusters"), [(5, 0.9, 3), (70, 0.7, 21)])
def test_a_whole_fit_equals_the_oracle_s(metric, n_columns, density, n_clusters, rng):
    X, weights = thinned(rng, 900, n_columns, density), rng.integers(0, 4, 900)
    X[[100, 800]], start = 0, X[[*range(n_clusters - 1), 0]]  # One cluster begins empty.
    expected = reference.kmeans(X, start, metric=metric, sample_weight=weights)
    model = fcj.KMeans(n_clusters, metric=metric, init=start, tol=0)
    model.fit(scipy.sparse.csr_array(X), sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.cluster_centers_, expected.centers, atol=1e-11)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-11)


@each_class
@each_metric
def test_a_default_fit_describes_its_rows_on_any_thread_count(cls, metric, rng):
    X = thinned(rng, 5000, 40, 0.7)
    X[7] = 0
    rows = scipy.sparse.csr_array(X)
    model = cls(6, metric=metric, random_state=0, n_threads=2).fit(rows)
    costs = reference.costs(X, model.cluster_centers_, metric)
    assert_array_equal(model.predict(rows), model.labels_)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(costs[np.arange(len(X)), model.labels_].sum())
    assert_same_fit(model, clone(model).set_params(n_threads=1).fit(rows))


def with_repeated_entries(X):
    halves = scipy.sparse.csr_array(X / 2)
    return scipy.sparse.csr_array((halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr), X.shape)


def with_long_indices(X):
    rows = scipy.sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    return rows


@pytest.mark.parametrize(
    "form",
    [
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        scipy.sparse.coo_array,
        scipy.sparse.lil_matrix,
        with_repeated_entries,
        with_long_indices,
        lambda X: scipy.sparse.csr_array(X.astype(np.int16)),
    ],
)
def test_every_form_gives_the_same_fit_and_is_unchanged(form, rng):
    X = np.rint(thinned(rng, 300, 12))
    rows, model = form(X), fcj.KMeans(4, random_state=0)
    n_entries = rows.nnz
    assert_same_fit(clone(model).fit(rows), model.fit(scipy.sparse.csr_array(X)))
    assert rows.nnz == n_entries
    assert_array_equal(rows.toarray(), X)


@each_class
def test_an_empty_document_does_not_stop_a_fit(cls):
    documents = ["", *["cats purr", "cats purr softly"] * 9, "?", *["ships sail", "tall ships sail"] * 9]
    rows = TfidfVectorizer().fit_transform(documents)
    model = cls(2, metric="cosine", n_init=3, random_state=0).fit(rows)
    assert_same_partition(np.delete(model.labels_, [0, 19]), np.arange(2).repeat(18))
    assert_array_equal(model.transform(rows)[[0, 19]], 1)


@each_class
@each_metric
def test_rows_are_never_made_dense(cls, metric, rng):
    n_rows = n_columns = 30_000  # Dense, these would take 7 GB.
    entries = rng.random(4 * n_rows), rng.integers(n_columns, size=4 * n_rows), 4 * np.arange(n_rows + 1)
    rows, model = scipy.sparse.csr_array(entries, (n_rows, n_columns)), cls(4, metric=metric, max_iter=2, tol=0)
    model.fit(rows[:50]).predict(rows[:50])
    tracemalloc.start()
    try:
        model.fit(rows).transform(rows)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@each_metric
def test_the_functions_take_sparse_rows(metric, rng):
    X, labels = thinned(rng, 200, 30), rng.integers(4, size=200)
    rows = scipy.sparse.csr_array(X)
    centers, indices = fcj.kmeans_plusplus(rows, 5, metric=metric, random_state=0)
    assert_array_equal(centers, X[indices])
    expected = reference.silhouette_samples(X, labels, metric=metric)
    assert_allclose(fcj.silhouette_samples(rows, labels, metric=metric), expected, atol=1e-10)
    assert fcj.select_k(fcj.KMeans(metric=metric), rows, [2, 3]).best_model.n_features_in_ == 30


def test_bad_sparse_input_is_refused_by_cause(rng):
    X = thinned(rng, 20, 5)
    outside = scipy.sparse.csr_array(X)
    outside.indices[3], X[4, 2] = 5, np.nan
    for estimator, rows, message in [
        (fcj.KMeans(2), scipy.sparse.csr_array(X), "NaN at row 4, column 2"),
        (fcj.KMeans(2), outside, "outside its 5 columns"),
        (fcj.GaussianMixture(2), outside, "dense data is required"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(rows)


@each_metric
@pytest.mark.parametrize("seed", range(5))
def test_weighted_repeats_with_too_few_distinct_rows_converge(metric, seed):
    rng = np.random.default_rng(seed)
    rows, weights = scipy.sparse.csr_array(blobs(rng, 6, 5).repeat(5, axis=0)), rng.lognormal(0, 4, 30)
    with pytest.warns(ConvergenceWarning, match="only 6 distinct rows"):
        assert fcj.KMeans(9, metric=metric, random_state=0).fit(rows, sample_weight=weights).converged_


def test_a_near_tie_is_settled_in_float64():
    X, weights = np.array([[1], [3], [2 - 1e-10], [2 + 1e-10]]), [1, 1, 1e-30, 1e-30]
    model = fcj.KMeans(2, init=[[0.5], [3.4]], tol=0).fit(scipy.sparse.csr_array(X), sample_weight=weights)
    assert_array_equal(model.labels_, [0, 1, 0, 1])
