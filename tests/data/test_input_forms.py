"""Input as people have it gives the clean array's result, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import METRICS

import fastcluster_jit as fcj
from fastcluster_jit._data.kernels import convert
from fastcluster_jit._runtime import jobs


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[...] = X
    return moved


FORMS = {
    "list": lambda X: X.tolist(),
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32"}),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "F order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["?", "u1", "i1", ">u2", "i2", "u4", ">i4", "u8", "i8", "f2", ">f2", ">f8", "g", "O"]
    },
}
ESTIMATORS = [
    *(fcj.KMeans(16, metric=metric, max_iter=4, tol=0, random_state=0) for metric in METRICS),
    fcj.GaussianMixture(3, max_iter=4, tol=0, random_state=0),
]


def everything(X):
    results = [*fcj.kmeans_plusplus(X, 5, random_state=0), *fcj.assign(X, X)]
    for estimator in ESTIMATORS:
        model = clone(estimator).fit(X)
        results += [model.predict(X), model.score(X), (getattr(model, "transform", None) or model.predict_proba)(X)]
    return results


@pytest.mark.parametrize("n_columns", [7, 35])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result_and_compiles_nothing(form, n_columns, rng):
    low, high = (0, 2) if form == "?" else (0, 100) if "u" in form[:2] else (-100, 100)
    X = rng.integers(low, high, (2100, n_columns)).astype(float)
    expected = everything(X)
    compiled = len(jobs.start.signatures), convert.converter.cache_info().currsize
    for found, clean in zip(everything(FORMS[form](X)), expected, strict=True):
        assert_array_equal(found, clean)
    assert (len(jobs.start.signatures), convert.converter.cache_info().currsize) == compiled


def test_every_float16_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)][:, None]
    assert_array_equal(fcj.assign(halves, [[-1e5]], metric="manhattan")[1], halves[:, 0].astype(float) + 1e5)


def test_column_names_are_kept_and_checked(rng):
    frame = pd.DataFrame(rng.random((50, 2)), columns=["a", "b"])
    model = fcj.KMeans(2).fit(frame)
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")


GOOD = np.random.default_rng(0).random((300, 3))
CALLS = {
    "kmeans": lambda X: fcj.KMeans(2).fit(X),
    "cosine": lambda X: fcj.KMeans(2, metric="cosine").fit(X),
    "mixture": lambda X: fcj.GaussianMixture(2).fit(X),
    "predict": lambda X: fcj.KMeans(2).fit(GOOD).predict(X),
    "transform": lambda X: fcj.KMeans(2).fit(GOOD).transform(X),
    "score_samples": lambda X: fcj.GaussianMixture(2).fit(GOOD).score_samples(X),
    "assign": lambda X: fcj.assign(X, GOOD[:2], metric="manhattan"),
    "assign by cosine": lambda X: fcj.assign(X, GOOD[:2], metric="cosine"),
    "kmeans_plusplus": lambda X: fcj.kmeans_plusplus(X, 2),
    "responsibilities": lambda X: fcj.responsibilities(X, [1], GOOD[:1], [np.eye(3)]),
}


def spoiled(value, dtype):
    X = np.tile(GOOD, (400, 1)).astype(dtype)
    X[100_003, 2] = value
    return X


BAD_DATA = {
    "NaN": (spoiled(np.nan, "f4"), "NaN at row 100003, column 2"),
    "infinity": (spoiled(-np.inf, ">f8"), "infinity at row 100003, column 2"),
    "float16 NaN": (spoiled(np.nan, "f2"), "NaN at row 100003, column 2"),
    "missing": (pd.DataFrame([[1, 2, 3], [4, None, 6]], dtype="Int64"), "NaN at row 1, column 1"),
    "masked": (np.ma.masked_equal([[1, 2, 3], [4, 5, 6]], 5), "NaN at row 1, column 1"),
    "no rows": (np.empty((0, 3)), "no rows"),
    "empty list": ([], "no rows"),
    "no columns": (np.empty((4, 0)), "no columns"),
    "1-D": (np.ones(9), r"reshape\(-1, 1\)"),
    "3-D": (np.ones((4, 4, 3)), "3-D"),
    "ragged": ([[1, 2, 3], [4]], "not rectangular"),
    "pandas text": (
        pd.DataFrame({"x": [1, 2], "city": ["Oslo", "Rome"], "y": [3, 4]}),
        "column 'city' of X holds text",
    ),
    "polars text": (pl.DataFrame({"x": [1, 2], "zip": ["01", "02"], "y": [3, 4]}), "column 'zip' of X holds text"),
    "list text": ([[1, 2, "a"], [3, 4, "b"]], "column 2 of X holds text"),
    "complex": (GOOD + 1j, "Complex"),
    "dates": (np.zeros((4, 3), "datetime64[s]"), "must hold numbers"),
    "too many rows": (np.broadcast_to(1.0, (2**31, 3)), "at most 2,146,435,072"),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("fault", BAD_DATA)
def test_bad_data_is_refused_by_name(call, fault):
    X, message = BAD_DATA[fault]
    with pytest.raises(ValueError, match=message):
        CALLS[call](X)


@pytest.mark.parametrize("call", ["predict", "transform", "score_samples", "assign", "responsibilities"])
def test_a_wrong_column_count_is_refused(call):
    with pytest.raises(ValueError, match=r"X has 2 (features|columns).* 3"):
        CALLS[call](GOOD[:, :2])


@pytest.mark.parametrize("estimator", [fcj.KMeans(3), fcj.GaussianMixture(3)], ids=str)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[np.ones(299), -1], "negative.*index 299"),
        (np.zeros(300), "all zero"),
        (np.r_[np.nan, np.ones(299)], "NaN"),
        (np.ones(299), r"shape of \(300,\)"),
        (np.r_[1, 1, np.zeros(298)], "non-zero sample_weight.*n_samples=2 "),
    ],
)
def test_bad_weights_are_refused(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(GOOD, sample_weight=weights)


NOT_DEFINITE = [[1, 2, 0], [2, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (fcj.KMeans(301), "n_samples=300 should be >= n_clusters=301"),
        (fcj.GaussianMixture(301), "n_samples=300 should be >= n_components=301"),
        (fcj.KMeans(2, init=GOOD[:3]), r"\(3, 3\) from init does not match the number of clusters, 2"),
        (fcj.KMeans(1, init=[[0, np.inf, 0]]), "init contains infinity at row 0, column 1"),
        (fcj.KMeans(2, init=lambda X, k, random_state: X[:1]), "result of init"),
        (fcj.GaussianMixture(2, precisions_init=[np.eye(3), NOT_DEFINITE]), "component 1 is not positive definite"),
        (fcj.GaussianMixture(1, precisions_init=[np.tri(3).T + np.eye(3)]), "symmetric"),
        (fcj.GaussianMixture(2, covariance_type="spherical", precisions_init=[1, 0]), "positive definite"),
        (fcj.GaussianMixture(2, weights_init=[0.5, 0.6]), "weights_init.*should be normalized"),
        (fcj.GaussianMixture(2, means_init=GOOD[:1]), "means_init.*should have the shape"),
    ],
)
def test_a_bad_start_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(GOOD)


@pytest.mark.parametrize("value", [-1, "nonsense", float("nan")])
@pytest.mark.parametrize(
    ("cls", "name"),
    [(cls, name) for cls in (fcj.KMeans, fcj.GaussianMixture) for name in cls().get_params()],
)
def test_a_bad_parameter_is_refused_by_name(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(**{name: value}).fit(GOOD)


def test_what_cannot_fit_in_memory_is_refused_with_its_size():
    with pytest.raises(ValueError, match=r"100,000 columns would need about [\d,.]+ GiB"):
        fcj.GaussianMixture(1000).fit(np.broadcast_to(1.0, (10**6, 10**5)))
    model = fcj.KMeans()
    model.cluster_centers_ = np.ones((10**6, 1))
    with pytest.raises(ValueError, match="GiB"):
        model.transform(np.broadcast_to(1.0, (10**8, 1)))


def test_attributes_of_the_wrong_shape_never_reach_a_kernel():
    model = fcj.GaussianMixture(2).fit(GOOD)
    model.means_ = model.means_[:1]
    with pytest.raises(ValueError, match="means_ should have the shape"):
        model.predict(GOOD)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_variance_that_float64_cannot_hold_is_refused(scale):
    with pytest.raises(ValueError, match="float64 cannot hold"):
        fcj.GaussianMixture(2).fit(GOOD * scale)
