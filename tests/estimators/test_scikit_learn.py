"""The estimators in scikit-learn's place, and among its tools. `make compat` runs its own tests on them."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import CENTER_ESTIMATORS, METRICS, MIXTURES, assert_same_fit, blobs, groups

import fastcluster_jit as fcj

each_class = pytest.mark.parametrize("cls", [*CENTER_ESTIMATORS, *MIXTURES])


def namesake(cls):
    return getattr(sklearn.mixture if cls in MIXTURES else sklearn.cluster, cls.__name__)


def expected_failures(estimator):
    if type(estimator) in MIXTURES:
        return {}
    reason = "The check shuffles the rows, which changes a random start. scikit-learn's k-means fails it too."
    failures = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    no_shared_values = {"check_clustering": "Its rows are continuous, so as categories no two have anything in common."}
    return failures | (no_shared_values if type(estimator) is fcj.KModes else {})


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        *(cls(metric=metric) for cls in CENTER_ESTIMATORS for metric in METRICS),
        *(cls() for cls in (*MIXTURES, fcj.KMedoids, fcj.KPrototypes, fcj.KModes)),
        *(cls(scale="standard", missing="ignore") for cls in CENTER_ESTIMATORS),
        fcj.GaussianMixture(missing="ignore"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_class
def test_every_parameter_method_and_attribute_of_the_namesake(cls, rng):
    X = pd.DataFrame(blobs(rng, 300, 3), columns=["a", "b", "c"])
    theirs = namesake(cls)(**{"n_components" if cls in MIXTURES else "n_clusters": 3}, random_state=0).fit(X)
    ours = cls(**theirs.get_params()).fit(X)
    assert {name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)} == set()
    for name in (name for name in vars(theirs) if name.endswith("_") and name not in ("lower_bounds_",)):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name


def test_kmeans_plusplus_takes_scikit_learn_s_arguments():
    ours, theirs = (inspect.signature(home.kmeans_plusplus).parameters for home in (fcj, sklearn.cluster))
    assert set(theirs) <= set(ours)


@pytest.mark.parametrize("cls", [fcj.KMeans, fcj.BisectingKMeans])
def test_algorithm_and_copy_x_have_no_effect(cls, rng):
    X = blobs(rng, 300, 3)
    assert_same_fit(cls(random_state=0).fit(X), cls(random_state=0, algorithm="elkan", copy_x=False).fit(X))


@each_class
def test_a_pipeline_in_a_grid_search_pickles(cls, rng):
    X, truth = groups(rng, [[0, 0], [20, 0], [0, 20]], 1)
    count = f"{cls.__name__.lower()}__{'n_components' if cls in MIXTURES else 'n_clusters'}"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), cls(random_state=0, n_init=3)),
        {count: [2, 3]},
        scoring="adjusted_rand_score",
        cv=KFold(2, shuffle=True, random_state=0),
    ).fit(X, truth)
    assert (search.best_params_, search.best_score_) == ({count: 3}, 1)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@each_class
def test_weights_are_routed(cls, rng):
    X, weights = blobs(rng, 300, 3), rng.uniform(1, 9, 300)
    with sklearn.config_context(enable_metadata_routing=True):
        model = cls(3, random_state=0).set_fit_request(sample_weight="votes").set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), model).fit(X, votes=weights)
        assert pipeline.score(X, sample_weight=weights) == model.score(X, sample_weight=weights) != model.score(X)
    assert_same_fit(model, clone(model).fit(X, sample_weight=weights))


@pytest.mark.parametrize("cls", CENTER_ESTIMATORS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_in_and_out(cls, library, rng):
    X = blobs(rng, 300, 2)
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    model = cls(3, random_state=0).set_output(transform=library.__name__)
    for table in (model.fit_transform(frame), model.transform(frame)):
        assert isinstance(table, library.DataFrame)
        assert list(table.columns) == [f"{cls.__name__.lower()}{number}" for number in range(3)]
        assert_allclose(table.to_numpy(), fcj.reference.distances(X, model.cluster_centers_))
    assert list(model.feature_names_in_) == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
