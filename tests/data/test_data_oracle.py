"""Fits of repeated rows against the NumPy reference."""

import numpy as np
import pytest
from strategies import (
    check_steps,
)
from support import METRICS, blobs

from fastcluster_jit._data.deduplication import deduplicate
from fastcluster_jit._data.points import Points, Workers


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "weighted"), [(np.float32, False), (np.float64, True)])
def test_equal_rows_are_merged(metric, dtype, weighted, rng):
    X = np.vstack([blobs(rng, 3000, 3, dtype=dtype), np.zeros((1, 3), dtype)])[rng.integers(3001, size=100_003)]
    weights = rng.integers(0, 5, len(X)) * 1.0 if weighted else None
    assert deduplicate(Points(X, Workers(None))).points.size <= 2 * 3001
    check_steps(X, X[X.any(axis=1)][:17], metric, weights, n_steps=3)


def test_rows_that_repeat_too_little_stay_as_they_are(rng):
    X = blobs(rng, 100_000, 2)
    X[:40_000] = X[rng.integers(200, size=40_000)]
    assert deduplicate(Points(X, Workers(None))) is None
