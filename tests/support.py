"""Data and assertions that several test files use."""

import io
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import fastcluster_jit as fcj
from fastcluster_jit import reference

ROOT = Path(__file__).parents[1]
METRICS = ["euclidean", "manhattan", "cosine"]
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]
CENTER_ESTIMATORS = [fcj.KMeans, fcj.MiniBatchKMeans, fcj.BisectingKMeans]
MIXTURES = [fcj.GaussianMixture, fcj.BayesianGaussianMixture]
DTYPES = [np.float32, np.float64]


def blobs(rng, n_rows, n_columns, n_blobs=5, separation=4.0, dtype=np.float64):
    centers = separation * rng.standard_normal((n_blobs, n_columns))
    return (centers[rng.integers(n_blobs, size=n_rows)] + rng.standard_normal((n_rows, n_columns))).astype(dtype)


def groups(rng, centers, spread, size=200, dtype=np.float64):
    """Rows around each centre, and the number of each row's centre."""
    centers = np.asarray(centers, float)
    truth = np.repeat(np.arange(len(centers)), size)
    return (centers[truth] + spread * rng.standard_normal((len(truth), centers.shape[1]))).astype(dtype), truth


def assert_same_partition(labels, truth):
    n_pairs = len(set(zip(labels.tolist(), truth.tolist(), strict=True)))
    assert n_pairs == len(set(labels.tolist())) == len(set(truth.tolist()))


def assert_same_fit(first, second):
    for name in (name for name in vars(first) if name.endswith("_")):
        assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


def assert_nearest(X, centers, labels, metric):
    """Each label is the nearest centre in float64, apart from ties within the rounding of X's dtype."""
    table = reference.costs(X, centers, metric)
    rounding = (X.shape[1] + 4) * np.finfo(X.dtype).eps
    allowed = table.min(axis=1) * (1 + rounding) + (rounding if metric == "cosine" else 0)
    assert (table[np.arange(len(X)), labels] <= allowed).all()


def mixture_start(rng, X, n_components, covariance_type):
    """Weights, means, covariances and precisions, with a different covariance for each component."""
    n_columns = X.shape[1]
    weights = rng.dirichlet(np.full(n_components, 5.0))
    means = X[rng.choice(len(X), n_components, replace=False)]
    roots = rng.standard_normal((n_components, n_columns, n_columns))
    full = 4 * np.eye(n_columns) + roots @ roots.swapaxes(1, 2) / n_columns
    variances = np.einsum("kii->ki", full).copy()
    covariances = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}[covariance_type]
    precisions = np.linalg.inv(covariances) if covariance_type in ("full", "tied") else 1 / covariances
    return weights, means, covariances, precisions


def start_python(code, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, *([code] if isinstance(code, os.PathLike) else ["-c", textwrap.dedent(code)])],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        output, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, output[-3000:] + errors[-3000:]
    return output.strip()


def run_python(code, cwd=None, **environment):
    """What a fresh interpreter prints for this code or script."""
    return output_of(start_python(code, cwd, **environment))


def with_gaps(rng, X, share=0.15):
    """The first row stays whole."""
    gaps = (rng.random(X.shape) < share) & (np.arange(len(X)) > 0)[:, None]
    return np.where(gaps, X.dtype.type(np.nan), X)


def in_chunks(X):
    return fcj.from_chunks(lambda: np.array_split(X, 3))


def reloaded(model, **options):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return fcj.load(file, **options)
