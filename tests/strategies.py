"""Every kernel against the NumPy reference, on ragged shapes. test_targets.py repeats this for other CPUs."""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import COVARIANCE_TYPES, DTYPES, METRICS, assert_nearest, blobs, mixture_start

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._assignment.yinyang import YinyangLayout
from fastcluster_jit._centers import metrics
from fastcluster_jit._data.deduplication import deduplicate
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._data.validation import validate
from fastcluster_jit._distances.costs import runner_up
from fastcluster_jit._distances.kernels.norms import Squared

seeds = st.integers(0, 2**32)
row_counts = st.sampled_from([1, 2, 15, 63, 64, 65, 257, 1025, 2500]) | st.integers(1, 700)
cluster_counts = st.sampled_from([1, 2, 3, 5, 16, 17, 33, 70])
NARROW, WIDE = [1, 2, 3, 5, 8, 9, 15, 16], [17, 31, 32, 33, 67, 130]
column_counts = st.sampled_from(NARROW + WIDE)

NOT_SMALL = {"_assignment.small._MOST_WORK": 0, "_assignment.small._MOST_WORK_FOR_MEDIANS": 0}
NO_COPY = {"_data.points.SMALL": 0, "_data.points.COPY_LIMIT": 0}
SORTED = {"_assignment.filtering._SORT_FROM_CLUSTERS": 1, "_assignment.filtering._SORT_FROM_ROWS": 1}
NO_SCREEN = {"_assignment.quantisation._FROM_CLUSTERS": 10**9}
INT16 = {"_assignment.quantisation._FROM_CLUSTERS": 1, "_assignment.quantisation._INT8_FROM_PRODUCTS": 10**9}
INT8 = {f"_assignment.quantisation._{name}": 1 for name in ("FROM_CLUSTERS", "INT8_FROM_PRODUCTS", "INT8_FROM_COLUMNS")}
SCREENED_POOLS = {f"_assignment.yinyang._SCREEN_FROM_{name}": 1 for name in ("CANDIDATES", "ROW_BYTES")}
SCREENED_PASS = {"_assignment.nearest._screen_pays": lambda points, centers: True}
FILTERED_PASS = {"_assignment.nearest._FILTER_FROM_CLUSTERS": 1, "_assignment.nearest._FILTER_FROM_ROWS": 1}
STRATEGIES = {
    "unsorted boxes": (NARROW, {"_assignment.filtering._SORT_FROM_CLUSTERS": 10**9}),
    "sorted boxes": (NARROW, SORTED),
    "boxes without a copy": (NARROW, SORTED | NO_COPY),
    "boxes that step aside": (NARROW[3:], SORTED | INT16 | {"_assignment.filtering._MOST_PRODUCTS": 0}),
    "listed bounds": (WIDE, NO_SCREEN | {"_assignment.groups._LISTING_STEPS": 0}),
    "dense bounds": (WIDE, NO_SCREEN | {"_assignment.groups._LISTING_STEPS": 1e9}),
    "two large groups": (WIDE, {"_assignment.yinyang._MOST_GROUPS": 2}),
    "bounds without a copy": (WIDE, NO_COPY),
    "int16 screen": (WIDE, INT16 | SCREENED_POOLS),
    "int8 screen": (WIDE, INT8 | SCREENED_POOLS),
}
STRATEGIES = {name: (widths, NOT_SMALL | thresholds) for name, (widths, thresholds) in STRATEGIES.items()}
STRATEGIES["small"] = (
    NARROW + WIDE,
    {"_assignment.small._MOST_WORK": 10**9, "_assignment.small._MOST_WORK_FOR_MEDIANS": 10**9},
)


@contextlib.contextmanager
def forced(thresholds):
    with contextlib.ExitStack() as stack:
        for name, value in thresholds.items():
            stack.enter_context(mock.patch(f"fastcluster_jit.{name}", value))
        yield


