"""Searches for better clusterings, and accelerated EM."""

import csv
import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import COVARIANCE_TYPES, METRICS, assert_same_fit, assert_same_partition, blobs, groups

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._distances.kernels.norms import Squared
from fastcluster_jit._kmeans import refinement, thorough
from fastcluster_jit._seeding.coresets import draw_coreset


def load(folder, name):
    with np.load(folder / f"{name}.npz") as arrays:
        return arrays["X"].astype(float).reshape(len(arrays["X"]), -1), arrays.get("centres")


def finds_every_cluster(found, true):
    return all(len(set(fcj.assign(first, second)[0])) == len(true) for first, second in ((found, true), (true, found)))


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "a3", "birch1", "unbalance"])
def test_defaults_find_every_true_cluster(public_data, name):
    X, true = load(public_data, name)
    fits = [fcj.KMeans(len(true), random_state=seed).fit(X) for seed in range(20)]
    assert sum(finds_every_cluster(fit.cluster_centers_, true) for fit in fits) >= 19


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize("size", [40, 700])
def test_swaps_mend_a_bad_start(metric, n_columns, size, rng, either_layout):
    directions = rng.standard_normal((400, n_columns))
    true = fcj.KMeans(30, metric="cosine", random_state=0).fit(directions).cluster_centers_
    X, truth = groups(rng, true, 0.03, size)
    options = {"metric": metric, "init": "random", "n_init": 1, "random_state": 0}
    assert not finds_every_cluster(fcj.KMeans(30, refine=None, **options).fit(X).cluster_centers_, true)
    assert_same_partition(fcj.KMeans(30, **options).fit_predict(X), truth)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(4))
def test_more_refinement_is_never_worse(metric, seed, either_layout):
    rng = np.random.default_rng(seed)
    X, weights = blobs(rng, 400, 3, 20, 2), rng.uniform(0.5, 2, 400)
    fits = [
        fcj.KMeans(7, metric=metric, refine=refine, tol=0, random_state=seed).fit(X, sample_weight=weights)
        for refine in (None, "auto", "thorough")
    ]
    assert fits[2].inertia_ <= fits[1].inertia_ * (1 + 1e-12) <= fits[0].inertia_ * (1 + 2e-12)
    for fit in fits:
        assert reference.kmeans(X, fit.cluster_centers_, metric=metric, sample_weight=weights).inertia == pytest.approx(
            fit.inertia_
        )


def test_a_given_start_means_plain_lloyd(rng):
    X = blobs(rng, 500, 2, 20, 9)
    assert_array_equal(fcj.KMeans(20, init=X[:20], tol=0).fit_predict(X), reference.kmeans(X, X[:20]).labels)


def test_a_fit_through_a_sample_keeps_rare_clusters_and_reports_on_all_rows(rng):
    X = np.vstack([blobs(rng, 200_000, 2, 3, 9), rng.normal(3e3, 1, (3, 2)), [[-1e5, 0]]])
    model = fcj.KMeans(5, random_state=0).fit(X)
    assert sorted(model.cluster_sizes_)[:2] == [1, 3]
    assert model.inertia_ == pytest.approx(reference.costs(X, model.cluster_centers_).min(axis=1).sum())


def test_a_coreset_estimates_costs(rng):
    X, weights = rng.lognormal(0, 1.5, (100_000, 2)), rng.lognormal(0, 1, 100_000)
    positions, shares = draw_coreset(Points(X, Workers(1), source_weights=weights), Squared(), 8, 8000, rng)
    costs = reference.costs(X, X[:8]).min(axis=1)
    assert len(positions) < 8001
    assert shares @ costs[positions] == pytest.approx(weights @ costs, rel=0.02)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_clusters", [1, 3, 9])
