import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from support import CENTER_ESTIMATORS, COVARIANCE_TYPES, METRICS, blobs, groups, with_gaps

import fastcluster_jit as fcj


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("metric", METRICS)
def test_boundaries_are_the_metric_s_own(metric, ax, rng):
    X = pd.DataFrame(blobs(rng, 500, 2), columns=["east", "north"])
    model = fcj.KMeans(5, metric=metric, random_state=0).fit(X)
    assert fcj.plot.clusters(model, X, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")
    assert_array_equal(ax.collections[0].get_offsets(), X)
    image, (left, right, bottom, top) = ax.images[0].get_array(), ax.images[0].get_extent()
    places = [left, bottom] + np.argwhere(image[..., 3] == 255)[:, ::-1] / image.shape[1::-1] * [
        right - left,
        top - bottom,
    ]
    nearest_two = np.sort(fcj.reference.distances(places, model.cluster_centers_, metric), axis=1)[:, :2]
    assert len(places) > 500 and np.median(np.diff(nearest_two)) < (0.005 if metric == "cosine" else 0.05)


def test_many_rows_become_an_image_that_keeps_an_outlier(ax, rng):
    X = np.vstack([rng.random((100_000, 2)), [[50, 50]]])
    fcj.plot.ellipses(fcj.GaussianMixture(1).fit(X), X, ax=ax)
    assert max(len(collection.get_offsets()) for collection in ax.collections) == 1
    assert np.count_nonzero(ax.images[0].get_array()[100:, 100:, 3] > 0.4) == 1


@pytest.mark.parametrize("cls", CENTER_ESTIMATORS)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_wide_rows_are_projected_so_that_clusters_part(cls, form, ax, rng):
    X, truth = groups(rng, 30 * np.eye(20)[[7, 12, 19]], 1)
    fcj.plot.clusters(cls(3, n_init=3, random_state=0).fit(X), form(X), ax=ax)
    places = np.asarray(ax.collections[0].get_offsets())
    assert places.shape == (600, 2) and fcj.silhouette_score(places, truth) > 0.9


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_ellipses_lie_one_and_two_deviations_out(kind, ax, rng):
    X = rng.standard_normal((500, 2)) @ [[3, 1], [0, 0.5]]
    model = fcj.GaussianMixture(1, covariance_type=kind).fit(X)
    fcj.plot.ellipses(model, X, ax=ax)
    for deviations, rims in enumerate(ax.collections[-2:], 1):
        falls = model.score_samples(model.means_) - model.score_samples(rims.get_segments()[0])
        assert_allclose(falls, deviations**2 / 2)


def test_one_column_is_a_histogram(ax, rng):
    X = groups(rng, [[0], [10]], 1)[0]
    fcj.plot.ellipses(fcj.GaussianMixture(2).fit(X), X, ax=ax)
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)
    assert np.trapezoid(*ax.lines[-1].get_data()[::-1]) == pytest.approx(1, abs=0.01)
    model = fcj.KMeans(2).fit(X)
    boundary = fcj.plot.clusters(model, X, ax=ax).collections[-1].get_segments()[0][0, 0]
    assert boundary == pytest.approx(model.cluster_centers_.mean(), abs=0.05)


def test_convergence_has_a_line_for_each_start(ax, rng):
    X = blobs(rng, 500, 2, separation=1)
    kmeans, mixture = fcj.KMeans(5, n_init=3, random_state=0), fcj.GaussianMixture(3, random_state=0).fit(X)
    fcj.plot.convergence(mixture, ax=fcj.plot.convergence(kmeans.iterate(X), ax=ax))
    assert min(line.get_ydata()[-1] for line in ax.lines[:3]) == kmeans.inertia_
    assert_array_equal(ax.lines[3].get_ydata(), mixture.lower_bounds_)


def test_selection_marks_the_best_k(ax, rng):
    result = fcj.select_k(fcj.KMeans(random_state=0), groups(rng, 30 * np.eye(4), 1)[0], range(2, 8))
    curve, mark = fcj.plot.selection(result, ax=ax).lines
    assert (dict(curve.get_xydata()), mark.get_xdata()) == (result.scores, [4])


def test_the_wrong_kind_of_argument_is_named(ax):
    model = fcj.KMeans(1).fit([[0.0]])
    for call, message in [
        (lambda: fcj.plot.ellipses(model, [[0]], ax=ax), "Use clusters"),
        (lambda: fcj.plot.clusters([[0]], model, ax=ax), "fitted estimator"),
        (lambda: fcj.plot.convergence(model, ax=ax), "iterate"),
        (lambda: fcj.plot.selection(model, ax=ax), "select_k"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.GaussianMixture])
def test_centres_bear_their_labels_and_gaps_are_drawn(cls, ax, rng):
    X = with_gaps(rng, blobs(rng, 300, 2))
    model = cls(4, missing="ignore", random_state=0).fit(X)
    fcj.plot.clusters(model, X, ax=ax)
    assert [text.get_text() for text in ax.texts] == list("0123")
    assert_allclose([text.xy for text in ax.texts], model._shown_centers())
    assert_allclose(ax.collections[0].get_offsets(), model.impute(X))


def test_a_map_has_longitude_across(ax, rng):
    X = blobs(rng, 300, 2) + np.array([50, 5])
    fcj.plot.clusters(fcj.KMeans(3, metric="geographic", size_max=100, random_state=0).fit(X), X, ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), X[:, ::-1])
    assert np.unique(ax.collections[0].get_facecolors(), axis=0, return_counts=True)[1].tolist() == [100] * 3


def test_profiles(ax, rng):
    frame = pd.DataFrame(blobs(rng, 300, 2), columns=["$a$", "b"]).assign(kind="x")
    model = fcj.KPrototypes(3, random_state=0).fit(frame)
    fcj.plot.profiles(model, frame, ax=ax).figure.canvas.draw()
    assert_allclose(ax.images[0].get_array(), model.describe(frame).contrasts)
    assert [label.get_text()[0] for label in ax.get_yticklabels()] == list("012")
    assert [label.get_text() for label in ax.get_xticklabels()] == list(frame)