def awkward_rows(rng, kind, n_rows, n_columns, dtype):
    X = blobs(rng, n_rows, n_columns)
    if kind == "ties":
        X = rng.integers(-2, 3, X.shape)
    elif kind == "duplicates":
        X = X[rng.integers(1 + n_rows // 8, size=n_rows)]
    elif kind == "offset":
        X += 1e3 if dtype == np.float32 else 1e9
    elif kind == "outliers":
        X *= 10.0 ** rng.choice([0, 3, 8], (n_rows, 1), p=[0.96, 0.02, 0.02])
    return X.astype(dtype)


kinds = st.sampled_from(["blobs", "ties", "duplicates", "offset", "outliers"])


def tolerance(dtype):
    return 3e-5 if dtype == np.float32 else 1e-11


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, row_counts, column_counts, cluster_counts, st.sampled_from("CF"))
def test_assign_and_transform(metric, dtype, seed, kind, n_rows, n_columns, n_clusters, order):
    rng = np.random.default_rng(seed)
    rows = awkward_rows(rng, kind, n_rows + n_clusters, n_columns, dtype)
    X, centers = np.asarray(rows[:n_rows], order=order), rows[n_rows:]
    expected = reference.distances(X, centers, metric)
    close = {"rtol": tolerance(dtype), "atol": tolerance(dtype) if metric == "cosine" else 0}

    labels, distances = fcj.assign(X, centers, metric=metric)
    assert_nearest(X, centers, labels, metric)
    assert_allclose(distances, expected.min(axis=1), **close)
    assert distances.dtype == dtype
    if kind == "ties" and metric != "cosine":
        assert_array_equal(labels, expected.argmin(axis=1))

    model = fcj.KMeans(metric=metric)
    model.cluster_centers_ = centers
    assert_allclose(model.transform(X), expected, **close)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("screen", [INT16, INT8], ids=["int16", "int8"])
@given(seeds, kinds, row_counts, st.sampled_from(WIDE), cluster_counts)
def test_screened_assign_has_the_plain_labels(screen, dtype, seed, kind, n_rows, n_columns, n_clusters):
    rng = np.random.default_rng(seed)
    X = awkward_rows(rng, kind, n_rows, n_columns, dtype)
    centers = X[rng.integers(n_rows, size=n_clusters)]
    with forced(NO_SCREEN):
        plain_labels, plain_distances = fcj.assign(X, centers)
    with forced(screen | SCREENED_PASS):
        labels, distances = fcj.assign(X, centers)
        model = fcj.KMeans()
        model.cluster_centers_ = centers
        assert_array_equal(model.predict(X), plain_labels)
    assert_array_equal(labels, plain_labels)
    assert_allclose(distances, plain_distances, rtol=tolerance(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, kinds, row_counts, st.sampled_from(NARROW), cluster_counts, st.booleans())
def test_assign_by_boxes_has_the_plain_results(metric, dtype, seed, kind, n_rows, n_columns, n_clusters, ordered):
    rng = np.random.default_rng(seed)
    X = awkward_rows(rng, kind, 5 * n_rows, n_columns, dtype)
    X, centers = X[np.argsort(X[:, 0])] if ordered else X, X[rng.integers(len(X), size=n_clusters)]
    plain = fcj.assign(X, centers, metric=metric)
    with forced(FILTERED_PASS):
        assert_array_equal(fcj.assign(X, centers, metric=metric), plain)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("thresholds", [FILTERED_PASS, INT16 | SCREENED_PASS], ids=["boxes", "screen"])
def test_a_pruned_pass_refuses_what_is_not_finite(thresholds, value, rng):
    X = np.sort(blobs(rng, 3000, 8), axis=0)
    model = fcj.KMeans(20, random_state=0).fit(X)
    for row in (0, 1111, 2999):
        spoiled = X.copy()
        spoiled[row, 5] = value
        with forced(thresholds), pytest.raises(ValueError, match=f"row {row}, column 5"):
            model.predict(spoiled)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("screen", [INT16, INT8], ids=["int16", "int8"])
@given(seeds, kinds, row_counts, st.sampled_from(WIDE), cluster_counts)
def test_a_screened_table_has_every_cost_that_lowers_one(screen, dtype, seed, kind, n_rows, n_columns, n_candidates):
    rng = np.random.default_rng(seed)
    points = validate(Points(awkward_rows(rng, kind, n_rows, n_columns, dtype), Workers(2)))[0]
    rows, picks = points.gather_all(), rng.integers(n_rows, size=n_candidates)
    exact, costs = reference.costs(rows, rows[picks]), np.zeros((points.n_tiles, 64), points.dtype)
    # Each row's cost is just above that to one of the candidates, which is the closest call.
    present = costs.reshape(-1)[:n_rows]
    present[:] = exact[np.arange(n_rows), rng.integers(n_candidates, size=n_rows)] * (1 + 4 * tolerance(dtype))
    with forced(screen | SCREENED_POOLS):
        table, useful = YinyangLayout(points, Squared(), n_candidates, True).candidates(picks, costs)
    tiles = np.arange(points.n_tiles)
    filled = useful[tiles // 16] >> tiles[:, None] % 16 & 1
    found = np.where(filled[:, :, None], table, np.inf).transpose(0, 2, 1).reshape(-1, n_candidates)[:n_rows]
    assert_allclose(np.minimum(found, present[:, None]), np.minimum(exact, present[:, None]), rtol=tolerance(dtype))


def check_steps(X, start, metric, weights, n_steps=7):
    """Each step's centres follow from the labels before it, and its labels and cost from those centres."""
    model = fcj.KMeans(len(start), metric=metric, init=start, tol=0, max_iter=n_steps)
    row_weights = np.ones(len(X)) if weights is None else weights
    counted = (row_weights > 0) & (X.any(axis=1) | (metric != "cosine"))
    # Extreme float32 is fitted in float64, which settles near ties differently.
    dtype = validate(Points(X, Workers(1), unit=metric == "cosine"), start)[0].dtype
    labels, precision = fcj.assign(X.astype(dtype), start, metric=metric)[0], tolerance(X.dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        for step in model.iterate(X, sample_weight=weights):
            # A step that reseeds assigns the rows again first. The whole fits below hold those to the oracle.
            occupied = np.unique(labels[counted])
            for cluster in occupied if len(occupied) == len(start) else ():
                rows, shares = X[counted & (labels == cluster)], row_weights[counted & (labels == cluster)]
                old = step.centers[[cluster]]
                center = reference.kmeans(rows, old, metric=metric, sample_weight=shares, max_iter=1).centers[0]
                if metric == "manhattan":
                    assert_array_equal(step.centers[cluster], center.astype(X.dtype))
                elif metric == "cosine":
                    costs = shares @ reference.costs(rows, [step.centers[cluster], center], metric)
                    assert costs[0] <= costs[1] + precision * shares.sum()
                else:
                    assert_allclose(step.centers[cluster], center, atol=precision * np.abs(rows).max() / 30)
            labels = step.labels
            assert_nearest(X, step.centers, labels, metric)
            cost = row_weights @ reference.costs(X, step.centers, metric).min(axis=1)
            slack = precision * row_weights.sum() * (metric == "cosine")
            assert_allclose(
                step.objective, cost, rtol=100 * precision if X.dtype == np.float64 else precision, atol=slack
            )
    assert_allclose(model.cluster_sizes_, np.bincount(labels, row_weights, len(start)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("strategy", STRATEGIES)
@given(seeds, kinds, st.sampled_from(METRICS), row_counts, cluster_counts, st.sampled_from(["none", "whole", "real"]))
def test_lloyd_steps(strategy, dtype, seed, kind, metric, n_rows, n_clusters, weighting):
    rng = np.random.default_rng(seed)
    widths, thresholds = STRATEGIES[strategy]
    X = np.asarray(awkward_rows(rng, kind, n_rows, rng.choice(widths), dtype), order=rng.choice(["C", "F"]))
    X[0, 0] += not X[0].any()
    weights = {"none": None, "whole": rng.integers(0, 4, n_rows) * 1.0, "real": rng.lognormal(0, 2, n_rows)}[weighting]
    if weights is not None:
        weights[0] = 1
    n_clusters = min(n_clusters, n_rows if weights is None else np.count_nonzero(weights))
    start = X[rng.choice(np.flatnonzero(X.any(axis=1)), n_clusters)]
    with forced(thresholds):
        check_steps(X, start, metric, weights)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("metric", "center"), [*((metric, "auto") for metric in METRICS), ("manhattan", "mean")])
def test_whole_fit_equals_plain_lloyd(strategy, metric, center, rng):
    widths, thresholds = STRATEGIES[strategy]
    X, weights = blobs(rng, 3000, widths[2], separation=1), rng.uniform(0.5, 2, 3000)
    start = np.vstack([X[:38], X[:2]])  # Two clusters begin empty.
    expected = reference.kmeans(X, start, metric=metric, center=center, sample_weight=weights, max_iter=25)
    with forced(thresholds):
        model = fcj.KMeans(40, metric=metric, center=center, init=start, tol=0, max_iter=25)
        model.fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.cluster_centers_, expected.centers, atol=1e-11)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-11)
    assert model.n_iter_ == expected.n_iter


@pytest.mark.parametrize("strategy", ["small", "sorted boxes"])
def test_a_far_start_leaves_no_trace_in_the_means(strategy, rng):
    with forced(STRATEGIES[strategy][1]):
        check_steps(blobs(rng, 300, 2), 1e11 * np.array([[1.0, 0], [-1, 0]]), "euclidean", None)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_more_than_one_sorted_segment(metric, rng):
    X = rng.integers(0, 256, (270_001, 3)).astype(np.float32)
    check_steps(X, X[:17], metric, None, n_steps=2)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "weighted"), [(np.float32, False), (np.float64, True)])
def test_equal_rows_collapse(metric, dtype, weighted, rng):
    X = np.vstack([blobs(rng, 3000, 3, dtype=dtype), np.zeros((1, 3), dtype)])[rng.integers(3001, size=100_003)]
    weights = rng.integers(0, 5, len(X)) * 1.0 if weighted else None
    assert deduplicate(Points(X, Workers(None))).points.size <= 2 * 3001
    check_steps(X, X[X.any(axis=1)][:17], metric, weights, n_steps=3)


def test_rows_that_repeat_too_little_stay_as_they_are(rng):
    X = blobs(rng, 100_000, 2)
    X[:40_000] = X[rng.integers(200, size=40_000)]
    assert deduplicate(Points(X, Workers(None))) is None


@pytest.mark.parametrize("dtype", DTYPES)
@given(seeds, st.integers(1, 3000), st.sampled_from([0.1, 1, 12]), st.booleans())
def test_medians_of_heavy_tails_are_numpy_s(dtype, seed, n_rows, sigma, weighted):
    rng = np.random.default_rng(seed)
    X = (rng.lognormal(0, sigma, (n_rows, 3)).clip(1e-8, 1e12) * rng.choice([-1, 0, 1, 1], (n_rows, 3))).astype(dtype)
    repeats = rng.integers(1, 4 if weighted else 2, n_rows)
    model = fcj.KMeans(1, metric="manhattan", init=X[:1]).fit(X, sample_weight=repeats / 10 if weighted else None)
    assert_array_equal(model.cluster_centers_[0], np.median(X.repeat(repeats, axis=0), axis=0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("thresholds", [SORTED | NOT_SMALL, {}], ids=["pools", "at once"])
@given(seeds, st.sampled_from(METRICS), st.integers(1, 400), column_counts, st.integers(1, 40), st.booleans())
def test_seeding_takes_the_best_trial(thresholds, dtype, seed, metric, n_rows, n_columns, n_clusters, weighted):
    """With far more trials than rows, every round sees every row, so its choice is the oracle's."""
    rng = np.random.default_rng(seed)
    distinct = blobs(rng, 12, max(n_columns, 2), dtype=dtype)
    X = distinct[rng.integers(12, size=n_rows)]
    weights = rng.uniform(1, 2, n_rows) if weighted else np.ones(n_rows)
    with forced(thresholds):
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


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@given(seeds, row_counts, column_counts, st.sampled_from([1, 2, 3, 7, 18]))
def test_responsibilities(covariance_type, dtype, seed, n_rows, n_columns, n_components):
    rng = np.random.default_rng(seed)
    X = blobs(rng, n_rows + n_components, n_columns, dtype=dtype)
    start = mixture_start(rng, X, n_components, covariance_type)[:3]
    found = fcj.responsibilities(X[:n_rows], *start, covariance_type=covariance_type)
    expected = reference.responsibilities(X[:n_rows], *start, covariance_type=covariance_type)
    assert_allclose(found[0], expected[0], rtol=tolerance(dtype), atol=tolerance(dtype) * np.abs(expected[1]).max())
    assert_allclose(found[1], expected[1], rtol=tolerance(dtype))
    assert found[0].dtype == found[1].dtype == dtype


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@given(seeds, row_counts, column_counts, st.sampled_from([1, 2, 3, 7, 18]), st.booleans(), st.sampled_from([0.5, 4]))
def test_em_step(covariance_type, dtype, seed, n_rows, n_columns, n_components, weighted, separation):
    rng = np.random.default_rng(seed)
    X = blobs(rng, n_rows, n_columns, separation=separation, dtype=dtype)
    n_components = min(n_components, n_rows)
    weights, means, covariances, precisions = mixture_start(rng, X, n_components, covariance_type)
    shared = {"covariance_type": covariance_type, "reg_covar": 0.1}
    row_weights = rng.uniform(0.2, 3, n_rows) if weighted else None
    model = fcj.GaussianMixture(
        n_components, weights_init=weights, means_init=means, precisions_init=precisions, max_iter=1, tol=0, **shared
    ).fit(X, sample_weight=row_weights)
    expected = reference.gaussian_mixture(X, weights, means, covariances, sample_weight=row_weights, n_iter=1, **shared)
    precision = 10 * tolerance(dtype)
    assert_allclose(model.weights_, expected.weights, rtol=precision)
    assert_allclose(model.means_, expected.means, atol=precision)
    assert_allclose(model.covariances_, expected.covariances, atol=precision * expected.covariances.max())
    assert model.lower_bound_ == pytest.approx(expected.lower_bound, rel=precision)
    log_shares, log_densities = reference.responsibilities(
        X, model.weights_, model.means_, model.covariances_, covariance_type=covariance_type
    )
    assert_allclose(model.score_samples(X), log_densities, atol=precision * n_columns)
    assert_allclose(model.predict_proba(X), np.exp(log_shares), atol=precision * n_columns)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
@given(seeds, st.integers(3, 1100), st.sampled_from([2, 3, 16, 17, 67]), cluster_counts, st.sampled_from("CF"))
def test_silhouettes(metric, dtype, seed, n_rows, n_columns, n_clusters, order):
    rng = np.random.default_rng(seed)
    X = np.asarray(blobs(rng, n_rows, n_columns, dtype=dtype), order=order)
    labels = np.r_[0, 0, -1, rng.integers(n_clusters, size=n_rows - 3)]
    expected = reference.silhouette_samples(X, labels, metric=metric)
    assert_allclose(fcj.silhouette_samples(X, labels, metric=metric), expected, atol=10 * tolerance(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@given(seeds, st.sampled_from(METRICS[:2]), row_counts, column_counts, cluster_counts)
def test_runner_up(dtype, seed, metric, n_rows, n_columns, n_clusters):
    rng = np.random.default_rng(seed)
    X, centers = (blobs(rng, size, n_columns, dtype=dtype) for size in (n_rows, n_clusters + 1))
    own = rng.integers(n_clusters + 1, size=n_rows, dtype=np.int32)
    table = reference.costs(X, centers, metric)
    table[np.arange(n_rows), own] = np.inf
    labels, costs = runner_up(Points(X, Workers(None)), metrics.METRICS[metric].norm, centers, own)
    assert_allclose([costs, table[np.arange(n_rows), labels]], [table.min(axis=1)] * 2, rtol=tolerance(dtype))
