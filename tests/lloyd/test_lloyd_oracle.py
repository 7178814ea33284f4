"""Lloyd's algorithm, under every strategy, against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import (
    STRATEGIES,
    awkward_rows,
    check_steps,
    cluster_counts,
    each_strategy,
    forced,
    kinds,
    row_counts,
    seeds,
)
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference


@pytest.mark.parametrize("dtype", DTYPES)
@each_strategy
@given(seeds, kinds, st.sampled_from(METRICS), row_counts, cluster_counts, st.sampled_from(["none", "whole", "real"]))
def test_lloyd_steps(name, dtype, seed, kind, metric, n_rows, n_clusters, weighting):
    rng, (widths, thresholds, shows, _) = np.random.default_rng(seed), STRATEGIES[name]
    assume(STRATEGIES[name].can_run(metric))
    X = np.asarray(awkward_rows(rng, kind, n_rows, rng.choice(widths), dtype), order=rng.choice(["C", "F"]))
    X[0, 0] += not X[0].any()
    weights = {"none": None, "whole": rng.integers(0, 4, n_rows) * 1.0, "real": rng.lognormal(0, 2, n_rows)}[weighting]
    if weights is not None:
        weights[0] = 1
    n_clusters = min(n_clusters, n_rows if weights is None else np.count_nonzero(weights))
    start = X[rng.choice(np.flatnonzero(X.any(axis=1)), n_clusters)]
    with forced(thresholds, shows):
        check_steps(X, start, metric, weights)


@each_strategy
@pytest.mark.parametrize(("metric", "center"), [*((metric, "auto") for metric in METRICS), ("manhattan", "mean")])
def test_whole_fit_equals_plain_lloyd(name, metric, center, rng):
    widths, thresholds, shows, _ = STRATEGIES[name]
    if not STRATEGIES[name].can_run(metric):
        pytest.skip("Manhattan has no screen")
    X, weights = blobs(rng, 3000, widths[2], separation=1), rng.uniform(0.5, 2, 3000)
    start = np.vstack([X[:38], X[:2]])  # Two clusters begin empty.
    expected = reference.kmeans(X, start, metric=metric, center=center, sample_weight=weights, max_iter=25)
    with forced(thresholds, shows):
        model = fcj.KMeans(40, metric=metric, center=center, init=start, tol=0, max_iter=25)
        model.fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.cluster_centers_, expected.centers, atol=1e-11)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-11)
    assert model.n_iter_ == expected.n_iter


@pytest.mark.parametrize("strategy", ["small", "sorted filtering"])
def test_a_far_start_leaves_no_trace_in_the_means(strategy, rng):
    with forced(*STRATEGIES[strategy][1:3]):
        check_steps(blobs(rng, 300, 2), 1e11 * np.array([[1.0, 0], [-1, 0]]), "euclidean", None)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_more_than_one_sorted_segment(metric, rng):
    X = rng.integers(0, 256, (270_001, 3)).astype(np.float32)
    check_steps(X, X[:17], metric, None, n_steps=2)
