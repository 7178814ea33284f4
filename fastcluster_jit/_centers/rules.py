"""Centre rules: where the centres of some clusters go, given their rows.

A rule moves them in place, and returns each one's movement: its squared shift over its cluster's
variance, averaged over the columns.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .kernels.recenter import MEAN, UNIT_MEAN
from .kernels.stopping import movement_of
from .sums import Sums

CenterRule = Callable[[Sums, np.ndarray, np.ndarray], np.ndarray]


def _follow_means(target: int, sums: Sums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    squared_shifts = sums.follow(clusters, centers, target)
    return movement_of(squared_shifts, sums.scatters[clusters], sums.weights[clusters], centers.shape[1])


means = functools.partial(_follow_means, MEAN)
unit_means = functools.partial(_follow_means, UNIT_MEAN)


def medians(sums: Sums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    rank_shifts = sums.move_to_medians(clusters, centers)
    sums.move_centers(clusters, centers)
    # Ranks ignore outliers. In a normal sample, this is the squared shift over the variance.
    return 2 * np.pi * np.mean(rank_shifts**2, axis=1)


def in_float32(rule: CenterRule, sums: Sums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """`rule`, with its float64 centres rounded to float32."""
    movement = rule(sums, centers, clusters)
    centers[clusters] = centers[clusters].astype(np.float32)
    sums.move_centers(clusters, centers)
    return movement


@dataclass(frozen=True)
class Pinned:
    """`rule`, for all but the first few centres, which never move."""

    rule: CenterRule
    n_fixed: int

    def __call__(self, sums: Sums, centers: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        free = clusters[clusters >= self.n_fixed]
        return self.rule(sums, centers, free) if len(free) else np.zeros(0)


def count_fixed(rule: CenterRule) -> int:
    return rule.n_fixed if isinstance(rule, Pinned) else 0


def unpinned(rule: CenterRule) -> CenterRule:
    return rule.rule if isinstance(rule, Pinned) else rule
