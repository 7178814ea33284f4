"""Default fits on tables with flags, steps, skewed columns, rare rows and sorted groups."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from support import CENTER_ESTIMATORS, METRICS, MIXTURES, assert_same_partition, groups

import fastcluster_jit as fcj

THREE, TWO = np.arange(600) % 3, np.arange(600) % 2
UNRELATED = {
    "one-hot": lambda rng: np.eye(4)[rng.integers(4, size=600)],
    "flags": lambda rng: rng.random((600, 3)) < [0.5, 0.2, 0.01],
    "ratings": lambda rng: rng.integers(1, 6, (600, 2)),
    "mostly zero": lambda rng: (rng.random(600) < 0.2) * rng.lognormal(size=600) / 3,
    "skewed": lambda rng: 0.01 * rng.lognormal(0, 1.5, 600),
    "faint": lambda rng: rng.normal(0, 0.01, (600, 20)),
    "loud": lambda rng: rng.normal(0, 100, 600),
}


@pytest.mark.parametrize("column", UNRELATED)
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_an_unrelated_column_does_not_decide_a_mixture(column, covariance_type, rng):
    X = np.c_[10 * THREE + rng.normal(size=600), UNRELATED[column](rng)]
    model = fcj.GaussianMixture(3, covariance_type=covariance_type, random_state=0)
    assert_same_partition(model.fit_predict(X), THREE)
    assert_same_partition(model.fit_predict(fcj.from_chunks(lambda: [X])), THREE)


def test_iris_beside_a_flag_and_groups_beside_many_faint_columns(rng):
    X, truth = load_iris(return_X_y=True)
    labels = fcj.GaussianMixture(3, random_state=0).fit_predict(np.c_[X, rng.integers(2, size=150)])
    assert adjusted_rand_score(truth, labels) > 0.88
    X = np.c_[5 * THREE + rng.normal(size=600), rng.normal(0, 0.01, (600, 200))]
    assert adjusted_rand_score(THREE, fcj.GaussianMixture(3, covariance_type="diag").fit_predict(X)) > 0.9


STEPPED = {
    "rounding errors": lambda rng: np.c_[10 * TWO + rng.normal(size=600), rng.choice([0.3, 0.1 + 0.2], 600)],
    "whole numbers": lambda rng: (12 * TWO + rng.normal(0, 1.5, 600)).round()[:, None],
    "quarters": lambda rng: (12 * TWO + rng.normal(0, 1.5, 600)).round()[:, None] / 4 + 0.1,
    "correlated": lambda rng: (12 * TWO[:, None] + rng.normal(size=(600, 2)) @ [[1, 0.8], [0, 0.6]]).round(),
    "a flag": lambda rng: np.c_[10 * TWO + rng.normal(size=600), rng.integers(2, size=600)],
}


@pytest.mark.parametrize("table", STEPPED)
def test_bic_does_not_count_steps(table, rng):
    X = STEPPED[table](rng)
    assert fcj.select_k(fcj.GaussianMixture(random_state=0), X, range(1, 11)).best_k == 2
    assert np.argmin([fcj.GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 11)]) == 1


def test_steps_are_a_floor_and_no_addition(rng):
    X = np.c_[np.r_[np.zeros(300), 100 + 2 * rng.integers(5, size=300)]]
    variances = np.sort(fcj.GaussianMixture(2).fit(X).covariances_.ravel())
    assert_allclose(variances, [4 / 12, X[300:].var()], rtol=1e-4)


@pytest.mark.parametrize(("n_rows", "unit"), [(2000, 1), (2000, 1e-6), (200_000, 1e6)])
def test_a_small_tight_cluster_keeps_its_variance(n_rows, unit, rng):
    X = unit * np.c_[np.r_[rng.normal(0, 1000, n_rows), rng.normal(1e5, 0.01, 40)]]
    assert fcj.GaussianMixture(2, random_state=0).fit(X).covariances_.min() == pytest.approx(X[-40:].var(), 0.01, 0)


def test_a_constant_column_does_not_swell_a_spherical_component(rng):
    X = np.c_[rng.normal(size=600), np.full(600, 1.7e9)]
    model = fcj.GaussianMixture(covariance_type="spherical").fit(X)
    assert model.covariances_ == pytest.approx(X[:, 0].var() / 2, 1e-4)


@pytest.mark.parametrize("metric", METRICS)
def test_batches_estimate_the_inertia_from_a_given_start(metric, rng):
    X = groups(rng, [[9, 0], [0, 9], [9, 9]], 1, 2000)[0]
    model = fcj.MiniBatchKMeans(3, metric=metric, init=X[::2000], compute_labels=False, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.2)


@pytest.mark.parametrize("given", [False, True])
def test_batches_use_every_cluster_or_say_why_not(given, rng):
    X = np.zeros((100_000, 4))
    X[rng.choice(len(X), 50, replace=False)] = rng.normal(size=(50, 4))
    model = fcj.MiniBatchKMeans(40, init=X[:40] if given else "k-means++", random_state=0)
    assert len(set(model.fit(X).labels_)) == 40
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model.fit(np.tile(np.eye(4)[:3], (3000, 1)))


@pytest.mark.parametrize("size", [100, 300, 1000])
def test_batches_of_sorted_groups(size, rng):
    X, truth = groups(rng, rng.normal(0, 10, (20, 10)), 1, size)
    model = fcj.MiniBatchKMeans(20, random_state=0)
    for start in range(0, len(X), 1024):
        model.partial_fit(X[start : start + 1024])
    assert_same_partition(model.predict(X), truth)


def test_an_edit_to_a_model_holds_through_partial_fit(rng):
    X = rng.permutation(groups(rng, [[0, 0], [20, 0], [0, 20]], 1)[0])
    for model, name in [(fcj.MiniBatchKMeans(3), "cluster_centers_"), (fcj.GaussianMixture(3), "means_")]:
        edited = getattr(model.partial_fit(X), name)[[1, 2, 0]]
        setattr(model, name, edited.copy())
        assert_allclose(getattr(model.partial_fit(X), name), edited, atol=0.2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_columns", [2, 200])
def test_whole_weights_give_the_silhouette_of_repeated_rows(metric, n_columns, rng):
    X = groups(rng, 90 * np.eye(2, n_columns), 1, 6)[0]

    def scores(rows, weights):
        return fcj.select_k(fcj.KMeans(metric=metric), rows, [2], criterion="silhouette", sample_weight=weights).scores

    weights = rng.integers(1, 4, 12)
    assert scores(X, weights) == pytest.approx(scores(X.repeat(weights, axis=0), None))
    assert scores(X, np.ones(12)) == pytest.approx(scores(X, None))
    assert scores(X, np.full(12, 0.3)) == pytest.approx(scores(X, None))


def test_a_sampled_silhouette_sees_a_rare_cluster(rng):
    X = np.r_[rng.normal(size=(60_000, 2)), rng.normal(1000, 1, (6, 2))]
    found = fcj.select_k(fcj.KMeans(random_state=0), X, range(2, 5), criterion="silhouette")
    assert (found.best_k, found.scores[2]) == (2, pytest.approx(0.999, abs=1e-3))


@pytest.mark.parametrize("cls", CENTER_ESTIMATORS + MIXTURES)
def test_a_subclass_has_its_fit_called(cls):
    class Counting(cls):
        def fit(self, X, y=None):
            self.n_fits = getattr(self, "n_fits", 0) + 1
            return super().fit(X)

    model, methods = Counting(1), [name for name in ("fit_predict", "fit_transform") if hasattr(cls, name)]
    for name in methods:
        getattr(model, name)([[0.0], [1.0], [3.0]])
    assert model.n_fits == len(methods)


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.BisectingKMeans])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(300, 3), (30_000, 20)])
def test_fewer_directions_than_clusters(cls, dtype, shape, rng):
    truth = np.arange(shape[0]) % 3
    X = (rng.normal(size=(3, shape[1]))[truth] * rng.uniform(0.1, 10, (shape[0], 1))).astype(dtype)
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = cls(5, metric="cosine", random_state=0).fit(X)
    assert_same_partition(model.labels_, truth)
    assert model.n_iter_ < 10


def test_a_warning_points_at_the_line_of_the_caller():
    with warnings.catch_warnings(record=True, action="always") as caught:
        fcj.k_means(np.ones((9, 2)), 2)
        fcj.KMeans(2).fit_transform(np.ones((9, 2)))
    assert_array_equal([warning.filename for warning in caught], [__file__] * 2)
