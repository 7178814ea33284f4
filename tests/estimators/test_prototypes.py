"""KPrototypes and KModes."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DTYPES, assert_same_partition, blobs, in_chunks, reloaded, with_gaps

import fastcluster_jit as fcj
from fastcluster_jit import reference


def customers(rng, size=200):
    truth = np.arange(3).repeat(size)
    plans = np.where(rng.random(len(truth)) < 0.9, np.array(["basic", "plus", "=pro"])[truth], "trial")
    columns = {"plan": plans, "age": 20 + 20 * truth + rng.normal(size=len(truth)), "active": truth == 1}
    return pd.DataFrame(columns).assign(
        region=pd.Categorical(truth * 100 + 7), pay=rng.normal(3000, 1, len(truth)) + truth * 50
    ), truth


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize(("n_numbers", "n_categories"), [(2, 1), (5, 6), (0, 4), (3, 0)])
def test_steps_are_the_oracle_s(n_numbers, n_categories, gaps, dtype, rng):
    whole = np.c_[rng.integers(5, size=(300, n_categories)) * 3 - 4, blobs(rng, 300, n_numbers, separation=1)].astype(
        dtype
    )
    X, weights, categorical = with_gaps(rng, whole, gaps), rng.integers(1, 4, 300), list(range(n_categories))
    start = np.unique(whole, axis=0)[::50][:4]
    expected = reference.kprototypes(X, start, categorical, 2.25, sample_weight=weights, max_iter=3)
    model = fcj.KPrototypes(4, gamma=2.25, init=start, max_iter=3, tol=0, missing="ignore")
    model.fit(X, sample_weight=weights, categorical=categorical)
    assert_allclose(model.cluster_centers_, expected.centers.astype(float), atol=1e-5)
    assert_array_equal(model.labels_, expected.labels)
    assert model.inertia_ == pytest.approx(expected.inertia, rel=1e-5) == -model.score(X, sample_weight=weights)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda frame: pl.from_pandas(frame.astype({"region": str})), np.asarray]
)
@pytest.mark.parametrize("size", [50, 8000])
def test_a_frame_needs_no_encoding(convert, size, rng):
    frame, truth = customers(rng, size)
    model = reloaded(fcj.KPrototypes(3, categorical=[3], scale="standard", random_state=0).fit(convert(frame)))
    assert_same_partition(model.predict(convert(frame)), truth)
    assert model.categorical_.tolist() == [True, False, True, True, False]
    plan, age, active, region, _ = model.cluster_centers_[model.labels_[size]]
    assert (plan, active, str(region)) == ("plus", True, "107") and age == pytest.approx(40, abs=0.5)
    assert model.gamma_ == pytest.approx(0.5)


def test_an_unseen_category_matches_nothing(rng):
    frame = customers(rng)[0]
    model, row = fcj.KPrototypes(3, gamma=7, random_state=0).fit(frame), frame[:1].assign(plan="trial")
    assert_allclose(model.transform(row.assign(plan="brand new")), model.transform(row))
    assert_allclose(np.sort(model.transform(row) - model.transform(row.assign(plan="basic"))), [[0, 0, 7]], atol=1e-9)


def test_gaps_descriptions_and_selection(rng):
    frame, truth = customers(rng)
    frame.loc[::7, "plan"], frame.loc[::5, "age"] = None, np.nan
    with pytest.raises(ValueError, match=r"column 'plan'.*missing=\"ignore\""):
        fcj.KPrototypes(3).fit(frame)
    model = fcj.KPrototypes(3, missing="ignore", scale="standard", random_state=0).fit(frame)
    assert_same_partition(model.labels_, truth)
    for criterion in ("auto", "silhouette"):
        assert fcj.select_k(model, frame.drop(columns="plan"), range(2, 6), criterion=criterion).best_k == 3
    found, cluster = model.describe(frame), model.labels_[0]
    assert found.spreads[cluster, 0] == pytest.approx((frame["plan"][:200].dropna() != "basic").mean())
    assert "region is 7" in str(found) and "basic (" in str(found)
    assert set(found.to_frame()["plan_center"]) == {"basic", "plus", "=pro"}
    assert model.impute(frame[:2].assign(plan=[None, "new"]))[:, 0].tolist() == ["basic", "new"]


def test_modes(rng):
    X = np.array([list(word) for word in ("aaax", "aaay", "aaaz", "abax", "ccdx", "ccdy", "cedy")])
    model = reloaded(fcj.KModes(2, random_state=0).fit(X))
    assert sorted(map("".join, model.cluster_centers_)) == ["aaax", "ccdy"]
    assert model.inertia_ == 5
    with pytest.warns(Warning, match="Number of distinct clusters"):
        fcj.KModes(3).fit([[1], [1], [2], [2]])
    with pytest.raises(ValueError, match="in memory"):
        fcj.KModes(2).fit(in_chunks(np.eye(4)))


def test_thousands_of_levels_take_no_one_hot_memory(rng):
    X = np.c_[blobs(rng, 30_000, 2), rng.integers(5000, size=30_000)]
    model = fcj.KPrototypes(4, categorical=[2], random_state=0).fit(X)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * X.nbytes


def test_an_array_of_text_keeps_its_numbers():
    X = np.array([["a", 1.5], ["a", 2.5], ["b", 9]])
    assert sorted(fcj.KPrototypes(2).fit(X, categorical=[0]).cluster_centers_.tolist()) == [["a", 2], ["b", 9]]
    with pytest.raises(ValueError, match="column 0 of X is not named as categorical"):
        fcj.KPrototypes(2).fit(X, categorical=[1])
    with pytest.raises(ValueError, match="gamma must be at most"):
        fcj.KPrototypes(2, gamma=1e300).fit(X)
