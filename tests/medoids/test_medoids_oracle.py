"""KMedoids, against PAM by its definition."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from strategies import awkward_rows
from support import DTYPES, METRICS, assert_same_fit, assert_same_partition, blobs, groups, reloaded

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._medoids import solver


def assert_no_swap_gains(model, table, weights=None):
    expected = reference.kmedoids(table, model.medoid_indices_, sample_weight=weights)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-5, abs=1e-4)
    assert len(set(model.medoid_indices_)) == model.n_clusters
    assert_allclose(
        table[np.arange(len(table)), model.medoid_indices_[model.labels_]],
        table[:, model.medoid_indices_].min(axis=1),
        rtol=1e-5,
        atol=1e-5,
    )


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates"])
@pytest.mark.parametrize("metric", [*METRICS, "geographic", lambda a, b: np.abs(a - b).max()])
@pytest.mark.parametrize("dtype", DTYPES)
def test_no_swap_gains(dtype, metric, kind, rng):
    for n_rows, k, weighted in [(3, 3, False), (50, 1, True), (70, 2, False), (131, 11, True)]:
        X, weights = awkward_rows(rng, kind, n_rows, 2, dtype), rng.integers(3, size=n_rows) * 0.7 if weighted else None
        model = fcj.KMedoids(k, metric=metric, random_state=0).fit(X, sample_weight=weights)
        assert_no_swap_gains(model, reference.distances(X, X, metric), weights)
        assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
        assert model.score(X, sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_a_precomputed_table(is_symmetric, rng):
    X = blobs(rng, 120, 3)
    table = reference.distances(X, X) * (1 if is_symmetric else rng.uniform(1, 3, 120))
    model = reloaded(fcj.KMedoids(4, metric="precomputed", random_state=0).fit(table))
    assert_no_swap_gains(model, table)
    assert model.cluster_centers_ is None
    assert_array_equal(model.predict(table[:9]), model.labels_[:9])
    assert_array_equal(model.transform(table[:9]), table[:9, model.medoid_indices_])
    for bad, message in ((table[:9], "square"), (table - 1, "Negative"), (table * np.nan, "NaN")):
        with pytest.raises(ValueError, match=message):
            model.fit(bad)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_columns", [2, 30])
def test_without_the_whole_table_the_cost_is_nearly_the_same(n_columns, weighted, rng, monkeypatch):
    X, weights = blobs(rng, 3000, n_columns, 8), rng.exponential(size=3000) if weighted else None
    whole = fcj.KMedoids(8, random_state=0).fit(X, sample_weight=weights)
    monkeypatch.setattr(solver, "_TABLE_BYTES", 2**23)
    monkeypatch.setattr(solver, "_FIRST_SAMPLE", 300)
    shapes, between = [], solver.Computed.between
    monkeypatch.setattr(
        solver.Computed, "between", lambda *given: shapes.append((table := between(*given)).size) or table
    )
    fits = [fcj.KMedoids(8, random_state=0, n_threads=n).fit(X, sample_weight=weights) for n in (1, 3)]
    assert max(shapes) <= 2**20
    assert fits[0].inertia_ <= whole.inertia_ * 1.003
    assert_same_fit(*fits)


def test_sparse_rows_scales_and_a_given_start(rng):
    X, truth = groups(rng, [[0, 0], [0, 9], [9, 0]], 1, 50)
    assert_same_partition(fcj.KMedoids(3, metric="cityblock").fit(scipy.sparse.csr_array(X)).labels_, truth)
    assert_same_partition(fcj.KMedoids(3, scale="standard").fit(X * [1e6, 1]).labels_, truth)
    assert fcj.KMedoids(3, init=X[[5, 3, 99]], max_iter=0).fit(X).medoid_indices_.tolist() == [5, 3, 99]
