"""Brings whole rows with weights within limits on the clusters' weights, which is NP-hard and so may fail."""

import numpy as np

from .._distances.costs import all_costs
from .limits import InfeasibleError
from .prices import LimitedAssigner

_CANDIDATES = 192


def _likeliest(rows: np.ndarray, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows with the least keys, and some others for their variety of weights."""
    if len(rows) <= 2 * _CANDIDATES:
        return rows
    return np.union1d(rows[np.argpartition(keys, _CANDIDATES)[:_CANDIDATES]], rng.choice(rows, _CANDIDATES // 2))


class _Repair:
    def __init__(self, assigner: LimitedAssigner, centers: np.ndarray, labels: np.ndarray) -> None:
        self._points = points = assigner.points
        self._norm, self._centers, self._limits, self._prices = assigner.norm, centers, assigner.limits, assigner.prices
        self.labels, self._rng, self._rounding = labels.copy(), np.random.default_rng(0), 1e-13 * points.total_weight
        self.sizes, self._trail = np.bincount(labels, points.weights, len(centers)), list[int]()
        self._near = self._near_boundaries()

    def _priced(self, rows: np.ndarray) -> np.ndarray:
        """What each row's move to each cluster adds, for a unit of weight."""
        costs = all_costs(self._points.take(rows), self._norm, self._centers, False) + self._prices
        return np.maximum(costs - costs[np.arange(len(rows)), self.labels[rows], None], 0)

    def _near_boundaries(self) -> np.ndarray:
        kept = []
        for cluster in range(len(self.sizes)):
            if len(rows := np.flatnonzero(self.labels == cluster)):
                slabs = np.array_split(rows, 1 + len(rows) * len(self.sizes) // 2**20)
                leads = [np.delete(self._priced(slab), cluster, axis=1).min(axis=1) for slab in slabs]
                kept.append(_likeliest(rows, np.concatenate(leads), self._rng))
        return np.concatenate(kept)

    def violations(self) -> np.ndarray:
        found = self._limits.violations(self.sizes)
        return np.where(found > self._rounding, found, 0)

    def step(self) -> None:
        """Make the move or exchange that mends the worst cluster most cheaply, or else passes its fault on."""
        worst, limits, weights, near = int(self.violations().argmax()), self._limits, self._points.weights, self._near
        inside, outside = near[self.labels[near] == worst], near[self.labels[near] != worst]
        outside = _likeliest(outside, self._priced(outside)[:, worst], self._rng) if len(outside) else outside
        # Either side of an exchange may be no row: the last of the leavers, and one joiner from each cluster.
        homes = np.concatenate([self.labels[outside], np.arange(len(self.sizes))])
        leaving, joining = np.append(weights[inside], 0), np.append(weights[outside], np.zeros(len(self.sizes)))
        costs = np.zeros((len(leaving), len(joining)))
        if len(inside):
            costs[:-1] += (self._priced(inside) * weights[inside, None])[:, homes]
        if len(outside):
            costs[:, : len(outside)] += self._priced(outside)[:, worst] * weights[outside]
        flows, before = leaving[:, None] - joining, limits.violations(self.sizes)
        own_gains = np.where(
            homes == worst, -np.inf, before[worst] - limits.violations(self.sizes[worst] - flows, worst)
        )
        gains = own_gains + before[homes] - limits.violations(self.sizes[homes] + flows, homes)
        if gains.max() > self._rounding:
            scores, self._trail = (
                np.where(gains > self._rounding, costs / np.maximum(gains, self._rounding) - gains * 1e-300, np.inf),
                [],
            )
        else:
            self._trail = [*self._trail[-(len(self.sizes) // 2) :], worst]
            allowed = (own_gains > self._rounding) & (~np.isin(homes, self._trail) | (self._rng.random() < 0.1))
            scores = np.where(
                allowed,
                -gains * self._rng.uniform(1, 3, gains.shape) + costs * 1e-9 * before[worst] / (costs.max() or 1),
                np.inf,
            )
            scores = scores if allowed.any() else np.where(homes == worst, np.inf, self._rng.random(gains.shape))
        leaver, joiner = np.unravel_index(scores.argmin(), scores.shape)
        self.labels[inside[leaver : leaver + 1]], self.labels[outside[joiner : joiner + 1]] = homes[joiner], worst
        self.sizes[worst] -= flows[leaver, joiner]
        self.sizes[homes[joiner]] += flows[leaver, joiner]


def within_limits(assigner: LimitedAssigner, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From the labels that the assigner found for these centres."""
    points = assigner.points
    sizes = np.bincount(labels, points.weights if len(points.weights) else None, len(centers))
    if assigner.limits.violations(sizes).max() <= 1e-13 * points.total_weight:
        return labels
    repair = _Repair(assigner, centers, labels)
    for _ in range(400 + 30 * len(centers)):
        repair.step()
        if not repair.violations().any():
            return repair.labels
    raise InfeasibleError(
        "No assignment of whole rows was found that keeps the clusters' weights within the limits, and there may be "
        f"none. Widen them: the heaviest row weighs {points.weights.max():,.6g}."
    )
