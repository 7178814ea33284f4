"""Mini-batch k-means (Sculley 2010): each centre is the running average of its batches' centres."""

import math
from typing import NamedTuple

import numpy as np

from .._assignment.nearest import nearest
from .._centers.rules import CenterRule, means
from .._centers.sparse_sums import sums_of
from .._data.columns import column_sums
from .._data.points import Points
from .._data.sampling import draw_by_weight
from .._data.sparse_points import SparsePoints
from .._distances.costs import all_costs, runner_up
from .._distances.kernels.norms import Norm
from .._lloyd.lloyd import costliest
from .._loop import StepSolver
from .._seeding.coresets import as_sample

_SURPRISE = 2  # A batch whose rows cost this many times the usual may hold a cluster that has no centre.
_STEPS_BETWEEN_CHECKS = 10
_CANDIDATES = 8


class Averages(NamedTuple):
    means: np.ndarray  # (k, d) float64. For unit rows, they are not normalised.
    weights: np.ndarray  # Of the rows that each has seen.
    usual_cost: float  # For a unit of weight, in recent batches. Infinite before the first.
    n_steps: int
    unobserved: np.ndarray | None = None  # (k, d): the part of `weights` that had a gap in each column.

    def reordered(self, order: np.ndarray) -> Averages:
        unobserved = None if self.unobserved is None else self.unobserved[order]
        return self._replace(means=self.means[order], weights=self.weights[order], unobserved=unobserved)

    def centers(self, dtype: np.dtype, unit: bool) -> np.ndarray:
        """They may share memory with `means`."""
        if not unit:
            return self.means.astype(dtype, copy=False)
        lengths = np.sqrt(np.einsum("kd,kd->k", self.means, self.means))[:, None]
        return np.multiply(self.means, 1 / np.where(lengths > 0, lengths, 1), out=np.empty(self.means.shape, dtype))

    def moved_to(self, centers: np.ndarray, unit: bool) -> Averages:
        """The state whose centres are a user's `centers`. One that was only renumbered keeps its history."""
        own = self.centers(centers.dtype, unit)
        if np.array_equal(own, centers):
            return self
        numbers = {row.tobytes(): number for number, row in enumerate(own)}
        origins = np.array([numbers.get(row.tobytes(), number) for number, row in enumerate(centers)])
        kept = (own[origins] == centers).all(axis=1, keepdims=True)
        return self.reordered(origins)._replace(means=np.where(kept, self.means[origins], centers))

    def scaled(self, scale: float, norm: Norm) -> Averages:
        if scale == 1:
            return self
        usual_cost = self.usual_cost * scale * (scale if norm.power == 2 else 1)
        return self._replace(means=self.means * scale, usual_cost=usual_cost)


