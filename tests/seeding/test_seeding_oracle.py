"""Greedy k-means++ against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import (
    NOT_SMALL,
    SORTED,
    STRATEGIES,
    column_counts,
    forced,
    is_a,
    seeds,
)
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference

AT_ONCE = STRATEGIES["small"].thresholds


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("thresholds", "task"), [(SORTED | NOT_SMALL, "EvaluateTrials"), (AT_ONCE, "SeedAtOnce")])
@given(seeds, st.sampled_from(METRICS), st.integers(1, 400), column_counts, st.integers(1, 40), st.booleans())
def test_seeding_takes_the_best_trial(thresholds, task, dtype, seed, metric, n_rows, n_columns, n_clusters, weighted):
    """With far more trials than rows, every round sees every row, so its choice is the oracle's."""
    rng = np.random.default_rng(seed)
    distinct = blobs(rng, 12, max(n_columns, 2), dtype=dtype)
    X = distinct[rng.integers(12, size=n_rows)]
    weights = rng.uniform(1, 2, n_rows) if weighted else np.ones(n_rows)
    with forced(thresholds, is_a(task)):
        centers, indices = fcj.kmeans_plusplus(
            X,
            min(n_clusters, n_rows),
            metric=metric,
            sample_weight=weights if weighted else None,
            n_local_trials=3000,
            random_state=seed,
        )
    assert_array_equal(centers, X[indices])
    assert len(set(indices)) == len(indices)
    table = reference.costs(X, X, metric)
    for count in range(1, min(len(indices), len(np.unique(X, axis=0)))):
        own = table[:, indices[:count]].min(axis=1)
        totals = weights @ np.minimum(table, own[:, None])
        likely = np.array([(weights * own)[(row == X).all(axis=1)].sum() for row in X]) > 0.01 * (weights @ own)
        assert totals[indices[count]] <= totals[likely].min() + 1e-4 * (weights @ own)
