"""Fits with size limits, fixed centres and places on the globe."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    CENTER_ESTIMATORS,
    DTYPES,
    METRICS,
    assert_same_fit,
    assert_same_partition,
    blobs,
    groups,
    in_chunks,
    reloaded,
    with_gaps,
)

import fastcluster_jit as fcj
from fastcluster_jit import reference


@pytest.mark.parametrize("metric", [*METRICS, "geographic"])
@pytest.mark.parametrize("n_rows", [300, 15_000])
def test_labels_are_the_best_that_keep_the_limits(metric, n_rows, rng):
    X, limits = (
        blobs(rng, n_rows, 2),
        {"size_min": n_rows // 8, "size_max": np.array([2, 2, 2, 2, 3, 4]) * n_rows // 14},
    )
    model = fcj.KMeans(6, metric=metric, random_state=0, **limits)
    labels = model.fit_predict(X)
    sizes, table = np.bincount(labels), reference.costs(X, model.cluster_centers_, metric)
    assert (sizes >= limits["size_min"]).all() and (sizes <= limits["size_max"]).all()
    assert_array_equal(model.cluster_sizes_, sizes)
    assert_array_equal(reloaded(model).describe(X).sizes, sizes)
    best = fcj.assign(X, model.cluster_centers_, metric=metric, **limits)[0]
    assert (
        model.inertia_ == pytest.approx(table[np.arange(n_rows), labels].sum()) == table[np.arange(n_rows), best].sum()
    )
    assert_array_equal(model.predict(X), table.argmin(axis=1))


def test_every_step_keeps_the_limits_and_threads_change_nothing(rng):
    X = blobs(rng, 14_000, 3)
    model = fcj.KMeans(7, size_max=2000, random_state=0, n_threads=1)
    for step in model.iterate(X):
        assert set(np.bincount(step.labels)) == {2000}
    assert_same_fit(model, fcj.KMeans(7, size_max=2000, random_state=0, n_threads=3).fit(X))


def test_equal_rows_are_shared_out():
    assert fcj.KMeans(4, size_min=2500).fit(np.ones((10_000, 2))).cluster_sizes_.tolist() == [2500] * 4


@pytest.mark.parametrize(
    ("limits", "weights", "message"),
    [
        ({"size_max": 3}, None, "size_max 3 x 3 = 9, but X has 10 rows"),
        ({"size_min": [4, 4, 3]}, None, "size_min adds up to 11, but X has 10 rows"),
        ({"size_min": 3, "size_max": [9, 2, 9]}, None, "cluster 1 has size_min 3 above size_max 2"),
        ({"size_max": 8}, [9] + [1] * 9, "a row weighs 9"),
        ({"size_max": 7}, [2] * 10, "No assignment of whole rows was found"),
        ({"size_max": [5, 5]}, None, "one for each of the 3 clusters"),
        ({"size_min": -1}, None, "at least 0"),
    ],
)
def test_limits_that_cannot_be_met(limits, weights, message, rng):
    with pytest.raises(ValueError, match=message):
        fcj.KMeans(3, **limits).fit(blobs(rng, 10, 2), sample_weight=weights)


def test_limits_refuse_what_they_cannot_take(rng):
    X = blobs(rng, 40, 2)
    for rows, message in (
        (in_chunks(X), "in memory"),
        (da.from_array(X), "in memory"),
        (scipy.sparse.csr_array(X), "dense"),
    ):
        with pytest.raises(ValueError, match=message):
            fcj.KMeans(2, size_max=20).fit(rows)
    with pytest.raises(ValueError, match="not a function"):
        fcj.KMeans(2, size_max=20, metric=lambda a, b: abs(a - b).max()).fit(X)


def test_limits_with_gaps_and_scales(rng):
    X = with_gaps(rng, blobs(rng, 2000, 8) * 10.0 ** np.arange(8))
    model = fcj.KMeans(4, size_min=500, scale="robust", missing="ignore", random_state=0).fit(X)
    assert model.cluster_sizes_.tolist() == [500] * 4
    assert_allclose(
        model.cluster_centers_ / model.column_scales_,
        pd.DataFrame(X).groupby(model.labels_).mean() / model.column_scales_,
        atol=0.02,
    )


@pytest.mark.parametrize("source", [np.asarray, in_chunks, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_steps_around_fixed_centres_are_the_oracle_s(metric, source, rng):
    X = blobs(rng, 400, 3)
    start = np.r_[[[-1e3, 7, 7]], X[:4]]
    expected = reference.kmeans(X, start, metric=metric, n_fixed=2)
    model = fcj.KMeans(5, metric=metric, init=start, fixed_centers=start[:2], tol=0).fit(source(X))
    assert_array_equal(model.cluster_centers_[:2], start[:2])
    assert_allclose(model.cluster_centers_[2:], expected.centers[2:], atol=1e-9)
    assert model.inertia_ == pytest.approx(expected.inertia)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [30, 5000])
@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"refine": "thorough"}, {"init": "random"}])
def test_free_centres_find_the_groups_that_fixed_ones_leave(options, size, dtype, rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [0, 20], [20, 20], [40, 40]], 1, size, dtype)
    fixed = np.array([[0.1, 0.2], [1e4, 1e4], [20.3, 19.9]])
    model = fcj.KMeans(6, fixed_centers=fixed, random_state=0, **options).fit(X)
    assert_array_equal(reloaded(model).cluster_centers_[:3], fixed)
    assert_same_partition(model.labels_, truth)
    assert model.cluster_sizes_[1] == 0


def test_all_centres_may_be_fixed_but_no_more(rng):
    X = blobs(rng, 50, 2)
    assert_array_equal(fcj.KMeans(3, fixed_centers=X[:3]).fit(X).labels_, reference.assign(X, X[:3])[0])
    with pytest.raises(ValueError, match="more than n_clusters=2"):
        fcj.KMeans(2, fixed_centers=X[:3]).fit(X)


def places(rng, n_rows):
    return np.c_[np.degrees(np.arcsin(rng.uniform(-1, 1, n_rows))), rng.uniform(-180, 180, n_rows)]


@pytest.mark.parametrize("source", [np.asarray, in_chunks, da.from_array])
def test_geographic_steps_are_the_oracle_s(source, rng):
    X, weights = places(rng, 600), rng.random(600)
    expected = reference.kmeans(X, X[:7], metric="geographic", sample_weight=weights)
    model = fcj.KMeans(7, metric="geographic", init=X[:7], tol=0).fit(source(X), sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.centers, atol=1e-8)
    assert model.inertia_ == pytest.approx(expected.inertia)
    assert_allclose(model.transform(X), reference.distances(X, expected.centers, "geographic"), rtol=1e-8)
    labels = expected.labels
    assert_allclose(
        fcj.silhouette_samples(X, labels, metric="geographic"),
        reference.silhouette_samples(X, labels, metric="geographic"),
        atol=1e-8,
    )


def test_known_distances():
    found = fcj.assign([[90, 17], [0, 179.5], [0, 0], [51.5, -0.125]], [[0, -179.5]], metric="geographic")[1]
    assert_allclose(found[:3], np.radians([90, 1, 179.5]) * 6371.0088)
    near = np.array([[51.5, -0.125], [51.5 + 2**-16, -0.125]], np.float32)
    assert fcj.assign(near[:1], near[1:], metric="geographic")[1] == pytest.approx(
        np.radians(2**-16) * 6371.0088, rel=1e-5
    )


@pytest.mark.parametrize("cls", [*CENTER_ESTIMATORS, fcj.KMedoids])
def test_the_date_line_and_the_pole_part_nothing(cls, rng):
    X, truth = groups(rng, [[-17, 180], [88, 0], [40, 10]], 0.5)
    X[:200, 1], X[200:400, 1] = (X[:200, 1] + 180) % 360 - 180, rng.uniform(-180, 180, 200)
    model = reloaded(cls(3, metric="geographic", random_state=0).fit(X.astype(np.float32)))
    assert_same_partition(model.labels_, truth)
    assert abs(model.cluster_centers_[model.labels_[0], 1]) > 179.5
    assert model.describe(X).spreads[model.labels_[0], 1] < 1


def test_swapped_columns_are_suspected():
    with pytest.raises(ValueError, match=r"latitude 151\.2 at row 1.*swapped"):
        fcj.KMeans(1, metric="geographic").fit([[2.3, 48.9], [151.2, -33.9]])
    with pytest.raises(ValueError, match="swapped"):
        fcj.KMeans(1, metric="geographic").fit(pd.DataFrame({"lon": [2.3], "lat": [48.9]}))
    with pytest.raises(ValueError, match="two columns"):
        fcj.assign(np.eye(3), np.eye(3), metric="geographic")


def test_depots_with_capacities(rng):
    X, demand = blobs(rng, 3000, 2, separation=1) + np.array([48, 5]), rng.integers(1, 20, 3000)
    depots, capacity = [[48.5, 5.25], [47.0, 4.0]], demand.sum() / 5.5
    planner = fcj.KMeans(metric="geographic", fixed_centers=depots, size_max=capacity, random_state=0)
    found = fcj.select_k(planner, X, range(2, 9), sample_weight=demand, keep_models=True)
    assert list(found.scores) == [6, 7, 8]
    for model in found.models.values():
        assert np.bincount(model.labels_, demand).max() <= capacity
        assert_array_equal(model.cluster_centers_[:2], depots)
    with pytest.raises(ValueError, match="cannot be met"):
        fcj.select_k(planner, X, range(2, 5), sample_weight=demand)
