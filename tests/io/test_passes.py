"""Streams and Dask collections give the fit of the same rows in memory."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from support import COVARIANCE_TYPES, METRICS, assert_same_partition, blobs, groups, mixture_start

import fastcluster_jit as fcj


@pytest.fixture(autouse=True)
def never_whole(monkeypatch):
    """These tables stand for ones that are too large to be their own samples."""
    monkeypatch.setattr("fastcluster_jit._seeding.pass_samples._WHOLE_UP_TO", 0)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("fastcluster_jit._io.blocks.BLOCK_BYTES", 0)  # Blocks then have 2,048 rows.


def ragged(X):
    cuts = np.cumsum([0, 0, 1, 2, 700, 0, 2500, 1]).clip(max=len(X))
    return np.split(X, cuts)


def as_stream(X):
    return fcj.from_chunks(lambda: ragged(X))


def as_dask(X):
    return da.from_array(X, chunks=(tuple(map(len, ragged(X))), 2))


each_source = pytest.mark.parametrize("source", [as_stream, as_dask])


def assert_same_fit(found, expected, precision=1e-10):
    for name in (name for name in vars(expected) if name.endswith("_") and name != "labels_"):
        scale = np.abs(np.asarray(getattr(expected, name), float)).max()
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=precision * scale, err_msg=name)
        assert np.asarray(getattr(found, name)).dtype == np.asarray(getattr(expected, name)).dtype


def some_weights(rng, n_rows):
    weights = rng.integers(0, 4, n_rows) * 1.0
    weights[2048:4200] = 0  # A whole block has none.
    return weights


@each_source
@pytest.mark.parametrize(("metric", "center"), [*((metric, "auto") for metric in METRICS), ("manhattan", "mean")])
@pytest.mark.parametrize(("n_columns", "weighted", "tol"), [(3, False, 1e-4), (20, True, 0)])
def test_kmeans_is_exact(source, metric, center, n_columns, weighted, tol, rng):
    X = blobs(rng, 7000, n_columns, separation=2)
    X[[9, 5000]], weights = 0, some_weights(rng, 7000) if weighted else None
    start = X[[0, 1, 2, 3, 4, 0]]  # One cluster begins empty.
    model = fcj.KMeans(6, metric=metric, center=center, init=start, tol=tol, max_iter=100 if tol else 8)
    expected, found = clone(model).fit(X, sample_weight=weights), model.fit(source(X), sample_weight=weights)
    assert_same_fit(found, expected)
    assert_array_equal(found.predict(source(X)), expected.labels_)
    assert_allclose(found.transform(source(X)), expected.transform(X), atol=1e-9)
    assert found.score(source(X), sample_weight=weights) == pytest.approx(-expected.inertia_)


@pytest.mark.parametrize("kind", ["ties", "heavy tails", "outlier", "tiny", "float32", "bytes"])
@pytest.mark.parametrize("metric", METRICS[:2])
def test_awkward_values_run_to_the_same_end(kind, metric, rng):
    X = blobs(rng, 5000, 2)
    X = {
        "ties": X.round(),
        "heavy tails": np.sign(X) * rng.lognormal(0, 15, X.shape),
        "outlier": np.vstack([X, [[1e18, 0]]]),
        "tiny": (X * 1e-25).astype(np.float32),
        "float32": X.astype(np.float32) + 1000,
        "bytes": (9 * X + 128).clip(0, 255).astype(np.uint8),
    }[kind]
    model = fcj.KMeans(4, metric=metric, init=X[:4], tol=0)
    assert_same_fit(model.fit(as_stream(X)), clone(model).fit(X), 1e-6 if X.dtype == np.float32 else 1e-10)
    assert model.converged_


@each_source
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize(("weighted", "whole_start"), [(False, True), (True, False)])
def test_mixtures_are_exact(source, covariance_type, weighted, whole_start, rng):
    X = np.c_[blobs(rng, 7000, 3, separation=2), np.arange(7000) == 6000]
    weights, means, _, precisions = mixture_start(rng, X, 3, covariance_type)
    start = {"means_init": means} | ({"weights_init": weights, "precisions_init": precisions} if whole_start else {})
    model = fcj.GaussianMixture(3, covariance_type=covariance_type, max_iter=6, tol=0, **start)
    row_weights = some_weights(rng, 7000) if weighted else None
    expected, found = clone(model).fit(X, sample_weight=row_weights), model.fit(source(X), sample_weight=row_weights)
    assert_same_fit(found, expected, 1e-8)
    for method in ("predict", "predict_proba", "score_samples", "bic"):
        assert_allclose(getattr(found, method)(source(X)), getattr(expected, method)(X), rtol=1e-7, atol=1e-7)


@each_source
@pytest.mark.parametrize(
    "model",
    [
        *(fcj.KMeans(6, metric=metric, random_state=0) for metric in METRICS),
        fcj.MiniBatchKMeans(6, random_state=0),
        fcj.GaussianMixture(6, random_state=0),
    ],
    ids=str,
)
def test_a_default_fit_finds_groups_that_are_sorted_in_the_data(source, model, rng):
    X, truth = groups(rng, [[90, 0], [0, 90], [-90, 0], [0, -90], [70, 70]], 1, 16_000)
    X, truth = np.vstack([X, rng.normal([-3e3, -3e3], 1, (40, 2))]), np.r_[truth, [5] * 40]
    assert_same_partition(np.asarray(clone(model).fit_predict(source(X))), truth)


def test_seeding_takes_few_passes(rng):
    X, calls = blobs(rng, 9000, 2), []
    fcj.KMeans(200, max_iter=1, tol=0, random_state=0).fit(fcj.from_chunks(lambda: calls.append(1) or [X]))
    assert len(calls) <= 6


def test_the_chunks_and_threads_do_not_change_the_bits(rng):
    X = blobs(rng, 9000, 3)
    first = fcj.KMeans(5, random_state=0, n_threads=1).fit(as_stream(X))
    assert_same_fit(
        fcj.KMeans(5, random_state=0, n_threads=3).fit(fcj.from_chunks(lambda: np.array_split(X, 400))), first, 0
    )


def test_a_factory_may_reuse_its_buffer(rng):
    X, buffer = blobs(rng, 9000, 2), np.empty((300, 2))

    def refill():
        for chunk in np.split(X, 30):
            buffer[:] = chunk
            yield buffer

    assert_same_fit(fcj.KMeans(3, init=X[:3]).fit(fcj.from_chunks(refill)), fcj.KMeans(3, init=X[:3]).fit(X))


def test_memory_does_not_grow_with_the_rows():
    def peak(n_chunks):
        stream = fcj.from_chunks(lambda: (np.random.default_rng(at).random((4096, 4)) for at in range(n_chunks)))
        tracemalloc.start()
        model = fcj.KMeans(3, init=np.eye(3, 4), max_iter=1, tol=0, n_threads=1).fit(stream)
        assert sum(map(len, model.predict_chunks(stream))) == 4096 * n_chunks
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    peak(1)
    assert peak(100) - peak(10) < 90 * 4096


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        assert fcj.KMeans(3).fit(as_stream(np.tile([[0.1], [0.7]], (3000, 1)))).inertia_ == 0


def faulty_streams():
    X, rng = np.arange(12_000.0).reshape(-1, 2), np.random.default_rng(0)
    once, calls = iter([X]), []
    return [
        (lambda: once, "one-shot"),
        (lambda generator=(chunk for chunk in [X]): (chunk for chunk in generator), "one-shot|stream is empty"),
        (lambda: [X, X[:, :1]], "chunk 1 has 1 columns, but the first has 2"),
        (lambda: [rng.random((50, 2))], "changed between passes"),
        (lambda: calls.append(1) or [X] * len(calls), "changed between passes.* 12,000 rows"),
        (lambda: [X, np.where(X == 11_999, np.nan, X)], "NaN at row 11999, column 1"),
        (lambda: [np.empty((0, 2))], "no rows"),
        (lambda: [X[:1]], "n_samples=1"),
        (lambda: [X[0]], "chunk 0 must be 2-D"),
        (lambda: [pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(X, columns=["b", "a"])], "chunk 1 has the columns"),
    ]


@pytest.mark.parametrize("fault", range(len(faulty_streams())))
def test_a_faulty_stream_is_refused(fault):
    factory, message = faulty_streams()[fault]
    model = fcj.KMeans(2)
    with pytest.raises(ValueError, match=message):
        model.fit(fcj.from_chunks(factory))
    assert not hasattr(model, "n_features_in_")


@each_source
def test_bad_weights_and_rows_are_refused(source, rng):
    X, model = blobs(rng, 5000, 2), fcj.KMeans(2)
    for weights, message in [
        (np.ones(4000), r"shape of \(5000,\)"),
        (np.zeros(5000), "all zero"),
        (-np.ones(5000), "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(source(X), sample_weight=weights)
    model.fit(X)
    X[4500, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 4500, column 1"):
        np.asarray(model.predict(source(X)))


def test_an_iterator_is_not_a_factory():
    with pytest.raises(ValueError, match="one-shot"):
        fcj.from_chunks(iter([np.eye(2)]))


def test_a_dask_frame_keeps_its_names_and_results_are_lazy(rng):
    frame = pd.DataFrame(blobs(rng, 3000, 2), columns=["a", "b"]).assign(w=rng.integers(1, 4, 3000))
    lazy = dd.from_pandas(frame, npartitions=11)
    lazy, frame = lazy[lazy.a > -2], frame[frame.a > -2]
    model = fcj.KMeans(3, init=frame[["a", "b"]][:3])
    expected = clone(model).fit(frame[["a", "b"]].to_numpy(), sample_weight=frame.w)
    assert_same_fit(model.fit(lazy[["a", "b"]], sample_weight=lazy.w), expected)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert dask.is_dask_collection(model.predict(lazy[["a", "b"]]))
    with pytest.raises(ValueError, match="in that order"):
        model.predict(lazy[["b", "a"]])
    with pytest.raises(ValueError, match="column 'city' of X holds text"):
        model.fit(lazy.assign(city="Oslo"))


def test_a_cluster_gives_the_same_fit_even_if_a_worker_ends(rng):
    X = blobs(rng, 20_000, 4, separation=1)
    models = [
        fcj.KMeans(5, metric="manhattan", init=X[:5], max_iter=4, tol=0),
        fcj.GaussianMixture(3, means_init=X[:3], max_iter=4, tol=0),
    ]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        rows = da.from_array(X, chunks=(3000, 3)).persist()
        for model in models:
            calm = clone(model).fit(rows)
            assert_same_fit(calm, clone(model).fit(X), 1e-9)
            for step in model.iterate(rows):
                if step.iteration == 2:
                    client.wait_for_workers(2)
                    next(iter(cluster.workers.values())).process.process._process.kill()
            assert_same_fit(model, calm, 0)
            assert_array_equal(model.predict(rows).compute(), model.predict(X))
