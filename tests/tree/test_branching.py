"""`BisectingKMeans` with more than two branches."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import awkward_rows, column_counts, kinds, seeds
from support import METRICS, assert_same_fit, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference

branches = st.sampled_from([3, 8, "auto", 1000])


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, column_counts, st.integers(1, 90), branches, st.sampled_from(["random", "k-means++"]))
def test_the_oracle_agrees_on_costs_and_predict_repeats_the_labels(metric, seed, kind, n_columns, k, n_branches, init):
    rng = np.random.default_rng(seed)
    X = awkward_rows(rng, kind, int(rng.choice([120, 3000])), n_columns, np.float64)
    weights = rng.uniform(0.1, 3, len(X))
    model = fcj.BisectingKMeans(k, metric=metric, n_branches=n_branches, init=init, random_state=seed)
    model.fit(X, sample_weight=weights)
    assert_array_equal(model.predict(X), model.labels_)
    costs = reference.costs(X, model.cluster_centers_, metric)[np.arange(len(X)), model.labels_]
    assert_allclose(model.inertia_, weights @ costs, rtol=1e-6, atol=1e-9)
    assert_allclose(model.cluster_sizes_, np.bincount(model.labels_, weights, k))
    assert n_branches == "auto" or model._tree.widths.max() <= n_branches
    if metric != "cosine":
        assert len(set(model.labels_)) == min(k, len(np.unique(X, axis=0)))


@pytest.mark.parametrize("options", [{}, {"n_init": 3}, {"bisecting_strategy": "largest_cluster"}])
def test_it_costs_no_more_than_bisecting(options, rng):
    X = blobs(rng, 20_000, 32, dtype=np.float32)
    model = fcj.BisectingKMeans(400, n_branches="auto", random_state=0, n_threads=2, **options).fit(X)
    assert model.inertia_ < fcj.BisectingKMeans(400, random_state=0).fit(X).inertia_
    assert_same_fit(model, fcj.BisectingKMeans(400, n_branches="auto", random_state=0, n_threads=1, **options).fit(X))


def test_sparse_rows_a_callable_init_and_saving(rng, tmp_path):
    X = scipy.sparse.random_array((600, 50), density=0.2, rng=rng, format="csr")
    model = fcj.BisectingKMeans(25, n_branches=5, init=lambda rows, count, random_state: rows[:count]).fit(X)
    assert len(set(model.labels_)) == 25
    model.set_params(init="random").save(tmp_path / "tree.npz")
    assert_array_equal(fcj.load(tmp_path / "tree.npz").predict(X), model.labels_)


@pytest.mark.parametrize("n_branches", [1, "many", 2.5, None])
def test_a_bad_number_of_branches(n_branches):
    with pytest.raises(ValueError, match="n_branches"):
        fcj.BisectingKMeans(2, n_branches=n_branches).fit([[0.0], [1.0]])
