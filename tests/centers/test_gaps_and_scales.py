"""k-means over the observed values, and in scaled units."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    CENTER_ESTIMATORS,
    DTYPES,
    METRICS,
    assert_same_fit,
    assert_same_partition,
    blobs,
    groups,
    in_chunks,
    reloaded,
    with_gaps,
)

import fastcluster_jit as fcj
from fastcluster_jit import reference

each_class = pytest.mark.parametrize("cls", CENTER_ESTIMATORS)
SOURCES = {"array": np.asarray, "stream": in_chunks, "dask": lambda X: da.from_array(X, (len(X) // 3, 99))}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("n_rows", "n_columns", "k"), [(60, 1, 2), (300, 3, 4), (2500, 19, 30)])
def test_steps_with_gaps_are_the_oracle_s(n_rows, n_columns, k, metric, source, rng):
    whole, weights = blobs(rng, n_rows, n_columns), rng.integers(4, size=n_rows) + 0.5 * (np.arange(n_rows) < k)
    X, options = with_gaps(rng, whole, 0.3), {"metric": metric, "max_iter": 4}
    expected = reference.kmeans(X, whole[:k], sample_weight=weights, **options)
    model = fcj.KMeans(k, init=whole[:k], tol=0, missing="ignore", **options)
    model.fit(SOURCES[source](X), sample_weight=weights)
    assert_allclose(model.cluster_centers_, expected.centers, atol=1e-9)
    assert model.inertia_ == pytest.approx(expected.inertia)
    assert_array_equal(model.predict(SOURCES[source](X)), expected.labels)
    assert_allclose(model.transform(X), reference.distances(X, expected.centers, metric), atol=1e-8)
    assert model.score(SOURCES[source](X), sample_weight=weights) == pytest.approx(-expected.inertia)


@each_class
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [100, 9000])
def test_default_fits_find_groups_through_gaps_and_units(cls, dtype, size, rng):
    whole, truth = groups(rng, 12 * np.eye(4).repeat(3, axis=1), 1, size)
    units = 10.0 ** np.arange(-5, 7)
    X = with_gaps(rng, (whole * units + 3 * units).astype(dtype), 0.05)
    model = cls(4, scale="standard", missing="ignore", random_state=0).fit(X)
    assert np.mean(model.labels_ == model.labels_[::size].repeat(size)) > 0.995
    assert_allclose(np.sort(model.cluster_centers_ / units - 3, axis=0)[-1], 12, atol=0.4)
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(reloaded(model).predict(X), model.labels_)
    filled = model.impute(X)
    assert_array_equal(filled, np.where(np.isnan(X), model.cluster_centers_[model.labels_], X))
    assert len(set(model.labels_[::size])) == len(set(truth))


@each_class
def test_complete_rows_give_the_same_bits_whatever_missing_says(cls, rng):
    X = blobs(rng, 500, 3)
    assert_same_fit(*(cls(4, missing=missing, random_state=0).fit(X) for missing in ("error", "ignore")))


def test_a_blank_row_moves_nothing_and_gets_label_0(rng):
    X = with_gaps(rng, blobs(rng, 200, 3))
    start = np.nan_to_num(X[:3])
    fits = [fcj.KMeans(3, init=start, missing="ignore").fit(rows) for rows in (X, np.r_[X, np.full((50, 3), np.nan)])]
    assert_allclose(fits[0].cluster_centers_, fits[1].cluster_centers_)
    assert not fits[1].labels_[200:].any()
    assert_array_equal(fits[1].cluster_sizes_, np.bincount(fits[1].labels_))


@pytest.mark.parametrize("cls", [*CENTER_ESTIMATORS, fcj.GaussianMixture])
def test_errors_name_the_option_and_the_column(cls, rng):
    frame = pd.DataFrame(blobs(rng, 50, 2), columns=["age", "pay"])
    frame.loc[7, "pay"] = np.nan
    with pytest.raises(ValueError, match=r"row 7, column 'pay'.*missing=\"ignore\""):
        cls(2).fit(frame)
    with pytest.raises(ValueError, match="column 'pay' of X has no observed value"):
        cls(2, missing="ignore").fit(frame.assign(pay=np.nan))
    frame.loc[9, "age"] = np.inf
    with pytest.raises(ValueError, match="infinity at row 9, column 'age'"):
        cls(2, missing="ignore").fit(frame)
    with pytest.raises(ValueError, match="missing must be one of"):
        cls(2, missing="drop").fit(np.eye(3))


def test_nulls_of_frames_and_files_are_gaps(rng, tmp_path):
    X = with_gaps(rng, blobs(rng, 300, 3).round())
    frame, start = pd.DataFrame(X, columns=list("abc")).astype("Int64"), np.nan_to_num(X[:3]) + 0.1
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_csv(tmp_path / "empty.csv", index=False)
    frame.to_csv(tmp_path / "marked.csv", index=False, na_rep=" NA")
    expected = reference.kmeans(X, start)
    for rows in (frame, pl.from_pandas(frame), *map(fcj.scan, tmp_path.iterdir())):
        model = fcj.KMeans(3, init=start, tol=0, missing="ignore").fit(rows)
        assert_allclose(model.cluster_centers_, expected.centers)
        assert_array_equal(model.predict(rows), expected.labels)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("scale", ["standard", "robust"])
@pytest.mark.parametrize("metric", METRICS)
def test_a_scaled_fit_is_the_fit_of_scaled_rows(metric, scale, source, rng):
    X = np.c_[blobs(rng, 401, 3) * [1e-4, 1, 1e5] + [0, 1e7, 0], np.full(401, 7.0)]
    lower, offsets, upper = np.quantile(X, [0.25, 0.5, 0.75], axis=0)
    offsets, scales = (X.mean(axis=0), X.std(axis=0)) if scale == "standard" else (offsets, upper - lower)
    scales[3] = 1
    expected = reference.kmeans((X - offsets) / scales, (X[:5] - offsets) / scales, metric=metric)
    model = reloaded(fcj.KMeans(5, metric=metric, init=X[:5], tol=0, scale=scale).fit(SOURCES[source](X)))
    assert_allclose((model.cluster_centers_ - offsets) / scales, expected.centers, atol=1e-7)
    assert_array_equal(model.predict(X), expected.labels)
    assert model.inertia_ == pytest.approx(expected.inertia) == -model.score(X)


def test_weights_count_in_the_scales(rng):
    X, weights = blobs(rng, 90, 2), rng.integers(4, size=90)
    model = fcj.KMeans(2, scale="standard").fit(X, sample_weight=weights)
    assert_allclose(model.column_scales_, X.repeat(weights, axis=0).std(axis=0))
    assert not hasattr(model.set_params(scale=None).fit(X), "column_scales_")


def test_scaling_makes_no_copy_of_a_large_input(rng):
    X = blobs(rng, 100_000, 64, dtype=np.float32)
    model = fcj.KMeans(4, scale="standard", random_state=0).fit(X)
    tracemalloc.start()
    model.fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_batches_with_gaps_average_each_column_over_its_own_values(rng):
    X = with_gaps(rng, blobs(rng, 900, 3, n_blobs=1), 0.5)
    model = fcj.MiniBatchKMeans(1, init=np.zeros((1, 3)), missing="ignore")
    for batch in np.array_split(X, 30):
        model = reloaded(model.partial_fit(batch))
    assert_allclose(model.cluster_centers_[0], np.nanmean(X, axis=0))


def test_batches_keep_their_first_scales(rng):
    X, truth = groups(rng, [[0, 0], [0, 9], [0, 18]], 1)
    X, model = X * [1e4, 1], fcj.MiniBatchKMeans(3, scale="robust", random_state=0)
    X[:, 0] += truth * 9e4
    for batch in np.array_split(rng.permutation(X), 60):
        model.partial_fit(batch)
    assert_same_partition(model.predict(X), truth)


def test_what_cannot_have_gaps_or_scales_is_refused(rng):
    X = with_gaps(rng, blobs(rng, 40, 2))
    for metric in ("cosine", "geographic", lambda a, b: abs(a - b).sum()):
        with pytest.raises(ValueError, match="needs every column"):
            fcj.KMeans(2, metric=metric, missing="ignore").fit(X)
    for options in ({"scale": "standard"}, {"missing": "ignore"}):
        with pytest.raises(ValueError, match="needs dense rows"):
            fcj.KMeans(2, **options).fit(scipy.sparse.csr_array(X))


def test_whole_weights_count_as_repeats_in_the_quartiles(rng):
    X, weights = blobs(rng, 90, 2), rng.integers(4, size=90)
    model = fcj.KMeans(2, scale="robust").fit(X, sample_weight=weights)
    lower, median, upper = np.quantile(X.repeat(weights, axis=0), [0.25, 0.5, 0.75], axis=0)
    assert_allclose([model.column_offsets_, model.column_scales_], [median, upper - lower])
