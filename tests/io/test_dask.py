"""What Dask does not promise of its collections: their order, their columns, and that they stay the same."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import METRICS, blobs, with_gaps

import fastcluster_jit as fcj

X = blobs(np.random.default_rng(0), 800, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(w=np.arange(800) % 5, key=np.arange(800) * 7 % 800)
MODEL = fcj.KMeans(3, random_state=0).fit(FRAME[["a", "b"]])


@pytest.mark.parametrize("mix", [lambda f: f.shuffle("key"), lambda f: f.merge(f[["key"]], on="key")])
def test_rows_without_a_fixed_order(mix):
    frame = mix(dd.from_pandas(FRAME, npartitions=6))
    assert_allclose(fcj.KMeans(1).fit(frame[["a", "b"]]).cluster_centers_[0], X.mean(axis=0))
    for call in (MODEL.predict, lambda rows: fcj.KMeans(1).fit(rows, sample_weight=frame.w)):
        with pytest.raises(ValueError, match="persist"):
            call(frame[["a", "b"]])
    frame = frame.persist()
    center = fcj.KMeans(1).fit(frame[["a", "b"]], sample_weight=frame.w).cluster_centers_[0]
    assert_allclose(center, np.average(X, axis=0, weights=FRAME.w))
    assert_array_equal(MODEL.predict(frame[["a", "b"]]).compute(), MODEL.predict(frame[["a", "b"]].compute()))


def test_partitions_are_matched_by_name(tmp_path):
    FRAME[["a", "b"]][:400].to_csv(tmp_path / "0.csv", index=False)
    FRAME[["b", "a"]][400:].to_csv(tmp_path / "1.csv", index=False)
    assert_array_equal(MODEL.predict(dd.read_csv(tmp_path / "*.csv")).compute(), MODEL.labels_)


def test_a_partition_of_another_width():
    rows = da.concatenate([da.from_array(X), da.from_array(X).map_blocks(np.tile, (1, 20), dtype=float)])
    model = fcj.KMeans(2).fit(X)
    for call in (model.fit, model.score, lambda rows: model.predict(rows).compute()):
        with pytest.raises(ValueError, match="partition 1 of X has 40 columns, but X has 2"):
            call(rows)


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_are_drawn_again_for_each_pass(metric):
    rows = da.zeros((900, 2), chunks=(300, 2)).map_blocks(lambda chunk: np.random.default_rng().random(chunk.shape))
    with pytest.raises(ValueError, match="The data changed between passes"):
        fcj.KMeans(3, metric=metric).fit(rows)


def test_labels_become_a_column_of_small_files(tmp_path):
    wide = FRAME.assign(**{f"other{at}": X[:, 0] + at for at in range(12)})
    for number in range(8):
        wide[100 * number : 100 * number + 100].to_parquet(tmp_path / f"{number}.parquet")
    frame = dd.read_parquet(tmp_path)
    frame["label"] = MODEL.predict(frame[["a", "b"]])
    assert_array_equal(frame.compute()["label"], MODEL.labels_)


def test_empty_partitions_vectors_and_nan():
    frame = dd.from_pandas(FRAME.assign(n=range(800)), npartitions=8)
    frame = frame[frame.n >= 250]
    frame["label"] = MODEL.predict(frame[["a", "b"]])
    assert_array_equal(frame.compute()["label"], MODEL.labels_[250:])
    vectors = dd.from_pandas(pl.DataFrame({"v": X}).to_pandas(use_pyarrow_extension_array=True), npartitions=3)
    assert_allclose(fcj.KMeans(1).fit(vectors).cluster_centers_[0], X.mean(axis=0))
    with pytest.raises(ValueError, match="NaN at row 500, column 'b'"):
        fcj.KMeans(1).fit(dd.from_pandas(FRAME.assign(b=FRAME.b.where(FRAME.index != 500)), npartitions=3))


def test_a_function_and_gaps_reach_other_processes(rng):
    rows, gaps = da.from_array(X, (400, 2)), with_gaps(rng, X)
    options = {"init": X[:3], "tol": 0, "max_iter": 2}
    by_function = fcj.KMeans(3, metric=lambda a, b: abs(a - b).max(), **options)
    scaled = fcj.KMeans(3, missing="ignore", scale="robust", **options)
    expected = by_function.fit(X).inertia_, scaled.fit(gaps).describe(gaps).spreads
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        dask.config.set(scheduler="processes", pool=pool),
    ):
        assert by_function.fit(rows).inertia_ == pytest.approx(expected[0])
        assert_allclose(scaled.fit(rows := da.from_array(gaps, (400, 2))).describe(rows).spreads, expected[1])
