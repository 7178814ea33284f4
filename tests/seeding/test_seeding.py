import itertools
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare
from support import METRICS, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference

pytestmark = pytest.mark.usefixtures("either_layout")


def exact_probabilities(X, weights, n_clusters, n_trials, metric):
    """The probability of every sequence of choices, by listing every sequence of trials."""
    table = reference.costs(X, X, metric) * (1 - np.eye(len(X)))
    sequences = {(first,): weights[first] / weights.sum() for first in range(len(X))}
    for _ in range(n_clusters - 1):
        longer = Counter()
        for chosen, probability in sequences.items():
            own = table[:, chosen].min(axis=1)
            shares, totals = weights * own / (weights @ own), weights @ np.minimum(table, own[:, None])
            for trials in itertools.product(np.flatnonzero(shares), repeat=n_trials):
                longer[*chosen, min(trials, key=totals.__getitem__)] += probability * shares[list(trials)].prod()
        sequences = longer
    return sequences


def p_value(seeder, X, weights, n_clusters, n_trials, metric, n_draws=2500):
    expected = exact_probabilities(X, weights, n_clusters, n_trials, metric)
    rng = np.random.default_rng(1)
    options = {"metric": metric, "sample_weight": weights, "n_local_trials": n_trials, "random_state": rng}
    seen = Counter(tuple(seeder(X, n_clusters, **options)[1]) for _ in range(n_draws))
    assert set(seen) <= set(expected)
    counts = np.array([(seen[sequence], n_draws * share) for sequence, share in expected.items()])
    rare = counts[:, 1] < 5
    return chisquare(*np.vstack([counts[~rare], counts[rare].sum(axis=0) + 1e-9]).T).pvalue


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_columns", "n_trials"), [(2, 1), (2, 3), (20, 2)])
def test_draws_have_the_right_probabilities(metric, n_columns, n_trials, rng):
    X = rng.standard_normal((5, 2)) @ rng.standard_normal((2, n_columns))
    assert p_value(fcj.kmeans_plusplus, X, rng.uniform(0.3, 3, 5), 3, n_trials, metric) > 1e-3


@pytest.mark.parametrize("n_trials", [1, 2])
def test_a_pool_shared_by_rounds_keeps_the_probabilities(n_trials, rng):
    X = rng.standard_normal((5, 2)) @ rng.standard_normal((2, 20))
    with mock.patch("fastcluster_jit._seeding.plusplus.pool_size", return_value=40):
        assert p_value(fcj.kmeans_plusplus, X, rng.uniform(0.3, 3, 5), 4, n_trials, "euclidean") > 1e-3


def test_the_reference_passes_and_a_wrong_cost_fails(rng):
    X, weights = rng.standard_normal((5, 2)), rng.uniform(0.3, 3, 5)

    def unsquared(X, n_clusters, **options):
        return fcj.kmeans_plusplus(X, n_clusters, **options | {"metric": "manhattan"})

    assert p_value(reference.kmeans_plusplus, X, weights, 3, 2, "euclidean") > 1e-3
    assert p_value(unsquared, X, weights, 3, 1, "euclidean") < 1e-6


@pytest.mark.parametrize("n_columns", [3, 24])
def test_many_rows_end_at_the_reference_cost(n_columns, rng):
    X = blobs(rng, 3000, n_columns, n_blobs=30)
    ours, theirs = (
        np.mean([reference.costs(X, seeder(X, 24, random_state=seed)[0]).min(axis=1).sum() for seed in range(25)])
        for seeder in (fcj.kmeans_plusplus, reference.kmeans_plusplus)
    )
    assert ours == pytest.approx(theirs, rel=0.06)


@pytest.mark.parametrize(("n_clusters", "n_trials"), [(2, 3), (4, 3), (5, 4), (13, 5)])
def test_default_number_of_trials(n_clusters, n_trials, rng):
    X = blobs(rng, 500, 2)
    explicit = fcj.kmeans_plusplus(X, n_clusters, n_local_trials=n_trials, random_state=0)[1]
    assert_array_equal(fcj.kmeans_plusplus(X, n_clusters, random_state=0)[1], explicit)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize(("dtype", "exponent"), [("f4", -80), ("f4", 73), ("f8", -600), ("f8", 600)])
def test_scale_does_not_change_the_choice(n_columns, dtype, exponent, rng):
    X = blobs(rng, 300, n_columns, dtype=dtype)
    scaled = fcj.kmeans_plusplus(np.ldexp(X, exponent), 9, random_state=0)[1]
    assert_array_equal(scaled, fcj.kmeans_plusplus(X, 9, random_state=0)[1])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_columns", [2, 20])
def test_no_duplicate_while_distinct_rows_remain(metric, n_columns, rng):
    X = rng.standard_normal((20, n_columns)).repeat([3000] + [1] * 19, axis=0)
    centers, indices = fcj.kmeans_plusplus(X, 25, metric=metric, random_state=0)
    assert len(np.unique(centers[:20], axis=0)) == 20
    assert len(set(indices)) == 25


def test_zero_weights_are_never_chosen(rng):
    weights = np.arange(100) % 10 == 0
    assert set(fcj.kmeans_plusplus(blobs(rng, 100, 2), 10, sample_weight=weights)[1]) == set(range(0, 100, 10))
