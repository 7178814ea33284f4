"""Mixtures of rows with gaps, against the reference and closed forms."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    COVARIANCE_TYPES,
    DTYPES,
    assert_same_fit,
    blobs,
    groups,
    in_chunks,
    mixture_start,
    reloaded,
    with_gaps,
)

import fastcluster_jit as fcj
from fastcluster_jit import reference

each_type = pytest.mark.parametrize("kind", COVARIANCE_TYPES)


@each_type
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n_columns", "k", "source"), [(1, 2, np.asarray), (5, 3, in_chunks), (7, 11, np.asfortranarray)]
)
def test_steps(n_columns, k, source, dtype, kind, rng):
    whole, weights = blobs(rng, 700, n_columns, separation=2, dtype=dtype), rng.lognormal(size=700)
    shares, means, covariances, precisions = mixture_start(rng, whole, k, kind)
    X, options, precision = (
        with_gaps(rng, whole, 0.3),
        {"covariance_type": kind, "reg_covar": 0.01},
        2e-3 if dtype == np.float32 else 1e-8,
    )
    expected = reference.gaussian_mixture(X, shares, means, covariances, sample_weight=weights, n_iter=3, **options)
    start = {"weights_init": shares, "means_init": means, "precisions_init": precisions}
    model = fcj.GaussianMixture(k, max_iter=3, tol=0, missing="ignore", **start, **options).fit(
        source(X), sample_weight=weights
    )
    parameters = model.weights_, model.means_, model.covariances_
    for found, wanted in zip((*parameters, model.lower_bound_), expected, strict=True):
        assert_allclose(found, wanted, atol=precision)
    logs, densities = reference.responsibilities(X, *parameters, covariance_type=kind)
    assert_allclose(model.score_samples(source(X)), densities, atol=precision)
    assert_allclose(model.predict_proba(X), np.exp(logs), atol=precision)
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_one_column_with_gaps_has_a_closed_form(rng):
    """Anderson (1957): the first column's moments from every row, and a regression from the complete ones."""
    X = rng.standard_normal((500, 2)) @ [[2, 1], [0, 1]] + [5, -3]
    seen = X[:, 0] < 6
    X[~seen, 1] = np.nan
    slope, intercept = np.polyfit(*X[seen].T, 1)
    mean, variance, residual = X[:, 0].mean(), X[:, 0].var(), np.var(X[seen, 1] - slope * X[seen, 0])
    model = fcj.GaussianMixture(missing="ignore", reg_covar=0, tol=0, max_iter=300).fit(X)
    assert_allclose(model.means_[0], [mean, intercept + slope * mean])
    assert_allclose(
        model.covariances_[0], [[variance, slope * variance], [slope * variance, residual + slope**2 * variance]]
    )
    assert_allclose(model.impute(X)[~seen, 1], intercept + slope * X[~seen, 0])
    assert_allclose(model.condition({0: 7.0}).covariances_, [[[residual]]])


@each_type
def test_a_condition_is_the_joint_density_over_the_marginal(kind, rng):
    frame = pd.DataFrame(blobs(rng, 400, 4, separation=1), columns=list("abcd"))
    model = fcj.GaussianMixture(3, covariance_type=kind, missing="ignore", random_state=0).fit(frame)
    rows, known = frame.assign(b=0.5, d=-1.0), frame[:1].assign(a=np.nan, b=0.5, c=np.nan, d=-1.0)
    for given in ([{"d": -1, "b": 0.5}], [known.to_numpy()[0]], [[1, 3], [0.5, -1]], [known.iloc[0]]):
        found = reloaded(model.condition(*given))
        assert_allclose(found.score_samples(rows[["a", "c"]]), model.score_samples(rows) - model.score_samples(known))
        assert_allclose(found.weights_ @ found.means_, model.impute(known)[0, [0, 2]])
    assert found.sample(5)[0].shape == (5, 2)
    with pytest.raises(ValueError, match="not exactly one column 'e'"):
        model.condition({"e": 1})
    with pytest.raises(ValueError, match="Every column is given"):
        model.condition([1, 2, 3, 4])


@each_type
@pytest.mark.parametrize("source", [np.asarray, lambda X: da.from_array(X, (500, 9))])
def test_default_fits_recover_the_components(kind, source, rng):
    centers = 8 * np.eye(3).repeat(2, axis=1)
    X = with_gaps(rng, groups(rng, centers, 1, 700)[0], 0.35)
    model = fcj.GaussianMixture(3, covariance_type=kind, missing="ignore", random_state=0).fit(source(X))
    assert_allclose(model.means_[np.argsort(model.means_.argmax(axis=1))], centers, atol=0.25)
    assert_allclose(model._deviations(), 1, atol=0.15)
    assert_array_equal(model.predict(np.full((1, 6), np.nan)), [model.weights_.argmax()])
    assert not np.isnan(np.asarray(model.impute(source(X)))).any()


def test_threads_and_the_option_change_no_bit(rng):
    whole = blobs(rng, 9000, 5)
    X = with_gaps(rng, whole)
    assert_same_fit(*(fcj.GaussianMixture(4, missing="ignore", random_state=0, n_threads=n).fit(X) for n in (1, 3)))
    assert_same_fit(*(fcj.GaussianMixture(4, missing=name, random_state=0).fit(whole) for name in ("error", "ignore")))


def test_batches_and_selection_take_gaps(rng):
    X = with_gaps(rng, rng.permutation(groups(rng, 8 * np.eye(3), 1, 500)[0]))
    model = fcj.GaussianMixture(3, missing="ignore", random_state=0)
    assert fcj.select_k(model, X, range(1, 6)).best_k == 3
    for batch in (X[:300], *np.array_split(X[300:], 200), X[:2] * np.nan):
        model.partial_fit(batch)
    assert_allclose(np.sort(model.means_, axis=0), [[0] * 3, [0] * 3, [8] * 3], atol=0.4)