def _weights_by_label(batch: Points, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    return np.bincount(labels, batch.weights if len(batch.weights) else None, n_clusters)


class Learner(NamedTuple):
    norm: Norm
    rule: CenterRule  # For a batch. Unit rows take plain means.
    reassignment_ratio: float
    rng: np.random.Generator

    def absorb(self, state: Averages, batch: Points) -> tuple[Averages, float]:
        """The state after a batch, and what a unit of the batch's weight cost before it."""
        centers = state.centers(batch.dtype, batch.unit)
        labels, costs, _ = nearest(batch, self.norm, centers, False)
        cost = float(batch.weighted(costs).sum(dtype=np.float64)) / batch.total_weight
        reassigns = self.reassignment_ratio and len(centers) > 1
        if reassigns and (cost > _SURPRISE * state.usual_cost or self._starving(state)):
            state, centers, labels, costs = self._reassigned(state, batch, centers, labels, costs)

        added = _weights_by_label(batch, labels, len(centers))
        weights, unobserved = state.weights + added, state.unobserved
        inverses = 1 / np.where(added > 0, weights, np.inf)
        if isinstance(batch, SparsePoints) and self.rule is means:
            averages = state.means * (1 - added * inverses)[:, None]
            batch.add_rows(averages, labels, batch.weighted(inverses[labels]))
        else:
            found = centers.copy()
            self.rule(sums_of(batch, found, labels), found, added.nonzero()[0])
            rates = (added * inverses)[:, None]
            if batch.has_gaps or unobserved is not None:
                observed = column_sums(batch, labels, centers)[0]
                # A centre that was moved has lost its weight, and its gaps with it.
                earlier = 0 if unobserved is None else np.minimum(unobserved, state.weights[:, None])
                unobserved = earlier + added[:, None] - observed
                rates = np.minimum(observed / np.where(observed > 0, weights[:, None] - unobserved, 1), 1)
            averages = state.means + rates * (found - state.means)
        usual_cost = min(cost, float(costs.mean()))
        usual_cost = (state.usual_cost + usual_cost) / 2 if state.usual_cost < math.inf else usual_cost
        return Averages(averages, weights, usual_cost, state.n_steps + 1, unobserved), cost

    def without_idle_centers(self, state: Averages, points: Points) -> Averages:
        """If some centre has had no row from any batch, move all that have no rows onto the costliest."""
        if state.weights.all() or not self.reassignment_ratio:
            return state
        labels, costs, _ = nearest(points, self.norm, state.centers(points.dtype, points.unit), False)
        averages, weights = state.means.copy(), np.where(state.weights > 0, state.weights, 1)
        empty = np.flatnonzero(np.bincount(labels, minlength=len(weights)) == 0)
        rows = points.gather(costliest(costs, points.index, len(empty), points.unit)) if len(empty) else averages[:0]
        averages[empty[: len(rows)]], weights[empty] = rows, np.arange(len(empty)) < len(rows)
        return state._replace(means=averages, weights=weights)

    def _starving(self, state: Averages) -> bool:
        due = state.n_steps % _STEPS_BETWEEN_CHECKS == _STEPS_BETWEEN_CHECKS - 1
        return due and state.weights.min() < self.reassignment_ratio * state.weights.max()

    def _reassigned(
        self, state: Averages, batch: Points, centers: np.ndarray, labels: np.ndarray, costs: np.ndarray
    ) -> tuple[Averages, np.ndarray, np.ndarray, np.ndarray]:
        """Pour centres into their neighbours and move them to costly rows, while that gains more than it loses."""
        for _ in range(min(len(centers), 32)):
            shares = batch.weighted(costs.astype(np.float64))
            if not shares.any():
                break
            rows = batch.gather(self.rng.choice(batch.size, _CANDIDATES, p=shares / shares.sum()))
            gains = batch.weighted(np.maximum(costs - all_costs(batch, self.norm, rows, False).T, 0)).sum(axis=1)
            # Any row gains its own cost by becoming a centre, which for an ordinary row is no reason.
            if gains.max() <= _SURPRISE * min(shares.mean(), state.usual_cost * batch.total_weight / batch.size):
                break
            everyone = np.arange(len(centers), dtype=np.int32)
            neighbours, gaps = runner_up(Points(centers, batch.workers), self.norm, centers, everyone)
            # A centre that has just been moved has no rows yet but those of this batch.
            losses = gaps * (state.weights + _weights_by_label(batch, labels, len(centers)))
            freed = np.argmin(losses)
            if gains.max() <= losses[freed]:
                break
            averages, weights, neighbour = state.means.copy(), state.weights.copy(), neighbours[freed]
            weights[neighbour] += weights[freed]
            averages[neighbour] += weights[freed] / (weights[neighbour] or 1) * (averages[freed] - averages[neighbour])
            averages[freed], weights[freed] = rows[gains.argmax()], 0
            state = state._replace(means=averages, weights=weights)
            centers = state.centers(batch.dtype, batch.unit)
            labels, costs, _ = nearest(batch, self.norm, centers, False)
        return state, centers, labels, costs


class MiniBatchSolver(StepSolver[Averages]):
    """A step is one batch. The fit ends when the smoothed cost stops falling, or the centres stop moving."""

    def __init__(
        self, learner: Learner, state: Averages, points: Points, batch_size: int, tol: float, patience: int | None
    ) -> None:
        self._learner, self.state, self._points, self._batch_size = learner, state, points, min(batch_size, points.size)
        self._tol, self._patience = tol, patience
        self._whole = batch_size >= points.size  # Drawing would then only add noise.
        if self._whole and points.source_weights is not None:
            self._points = points.but(source_weights=points.source_weights * (points.size / points.total_weight))
        self._weight_ends = np.cumsum(points.weights)
        self._smoothed, self._least, self._n_idle = np.inf, np.inf, 0

    def _batch(self) -> Points:
        if self._whole:
            return self._points
        positions = draw_by_weight(self._points, self._learner.rng.random(self._batch_size), self._weight_ends)
        if self._points.sparse:
            return self._points.take(np.sort(positions)).but(source_weights=None)
        return as_sample(self._points, positions, None)

    def step(self, last: bool) -> None:
        before, (self.state, cost) = self.state, self._learner.absorb(self.state, self._batch())
        rate = min(1, 2 * self._batch_size / (self._points.size + 1))
        self._smoothed = cost if self._smoothed == np.inf else self._smoothed + rate * (cost - self._smoothed)
        stalled = self._smoothed >= self._least * (1 - 1e-4)
        self._n_idle = 0 if self._smoothed < self._least else self._n_idle + 1
        self._least = min(self._least, self._smoothed)
        self.converged = self._patience is not None and (self._n_idle >= self._patience or (self._whole and stalled))
        if self._tol > 0:
            shifts = (np.abs(self.state.means - before.means) ** self._learner.norm.power).sum(axis=1)
            self.converged |= bool(shifts.mean() <= self._tol * cost)

    def loss(self) -> float:
        return float(self._smoothed)

    def model(self) -> Averages:
        return self.state
