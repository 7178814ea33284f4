"""Fits whose steps are approximate still give exact labels and costs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from strategies import forced, is_a
from support import assert_nearest, assert_same_fit, assert_same_partition, blobs, groups

import fastcluster_jit as fcj
from fastcluster_jit import reference

THRESHOLDS = {"FROM_CLUSTERS": 50, "FROM_PRODUCTS": 0, "N_NEIGHBOURS": 12}


@pytest.fixture
def approximate():
    thresholds = {f"_kmeans.neighbours._{name}": value for name, value in THRESHOLDS.items()}
    with forced(thresholds | {"_centers.sums._PARTS_FROM_ENTRIES": 0}, is_a("AssignAmong")):
        yield


def assert_exact(model, X, weights):
    assert_nearest(X.astype(model.cluster_centers_.dtype), model.cluster_centers_, model.labels_, model.metric)
    assert_allclose(
        model.inertia_, weights @ reference.costs(X, model.cluster_centers_, model.metric).min(axis=1), 1e-5
    )
    assert_allclose(model.cluster_sizes_, np.bincount(model.labels_, weights, model.n_clusters))


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1"])
def test_results_are_exact_and_as_good_as_plain_lloyd(metric, dtype, rng):
    X, weights = (4 * blobs(rng, 6000, 24)).astype(dtype), rng.integers(0, 4, 6000).astype(float)
    model = fcj.KMeans(150, metric=metric, random_state=0, n_threads=2).fit(X, sample_weight=weights)
    assert_exact(model, X, weights)
    assert model.converged_ and model.cluster_sizes_.all()
    plain = fcj.KMeans(150, metric=metric, refine=None, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ < 1.005 * plain.inertia_
    assert_same_fit(model, fcj.KMeans(150, metric=metric, random_state=0, n_threads=1).fit(X, sample_weight=weights))


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("seed", range(3))
def test_every_planted_group_is_found(seed, rng):
    X, truth = groups(rng, rng.standard_normal((200, 32)), 0.1, size=30)
    assert_same_partition(fcj.KMeans(200, random_state=seed).fit_predict(X), truth)


@pytest.mark.usefixtures("approximate")
def test_every_step_is_exact_and_the_last_is_the_fit(rng):
    X, model = blobs(rng, 3000, 20), fcj.KMeans(100, random_state=0)
    for _ in model.iterate(X):
        assert_exact(model, X, np.ones(len(X)))
    assert_same_fit(model, fcj.KMeans(100, random_state=0).fit(X))


@pytest.mark.usefixtures("approximate")
def test_tol_0_ends_on_a_fixed_point_of_lloyd(rng):
    X = blobs(rng, 3000, 20)
    model = fcj.KMeans(100, tol=0, random_state=0).fit(X)
    assert_allclose(reference.kmeans(X, model.cluster_centers_, max_iter=1).centers, model.cluster_centers_)


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("n_distinct", [1, 40, 100])
def test_few_distinct_rows(n_distinct, rng, recwarn):
    X = blobs(rng, n_distinct, 20)[np.arange(3000) % n_distinct]
    model = fcj.KMeans(100, random_state=0).fit(X)
    assert model.inertia_ < 1e-20 and np.count_nonzero(model.cluster_sizes_) == n_distinct
    assert [warning.category for warning in recwarn] == [ConvergenceWarning] * (n_distinct < 100)


@pytest.mark.usefixtures("approximate")
def test_a_stream_takes_few_passes_and_a_memory_map_gives_the_same_fit(rng, tmp_path):
    X = blobs(rng, 9000, 20, dtype=np.float32)
    in_memory = fcj.KMeans(100, random_state=0).fit(X)
    streamed = fcj.KMeans(100, random_state=0).fit(fcj.from_chunks(lambda: np.array_split(X, 7)))
    assert streamed.converged_ and streamed.n_iter_ <= 2 and streamed.inertia_ < 1.01 * in_memory.inertia_
    assert_allclose(streamed.inertia_, -streamed.score(X), 1e-5)
    np.save(tmp_path / "X.npy", X)
    assert_array_equal(fcj.KMeans(100, random_state=0).fit(np.load(tmp_path / "X.npy", "r")).labels_, in_memory.labels_)


def test_a_given_start_takes_lloyds_own_steps_at_a_large_k(rng):
    X = blobs(rng, 2400, 600)
    with forced({}, is_a("UpdateSums", lambda task: task.n_parts > 1)):
        model = fcj.KMeans(800, init=X[:800], refine=None, max_iter=2, tol=0).fit(X)
    labels = fcj.assign(X, X[:800])[0]
    for _ in range(2):
        centers = np.array([X[labels == cluster].mean(axis=0) for cluster in range(800)])
        labels = fcj.assign(X, centers)[0]
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
