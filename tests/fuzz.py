"""`make fuzz`: random fits against the reference, for some minutes. The suite does not collect this file."""

import os
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from strategies import FILTERED_PASS, SCREENED_PASS, STRATEGIES, awkward_rows, check_steps, forced
from support import CENTER_ESTIMATORS, COVARIANCE_TYPES, METRICS, mixture_start

import fastcluster_jit as fcj
from fastcluster_jit import reference

FIRST = int(os.environ.get("FCJ_FUZZ_SEED", "0"))
each_seed = pytest.mark.parametrize("seed", range(FIRST, FIRST + 1500))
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
