"""Published results, and agreement with scikit-learn from the same start."""

import numpy as np
import pytest
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from support import COVARIANCE_TYPES, blobs, mixture_start

import fastcluster_jit as fcj


@pytest.fixture
def clusters(public_data):
    return np.loadtxt(public_data / "clusters.txt", delimiter=",")


def test_manhattan_assignment_with_mean_centres(clusters):
    model = fcj.KMeans(3, metric="manhattan", center="mean", init=clusters[:3], tol=0).fit(clusters)
    expected = [
        [2.747639493888888, 1.1523052402962963],
        [-1.0553717600243908, -0.7024674495853661],
        [5.272278687975609, 4.738731767292685],
    ]
    assert_allclose(model.cluster_centers_, expected, rtol=1e-13)
    assert_array_equal(model.cluster_sizes_, [27, 82, 41])
    assert model.converged_


def test_fifteen_iterations_of_em(clusters):
    model = fcj.GaussianMixture(
        3,
        weights_init=np.array([31, 85, 34]) / 150,
        means_init=[[3.083182557, 1.776213738], [-0.974765718, -0.684193041], [5.620165735, 5.026226344]],
        precisions_init=[np.eye(2)] * 3,
        reg_covar=0,
        max_iter=15,
        tol=0,
    ).fit(clusters)
    means = [[3.10891774, 1.67404492], [-0.97569452, -0.64458101], [5.44055714, 4.80565151]]
    covariances = [
        [1.97947717, 0.00107700, 2.38748205],
        [1.21202573, -0.10296869, 2.00921936],
        [2.35584460, 0.37429008, 2.28515063],
    ]
    assert_allclose(model.weights_, [0.19089455, 0.56680006, 0.24230539], atol=1e-8)
    assert_allclose(model.means_, means, atol=1e-8)
    assert_allclose(model.covariances_[:, [0, 0, 1], [0, 1, 1]], covariances, atol=1e-8)
    assert 150 * model.score(clusters) == pytest.approx(-639.04973, abs=1e-5)


@pytest.mark.parametrize("n_columns", [2, 40])
@pytest.mark.parametrize("max_iter", [3, 300])
def test_kmeans_agrees_with_scikit_learn(n_columns, max_iter, rng):
    X, weights = blobs(rng, 4000, n_columns, separation=1), rng.uniform(0.5, 2, 4000)
    options = {"n_clusters": 20, "init": X[:20], "n_init": 1, "tol": 0, "max_iter": max_iter}
    ours, theirs = (cls(**options).fit(X, sample_weight=weights) for cls in (fcj.KMeans, sklearn.cluster.KMeans))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_, rel=1e-11))
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    assert ours.score(X, sample_weight=weights) == pytest.approx(theirs.score(X, sample_weight=weights))


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_mixture_agrees_with_scikit_learn(covariance_type, rng):
    X = blobs(rng, 3000, 5, separation=1.5)
    weights, means, _, precisions = mixture_start(rng, X, 4, covariance_type)
    options = {"weights_init": weights, "means_init": means, "precisions_init": precisions, "reg_covar": 1e-6}
    ours = fcj.GaussianMixture(4, covariance_type=covariance_type, refine=None, **options).fit(X)
    theirs = sklearn.mixture.GaussianMixture(4, covariance_type=covariance_type, **options).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    for method in ("predict", "predict_proba", "score", "score_samples", "bic", "aic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8, err_msg=method)
    assert set(theirs.get_params()) <= set(ours.get_params())
