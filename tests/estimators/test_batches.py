"""Learning from batches: MiniBatchKMeans, and stepwise EM."""

import copy
import pickle

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import COVARIANCE_TYPES, METRICS, assert_same_partition, blobs, groups

import fastcluster_jit as fcj

CENTERS = [[30, 0], [0, 30], [-30, 0], [0, -30], [25, 25]]
LEARNERS = [
    *(fcj.MiniBatchKMeans(5, metric=metric, random_state=0) for metric in METRICS),
    *(fcj.GaussianMixture(5, covariance_type=kind, random_state=0) for kind in COVARIANCE_TYPES),
]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=str)


def test_it_takes_scikit_learn_s_parameters():
    theirs = sklearn.cluster.MiniBatchKMeans().get_params()
    assert theirs.items() <= fcj.MiniBatchKMeans().get_params().items()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fit_comes_close_to_a_full_fit(metric, dtype, rng):
    X, weights = blobs(rng, 30_000, 20, 12, dtype=dtype), rng.integers(0, 3, 30_000)
    model = fcj.MiniBatchKMeans(12, metric=metric, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ < 1.01 * fcj.KMeans(12, metric=metric, random_state=0).fit(X, sample_weight=weights).inertia_
    assert model.inertia_ == pytest.approx(-model.score(X, sample_weight=weights))
    assert_array_equal(model.labels_, model.predict(X))
    assert model.cluster_centers_.dtype == dtype


@pytest.mark.parametrize("scale", [1, 1e-200, 1e150])
def test_steps_from_a_given_start_are_running_means(scale, rng):
    X, truth = groups(rng, CENTERS, 1)
    weights, order = rng.uniform(1, 2, 1000), rng.permutation(1000)
    model = fcj.MiniBatchKMeans(5, init=np.multiply(CENTERS, scale), reassignment_ratio=0)
    for batch in np.split(order, [1, 3, 400]):
        model.partial_fit(scale * X[batch], sample_weight=weights[batch])
    expected = [np.average(X[truth == group], axis=0, weights=weights[truth == group]) for group in range(5)]
    assert_allclose(model.cluster_centers_ / scale, expected, atol=1e-12)
    assert model.n_steps_ == 4


@each_learner
@pytest.mark.parametrize("batch_size", [2, 250])
def test_batches_find_the_groups_and_the_first_may_be_smaller_than_k(learner, batch_size, rng):
    X, truth = groups(rng, CENTERS, 1, 300)
    shuffled, model = rng.permutation(X), clone(learner)
    assert model.partial_fit(shuffled[:1]).predict(X).shape == (1500,)
    for start in range(1, 1500, batch_size):
        model.partial_fit(shuffled[start : start + batch_size])
    assert_same_partition(model.predict(X), truth)
    assert model.score(X) == pytest.approx(clone(learner).fit(X).score(X), rel=0.03)


@pytest.mark.parametrize("metric", METRICS)
def test_sorted_batches_find_the_groups(metric, rng):
    (X, truth), model = groups(rng, CENTERS, 1, 1000), fcj.MiniBatchKMeans(5, metric=metric, random_state=0)
    for batch in np.split(X, 25):
        model.partial_fit(batch)
    assert_same_partition(model.predict(X), truth)


def test_manhattan_centres_are_medians_even_in_tiny_batches(rng):
    model = fcj.MiniBatchKMeans(1, metric="manhattan")
    for row in rng.lognormal(0, 1.5, (1600, 1, 1)):  # Its median is 1, and its mean is 3.1.
        model.partial_fit(row)
    assert model.cluster_centers_.item() == pytest.approx(1, abs=0.25)


@each_learner
def test_a_bad_batch_leaves_the_model_as_it_was(learner, rng):
    X = rng.permutation(groups(rng, CENTERS, 1)[0])
    model = clone(learner).partial_fit(X[:500])
    untouched = pickle.loads(pickle.dumps(model))
    for batch, weights in [([[0, np.nan]], None), (np.ones((9, 3)), None), (X[:2], [1, -1]), (X[:0], None)]:
        with pytest.raises(ValueError, match=r"NaN|features|negative|no rows"):
            model.partial_fit(batch, sample_weight=weights)
    assert_array_equal(model.partial_fit(X[500:]).predict(X), untouched.partial_fit(X[500:]).predict(X))
    assert model.score(X) == untouched.score(X)


@each_learner
def test_batches_go_on_from_a_fit_and_keep_no_rows(learner, rng):
    X = rng.permutation(groups(rng, CENTERS, 1, 2000)[0])
    fitted = clone(learner).fit(X)
    model = copy.deepcopy(fitted).partial_fit(X[:100])
    assert_array_equal(model.predict(X), fitted.predict(X))
    assert model.score(X) != fitted.score(X)
    assert len(pickle.dumps(model)) < 10_000
