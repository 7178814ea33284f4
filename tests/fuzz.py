"""`make fuzz`: random fits against the reference, for some minutes. The suite does not collect this file."""

import os
import re
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from strategies import FILTERED_PASS, SCREENED_PASS, STRATEGIES, awkward_rows, check_steps, forced
from support import CENTER_ESTIMATORS, COVARIANCE_TYPES, METRICS, mixture_start, with_gaps

import fastcluster_jit as fcj
from fastcluster_jit import reference

FIRST = int(os.environ.get("FCJ_FUZZ_SEED", "0"))
each_seed = pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("FCJ_FUZZ_COUNT", "1500"))))
IN_MEMORY = [np.asarray, np.asfortranarray, pd.DataFrame, lambda X: X.repeat(2, axis=1)[:, ::2]]
IN_PASSES = [lambda X: fcj.from_chunks(lambda: np.array_split(X, 3)), lambda X: da.from_array(X, (len(X) // 2 + 1, 9))]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def problem(seed):
    """Rows, weights, a number of clusters, and the thresholds of a strategy."""
    rng = np.random.default_rng(seed)
    widths, thresholds, *_ = pick(rng, [*STRATEGIES.values(), *[STRATEGIES["small"]] * 3])
    n_rows, dtype = int(2 ** rng.uniform(0, 11.5)), pick(rng, [np.float32, np.float64])
    kind = pick(rng, ["blobs", "ties", "duplicates", "offset", "outliers"])
    X = awkward_rows(rng, kind, n_rows, pick(rng, widths), dtype)
    X *= rng.random(X.shape) < pick(rng, [1, 1, 0.6, 0.1])
    X[0, 0] += not X[0].any()
    X *= dtype(pick(rng, [1, 1, 1, 1e-22, 1e15, 1e-6] if dtype == np.float32 else [1, 1, 1, 1e-120, 1e100, 1e-9]))
    weights = pick(rng, [None, None, rng.integers(0, 4, n_rows) * 1.0, rng.lognormal(0, 4, n_rows)])
    if weights is not None:
        weights[0] = 1
    most = n_rows if weights is None else np.count_nonzero(weights)
    return rng, X, weights, min(int(2 ** rng.uniform(0, 6.2)), most), thresholds


@each_seed
def test_steps(seed):
    rng, X, weights, n_clusters, thresholds = problem(seed)
    with forced(thresholds):
        check_steps(X, X[rng.choice(np.flatnonzero(X.any(axis=1)), n_clusters)], pick(rng, METRICS), weights)


@each_seed
def test_one_pass(seed):
    rng, X, _, n_clusters, thresholds = problem(seed)
    X, metric = X[np.argsort(X[:, 0])] if rng.random() < 0.5 else X, pick(rng, METRICS)
    centers = X[rng.integers(len(X), size=n_clusters)] * X.dtype.type(pick(rng, [1, 1.001, 30]))
    with forced(thresholds | FILTERED_PASS | SCREENED_PASS):
        labels, distances = fcj.assign(pick(rng, IN_MEMORY)(X), centers, metric=metric)
    table, precision = reference.distances(X, centers, metric), 1e-4 if X.dtype == np.float32 else 1e-9
    for found in (distances, table[np.arange(len(X)), labels]):
        assert_allclose(found, table.min(axis=1), rtol=precision, atol=precision * (metric == "cosine"))


@each_seed
def test_whole_fits(seed):
    rng, X, weights, n_clusters, thresholds = problem(seed)
    cls, metric = pick(rng, [*CENTER_ESTIMATORS, fcj.KMeans]), pick(rng, METRICS)
    source = pick(rng, [*IN_MEMORY, *[scipy.sparse.csr_array] * 2, *IN_PASSES * (cls is not fcj.BisectingKMeans)])
    model = cls(n_clusters, metric=metric, init=pick(rng, ["random", "k-means++"]), n_init=1, random_state=seed)
    with forced(thresholds), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        labels = np.asarray(model.fit_predict(source(X), sample_weight=weights))
    table = reference.costs(X, model.cluster_centers_, metric)
    costs, weights = table[np.arange(len(X)), labels], np.ones(len(X)) if weights is None else weights
    precision = 1e-4 if X.dtype == np.float32 else 1e-9
    slack = precision * (metric == "cosine")
    assert_allclose(model.inertia_, weights @ costs, rtol=precision, atol=slack * weights.sum())
    if cls is not fcj.BisectingKMeans:
        assert_allclose(costs, table.min(axis=1), rtol=precision, atol=slack)


@each_seed
def test_mixtures(seed):
    rng, X, weights, n_components, _ = problem(seed)
    X, kind, n_components = X[:, :20], pick(rng, COVARIANCE_TYPES), min(n_components, 6)
    source, cls = pick(rng, IN_MEMORY + IN_PASSES), pick(rng, [fcj.GaussianMixture, fcj.BayesianGaussianMixture])
    model = cls(n_components, covariance_type=kind, max_iter=8, tol=0, random_state=seed)
    assert np.isfinite(model.fit(source(X), sample_weight=weights).means_).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-4)

    X = (4 * rng.standard_normal((len(X) + 200, X.shape[1]))).astype(X.dtype) + X.dtype.type(pick(rng, [0, 1000]))
    shares, means, covariances, precisions = mixture_start(rng, X, n_components, kind)
    options, weights = {"covariance_type": kind, "reg_covar": 0.1}, rng.lognormal(0, 1, len(X))
    expected = reference.gaussian_mixture(X, shares, means, covariances, sample_weight=weights, n_iter=2, **options)
    start = {"weights_init": shares, "means_init": means, "precisions_init": precisions}
    model = fcj.GaussianMixture(n_components, max_iter=2, tol=0, **start, **options).fit(
        source(X), sample_weight=weights
    )
    for found, wanted in zip((model.weights_, model.means_, model.covariances_), expected, strict=False):
        assert_allclose(found, wanted, atol=2e-2 if X.dtype == np.float32 else 1e-8)


def largest_gap(a, b):
    return np.abs(a - b).max()


@each_seed
def test_options_together(seed):
    """Any choice of options gives a fit that agrees with the reference, or is refused for a reason that is known."""
    rng, X, weights, k, thresholds = problem(seed)
    cls, metric = (
        pick(rng, [*CENTER_ESTIMATORS, *[fcj.KMeans] * 4]),
        pick(rng, [*METRICS * 2, "geographic", largest_gap]),
    )
    X = np.resize(X / np.abs(X).max() * 90, (len(X), 2)) if metric == "geographic" else X
    X = np.clip(X, -1e15, 1e15)[:300] if callable(metric) else X
    weights = weights if weights is None else weights[: len(X)]
    options = {"scale": pick(rng, [None, None, "standard", "robust"]), "missing": pick(rng, ["error", "ignore"])}
    if cls is fcj.KMeans:
        total = len(X) if weights is None else weights.sum()
        options |= pick(
            rng, [{}, {}, {"size_max": np.ceil(total / k * pick(rng, [1, 1.3, 3]))}, {"size_min": total // (2 * k)}]
        )
        options |= pick(rng, [{}, {}, {"fixed_centers": X[: rng.integers(1, k + 1)].copy()}])
    X = with_gaps(rng, X, pick(rng, [0, 0.1, 0.6])) if options["missing"] == "ignore" else X
    source = pick(rng, [*IN_MEMORY * 2, *IN_PASSES * (cls is not fcj.BisectingKMeans)])
    model = cls(k, metric=metric, random_state=seed, **options)
    with forced(thresholds), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters|The labels began|The fit did not")
        try:
            labels = np.asarray(model.fit_predict(source(X), sample_weight=weights))
        except ValueError as error:
            reasons = "metric must be|needs every|scale must be|in memory|cannot be met|No assignment|not a function"
            assert re.search(f"{reasons}|no size limit|direction for|too few rows", str(error))
            pytest.skip("refused")
    offsets, scales = getattr(model, "column_offsets_", 0), getattr(model, "column_scales_", 1)
    table = reference.costs((X - offsets) / scales, (model.cluster_centers_ - offsets) / scales, metric)
    costs, weights = table[np.arange(len(X)), labels], np.ones(len(X)) if weights is None else weights
    precision = 1e-3 if X.dtype == np.float32 else 1e-8
    slack = precision * (metric in ("cosine", "geographic") or options["scale"] is not None)
    # Scaling rounds each value once more, which counts in an outlier.
    blur = (
        4 * np.finfo(X.dtype).eps * np.nansum(np.abs((X - offsets) / scales), axis=1) * (options["scale"] is not None)
    )
    blur = blur if metric != "euclidean" else blur * (blur + 2 * np.sqrt(costs))
    assert_allclose(model.inertia_, weights @ costs, rtol=precision, atol=weights @ (slack + blur))
    sizes = np.bincount(labels, weights, k)
    assert (
        options.get("size_min", 0) * (1 - 1e-9)
        <= sizes.min()
        <= sizes.max()
        <= options.get("size_max", np.inf) * (1 + 1e-9)
    )
    if "fixed_centers" in options:
        assert (model.cluster_centers_[: len(options["fixed_centers"])] == options["fixed_centers"]).all()
    if cls is not fcj.BisectingKMeans and not {"size_min", "size_max"} & set(options):
        assert_allclose(costs, table.min(axis=1), rtol=precision, atol=slack)
    assert_allclose(model.describe(source(X), weights).sizes, sizes, rtol=1e-9)


@each_seed
def test_mixtures_with_gaps(seed):
    rng, X, weights, k, _ = problem(seed)
    X, kind = with_gaps(rng, X[:, :12], pick(rng, [0.01, 0.2, 0.7])), pick(rng, COVARIANCE_TYPES)
    k = min(k, 10, np.count_nonzero(~np.isnan(X).all(axis=1) & (True if weights is None else weights > 0)))
    model = fcj.GaussianMixture(k, covariance_type=kind, missing="ignore", max_iter=8, tol=0, random_state=seed)
    model.fit(pick(rng, IN_MEMORY + IN_PASSES)(X), sample_weight=weights)
    assert np.isfinite(model.impute(X)).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-4)


@each_seed
def test_medoids_prototypes_and_batches(seed):
    rng, X, weights, k, _ = problem(seed)
    X, weights, metric = X[:400, :8], weights if weights is None else weights[:400], pick(rng, METRICS)
    X[0, 0], every_weight = X[0, 0] or 1, np.ones(len(X)) if weights is None else weights
    k, precision = min(k, np.count_nonzero(every_weight)), 1e-4 if X.dtype == np.float32 else 1e-9
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        warnings.filterwarnings("error", ".*did not converge")
        medoids = fcj.KMedoids(k, metric=metric, random_state=seed).fit(X, sample_weight=weights)
        centers, _, inertias = fcj.k_means_batch(
            [X], k, metric=metric, sample_weight=weights if weights is None else [weights], random_state=seed
        )
        table = np.c_[rng.integers(pick(rng, [1, 3, 50]), size=len(X)), np.clip(X, -1e9, 1e9)]
        prototypes = fcj.KPrototypes(k, categorical=[0], random_state=seed).fit(table, sample_weight=weights)
    close = {"rtol": precision, "atol": precision * (metric == "cosine") * every_weight.sum()}
    swapped = reference.kmedoids(reference.distances(X, X, metric), medoids.medoid_indices_, sample_weight=weights)
    assert_allclose(medoids.inertia_, swapped.inertia, **close)
    assert_allclose(inertias[0], every_weight @ reference.costs(X, centers[0], metric).min(axis=1), **close)
    expected = reference.kprototypes(
        table, prototypes.cluster_centers_, [0], prototypes.gamma_, sample_weight=weights, max_iter=0
    )
    assert_allclose(prototypes.inertia_, expected.inertia, rtol=1e-9)
