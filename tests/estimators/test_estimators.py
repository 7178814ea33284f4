"""What the estimators promise beyond their arithmetic."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from support import COVARIANCE_TYPES, METRICS, assert_same_fit, assert_same_partition, blobs, groups, run_python

import fastcluster_jit as fcj

ESTIMATORS = [
    *(fcj.KMeans(18, metric=metric, random_state=0) for metric in METRICS),
    *(fcj.GaussianMixture(4, covariance_type=kind, random_state=0) for kind in COVARIANCE_TYPES),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)


@each_estimator
@pytest.mark.parametrize("n_init", [1, 3])
def test_stepping_to_the_end_is_fit(estimator, n_init, rng, either_layout):
    X = blobs(rng, 1000, 3, separation=1)
    stepped = clone(estimator).set_params(n_init=n_init)
    steps = list(stepped.iterate(X))
    assert_same_fit(stepped, clone(stepped).fit(X))
    sign = 1 if isinstance(estimator, fcj.KMeans) else -1
    runs = [[step for step in steps if step.start == start] for start in range(n_init)]
    for run in runs:
        assert [step.iteration for step in run] == list(range(1, len(run) + 1))
        assert [step.converged for step in run] == [False] * (len(run) - 1) + [True]
        assert (np.diff([sign * step.objective for step in run]) <= 1e-9).all()
    best = stepped.inertia_ if sign == 1 else -stepped.lower_bound_
    assert best == min(sign * run[-1].objective for run in runs)


@each_estimator
def test_leaving_the_loop_early_leaves_a_fitted_model(estimator, rng):
    X = blobs(rng, 1000, 3, separation=1)
    model = clone(estimator).set_params(tol=0)
    for step in model.iterate(X):
        if step.iteration == 2:
            break
    assert (model.n_iter_, model.converged_) == (2, False)
    if isinstance(model, fcj.KMeans):
        assert_array_equal(model.predict(X), step.labels)
        assert model.score(X) == pytest.approx(-step.objective)
    else:
        assert_same_fit(model, clone(model).set_params(max_iter=2).fit(X))
        assert_array_equal(model.means_, step.means)


@each_estimator
@pytest.mark.parametrize("shape", [(40_000, 3), (6000, 40)])
def test_same_bits_on_any_thread_count(estimator, shape, rng):
    X, weights = blobs(rng, *shape, separation=1, dtype=np.float32), rng.uniform(1, 2, shape[0])
    first, *others = (
        clone(estimator).set_params(n_threads=n_threads, max_iter=8, tol=0).fit(X, sample_weight=weights)
        for n_threads in (1, 2, 7)
    )
    for other in others:
        assert_same_fit(first, other)


@each_estimator
@pytest.mark.parametrize("make_state", [int, np.random.default_rng, np.random.RandomState])
def test_random_states_repeat(estimator, make_state, rng):
    X = rng.random((500, 2))
    first, same, other = (clone(estimator).set_params(random_state=make_state(seed)).fit(X) for seed in (1, 1, 2))
    assert_same_fit(first, same)
    assert not np.array_equal(first.predict(X), other.predict(X))


@each_estimator
def test_inputs_are_unchanged_and_models_pickle(estimator, rng):
    X, weights = blobs(rng, 300, 3), rng.random(300)
    start = X[:18].copy()
    originals = [array.copy() for array in (X, weights, start)]
    model = clone(estimator).set_params(
        **{"init": start} if "init" in estimator.get_params() else {"means_init": start[:4]}
    )
    labels = model.fit_predict(X, sample_weight=weights)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels)
    for array, original in zip((X, weights, start), originals, strict=True):
        assert_array_equal(array, original)


@each_estimator
def test_max_iter_warns_only_with_a_positive_tol(estimator, rng):
    X = blobs(rng, 1000, 3, separation=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not clone(estimator).set_params(max_iter=1).fit(X).converged_
    assert clone(estimator).set_params(max_iter=1, tol=0).fit(X).n_iter_ == 1


@each_estimator
def test_a_failed_fit_changes_nothing(estimator, rng):
    X, model = blobs(rng, 300, 3), clone(estimator)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((30, 2), np.nan))
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(ValueError, match="n_samples=1"):
        model.fit(X).fit([[1.0]])
    assert_same_fit(model, clone(estimator).fit(X))


@each_estimator
def test_silent_unless_verbose(estimator, rng, capsys):
    X = blobs(rng, 300, 3)
    clone(estimator).fit(X)
    assert capsys.readouterr() == ("", "")
    clone(estimator).set_params(verbose=1).fit(X)
    assert "converged" in "".join(capsys.readouterr())


def test_an_empty_cluster_goes_to_the_costliest_row():
    model = fcj.KMeans(3, init=[[0], [10], [1000]], max_iter=1, tol=0).fit([[0], [1], [10], [11], [17]])
    assert model.cluster_centers_[2] == 17


def test_ties_go_to_the_lowest_index():
    assert_array_equal(fcj.assign([[0, 0]], [[9, 9], [1, 0], [0, 1], [1, 0]])[0], [1])


def test_random_init_takes_distinct_rows():
    X = np.arange(6.0).repeat([500, 1, 1, 1, 1, 1])[:, None]
    assert fcj.KMeans(6, init="random", n_init=1, max_iter=1, random_state=0).fit(X).inertia_ == 0


def test_a_callable_init_is_called_for_each_start(rng):
    X, calls = blobs(rng, 100, 2), []

    def first_rows(X, n_clusters, random_state):
        calls.append(random_state.randint(10**9))
        return X[:n_clusters]

    # An array as init turns the search off, which would round the sums in another order.
    assert_same_fit(fcj.KMeans(3, init=first_rows, refine=None).fit(X), fcj.KMeans(3, init=X[:3]).fit(X))
    assert len(set(calls)) == 10


def test_a_rule_that_need_not_descend_stops_when_it_cycles(monkeypatch):
    # Real cycles of Manhattan assignment with mean centres are too rare to find, so force one.
    def swap_centers(sums, centers, clusters):
        centers[:] = centers[::-1].copy()
        sums.move_centers(clusters, centers)
        return np.ones(len(clusters))

    monkeypatch.setattr("fastcluster_jit._kmeans.settings.means", swap_centers)
    model = fcj.KMeans(2, metric="manhattan", center="mean", init=[[0], [9]], tol=0, max_iter=10**9)
    with pytest.warns(ConvergenceWarning, match="repeat"):
        model.fit([[0], [1], [8], [9]])
    assert (model.n_iter_, model.converged_) == (3, False)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random"])
def test_mixture_starts_find_clear_groups(covariance_type, init_params, rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [0, 20]], 1)
    model = fcj.GaussianMixture(3, covariance_type=covariance_type, init_params=init_params, n_init=4, random_state=0)
    assert_same_partition(model.fit_predict(X), truth)


def test_given_means_keep_their_order(rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [0, 20]], 1)
    assert_array_equal(fcj.GaussianMixture(3, means_init=[[1, 1], [18, 1], [1, 18]]).fit_predict(X), truth)


def test_warm_start_goes_on(rng):
    X = blobs(rng, 500, 2, separation=1)
    model = fcj.GaussianMixture(3, max_iter=3, tol=0, random_state=0, warm_start=True).fit(X).fit(X)
    assert_allclose(model.means_, fcj.GaussianMixture(3, max_iter=6, tol=0, random_state=0).fit(X).means_)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_samples_refit_to_their_model(covariance_type, rng):
    X = groups(rng, [[0, 0], [30, 0]], 1)[0][100:] @ [[1, 0.8], [0, 0.5]]
    model = fcj.GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(X)
    rows, components = model.sample(150_000)
    assert_array_equal(model.set_params(n_threads=1).sample(150_000)[0], rows)
    refit = clone(model).set_params(means_init=model.means_).fit(rows)
    assert_array_equal(refit.predict(rows), components)
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(refit, name), getattr(model, name), atol=0.04)


def test_guess_k():
    assert [fcj.guess_k(n) for n in (0, 1, 7, 8, 150, 2 * 10**30 - 1)] == [1, 1, 1, 2, 8, 10**15 - 1]


def test_the_functions_never_import_scikit_learn():
    code = """
        import sys
        import fastcluster_jit as fcj
        assert "numba" not in sys.modules
        X = [[0.0, 1.0], [2.0, 3.0]]
        fcj.assign(X, X), fcj.kmeans_plusplus(X, 2), fcj.guess_k(9), fcj.reference.assign(X, X)
        fcj.responsibilities(X, [1], X[:1], [1], covariance_type="spherical")
        print("sklearn" in sys.modules)
    """
    assert run_python(code) == "False"
