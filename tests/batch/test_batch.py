"""What `k_means_batch` promises about independence, quality, input and errors."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import METRICS, assert_same_partition, blobs, groups

import fastcluster_jit as fcj


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one, other)


def test_an_answer_depends_on_nothing_but_its_own_problem(rng):
    X = rng.standard_normal((40, 300, 3))
    found = fcj.k_means_batch(X, 6, random_state=0, n_init=2, n_threads=1)
    assert_same(found, fcj.k_means_batch(list(X), 6, random_state=0, n_init=2, n_threads=3))
    others = np.stack([X[0] * 1e200, X[7], 0 * X[0]])
    assert_same(
        (part[7] for part in found), (part[1] for part in fcj.k_means_batch(others, 6, random_state=0, n_init=2))
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", ">f2"])
def test_any_strides_and_dtype(dtype, rng):
    view = rng.uniform(0, 200, (500, 6, 4)).astype(dtype).transpose(1, 0, 2)[::-1, ::2]
    clean = np.ascontiguousarray(view, "f4" if dtype == "f4" else "f8")
    found = fcj.k_means_batch(view, 5, random_state=0)
    assert_same(found, fcj.k_means_batch(clean, 5, random_state=0))
    assert_array_equal(fcj.assign(view, found[0])[0], found[1])
    assert_array_equal(fcj.assign(view, found[0], n_nearest=2)[0][..., 0], found[1])


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-140), ("f8", 1e140)])
def test_each_problem_has_its_own_scale(dtype, scale, rng):
    X, truth = groups(rng, [[0, 0], [9, 0], [0, 9]], 0.5, size=50)
    batch = np.stack([X, X * scale, X + 1e3]).astype(dtype)
    centers, labels, inertias = fcj.k_means_batch(batch, 3, random_state=0)
    for found in (*labels, *fcj.assign(batch, centers)[0]):
        assert_same_partition(found, truth)
    assert_allclose(inertias / [1, scale**2, 1], inertias[0], rtol=1e-3)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(200, 3, 6), (9000, 2, 30)])
def test_it_is_as_good_as_kmeans(metric, n_rows, n_columns, k, rng):
    X = [blobs(rng, n_rows, n_columns + (metric == "cosine"), k) for _ in range(3000 // n_rows + 8)]
    alone = [fcj.KMeans(k, metric=metric, random_state=0).fit(rows).inertia_ for rows in X]
    assert np.mean(fcj.k_means_batch(X, k, metric=metric, random_state=0)[2] / alone) < 1.015


@pytest.mark.parametrize("outlier", [0, 1e3, -1e5])
def test_one_column_is_near_the_proven_optimum(outlier, rng):
    X, weights = rng.standard_t(3, (8, 1500, 1)), rng.uniform(0.5, 2, 1500)
    X[:, 0] = outlier
    best = [fcj.KMeans(16, refine="thorough").fit(rows, sample_weight=weights).inertia_ for rows in X]
    assert np.mean(fcj.k_means_batch(X, 16, sample_weight=weights, random_state=0)[2] / best) < 1.015


def test_an_outlier_that_would_spoil_running_sums(rng):
    X = rng.standard_t(3, (8, 1500, 1))
    X[:, 0] = -1e12
    alone = [fcj.KMeans(16, random_state=0).fit(rows).inertia_ for rows in X]
    assert np.mean(fcj.k_means_batch(X, 16, random_state=0)[2] / alone) < 1.015


@pytest.mark.parametrize(
    "options", [{"init": "random"}, {"refine": "thorough"}, {"metric": "manhattan", "center": "mean"}]
)
def test_options_of_the_general_engine(options, rng):
    X = [blobs(rng, 90, 2), blobs(rng, 2, 2)]
    centers, _, inertias = fcj.k_means_batch(X, 3, random_state=0, **options)
    assert_array_equal(centers[0], fcj.k_means(X[0], 3, random_state=0, **options)[0])
    assert inertias[1] == 0


def test_an_empty_cluster_of_a_given_start_is_reseeded():
    centers, _, inertias = fcj.k_means_batch([[[0.0], [1.0], [9.0]]], 3, init=[[0.0], [50.0], [60.0]])
    assert sorted(centers.ravel()) == [0, 1, 9] and inertias[0] == 0


def test_too_few_iterations_warn(rng):
    with pytest.warns(UserWarning, match="2 of 2 problems"):
        fcj.k_means_batch(rng.random((2, 3000, 4)), 20, max_iter=1)


def test_memory_stays_near_the_outputs(rng):
    X = rng.random((400, 2000, 8), np.float32)
    fcj.k_means_batch(X[:1], 3)
    tracemalloc.start()
    labels = fcj.k_means_batch(X, 3, max_iter=2, tol=0)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * labels.nbytes


ONES = np.ones((3, 4, 2))
WITH_NAN = np.where(np.arange(24).reshape(3, 4, 2) == 21, np.nan, ONES)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (WITH_NAN, {}, "problem 2: X contains NaN at row 2, column 1"),
        (list(WITH_NAN), {"metric": "cosine"}, "problem 2: X contains NaN at row 2, column 1"),
        ([ONES[0], np.ones((0, 2))], {}, "problem 1: X has no rows"),
        ([ONES[0], np.ones((3, 5))], {}, "Problem 1 has 5 columns"),
        ([ONES[0], [["a", 1]]], {}, "problem 1: column 0 of X holds text"),
        (ONES[0], {}, r"X\[:, :, None\]"),
        ([], {}, "no problems"),
        (ONES, {"sample_weight": ONES[..., 0] * [[1], [0], [1]]}, "problem 1: sample_weight is all zero"),
        (ONES, {"sample_weight": ONES[..., 0] * [[1], [1], [-1]]}, "problem 2: sample_weight must not be negative"),
        (ONES, {"init": np.ones((2, 2, 2))}, r"shape of \(3, 2, 2\)"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fcj.k_means_batch(X, 2, **options)


def test_assign_names_a_bad_row():
    with pytest.raises(ValueError, match="problem 2: X contains NaN at row 2, column 1"):
        fcj.assign(WITH_NAN, ONES)


@pytest.mark.filterwarnings("error")
def test_fewer_directions_than_centres_converge(rng):
    X = rng.standard_normal((50, 200, 1)) * rng.integers(1, 4, (50, 200, 2))
    assert fcj.k_means_batch(X, 30, metric="cosine", random_state=0)[2].max() < 1e-20
