import dask.array as da
import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import COVARIANCE_TYPES, assert_same_partition, blobs, groups

import fastcluster_jit as fcj

each_type = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
each_prior = pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
POSTERIOR = ["weights_", "means_", "covariances_", "weight_concentration_", "mean_precision_", "degrees_of_freedom_"]


def assert_same_posterior(found, expected):
    for name in [*POSTERIOR, "mean_prior_", "covariance_prior_", "lower_bound_"]:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-9, err_msg=name)


def begun(X, covariance_type, prior="dirichlet_process"):
    options = {"covariance_type": covariance_type, "weight_concentration_prior_type": prior, "reg_covar": 1e-6}
    return fcj.BayesianGaussianMixture(4, max_iter=3, tol=0, warm_start=True, random_state=0, **options).fit(X)


@each_type
@each_prior
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_steps_equal_scikit_learn_s(covariance_type, prior, rng):
    X = blobs(rng, 700, 3, separation=1.5)
    ours = begun(X, covariance_type, prior)
    theirs = sklearn.mixture.BayesianGaussianMixture()
    theirs.set_params(**{name: getattr(ours, name) for name in theirs.get_params()})
    vars(theirs).update({name: value for name, value in vars(ours).items() if name.endswith("_")})
    assert_same_posterior(ours.fit(X), theirs.fit(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X))


@each_type
def test_weights_streams_and_dask_equal_the_rows_in_memory(covariance_type, rng):
    X, repeats = blobs(rng, 700, 3, separation=1.5), rng.integers(0, 4, 700)
    every_row = X.repeat(repeats, axis=0)
    expected = begun(X, covariance_type).fit(every_row)
    assert_same_posterior(begun(X, covariance_type).fit(X, sample_weight=repeats), expected)
    for rows in (fcj.from_chunks(lambda: np.array_split(every_row, 3)), da.from_array(every_row, (300, 3))):
        assert_same_posterior(begun(X, covariance_type).fit(rows), expected)


@each_prior
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_components_that_are_not_needed_are_emptied(prior, dtype, rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [0, 20]], 1, size=500, dtype=dtype)
    model = fcj.BayesianGaussianMixture(8, weight_concentration_prior_type=prior, max_iter=500, random_state=0)
    for fitted in (model.fit(X), clone(model).fit(fcj.from_chunks(lambda: [X]))):
        assert_same_partition(fitted.predict(X), truth)
        assert np.count_nonzero(fitted.weights_ > 0.01) == 3
    assert np.diff(model.lower_bounds_).min() > -0.01
