"""Pruned searches against the NumPy reference."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import (
    FILTERED_PASS,
    INT16,
    NO_SCREEN,
    SCREENED_PASS,
    SCREENED_POOLS,
    WIDE,
    awkward_rows,
    cluster_counts,
    each_screen,
    forced,
    is_a,
    kinds,
    needing,
    row_counts,
    seeds,
    tolerance,
)
from support import DTYPES, METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._assignment.yinyang import YinyangLayout
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._data.validation import validate
from fastcluster_jit._distances.kernels.norms import Squared


@pytest.mark.parametrize("dtype", DTYPES)
@each_screen
@given(seeds, kinds, row_counts, st.sampled_from(WIDE), cluster_counts)
def test_screened_assign_has_the_plain_labels(digits, screen, dtype, seed, kind, n_rows, n_columns, n_clusters):
    rng = np.random.default_rng(seed)
    X = awkward_rows(rng, kind, n_rows, n_columns, dtype)
    centers = X[rng.integers(n_rows, size=n_clusters)]
    with forced(NO_SCREEN):
        plain_labels, plain_distances = fcj.assign(X, centers)
    with forced(
        screen | SCREENED_PASS, is_a("AssignByScreen", lambda task: task.estimates.panels.digits.dtype == digits)
    ):
        labels, distances = fcj.assign(X, centers)
        model = fcj.KMeans()
        model.cluster_centers_ = centers
        assert_array_equal(model.predict(X), plain_labels)
    assert_array_equal(labels, plain_labels)
    assert_allclose(distances, plain_distances, rtol=tolerance(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, row_counts, st.sampled_from([1, 2, 3, 5, 8, 9, 12]), cluster_counts, st.booleans())
def test_assign_by_filtering_has_the_plain_results(metric, dtype, seed, kind, n_rows, n_columns, n_clusters, ordered):
    rng = np.random.default_rng(seed)
    X = awkward_rows(rng, kind, 5 * n_rows, n_columns, dtype)
    X, centers = X[np.argsort(X[:, 0])] if ordered else X, X[rng.integers(len(X), size=n_clusters)]
    assume(metric != "cosine" or centers.any(axis=1).all())  # A zero centre takes the whole table.
    plain = fcj.assign(X, centers, metric=metric)
    with forced(FILTERED_PASS, is_a("AssignInOrder")):
        assert_array_equal(fcj.assign(X, centers, metric=metric), plain)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("thresholds", "task"),
    [(FILTERED_PASS, "AssignInOrder"), needing("int16", INT16 | SCREENED_PASS, "AssignByScreen")],
)
def test_a_pruned_pass_refuses_what_is_not_finite(thresholds, task, value, rng):
    X = np.sort(blobs(rng, 3000, 8), axis=0)
    model = fcj.KMeans(20, random_state=0).fit(X)
    for row in (0, 1111, 2999):
        spoiled = X.copy()
        spoiled[row, 5] = value
        with forced(thresholds, is_a(task)), pytest.raises(ValueError, match=f"row {row}, column 5"):
            model.predict(spoiled)


@pytest.mark.parametrize("dtype", DTYPES)
@each_screen
@given(seeds, kinds, row_counts, st.sampled_from(WIDE), cluster_counts)
def test_a_screened_table_has_every_cost_that_lowers_one(
    digits, screen, dtype, seed, kind, n_rows, n_columns, n_candidates
):
    rng = np.random.default_rng(seed)
    points = validate(Points(awkward_rows(rng, kind, n_rows, n_columns, dtype), Workers(2)))[0]
    rows, picks = points.gather_all(), rng.integers(n_rows, size=n_candidates)
    exact, costs = reference.costs(rows, rows[picks]), np.zeros((points.n_tiles, 64), points.dtype)
    # Each row's cost is just above that to one of the candidates, which is the closest call.
    present = costs.reshape(-1)[:n_rows]
    present[:] = exact[np.arange(n_rows), rng.integers(n_candidates, size=n_rows)] * (1 + 4 * tolerance(dtype))
    with forced(screen | SCREENED_POOLS, is_a("FillTableByScreen", lambda task: task.panels.digits.dtype == digits)):
        table, useful = YinyangLayout(points, Squared(), n_candidates, True).candidates(picks, costs)
    tiles = np.arange(points.n_tiles)
    filled = useful[tiles // 16] >> tiles[:, None] % 16 & 1
    found = np.where(filled[:, :, None], table, np.inf).transpose(0, 2, 1).reshape(-1, n_candidates)[:n_rows]
    assert_allclose(np.minimum(found, present[:, None]), np.minimum(exact, present[:, None]), rtol=tolerance(dtype))
