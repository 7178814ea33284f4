"""A user's function as the metric."""

import pickle

import dask.array as da
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from strategies import awkward_rows, forced, is_a
from support import DTYPES, blobs, groups, in_chunks, reloaded

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._distances.functions import _expression, norm_of_function

IMPORTANCE = np.array([1.0, 2, 3, 4, 5])


def largest_gap(a, b):
    return np.abs(a - b).max()


def with_branches(a, b):
    total = 0.0
    for column in range(len(a)):
        total += 2 * (a[column] - b[column]) if a[column] > b[column] else b[column] - a[column]
    return total


def one_sided(gap, price=2):
    return price * gap if gap > 0 else -gap


def with_a_helper_and_a_default(a, b, start=0.5):
    for column in range(len(a)):
        start += one_sided(a[column] - b[column])
    return start


EXPRESSIONS = [
    largest_gap,
    lambda a, b: np.sqrt(np.sum(IMPORTANCE * (a - b) ** 2)),
    lambda a, b: np.linalg.norm(a - b, 3),
    lambda a, b: 1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b)),
    lambda a, b: np.mean(np.abs(a - b) / (np.abs(a) + np.abs(b))),
    lambda a, b: abs(a[0] - b[0]) + np.minimum(np.abs(a[1:] - b[1:]), 2).sum() + (a[::2] != b[::2]).sum(),
    lambda a, b: np.where(a > b, np.log(1 + np.abs(a - b)), np.exp(-np.abs(a))).sum(),
    lambda a, b: np.abs((a - a.mean()) - (b - b.mean())).sum(),
    numba.njit(largest_gap),
]
PROGRAMS = [
    with_branches,
    with_a_helper_and_a_default,
    numba.njit(with_branches),
    lambda a, b: np.sort(np.abs(a - b))[-2],
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", EXPRESSIONS + PROGRAMS)
def test_distances_are_those_of_python(function, dtype, rng):
    X, plain = blobs(rng, 71, 5, dtype=dtype), getattr(function, "py_func", function)
    assert (_expression(plain, 5) is not None) == (function in EXPRESSIONS)
    labels, distances = fcj.assign(X, X[:7], metric=function, n_nearest=7)
    assert_allclose(distances, np.take_along_axis(reference.costs(X, X[:7], plain), labels, 1), rtol=1e-4, atol=1e-6)
    assert_allclose(fcj.assign(X, X[:7], metric=function)[1], distances[:, 0])


@pytest.mark.parametrize("source", [np.asarray, in_chunks, da.from_array])
@pytest.mark.parametrize("center", ["mean", "median"])
@pytest.mark.parametrize("function", [largest_gap, with_branches])
def test_steps_are_the_oracle_s(function, center, source, rng):
    X, weights, options = blobs(rng, 150, 5), rng.random(150), {"metric": function, "center": center, "max_iter": 3}
    expected = reference.kmeans(X, X[:4], sample_weight=weights, **options)
    model = fcj.KMeans(4, init=X[:4], tol=0, **options).fit(source(X), sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.centers)
    assert model.inertia_ == pytest.approx(expected.inertia)
    assert_array_equal(model.predict(source(X.astype(np.float32))), expected.labels)


def test_seeding_silhouettes_selection_and_large_fits(rng):
    X, truth = groups(rng, 30 * np.eye(3, 5), 1, 7000, np.float32)
    assert set(truth[fcj.kmeans_plusplus(X, 3, metric=largest_gap, random_state=0)[1]]) == {0, 1, 2}
    few, labels = X[::300], truth[::300]
    assert_allclose(
        fcj.silhouette_samples(few, labels, metric=largest_gap),
        reference.silhouette_samples(few, labels, metric=largest_gap),
        rtol=1e-5,
    )
    assert (
        fcj.select_k(fcj.KMeans(metric=largest_gap, scale="robust", random_state=0), X[:, :3], range(2, 5)).best_k == 3
    )


def test_a_cycle_ends_the_fit():
    def likes_far_centres(a, b):
        return np.exp(-np.abs(a - b).sum())

    with pytest.warns(Warning, match="began to repeat"):
        model = fcj.KMeans(2, metric=likes_far_centres, init=[[0], [5]]).fit([[0.0], [1], [4], [5]])
    assert model.n_iter_ < 10


def test_a_cycle_through_empty_clusters_ends_the_fit(rng):
    with pytest.warns(Warning, match="began to repeat"):
        fcj.KMeans(5, metric=lambda a, b: (a != b).sum(), random_state=0).fit(blobs(rng, 600, 4) > 0)


def raises(a, b):
    if a[0] > 3:
        raise ZeroDivisionError("no such luck")
    return 1.0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: (a - b).sum(), "returned -"),
        (lambda a, b: np.sqrt(a - b).sum(), "returned NaN"),
        (lambda a, b: abs(a - b).sum() + 1e305, "room for sums"),
        (raises, "raised ZeroDivisionError: no such luck"),
        (lambda a, b: a[9] + b[0] if a[0] > b[0] else 0.0, "raised IndexError"),
        (lambda a, b: len(pickle.dumps(a)) if a[0] else 0, "Numba cannot compile"),
        (lambda a, b: a - b, "Numba cannot compile"),
        (lambda a: 1.0, "Numba cannot compile"),
    ],
)
def test_a_faulty_function_is_named(function, message, rng):
    X = blobs(rng, 100, 5) + 3
    for call in (
        fcj.KMeans(3, metric=function).fit,
        fcj.KMedoids(3, metric=function).fit,
        lambda X: fcj.assign(X, X[:3], metric=function),
    ):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize(
    "body",
    [
        "abs(a - b).sum() * unit[0]",
        "(a - b).sum() * scale() if a[0] < 9 else 0.0",
        "(a - b).sum() * unit[0] if a[0] < 9 else 0.0",
    ],
)
def test_edits_never_meet_stale_code(body):
    scope, X, centers = {"unit": np.ones(1)}, [[1.0, 2]], [[0.0, 0]]
    exec(f"def scale(): return unit[0]\ndef gap(a, b): return {body}", scope)
    assert fcj.assign(X, centers, metric=scope["gap"])[1] == 3
    scope["unit"][0] = 2
    assert fcj.assign(X, centers, metric=scope["gap"])[1] == 6
    exec(f"def gap(a, b): return 1 + {body}", scope)
    assert fcj.assign(X, centers, metric=scope["gap"])[1] == 7


