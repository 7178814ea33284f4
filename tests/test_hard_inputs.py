"""Inputs that other libraries get wrong in silence, with default settings, in few columns and in many."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import COVARIANCE_TYPES, DTYPES, METRICS, assert_nearest, assert_same_partition, blobs, groups

import fastcluster_jit as fcj
from fastcluster_jit import reference

pytestmark = pytest.mark.usefixtures("either_layout")

each_width = pytest.mark.parametrize("n_columns", [2, 20, 70])
each_metric = pytest.mark.parametrize("metric", METRICS)
each_norm = pytest.mark.parametrize("metric", METRICS[:2])
each_covariance = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
each_seed = pytest.mark.parametrize("seed", range(5))


def positions(rng, n_columns, with_origin=False):
    corners = np.array([40.75, -73.98]) + 0.005 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X, truth = groups(rng, np.tile(corners, n_columns // 2), 0.0003, 500, np.float32)
    if with_origin:
        X, truth = np.vstack([X, np.zeros_like(X)]), np.r_[truth, np.full(len(X), 4)]
    return X, truth


@each_width
@each_norm
@pytest.mark.parametrize("with_origin", [False, True])
def test_float32_positions(n_columns, metric, with_origin, rng):
    X, truth = positions(rng, n_columns, with_origin)
    model = fcj.KMeans(4 + with_origin, metric=metric, random_state=0).fit(X)
    assert_same_partition(model.labels_, truth)
    assert_array_equal(model.predict(X), model.labels_)


@each_covariance
@each_seed
@pytest.mark.parametrize("n_columns", [2, 20])
def test_float32_positions_in_a_mixture(covariance_type, seed, n_columns, rng):
    X, truth = positions(rng, n_columns, with_origin=True)
    assert_same_partition(
        fcj.GaussianMixture(5, covariance_type=covariance_type, random_state=seed).fit_predict(X), truth
    )


def test_float32_sums_of_many_rows():
    X = np.tile(np.float32([0.1, 0.7, 100.1, 100.7]), 500_000)[:, None]
    model = fcj.KMeans(2, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(180_000, rel=1e-5)
    assert model.score(X) == pytest.approx(-180_000, rel=1e-5)


@each_width
@each_metric
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-24), ("f4", 1e22), ("f4", 1e36), ("f8", 1e-200), ("f8", 1e200)])
def test_squares_out_of_range(n_columns, metric, dtype, scale, rng):
    X, truth = groups(rng, np.tile([[9, 0], [0, 9], [-9, -9]], n_columns // 2), 0.5, 400)
    scaled = (X * scale).astype(dtype)
    model = fcj.KMeans(3, metric=metric, random_state=0).fit(scaled)
    assert_same_partition(model.labels_, truth)
    assert_array_equal(model.predict(scaled), model.labels_)
    unit = 1 if metric == "cosine" else scale
    expected = reference.distances(X, model.cluster_centers_.astype(float) / unit, metric)
    assert_allclose(model.transform(scaled).astype(float) / unit, expected, rtol=1e-4, atol=1e-6)


@each_width
@pytest.mark.parametrize("beside", ["a far row", "a constant column"])
def test_tiny_values_beside_ordinary_ones(n_columns, beside, rng):
    X, truth = groups(rng, 1e-23 * rng.standard_normal((3, n_columns)), 1e-26, dtype=np.float32)
    if beside == "a far row":
        X[0], truth[0] = 1, 3
    else:
        X[:, 0] = 1
    model = fcj.KMeans(truth.max() + 1, random_state=0).fit(X)
    assert_same_partition(model.labels_, truth)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("fault", [1e-24, 1e22, np.nan])
def test_the_screen_hands_back_what_it_cannot_judge(fault, rng):
    X = blobs(rng, 4500, 256, dtype=np.float32)
    X[1500:] *= np.float32(fault)
    if np.isnan(fault):
        with pytest.raises(ValueError, match="NaN at row 1500, column 0"):
            fcj.assign(X, X[:300])
    else:
        assert_nearest(X, X[::10], fcj.assign(X, X[::10])[0], "euclidean")


@each_width
@each_norm
def test_an_outlier_does_not_end_the_fit(n_columns, metric, rng):
    X = np.vstack([rng.random((500, n_columns)), np.full(n_columns, 1e5)])
    default, exact = (fcj.KMeans(8, metric=metric, init=X[-8:], tol=tol).fit(X) for tol in (1e-4, 0))
    assert default.inertia_ <= 1.002 * exact.inertia_
    assert default.n_iter_ > 2


@each_width
def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace(n_columns, rng):
    X = np.vstack([rng.random((500, n_columns)), np.full(n_columns, 1e18)])
    model, expected = fcj.KMeans(3, init=X[:3], tol=0).fit(X), reference.kmeans(X, X[:3])
    assert_allclose(model.cluster_centers_, expected.centers, rtol=1e-11)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-10)


def estimators(k):
    kmeans = [fcj.KMeans(k, metric=metric, random_state=0) for metric in METRICS]
    return kmeans + [fcj.GaussianMixture(k, covariance_type=kind, random_state=0) for kind in COVARIANCE_TYPES]


def centers_of(model):
    return model.cluster_centers_ if isinstance(model, fcj.KMeans) else model.means_


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("model", estimators(4), ids=str)
def test_zero_weight_is_a_missing_row(model, n_columns, rng):
    X = blobs(rng, 500, n_columns)
    without = centers_of(model.fit(X))
    far, weights = np.insert(X, 250, 1e5, axis=0), np.insert(np.ones(500), 250, 0)
    assert_array_equal(model.fit_predict(far, sample_weight=weights), model.predict(far))
    assert_allclose(centers_of(model), without, atol=1e-12)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("model", estimators(4), ids=str)
def test_integer_weights_are_repeated_rows(model, n_columns, rng):
    X, repeats = blobs(rng, 1500, n_columns, separation=1), rng.integers(0, 4, 1500)
    model.set_params(**{"init" if isinstance(model, fcj.KMeans) else "means_init": X[:4]})
    repeated = centers_of(model.fit(X.repeat(repeats, axis=0)))
    score, n_iter = model.score(X.repeat(repeats, axis=0)), model.n_iter_
    assert_allclose(centers_of(model.fit(X, sample_weight=repeats)), repeated, atol=1e-10)
    assert (model.score(X, sample_weight=repeats), model.n_iter_) == (pytest.approx(score, rel=1e-11), n_iter)


@pytest.mark.parametrize("model", estimators(3), ids=str)
@pytest.mark.parametrize("dtypes", [DTYPES, DTYPES[::-1]])
def test_fit_and_predict_in_different_dtypes(model, dtypes, rng):
    X, truth = groups(rng, [[20, 0], [0, 20], [-20, -20]], 1)
    assert_same_partition(model.fit(X.astype(dtypes[0])).predict(X.astype(dtypes[1])), truth)
    assert centers_of(model).dtype == dtypes[0]


@each_width
@each_metric
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(n_columns, metric, dtype, init, rng):
    X = np.tile(rng.standard_normal((3, n_columns)).astype(dtype), (333, 1))
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = fcj.KMeans(5, metric=metric, init=init, random_state=0).fit(X)
    assert model.inertia_ <= (1e-10 if metric == "cosine" else 0)
    assert model.n_iter_ <= (3 if metric == "cosine" else 1)


@each_covariance
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f8", 1.7e9)])
@pytest.mark.parametrize("means_init", [None, [[0.0]]])
def test_variance_under_an_offset(covariance_type, dtype, offset, means_init):
    X = (offset + np.tile([-1, 1], 500)).astype(dtype)[:, None]
    model = fcj.GaussianMixture(covariance_type=covariance_type, means_init=means_init).fit(X)
    assert_allclose(model.covariances_, 1, rtol=1e-5)


@each_covariance
@each_seed
@pytest.mark.parametrize(("gap", "spread"), [(1e-3, 1e-4), (1e8, 1)])
def test_the_floor_does_not_swamp_tight_groups(covariance_type, seed, gap, spread, rng):
    X, truth = groups(rng, [[0, 0], [gap, gap]], spread)
    model = fcj.GaussianMixture(2, covariance_type=covariance_type, random_state=seed)
    assert_same_partition(model.fit_predict(X), truth)
    assert model.covariances_.max() == pytest.approx(spread**2, rel=0.3)


def test_the_floor_does_not_swamp_a_tight_group_beside_broad_ones(rng):
    X = np.vstack([groups(rng, [[0, 0], [50, 0]], 1, 400)[0], groups(rng, [[0, 50]], 1e-5, 200)[0]])
    model = fcj.GaussianMixture(3, covariance_type="diag", random_state=0).fit(X)
    assert model.covariances_.min() == pytest.approx(1e-10, rel=0.3)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
@pytest.mark.parametrize(("dtype", "units"), [("f8", [1e-9, 1, 3.7e7]), ("f4", [1e-24, 1, 1e22])])
def test_groups_are_found_in_any_units(covariance_type, dtype, units, rng):
    X, truth = groups(rng, [[0, 0, 0], [12, 0, 0], [0, 12, 0], [0, 0, 12]], 1)
    model = fcj.GaussianMixture(4, covariance_type=covariance_type, random_state=0)
    assert_same_partition(model.fit_predict((X * units).astype(dtype)), truth)


def test_a_number_for_reg_covar_is_absolute():
    assert fcj.GaussianMixture(reg_covar=0.5).fit([[0], [2]]).covariances_.item() == 1.5


@each_seed
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag"])
def test_parallel_groups(seed, covariance_type):
    X, truth = groups(np.random.default_rng(seed), [[0, 0], [0, 10]], np.array([100, 1]), 500)
    models = [fcj.GaussianMixture(k, covariance_type=covariance_type, random_state=seed).fit(X) for k in (1, 2, 3)]
    assert_same_partition(models[1].predict(X), truth)
    assert np.argmin([model.bic(X) for model in models]) == 1


@each_seed
@pytest.mark.parametrize("init_params", ["random", "random_from_data"])
def test_a_random_start_leaves_the_saddle(seed, init_params, rng):
    model = fcj.GaussianMixture(2, init_params=init_params, random_state=seed).fit(groups(rng, [[0], [20]], 1)[0])
    assert_allclose(np.sort(model.means_[:, 0]), [0, 20], atol=0.3)


def assert_finite_fit(model, X):
    for array in (model.weights_, model.means_, model.covariances_, model.precisions_, model.score_samples(X)):
        assert np.isfinite(array).all()
    assert model.weights_.min() > 0
    assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-5)


@each_covariance
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reg_covar", ["auto", 1e-6, 0])
@pytest.mark.parametrize("kind", ["sum", "constant", "three values", "one value", "few rows"])
def test_singular_data_gives_a_finite_fit(covariance_type, dtype, reg_covar, kind, rng):
    a, b = (1000 * blobs(rng, 600, 2)).astype(dtype).T
    X = {
        "sum": np.c_[a, b, a + b],
        "constant": np.c_[a, b, np.full_like(a, 7.1)],
        "three values": np.tile(np.c_[a, b][:3], (50, 1)),
        "one value": np.zeros((50, 2), dtype),
        "few rows": np.reshape(a, (6, 100)),
    }[kind]
    model = fcj.GaussianMixture(5, covariance_type=covariance_type, reg_covar=reg_covar, random_state=0)
    assert_finite_fit(model.set_params(tol=1e-3 if reg_covar == "auto" else 0).fit(X), X)


@each_covariance
def test_a_collapsed_component_is_recovered(covariance_type, rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [90, 0]], 1)
    precisions = {"full": [np.eye(2)] * 3, "tied": np.eye(2), "diag": np.ones((3, 2)), "spherical": np.ones(3)}
    start = {"weights_init": [0.4, 0.3, 0.3], "means_init": [[10, 0], [90, 0], [1e6, 1e6]]}
    model = fcj.GaussianMixture(
        3, covariance_type=covariance_type, precisions_init=precisions[covariance_type], **start
    )
    assert_same_partition(model.fit_predict(X), truth)


@each_covariance
def test_weighted_mixture(covariance_type):
    model = fcj.GaussianMixture(covariance_type=covariance_type).fit([[0], [4]], sample_weight=[3, 1])
    assert (model.means_.item(), model.covariances_.item()) == (pytest.approx(1), pytest.approx(3, rel=1e-5))


@each_covariance
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("distance", [60, 1e25])
def test_a_far_point_has_responsibilities(covariance_type, dtype, distance, rng):
    X = groups(rng, [[0, 0], [9, 0]], 1, dtype=dtype)[0]
    model, far = fcj.GaussianMixture(2, covariance_type=covariance_type).fit(X), np.array([[4, distance]], dtype)
    assert model.predict_proba(far).sum() == pytest.approx(1)
    parameters = model.weights_, model.means_, model.covariances_
    expected = reference.responsibilities(far, *parameters, covariance_type=covariance_type)[1]
    assert_allclose(model.score_samples(far), expected, rtol=1e-5)


def test_manhattan_centre_is_the_median():
    model = fcj.KMeans(1, metric="manhattan").fit([[0], [0], [0], [0], [100]])
    assert (model.cluster_centers_.item(), model.inertia_) == (0, 100)


def test_cosine_centre_ignores_length():
    assert_allclose(fcj.KMeans(1, metric="cosine").fit([[100, 0], [0, 1]]).cluster_centers_, [[0.5**0.5] * 2])


@each_width
def test_zero_rows_under_cosine(n_columns, rng):
    X = blobs(rng, 300, n_columns)
    padded = np.insert(X, [0, 100, 300], 0, axis=0)
    plain, model = (fcj.KMeans(4, metric="cosine", random_state=0).fit(rows) for rows in (X, padded))
    assert_array_equal(model.cluster_centers_, plain.cluster_centers_)
    assert model.inertia_ == pytest.approx(plain.inertia_ + 3) == -model.score(padded)
    assert_array_equal(model.transform(padded)[[0, 101, 302]], 1)
    assert_array_equal(model.predict(padded), model.labels_)
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


@pytest.mark.parametrize("zero_at", [0, 2])
def test_a_zero_centre_in_a_cosine_start_is_reseeded(zero_at, rng):
    X, truth = groups(rng, [[9, 0], [0, 9], [6, 6]], 0.3)
    start = np.insert([[9.0, 0], [6, 6]], zero_at, 0, axis=0)
    assert_same_partition(fcj.KMeans(3, metric="cosine", init=start).fit_predict(X), truth)


def peak_bytes(call):
    call()  # Compiling is not the fit's memory.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("n_columns", [16, 64])
@pytest.mark.parametrize("model", estimators(20)[:3] + estimators(3)[3::2], ids=str)
def test_a_memory_map_is_not_copied(model, n_columns, rng, tmp_path):
    X = blobs(rng, 2**22 // n_columns, n_columns, n_blobs=20)
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model.set_params(max_iter=2, tol=0)
    assert peak_bytes(lambda: model.fit(mapped)) < 0.45 * X.nbytes
    assert_array_equal(centers_of(model), centers_of(model.fit(X)))


@pytest.mark.parametrize("shape", [(2_000_000, 3), (100_000, 64)])
def test_bytes_are_not_copied_into_floats(shape, rng):
    X, model = rng.integers(0, 256, shape, np.uint8), fcj.KMeans(16, max_iter=2, tol=0, random_state=0)
    assert peak_bytes(lambda: model.fit(X)) < X.nbytes + 18 * len(X) + 2**23
    assert_array_equal(model.cluster_centers_, model.fit(X.astype(float)).cluster_centers_)


def test_a_mixture_holds_no_table_of_responsibilities(rng):
    X = blobs(rng, 20_000, 2)
    few, many = (peak_bytes(lambda k=k: fcj.GaussianMixture(k, max_iter=2, tol=0).fit(X)) for k in (64, 112))
    assert many - few < 0.05 * len(X) * (112 - 64) * 8


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.BisectingKMeans])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_float32_that_is_computed_in_float64_is_described_by_its_float32_centres(cls, metric, rng):
    X = ((1e5 + rng.standard_normal((400, 2))) * 1e15).astype(np.float32)
    model = cls(30, metric=metric, random_state=0).fit(X)
    costs = fcj.reference.costs(X, model.cluster_centers_, metric)[np.arange(len(X)), model.labels_]
    assert model.cluster_centers_.dtype == np.float32
    assert_array_equal(model.predict(X), model.labels_)
    assert model.inertia_ == pytest.approx(costs.sum(), rel=1e-9)
