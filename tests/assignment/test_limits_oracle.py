"""Assignment within size limits, against the reference and SciPy's solvers."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment, linprog
from strategies import awkward_rows
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference


def least_cost(table, lows, highs, weights):
    """That of the linear programme, in which a row may be cut."""
    n_rows, k = table.shape
    whole, sizes = (
        scipy.sparse.kron(scipy.sparse.eye(n_rows), np.ones((1, k))),
        scipy.sparse.kron(np.ones((1, n_rows)), scipy.sparse.eye(k)),
    )
    bounds = np.r_[np.broadcast_to(highs, k), -np.broadcast_to(lows, k)]
    return linprog(table.ravel(), scipy.sparse.vstack([sizes, -sizes]), bounds, whole, weights).fun


def random_limits(rng, n_rows, k):
    sizes = rng.multinomial(n_rows, rng.dirichlet(np.full(k, 3.0)))
    below, above = rng.integers(1 + n_rows // k // 2, size=(2, k)) * rng.integers(2, size=(2, 1))
    return np.maximum(sizes - below, 0), sizes + above


def cost_of(table, labels, lows, highs, weights=None):
    sizes = np.bincount(labels, weights, table.shape[1])
    assert (sizes >= lows - 1e-9).all() and (sizes <= highs + 1e-9).all()
    return np.sum(table[np.arange(len(table)), labels] * (1 if weights is None else weights))


@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "offset", "outliers"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_small_problems_are_solved_exactly(dtype, metric, kind, rng):
    for n_rows, k in [(1, 1), (5, 7), (40, 3), (90, 17)]:
        X = awkward_rows(rng, kind, n_rows, 3, dtype)
        X[~X.any(axis=1)] = 1
        centers, limits = X[rng.integers(n_rows, size=k)], random_limits(rng, n_rows, k)
        table = reference.costs(X, centers, metric)
        labels, distances = fcj.assign(X, centers, metric=metric, size_min=limits[0], size_max=limits[1])
        expected = cost_of(table, reference.assign_within_limits(table, *limits), *limits)
        assert cost_of(table, labels, *limits) == pytest.approx(expected, rel=1e-6, abs=1e-5)
        assert_allclose(
            distances, reference.distances(X, centers, metric)[np.arange(n_rows), labels], rtol=1e-4, atol=1e-5
        )


def test_the_reference_agrees_with_the_hungarian_method(rng):
    table = rng.random((60, 6))
    rows, slots = linear_sum_assignment(table.repeat(10, axis=1))
    assert cost_of(table, reference.assign_within_limits(table, 10, 10), 10, 10) == pytest.approx(
        table[rows, slots // 10].sum()
    )


@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates"])
@pytest.mark.parametrize(("k", "dtype"), [(4, np.float32), (9, np.float64)])
def test_problems_that_open_only_some_rows_are_solved_exactly(k, dtype, kind, rng):
    X = awkward_rows(rng, kind, 2600, 4, dtype)
    for limits in (random_limits(rng, 2600, k), (0, -(-2600 // k))):
        centers = X[rng.integers(2600, size=k)]
        table, labels = reference.costs(X, centers), fcj.assign(X, centers, size_min=limits[0], size_max=limits[1])[0]
        assert cost_of(table, labels, *limits) == pytest.approx(least_cost(table, *limits, np.ones(2600)), rel=1e-8)


@pytest.mark.parametrize("n_rows", [120, 2000])
def test_weights_keep_the_limits_and_come_near_the_bound(n_rows, rng):
    X, weights = blobs(rng, n_rows, 2), rng.integers(10, size=n_rows) * 1.5
    table, low, high = reference.costs(X, X[:6]), weights.sum() / 6.2, weights.sum() / 5.9
    labels = fcj.assign(X, X[:6], size_min=low, size_max=high, sample_weight=weights)[0]
    assert cost_of(table, labels, low, high, weights) <= least_cost(table, low, high, weights) * (1 + 6 / n_rows)
