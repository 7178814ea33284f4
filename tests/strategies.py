"""Ragged inputs, and ways to force each strategy, for the tests that hold kernels to the NumPy reference."""

import contextlib
import warnings
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_nearest, blobs

import fastcluster_jit as fcj
from fastcluster_jit import reference
from fastcluster_jit._data.points import Points, Workers
from fastcluster_jit._data.validation import validate
from fastcluster_jit._simd.target import DOT_DIGITS

seeds = st.integers(0, 2**32)
row_counts = st.sampled_from([1, 2, 15, 63, 64, 65, 257, 1025, 2500]) | st.integers(1, 700)
cluster_counts = st.sampled_from([1, 2, 3, 5, 16, 17, 33, 70])
NARROW, WIDE = [1, 2, 3, 5, 8, 9, 15, 16], [17, 31, 32, 33, 67, 130]
column_counts = st.sampled_from(NARROW + WIDE)

NOT_SMALL = {"_assignment.small._MOST_WORK": 0, "_assignment.small._MOST_WORK_FOR_MEDIANS": 0}
NO_COPY = {"_data.points.SMALL": 0, "_assignment.yinyang.SMALL": 0, "_data.points.COPY_LIMIT": 0}
SORTED = {"_assignment.filtering._SORT_FROM_CLUSTERS": 1, "_assignment.filtering._SORT_FROM_ROWS": 1}
NO_SCREEN = {"_assignment.quantisation._FROM_CLUSTERS": 10**9}
INT16 = {"_assignment.quantisation._FROM_CLUSTERS": 1, "_assignment.quantisation._INT8_FROM_PRODUCTS": 10**9}
INT8 = {f"_assignment.quantisation._{name}": 1 for name in ("FROM_CLUSTERS", "INT8_FROM_PRODUCTS", "INT8_FROM_COLUMNS")}
SCREENED_POOLS = {f"_assignment.yinyang._SCREEN_FROM_{name}": 1 for name in ("CANDIDATES", "ROW_BYTES")}
SCREENED_PASS = {"_assignment.nearest._screen_pays": lambda points, centers: True}
FILTERED_PASS = {"_assignment.nearest._FILTER_FROM_CLUSTERS": 1, "_assignment.nearest._FILTER_FROM_ROWS": 1}


class Strategy(NamedTuple):
    widths: list[int]
    thresholds: dict
    shows: Callable  # Whether a task is one that only this strategy runs.
    digits: str | None = None  # Those of its screen, which needs a squared norm and a CPU that has them.

    def can_run(self, metric):
        return self.digits is None or (self.digits in DOT_DIGITS and metric != "manhattan")


def is_a(name, condition=lambda task: True):
    return lambda task: type(task).__name__ == name and condition(task)


def screens_with(digits):
    return is_a(
        "AssignByYinyang",
        lambda task: getattr(task.quantised, "enabled", False) and task.quantised.panels.digits.dtype == digits,
    )


def general(widths, thresholds, shows, digits=None):
    return Strategy(widths, NOT_SMALL | thresholds, shows, digits)


STRATEGIES = {
    "unsorted filtering": general(
        NARROW,
        {"_assignment.filtering._SORT_FROM_CLUSTERS": 10**9},
        is_a("AssignByFiltering"),
    ),
    "sorted filtering": general(NARROW, SORTED, is_a("AssignByFiltering", lambda task: len(task.tiles.rows.selection))),
    "filtering without a copy": general(
        NARROW, SORTED | NO_COPY, is_a("AssignByFiltering", lambda task: not len(task.tiles.packed))
    ),
    "filtering that steps aside": general(
        NARROW[4:], SORTED | INT16 | {"_assignment.filtering._MOST_PRODUCTS": 0}, is_a("AssignByYinyang"), "int16"
    ),
    "listed Yinyang": general(
        WIDE,
        NO_SCREEN | {"_assignment.groups._LISTING_STEPS": 0},
        is_a("AssignByYinyang", lambda task: task.exact.dense_share > 0.9),
    ),
    "dense Yinyang": general(
        WIDE,
        NO_SCREEN | {"_assignment.groups._LISTING_STEPS": 1e9},
        is_a("AssignByYinyang", lambda task: task.exact.dense_share < 0.01),
    ),
    "two large groups": general(
        WIDE, {"_assignment.yinyang._MOST_GROUPS": 2}, is_a("AssignByYinyang", lambda task: len(task.group_drift) <= 2)
    ),
    "Yinyang without a copy": general(
        WIDE, NO_COPY, is_a("AssignByYinyang", lambda task: not hasattr(task.quantised, "panels"))
    ),
    "int16 screen": general(WIDE, INT16 | SCREENED_POOLS, screens_with("int16"), "int16"),
    "int8 screen": general(WIDE, INT8 | SCREENED_POOLS, screens_with("int8"), "int8"),
    "small": Strategy(
        NARROW + WIDE,
        {"_assignment.small._MOST_WORK": 10**9, "_assignment.small._MOST_WORK_FOR_MEDIANS": 10**9},
        # Medians, and float32 rows that are computed in float64, have no fused kernel.
        lambda task: type(task).__name__ in ("RunFusedLloyd", "Assign"),
    ),
}