def test_no_single_row_move_helps_afterwards(metric, n_clusters, rng):
    X, weights = blobs(rng, 40, 3, separation=1), rng.uniform(0.5, 2, 40)
    model = fcj.KMeans(n_clusters, metric=metric)
    settings = model._settings(3, model._metric())
    recipe = settings.recipe(settings.problem(X, weights))
    lloyd = recipe.lloyd(recipe.layout.points.gather(np.arange(n_clusters)))
    reported, centers = thorough._move_rows(lloyd, lloyd.centers)

    def cost(labels):
        members = [labels == cluster for cluster in np.unique(labels)]
        return sum(
            reference.kmeans(X[rows], X[:1], metric=metric, sample_weight=weights[rows]).inertia for rows in members
        )

    labels = reference.assign(X, centers, metric=metric)[0]
    assert reported == pytest.approx(cost(labels) * (2 if metric == "cosine" else 1))
    moves = itertools.product(range(40), range(n_clusters))
    assert min(cost(np.where(np.arange(40) == row, to, labels)) for row, to in moves) >= cost(labels) * (1 - 1e-8)


def least_cost_on_a_line(values, weights, n_clusters, metric):
    order = np.argsort(values)
    X, weights = values[order, None], weights[order]
    runs = np.full((len(X) + 1, len(X) + 1), np.inf)
    for start, end in itertools.combinations(range(len(X) + 1), 2):
        runs[start, end] = reference.kmeans(
            X[start:end], X[:1], metric=metric, sample_weight=weights[start:end], max_iter=1
        ).inertia
    least = runs[0]
    for _ in range(n_clusters - 1):
        least = (least[:, None] + runs).min(axis=0)
    return least[-1]


@pytest.mark.parametrize("metric", METRICS[:2])
@pytest.mark.parametrize("kind", ["plain", "ties", "far apart"])
@pytest.mark.parametrize("n_clusters", [2, 5, 12])
def test_one_column_is_solved_exactly(metric, kind, n_clusters, rng, monkeypatch):
    monkeypatch.setattr(refinement, "swap_centers", lambda run, rng: run)  # Leave it all to the programme.
    values, weights = rng.standard_normal(45), rng.uniform(0.2, 3, 45)
    values = {"plain": values, "ties": (6 * values).round(), "far apart": values + 1e9 * (values > 1)}[kind]
    model = fcj.KMeans(n_clusters, metric=metric, refine="thorough", random_state=0).fit(
        values[:, None], sample_weight=weights
    )
    assert model.inertia_ == pytest.approx(least_cost_on_a_line(values, weights, n_clusters, metric), rel=1e-9)


@pytest.mark.parametrize("metric", METRICS[:2])
def test_one_long_column_beats_restarts(metric, rng):
    X = rng.lognormal(size=(40_000, 1))
    exact = fcj.KMeans(7, metric=metric, refine="thorough", random_state=0).fit(X).inertia_
    assert exact <= fcj.KMeans(7, metric=metric, n_init=5, tol=0, random_state=0).fit(X).inertia_ * (1 + 1e-12)


