import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from support import METRICS, blobs, groups

import fastcluster_jit as fcj

CORNERS = [[20, 0, 0], [0, 20, 0], [0, 0, 20], [-20, -20, 0], [20, 20, 20]]


@pytest.mark.parametrize("metric", METRICS)
def test_silhouettes_agree_with_scikit_learn(metric, rng):
    X, labels = blobs(rng, 700, 5), rng.choice(["a", "b", "c"], 700)
    X[[3, 9]], labels[5] = 0, "z"
    assert_allclose(
        fcj.silhouette_samples(X, labels, metric=metric),
        metrics.silhouette_samples(X, labels, metric=metric),
        atol=1e-8,
    )
    assert fcj.silhouette_score(X, labels, metric=metric) == pytest.approx(
        metrics.silhouette_score(X, labels, metric=metric)
    )


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("sizes", [[128, 128, 1], [1, 1, 300, 27, 55], [3] * 100, [127, 129, 128, 5]])
def test_silhouettes_of_wide_rows_whose_clusters_end_anywhere_in_a_slab(metric, sizes, rng):
    X, labels = blobs(rng, sum(sizes), 130), rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    expected = fcj.reference.silhouette_samples(X, labels, metric=metric)
    assert_allclose(fcj.silhouette_samples(X, labels, metric=metric), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("labels", "message"), [([0] * 4, "is 1"), ([0, 1, 2, 3], "is 4"), ([0, 1], "shape"), ([0, 1, 1, np.nan], "NaN")]
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        fcj.silhouette_score(np.eye(4), labels)


@pytest.mark.parametrize("name", ["s1", "a1", "unbalance"])
@pytest.mark.parametrize("seed", range(3))
def test_the_true_k_of_public_data(public_data, name, seed):
    with np.load(public_data / f"{name}.npz") as arrays:
        assert fcj.select_k(fcj.KMeans(random_state=seed), arrays["X"], range(2, 30)).best_k == len(arrays["centres"])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("criterion", ["silhouette", "calinski_harabasz"])
@pytest.mark.parametrize("size", [100, 8000])
def test_kmeans_selection(metric, criterion, size, rng):
    X, estimator = groups(rng, CORNERS, 1, size)[0], fcj.KMeans(metric=metric, random_state=0)
    found = fcj.select_k(estimator, pd.DataFrame(X, columns=list("xyz")), [9, 2, 3, 4, 5, 6], criterion=criterion)
    model = found.best_model
    assert (found.best_k, model.n_clusters, list(found.scores)) == (5, 5, [2, 3, 4, 5, 6, 9])
    assert list(model.feature_names_in_) == list("xyz")
    assert_array_equal(fcj.assign(X, model.cluster_centers_, metric=metric)[0], model.labels_)
    assert not hasattr(estimator, "labels_")
    if criterion == "silhouette":
        expected = pytest.approx(
            fcj.silhouette_score(X, model.labels_, metric=metric), abs=1e-9 if size == 100 else 2e-3
        )
    else:
        rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
        expected = pytest.approx(metrics.calinski_harabasz_score(rows, model.labels_))
    assert found.scores[5] == expected


@pytest.mark.parametrize("criterion", ["auto", "aic", "icl"])
def test_mixture_selection(criterion, rng):
    X, weights = groups(rng, np.array(CORNERS) / 3, 1)[0], rng.integers(0, 2, 1000)
    estimator = fcj.GaussianMixture(random_state=0)
    found = fcj.select_k(estimator, X, range(1, 6), criterion=criterion, sample_weight=weights)
    model, rows = found.best_model, X.repeat(weights, axis=0)
    penalty = -2 * np.log(model.predict_proba(rows).max(axis=1)).sum()
    expected = {"auto": model.bic(rows), "aic": model.aic(rows), "icl": model.bic(rows) + penalty}[criterion]
    assert (found.best_k, model.n_components, found.scores[5]) == (5, 5, pytest.approx(expected, rel=1e-10))


def test_selection_across_covariance_types(rng):
    X = groups(rng, CORNERS, 1)[0] @ [[1, 0.9, 0], [0, 0.4, 0], [0, 0, 1]]
    found = fcj.select_k(fcj.GaussianMixture(random_state=0), X, range(1, 8), covariance_types=["diag", "tied", "full"])
    assert (found.best_k, found.best_model.covariance_type) == (5, "tied")
    assert min(found.scores.values()) == pytest.approx(found.best_model.bic(X))


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (fcj.KMeans(), {"ks": []}, "ks must list"),
        (fcj.KMeans(), {"ks": 5}, "ks must list"),
        (fcj.KMeans(), {"ks": [1, 2]}, "at least 2 clusters"),
        (fcj.KMeans(), {"ks": [2, 99]}, "n_clusters=99"),
        (fcj.KMeans(), {"ks": [2], "criterion": "bic"}, "criterion"),
        (fcj.KMeans(), {"ks": [2], "covariance_types": ["full"]}, "covariance_types"),
        (fcj.GaussianMixture(), {"ks": [2.5]}, "each of ks"),
        ("kmeans", {"ks": [2]}, "estimator must be"),
    ],
)
def test_bad_requests_are_refused(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        fcj.select_k(estimator, np.eye(9), **options)
