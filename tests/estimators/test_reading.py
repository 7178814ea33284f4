"""describe, exemplars and align_to."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import CENTER_ESTIMATORS, MIXTURES, blobs, groups, in_chunks, reloaded, with_gaps

import fastcluster_jit as fcj
from fastcluster_jit import reference

CLASSES = [*CENTER_ESTIMATORS, fcj.KMedoids, fcj.KPrototypes, fcj.GaussianMixture]


@pytest.mark.parametrize("source", [np.asarray, in_chunks, lambda X: da.from_array(X, (70, 2))])
@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.GaussianMixture])
def test_a_description_has_the_figures_of_a_group_by(cls, source, rng):
    X = with_gaps(rng, blobs(rng, 300, 3) + np.array([0, 1e9, 0]))
    model = cls(4, missing="ignore", random_state=0).fit(X)
    found, frame = model.describe(source(X)), pd.DataFrame(X)
    clusters = frame.groupby(model.predict(X))
    assert_array_equal(found.sizes, clusters.size())
    assert_allclose(found.shares, clusters.size() / 300)
    assert_allclose(found.spreads, clusters.std(ddof=0), rtol=1e-6)
    assert_allclose(found.contrasts, (clusters.mean() - frame.mean()) / frame.std(ddof=0), atol=1e-6)


def test_weights_and_sparse_rows_are_described_like_repeats(rng):
    X, weights = blobs(rng, 200, 4) * (rng.random((200, 4)) < 0.5), rng.integers(3, size=200)
    model = fcj.KMeans(3, random_state=0).fit(X)
    expected = model.describe(X.repeat(weights, axis=0)).to_frame()
    for rows in (X, scipy.sparse.csr_array(X)):
        pd.testing.assert_frame_equal(model.describe(rows, weights).to_frame(), expected, check_dtype=False)


@pytest.mark.parametrize("cls", [*CLASSES, fcj.BayesianGaussianMixture])
def test_a_description_names_what_sets_each_cluster_apart(cls, rng):
    names = ["age", "<b>pay</b>", "visits\x1b[2J", "noise"]
    frame = pd.DataFrame(groups(rng, 20 * np.eye(3, 4), 1)[0], columns=names)
    model = cls(3, random_state=0).fit(frame)
    found = model.describe(frame)
    assert [found.distinguishing[label][0] for label in model.predict(frame)[::200]] == names[:3]
    assert "high age" in str(found) and "33.3%" in str(found) and "\x1b" not in str(found)
    assert "&lt;b&gt;pay" in found._repr_html_() and "<b>" not in found._repr_html_()
    assert found.to_frame()["age_center"].max() == pl.DataFrame(found)["age_center"].max() == pytest.approx(20, abs=0.5)


def test_wide_tables_and_empty_clusters_print(rng):
    X = blobs(rng, 400, 300)
    text = str(fcj.KMeans(70, random_state=0).fit(X).describe(X[:5]))
    assert "first 60 of 70 clusters and the 12 of 300 columns" in text
    assert max(map(len, text.split("\n"))) <= 120


@pytest.mark.parametrize("source", [np.asarray, in_chunks, lambda X: da.from_array(X, (7000, 2))])
def test_exemplars_are_the_nearest_members(source, rng):
    X = np.r_[blobs(rng, 20_000, 2), [[900, 900]]]
    model = fcj.KMeans(6, metric="manhattan", random_state=0).fit(X)
    labels, distances = reference.assign(X, model.cluster_centers_, metric="manhattan")
    for cluster, rows in enumerate(model.exemplars(source(X), 4)):
        members = np.flatnonzero(labels == cluster)
        assert_array_equal(rows, members[distances[members].argsort(kind="stable")][:4])


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.GaussianMixture])
def test_exemplars_are_complete_rows_near_the_middle(cls, rng):
    X = with_gaps(rng, groups(rng, [[0, 0, 0], [9, 9, 9]], 1, 3000)[0], 0.4)
    model = cls(2, missing="ignore", random_state=0).fit(X)
    for rows, center in zip(model.exemplars(X, 3), model._shown_centers(), strict=True):
        assert np.abs(X[rows] - center).max() < 0.5


@pytest.mark.parametrize("cls", CLASSES)
def test_a_refit_keeps_its_numbers(cls, rng):
    centers = [[0, 0], [20, 1], [3, 20], [25, 25], [60, 60]]
    before, after = (pd.DataFrame(groups(rng, centers, 1)[0], columns=["a", "b"]) for _ in range(2))
    old, swapped = cls(5, random_state=0).fit(before), after[::-1][["b", "a"]]
    for seed in (1, 2):
        new = cls(5, random_state=seed).fit(swapped)
        assert new.align_to(old) is new
        assert_array_equal(reloaded(new).predict(swapped), old.predict(after)[::-1])
        assert_array_equal(getattr(new, "labels_", new.predict(swapped)), new.predict(swapped))
    if hasattr(new, "partial_fit"):
        assert_array_equal(new.partial_fit(swapped).predict(swapped), old.predict(after)[::-1])


def test_alignment_with_other_counts_fixed_centres_and_other_columns(rng):
    X = groups(rng, [[0], [10], [20], [30]], 0.1)[0]
    old, fewer = fcj.KMeans(4, init=[[30], [20], [10], [0]]).fit(X), fcj.KMeans(3, init=[[0], [10], [20]]).fit(X[:600])
    assert_allclose(fewer.align_to(old).cluster_centers_[:, 0], [0, 20, 10], atol=0.1)
    assert_allclose(old.align_to(fewer).cluster_centers_[:, 0], [0, 20, 10, 30], atol=0.1)
    pinned = fcj.KMeans(4, fixed_centers=[[30]], random_state=0).fit(X).align_to(old)
    assert pinned.cluster_centers_[0, 0] == 30
    with pytest.raises(ValueError, match="same columns"):
        old.align_to(fcj.KMeans(2).fit(np.eye(3)))


def test_a_bayesian_mixture_is_renumbered_only_where_order_means_nothing(rng):
    X = groups(rng, [[0], [10], [20]], 1)[0]
    old, cls = fcj.KMeans(3, random_state=0).fit(X), MIXTURES[1]
    new = cls(3, weight_concentration_prior_type="dirichlet_distribution", random_state=1).fit(X)
    densities = new.score_samples(X)
    assert_array_equal(new.align_to(old).predict(X), old.labels_)
    assert_allclose(new.score_samples(X), densities)
    with pytest.raises(ValueError, match="order of the components"):
        cls(3, random_state=0).fit(X).align_to(old)


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.KMedoids, fcj.KPrototypes, fcj.GaussianMixture])
def test_select_k_keeps_every_model(cls, rng):
    X = groups(rng, 9 * np.eye(3), 1, 60)[0]
    found = fcj.select_k(cls(random_state=0), X, range(2, 6), keep_models=True)
    best_k, best_model, _, _ = found
    assert best_k == 3 and best_model is found.models[3]
    assert {k: len(set(model.predict(X))) for k, model in found.models.items()} == {2: 2, 3: 3, 4: 4, 5: 5}
    assert fcj.select_k(cls(random_state=0), X, [2]).models is None