def test_thorough_reaches_published_optima(public_data):
    with open(public_data / "kmeans_published.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["status"] == "optimal"]
    models = [fcj.KMeans(int(row["k"]), refine="thorough", random_state=0) for row in rows]
    ratios = [
        model.fit(load(public_data, row["data"])[0]).inertia_ / float(row["sum_of_squares"])
        for model, row in zip(models, rows, strict=True)
    ]
    assert min(ratios) > 1 - 1e-5
    assert np.mean(np.array(ratios) < 1.001) >= 0.9


@pytest.mark.parametrize(
    ("name", "covariance_type", "n_components", "published"),
    [
        ("faithful", "tied", 3, -1126.326),
        ("diabetes", "full", 3, -2295.118),
        ("galaxies", "full", 3, -203.1792),
        ("faithful", "full", 2, -1130.264),
        ("banknote", "full", 2, -718.396),
    ],
)
def test_thorough_reaches_published_likelihoods(public_data, name, covariance_type, n_components, published):
    X = load(public_data, name)[0]
    model = fcj.GaussianMixture(n_components, covariance_type=covariance_type, refine="thorough", random_state=0).fit(X)
    assert published - 1e-3 <= len(X) * model.score(X) <= published + 0.1


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_thorough_does_not_collapse_onto_repeated_rows(covariance_type, rng):
    X = groups(rng, [[0, 0], [3, 0], [0, 3]], 1, 60)[0]
    X[:3] = [2.5, 2.5]
    model = fcj.GaussianMixture(3, covariance_type=covariance_type, refine="thorough", random_state=0).fit(X)
    variances = np.linalg.eigvalsh(model.covariances_) if covariance_type in ("full", "tied") else model.covariances_
    assert variances.min() > 0.005


@pytest.mark.parametrize("size", [500, 20_000])
@pytest.mark.parametrize("seed", range(4))
def test_parallel_groups_askew_to_the_columns(size, seed):
    X, truth = groups(np.random.default_rng(seed), [[0, 0], [0, 12]], np.array([100, 1]), size)
    assert_same_partition(fcj.GaussianMixture(2, random_state=seed).fit_predict(X @ [[0.8, 0.6], [-0.6, 0.8]]), truth)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_acceleration_halves_the_passes_and_never_goes_back(covariance_type, rng):
    X = groups(rng, [[0, 0], [2, 0], [1, 1.7]], 1, 1500)[0]
    options = {"covariance_type": covariance_type, "means_init": X[::1500], "tol": 1e-7, "max_iter": 5000}
    plain, fast = (fcj.GaussianMixture(3, refine=refine, **options).fit(X) for refine in (None, "auto"))
    assert 2 * fast.n_iter_ <= plain.n_iter_
    assert fast.score(X) >= plain.score(X) - 1e-6
    assert np.diff(fast.lower_bounds_).min() > -1e-10


def test_steps_are_plain_em_with_no_tolerance(rng):
    X = groups(rng, [[0, 0], [2, 0]], 1)[0]
    start = {"weights_init": [0.5, 0.5], "means_init": X[:2], "precisions_init": [np.eye(2)] * 2}
    model = fcj.GaussianMixture(2, tol=0, max_iter=30, reg_covar=0, refine="thorough", **start).fit(X)
    assert_allclose(model.means_, reference.gaussian_mixture(X, *start.values(), n_iter=30).means, atol=1e-11)


def test_starts_prepared_side_by_side_do_not_depend_on_the_threads(rng):
    X = blobs(rng, 2000, 20, n_blobs=40)
    one, two = (fcj.KMeans(12, n_init=5, random_state=3, n_threads=n_threads) for n_threads in (1, 2))
    ends = {step.start: step.objective for step in two.iterate(X)}
    assert_same_fit(one.fit(X), two)
    assert len(set(ends.values())) > 1 and two.inertia_ == min(ends.values())
    assert ends[0] == fcj.KMeans(12, random_state=3).fit(X).inertia_


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("seed", range(8))
def test_a_rehearsed_fit_ends_at_the_step_that_real_ones_do(tol, seed, monkeypatch):
    X = blobs(np.random.default_rng(seed), 40 + 30 * seed, 3)
    fixed_point = fcj.KMeans(4, init=X[:4], tol=0).fit(X)

    def endings():
        limits = [(X[:4], fixed_point.n_iter_ + change) for change in (-1, 0, 9)] + [(fixed_point.cluster_centers_, 9)]
        with warnings.catch_warnings(action="ignore"):
            fits = [fcj.KMeans(4, init=init, tol=tol, max_iter=most).fit(X) for init, most in limits]
        return [(fit.n_iter_, fit.converged_, fit.labels_.tolist()) for fit in fits]

    rehearsed = endings()
    monkeypatch.setattr("fastcluster_jit._assignment.small._MOST_WORK", 0)
    assert rehearsed == endings()
