"""The examples of CONTRIBUTING.md are all that a new metric or covariance type needs."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import CENTER_ESTIMATORS, MIXTURES, assert_same_partition, groups

import fastcluster_jit as fcj
from fastcluster_jit._centers.metrics import METRICS
from fastcluster_jit._gaussians.covariances import COVARIANCE_TYPES

X, TRUTH = groups(np.random.default_rng(0), [[0, 0], [30, 0], [0, 30]], [1, 2], size=2000)


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(), re.S
    ):
        exec(example, names)
    monkeypatch.setitem(METRICS, "new", names["squared_euclidean"])
    monkeypatch.setitem(COVARIANCE_TYPES, "new", names["TiedDiag"]())


@pytest.mark.parametrize("cls", CENTER_ESTIMATORS)
def test_a_new_metric(cls):
    model = cls(3, metric="new", n_init=3, random_state=0).fit(X)
    assert_same_partition(model.labels_, TRUTH)
    assert_allclose(model.transform(X), fcj.reference.costs(X, model.cluster_centers_))
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("cls", MIXTURES)
def test_a_new_covariance_type(cls, tmp_path):
    cls(3, covariance_type="new", random_state=0).fit(fcj.from_chunks(lambda: [X])).save(tmp_path / "model.npz")
    model = fcj.load(tmp_path / "model.npz")
    assert_same_partition(model.predict(X), TRUTH)
    assert_allclose(model.covariances_, [1, 4], rtol=0.3)
    assert model.sample(9)[0].shape == (9, 2)


def test_a_new_metric_in_silhouettes_and_at_any_scale():
    rows, members = X[::50], TRUTH[::50, None] == np.arange(3)
    means = fcj.reference.costs(rows, rows) @ members / (members.sum(axis=0) - members)
    own, nearest = means[members], np.where(members, np.inf, means).min(axis=1)
    assert_allclose(fcj.silhouette_samples(rows, TRUTH[::50], metric="new"), 1 - own / nearest)
    model = fcj.KMeans(3, metric="new", random_state=0).fit(rows * 1e-150)
    assert_allclose(model.transform(rows * 1e-150), fcj.reference.costs(rows * 1e-150, model.cluster_centers_))
