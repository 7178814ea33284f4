import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support import METRICS, assert_same_fit, assert_same_partition, blobs, groups

import fastcluster_jit as fcj
from fastcluster_jit import reference

pytestmark = pytest.mark.usefixtures("either_layout")
each_metric = pytest.mark.parametrize("metric", METRICS)


def first_rows(X, n_clusters, random_state):
    return X[:n_clusters]


@each_metric
@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
@pytest.mark.parametrize("n_columns", [3, 35])
def test_cuts_equal_the_oracle_s_made_one_at_a_time(metric, strategy, n_columns, rng):
    X, weights = blobs(rng, 1200, n_columns, separation=1), rng.uniform(1, 3, 1200)

    def score(rows):
        whole = reference.kmeans(X[rows], X[rows[:1]], metric=metric, sample_weight=weights[rows])
        return whole.inertia if strategy == "biggest_inertia" else weights[rows].sum()

    clusters = [np.arange(len(X))]
    while len(clusters) < 11:
        at = np.argmax([score(rows) for rows in clusters])
        rows = clusters[at]
        halves = reference.kmeans(X[rows], X[rows[:2]], metric=metric, sample_weight=weights[rows]).labels
        clusters[at : at + 1] = rows[halves == 0], rows[halves == 1]

    model = fcj.BisectingKMeans(11, metric=metric, init=first_rows, tol=0, bisecting_strategy=strategy)
    model.fit(X, sample_weight=weights)
    for label, rows in enumerate(clusters):
        assert_array_equal(np.flatnonzero(model.labels_ == label), rows)
        center = reference.kmeans(X[rows], X[rows[:1]], metric=metric, sample_weight=weights[rows]).centers[0]
        assert_allclose(model.cluster_centers_[label], center, atol=1e-11)


@each_metric
@pytest.mark.parametrize(("init", "n_clusters"), [("random", 1), ("random", 300), ("k-means++", 40)])
def test_a_fit_describes_its_rows_on_any_thread_count(metric, init, n_clusters, rng):
    X, weights = blobs(rng, 20_000, 4, dtype=np.float32), rng.integers(0, 3, 20_000)
    model = fcj.BisectingKMeans(n_clusters, metric=metric, init=init, random_state=0, n_threads=2)
    model.fit(X, sample_weight=weights)
    costs = reference.costs(X, model.cluster_centers_, metric)[np.arange(len(X)), model.labels_]
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, weights))
    assert model.inertia_ == pytest.approx(weights @ costs, rel=1e-4)
    assert_same_fit(model, clone(model).set_params(n_threads=1).fit(X, sample_weight=weights))


@each_metric
def test_clear_groups_are_found(metric, rng):
    X, truth = groups(rng, [[50, 0], [50, 9], [-50, 0], [-50, 9]], 0.3)
    assert_same_partition(fcj.BisectingKMeans(4, metric=metric, n_init=3, random_state=0).fit_predict(X), truth)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = fcj.BisectingKMeans(5, random_state=0).fit(np.arange(3.0).repeat([200, 1, 1])[:, None])
    assert (model.inertia_, sorted(model.cluster_sizes_)) == (0, [0, 0, 1, 1, 200])


@pytest.mark.parametrize("n_branches", [2, 3])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_children_whose_medians_meet_are_parted_again(n_branches, max_iter, rng):
    flags = 1.0 * (rng.random((3000, 40)) < 0.08)
    for seed in range(25):
        model = fcj.BisectingKMeans(7, metric="manhattan", n_branches=n_branches, max_iter=max_iter, random_state=seed)
        assert len(np.unique(model.fit(flags).labels_)) == 7
        assert_array_equal(model.predict(flags), model.labels_)
        assert_allclose(model.inertia_, np.abs(flags - model.cluster_centers_[model.labels_]).sum())
