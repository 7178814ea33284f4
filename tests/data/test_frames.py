"""Frames, columns of vectors, and the other containers in which people keep rows."""

import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray
from numpy.testing import assert_array_equal
from support import CENTER_ESTIMATORS, MIXTURES, blobs

import fastcluster_jit as fcj
from fastcluster_jit._data.arrays import as_matrix

X = blobs(np.random.default_rng(0), 500, 4, dtype=np.float32)
FRAME = pd.DataFrame(X, columns=list("abcd"))
FIXED = pa.FixedSizeListArray.from_arrays(X.ravel(), 4)
LISTS = pa.array(list(X))

VECTORS = {
    "pandas series": pd.Series(list(X)),
    "pandas frame": pd.DataFrame({"v": list(X)}),
    "pandas with Arrow": pa.table({"v": LISTS}).to_pandas(types_mapper=pd.ArrowDtype),
    "array of objects": pd.Series(list(X)).to_numpy(),
    "Polars list": pl.from_arrow(pa.table({"v": LISTS})),
    "Polars array": pl.DataFrame({"v": X}),
    "Polars series": pl.Series("v", X),
    "Arrow array": FIXED,
    "Arrow slice": pa.concat_arrays([LISTS[:7], LISTS])[7:],
    "Arrow chunks": pa.chunked_array([LISTS[:7], LISTS[7:]]),
    "Arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "Arrow batch": pa.record_batch({"v": FIXED}),
    "beside a column": pa.table({"a": X[:, 0], "v": list(X[:, 1:])}),
    "xarray": xarray.DataArray(X),
}


@pytest.mark.parametrize("form", VECTORS)
def test_each_element_is_a_column(form):
    model, expected = (fcj.KMeans(3, random_state=0).fit(rows) for rows in (VECTORS[form], X))
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(model.predict(VECTORS[form]), expected.labels_)


def test_vectors_are_named_and_not_copied():
    assert np.shares_memory(as_matrix(pa.table({"v": FIXED})), X)
    assert list(fcj.KMeans(2).fit(VECTORS["beside a column"]).feature_names_in_) == ["a", "v[0]", "v[1]", "v[2]"]


def test_bfloat16_and_bools_are_read_as_their_values():
    narrow = X.astype(ml_dtypes.bfloat16)
    for cls in (fcj.KMeans, fcj.MiniBatchKMeans, fcj.GaussianMixture):
        found, expected = (cls(3, random_state=0).fit(rows).score(X) for rows in (narrow, narrow.astype("f4")))
        assert found == expected
    assert fcj.KMeans(1).fit(fcj.from_chunks(lambda: [narrow])).n_features_in_ == 4
    assert fcj.KMeans(1).fit(np.full((5, 20), 255, np.uint8).view(bool)).cluster_centers_.max() == 1


def test_sparse_columns_stay_sparse():
    matrix = scipy.sparse.random_array((20_000, 500), density=0.002, rng=0)
    frame = pd.DataFrame.sparse.from_spmatrix(matrix)
    frame[0] = frame[0].sparse.to_dense()
    expected = fcj.KMeans(3, random_state=0).fit(matrix)
    tracemalloc.start()
    model, peak = fcj.KMeans(3, random_state=0).fit(frame), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(model.labels_, expected.labels_)
    assert peak < 20_000 * 500 * 8 / 10


def test_columns_in_another_order_are_refused():
    batch, other = pa.record_batch(FRAME), list("bacd")
    model = fcj.KMeans(2).fit(batch)
    assert list(model.feature_names_in_) == list("abcd")
    calls = [
        lambda: model.predict(batch.select(other)),
        lambda: model.fit(fcj.from_chunks(lambda: [batch, batch.select(other)])),
        lambda: fcj.assign(FRAME, FRAME[other][:2]),
        lambda: fcj.KMeans(2, init=FRAME[other][:2]).fit(FRAME),
        lambda: fcj.GaussianMixture(2, means_init=FRAME[other][:2]).fit(FRAME),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"order|the first has"):
            call()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.date_range("2020", periods=4), "column 'income' of X holds timestamp"),
        (pd.to_timedelta([1, 2, 3, 4], "s"), "column 'income' of X holds duration"),
        (list("wxyz"), "column 'income' of X holds text"),
        (pd.array([1, 2, None, 2], "Int64"), "NaN at row 2, column 'income'"),
        (pd.array([True, False, None, True]), "NaN at row 2, column 'income'"),
        ([[1.0], [2.0], [3.0, 4.0], [5.0]], "column 'income' of X has 2 numbers.*row 2"),
    ],
)
def test_a_bad_column_is_named(convert, column, message):
    with pytest.raises(ValueError, match=message):
        fcj.KMeans(2).fit(convert(pd.DataFrame({"age": [1, 2, 3, 4], "income": column})))


def test_nan_is_named_by_its_column_in_every_call():
    frame = pd.DataFrame({"age": [1, 2, 3, 4], "income": pd.Categorical([1, 2, None, 2])})
    calls = [cls(2).fit for cls in CENTER_ESTIMATORS + MIXTURES] + [
        fcj.MiniBatchKMeans(2).partial_fit,
        fcj.KMeans(1).fit(frame[:2]).predict,
        lambda X: fcj.assign(X, [[0, 0]]),
        lambda X: fcj.select_k(fcj.KMeans(), X, [2]),
        lambda X: fcj.KMeans(1).fit(fcj.from_chunks(lambda: [X])),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="NaN at row 2, column 'income'"):
            call(frame)


@pytest.mark.parametrize(("X", "shape"), [(np.zeros((100, 8, 8)), (100, 64)), (pd.Series([1, 2, 3]), (3, 1))])
def test_the_advice_for_a_wrong_shape_works(X, shape):
    with pytest.raises(ValueError, match="Reshape your data") as caught:
        fcj.KMeans(1).fit(X)
    advice = str(caught.value).partition("your data with ")[2]
    assert eval(advice[: advice.index("1)") + 2]).shape == shape
