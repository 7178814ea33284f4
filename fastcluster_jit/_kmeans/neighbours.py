"""k-means for many centres on wide rows, where bounds rule out little.

A tree gives the start. In each step a row then meets only the centres near its own, as in k2-means (Agustsson, Timofte
and Van Gool 2017), and moves by Hartigan's rule. The steps are approximate, so an exact assignment ends the fit.
"""

import math

import numpy as np

from .._assignment.shortlists import GroupedRows, Shortlists
from .._assignment.small import PlainAssigner
from .._centers.rules import CenterRule
from .._data.arrays import FLOAT32
from .._data.points import Points, packed_bits
from .._distances.kernels.norms import Norm
from .._lloyd.lloyd import Lloyd, costliest
from .._tree.branching import Brancher, Branching, automatic_branches, random_seeds
from .swap_estimates import estimate_swaps, neighbours_of
from .swaps import pair_up

_FROM_CLUSTERS = 768
_FROM_COLUMNS = 17
_FROM_PRODUCTS = 2**30  # Of rows, clusters and columns.
_N_NEIGHBOURS = 64
_TREE_TOL = 1e-3
_SLOW = 0.005  # Once a step saves less than this share of the cost, it is time for swaps.
_MOST_SWAP_ROUNDS = 8
_LEAST_GAIN_PER_TOL = 10  # The fit goes on while a step saves this many times `tol` of the cost.


def suits_approximate_steps(norm: Norm, size: int, n_columns: int, n_clusters: int) -> bool:
    """Medians have no rule of Hartigan's, and without it such steps end above plain Lloyd."""
    is_large = n_clusters >= _FROM_CLUSTERS and size * n_clusters * n_columns >= _FROM_PRODUCTS
    return norm.has_scatter and n_columns >= _FROM_COLUMNS and is_large


class _Neighbourhoods(PlainAssigner):
    """A row chooses among the neighbours of its centre."""

    neighbours: np.ndarray

    def __init__(self, points: Points, norm: Norm, labels: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(points, norm)
        self.labels, self.is_stale = labels, True
        self.sizes: np.ndarray | None = sizes  # None while the centres are not the means of their rows.

    def search(self, centers: np.ndarray) -> np.ndarray:
        if self.is_stale:
            self.neighbours, self.is_stale = (
                neighbours_of(centers, self.norm, _N_NEIGHBOURS, self.points.workers),
                False,
            )
        grouped, lists = (
            GroupedRows(self.points, self.norm, self.labels, len(centers)),
            Shortlists.of_table(self.neighbours),
        )
        return grouped.assign(centers, lists, self.labels, self.sizes)[0]


class NeighbourLloyd(Lloyd):
    def __init__(
        self, points: Points, norm: Norm, rule: CenterRule, n_clusters: int, tol: float, rng: np.random.Generator
    ) -> None:
        if points.source.itemsize <= 2 and points.affine is None:
            points = points.but(dtype=FLOAT32)  # It holds such values exactly.
        brancher = Brancher(norm, rule, random_seeds, n_starts=1, tol=_TREE_TOL, max_iter=10, by_size=False, rng=rng)
        tree = Branching(points, brancher, n_clusters, automatic_branches(n_clusters))
        _, labels, centers, sizes = tree.run(tree.most_steps).model()
        self._near = _Neighbourhoods(tree.points, norm, labels, sizes)
        super().__init__(self._near, rule, centers, 0)
        self.reseeds, self._has_every_center = False, bool(sizes.all())
        self._near.sizes, self._least_gain, self._rng = self.sums.weights, _LEAST_GAIN_PER_TOL * tol, rng
        self._n_steps, self._swap_rounds_left, self._gain = 0, _MOST_SWAP_ROUNDS, 1.0

    def _fill_empty_clusters(self) -> None:
        empty = np.flatnonzero(self.sums.counts == 0)
        if len(empty) and self._has_every_center:
            costs = self.row_costs() * (self.sums.counts > 1)[self.labels]
            positions, before = costliest(costs, self.points.index, len(empty), self.points.unit), self.labels.copy()
            self.labels[positions] = empty[: len(positions)]
            self.sums.move_rows(packed_bits(self.labels != before))

    def _swap(self) -> None:
        """Move the centres that are sure to gain by it. Their rows find homes among their old neighbours."""
        near, estimates = self._near, estimate_swaps(self, self._rng, self._near.neighbours)
        removed, split = pair_up(estimates, 2, self.points.workers).T
        saving = (estimates.gains[split] - 2 * estimates.losses[removed]).sum()
        self._swap_rounds_left = self._swap_rounds_left - 1 if saving > self._least_gain * self.loss() / 2 else 0
        if len(split):
            centers = self.centers.copy()
            centers[split], centers[removed] = estimates.halves[split, 0], estimates.halves[split, 1]
            self.sums.move_centers(np.concatenate([split, removed]), centers)
            near.neighbours[split, -1], near.sizes = removed, None
            self._adopt(centers, False)
            near.neighbours[removed] = np.roll(near.neighbours[split], 1, axis=1)
            self.centers, near.sizes = centers, self.sums.weights

    def step(self, last: bool) -> None:
        before, self._n_steps = self.loss(), self._n_steps + 1
        if self._gain < _SLOW and self._swap_rounds_left:
            self._swap()
        self._fill_empty_clusters()
        # Lists are made anew as centres drift, and ever more seldom: in steps 3, 6, 10, 15 and so on.
        self._near.is_stale = self._n_steps > 1 and math.sqrt(8 * self._n_steps + 1).is_integer()
        swapped = self.loss()
        super().step(last)
        self._gain = 1 - self.loss() / swapped if swapped > 0 else 0
        self.converged = not self._swap_rounds_left and before - self.loss() <= self._least_gain * before