def needing(digits, *values):
    absent = digits is not None and digits not in DOT_DIGITS
    return pytest.param(*values, marks=pytest.mark.skipif(absent, reason=f"needs {digits} dot products"))


each_strategy = pytest.mark.parametrize("name", [needing(case.digits, name) for name, case in STRATEGIES.items()])
each_screen = pytest.mark.parametrize(
    ("digits", "screen"), [needing("int16", "int16", INT16), needing("int8", "int8", INT8)]
)


@contextlib.contextmanager
def forced(thresholds, shows=None):
    """Patches the thresholds, and asserts that a task which `shows` the strategy then ran."""
    seen, run = [], Workers.run

    def watched(workers, task, *arguments, **options):
        seen.append(shows is None or bool(shows(task)))
        run(workers, task, *arguments, **options)

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Workers, "run", watched))
        for name, value in thresholds.items():
            stack.enter_context(mock.patch(f"fastcluster_jit.{name}", value))
        yield
    assert any(seen), "the strategy did not run"


def awkward_rows(rng, kind, n_rows, n_columns, dtype):
    X = blobs(rng, n_rows, n_columns)
    if kind == "ties":
        X = rng.integers(-2, 3, X.shape)
    elif kind == "duplicates":
        X = X[rng.integers(1 + n_rows // 8, size=n_rows)]
    elif kind == "offset":
        X += 1e3 if dtype == np.float32 else 1e9
    elif kind == "outliers":
        X *= 10.0 ** rng.choice([0, 3, 8], (n_rows, 1), p=[0.96, 0.02, 0.02])
    return X.astype(dtype)


kinds = st.sampled_from(["blobs", "ties", "duplicates", "offset", "outliers"])


def tolerance(dtype):
    return 3e-5 if dtype == np.float32 else 1e-11


def check_steps(X, start, metric, weights, n_steps=7):
    """Each step's centres follow from the labels before it, and its labels and cost from those centres."""
    model = fcj.KMeans(len(start), metric=metric, init=start, tol=0, max_iter=n_steps)
    row_weights = np.ones(len(X)) if weights is None else weights
    counted = (row_weights > 0) & (X.any(axis=1) | (metric != "cosine"))
    # Extreme float32 is fitted in float64, which settles near ties differently.
    dtype = validate(Points(X, Workers(1), unit=metric == "cosine"), start)[0].dtype
    labels, precision = fcj.assign(X.astype(dtype), start, metric=metric)[0], tolerance(X.dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        for step in model.iterate(X, sample_weight=weights):
            # A step that reseeds assigns the rows again first. The whole fits below hold those to the oracle.
            occupied = np.unique(labels[counted])
            for cluster in occupied if len(occupied) == len(start) else ():
                rows, shares = X[counted & (labels == cluster)], row_weights[counted & (labels == cluster)]
                old = step.centers[[cluster]]
                center = reference.kmeans(rows, old, metric=metric, sample_weight=shares, max_iter=1).centers[0]
                if metric == "manhattan":
                    assert_array_equal(step.centers[cluster], center.astype(X.dtype))
                elif metric == "cosine":
                    costs = shares @ reference.costs(rows, [step.centers[cluster], center], metric)
                    assert costs[0] <= costs[1] + precision * shares.sum()
                else:
                    assert_allclose(step.centers[cluster], center, atol=precision * np.abs(rows).max() / 30)
            labels = step.labels
            assert_nearest(X, step.centers, labels, metric)
            cost = row_weights @ reference.costs(X, step.centers, metric).min(axis=1)
            slack = precision * row_weights.sum() * (metric == "cosine")
            assert_allclose(
                step.objective, cost, rtol=100 * precision if X.dtype == np.float64 else precision, atol=slack
            )
    assert_allclose(model.cluster_sizes_, np.bincount(labels, row_weights, len(start)))