@pytest.mark.parametrize("dtype", [*DTYPES, np.int16])
@pytest.mark.parametrize("center", ["mean", "median"])
@pytest.mark.parametrize("function", [largest_gap, with_branches])
def test_the_triangle_inequality_keeps_the_oracle_s_steps(function, center, dtype, rng, monkeypatch):
    monkeypatch.setattr(function, "triangle_inequality", True, raising=False)
    X = (1000 * blobs(rng, 333, 3, separation=1)).astype(dtype)
    options = {"metric": function, "center": center, "max_iter": 8}
    expected = reference.kmeans(X, X[:5], **options)
    with forced({}, is_a("AssignByHamerly")):
        model = fcj.KMeans(5, init=X[:5], tol=0, **options).fit(X)
    assert_array_equal(model.labels_, expected.labels)
    assert_allclose(model.inertia_, expected.inertia, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "offset", "outliers"])
@pytest.mark.parametrize("shape", [(15, 1, 1), (63, 2, 2), (65, 17, 3), (257, 9, 17), (1025, 33, 5)])
def test_pruned_labels_are_the_oracle_s_on_ragged_shapes(shape, kind, dtype, rng, monkeypatch):
    monkeypatch.setattr(largest_gap, "triangle_inequality", True, raising=False)
    n_rows, n_columns, n_clusters = shape
    X = awkward_rows(rng, kind, n_rows, n_columns, dtype)
    model = fcj.KMeans(n_clusters, metric=largest_gap, init=X[:n_clusters], tol=0, max_iter=5)
    with forced({}, is_a("AssignByHamerly")):
        for step in model.iterate(X):
            costs = reference.costs(X, step.centers, largest_gap)
            assert_allclose(costs[np.arange(n_rows), step.labels], costs.min(axis=1), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"scale": "robust"}, {"fixed_centers": np.zeros((2, 3))}, {"n_init": 2}])
@pytest.mark.parametrize("function", [largest_gap, numba.njit(with_branches)])
def test_the_triangle_inequality_changes_no_fit(function, options, rng, monkeypatch):
    X, weights = blobs(rng, 20_001, 3, separation=1).round(1), rng.integers(2, size=20_001)
    model = fcj.KMeans(6, metric=function, max_iter=20, random_state=0, **options)
    with pytest.raises(AssertionError, match="did not run"), forced({}, is_a("AssignByHamerly")):
        expected = model.fit(X, sample_weight=weights).labels_, model.cluster_centers_
    monkeypatch.setattr(function, "triangle_inequality", True, raising=False)
    assert_array_equal(model.fit(X, sample_weight=weights).labels_, expected[0])
    assert_array_equal(model.cluster_centers_, expected[1])


def test_an_address_is_made_anew_when_it_is_unpickled():
    norm = norm_of_function(largest_gap, 3, np.dtype("f4"))
    assert b"largest_gap" in pickle.dumps(norm)
    assert pickle.loads(pickle.dumps(norm)).culprits.dtype == np.float32


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.KMedoids])
def test_a_file_holds_no_code(cls, rng):
    X = blobs(rng, 100, 5)
    model = cls(3, metric=largest_gap, random_state=0).fit(X)
    assert_array_equal(reloaded(model, metric=largest_gap).predict(X), model.labels_)
    with pytest.raises(ValueError, match=r"'largest_gap'.*load\(path, metric="):
        reloaded(model)
    with pytest.raises(ValueError, match="takes no metric"):
        reloaded(cls(3).fit(X), metric=largest_gap)
