"""Optimal clustering of one column by dynamic programming (Wang and Song 2011; Grønlund et al. 2017).

Its memory grows with the rows alone.
"""

import numpy as np

from .._data.points import Points
from .kernels.optimal_1d import SCATTER, TO_FIRST, TO_NEXT, BestStarts


class _Line:
    def __init__(self, points: Points, power: int, cost_bound: float) -> None:
        self.values, inverse = np.unique(points.gather_all()[:, 0], return_inverse=True)
        self.weights = np.bincount(inverse, points.weights if len(points.weights) else None).astype(np.float64)
        self._forms, self._workers = (SCATTER,) if power == 2 else (TO_NEXT, TO_FIRST), points.workers
        # No optimal cluster spans a gap that alone costs more than a known solution. Narrowing such
        # gaps changes nothing else, and keeps the running sums from cancelling.
        lighter = np.minimum(self.weights[1:], self.weights[:-1])
        gaps = np.minimum(np.diff(self.values.astype(np.float64)), (4 * cost_bound / lighter) ** (1 / power))
        self._gaps = np.concatenate([[0], gaps, [0]])

    def _middle_cut(self, low: int, high: int, n_clusters: int) -> int:
        """Where the first half of the clusters ends, in the best clustering of the values from `low` to `high`."""
        values = np.cumsum(self._gaps[low : high + 1] * (np.arange(high - low + 1) > 0))
        weights = self.weights[low:high]
        values -= np.average(values[:-1], weights=weights)
        totals, sums, squares = [
            np.cumsum(np.concatenate([[0], weights * values[:-1] ** power]), dtype=np.longdouble).astype(np.float64)
            for power in range(3)
        ]
        costs, spare, starts = np.full(len(values), np.inf), np.empty(len(values)), np.empty(len(values), np.int32)
        costs[0], cuts, n_chunks = 0, np.arange(len(values), dtype=np.int32), min(8, 1 + len(values) // 8192)
        for cluster in range(n_clusters):
            for form in self._forms:
                self._workers.run(
                    BestStarts(
                        form=form,
                        values=values,
                        weights=totals,
                        sums=sums,
                        squares=squares,
                        before=costs,
                        n_chunks=n_chunks,
                        after=spare,
                        starts=starts,
                    ),
                    n_chunks,
                    200 * len(values),
                )
                costs, spare = spare, costs
                if cluster >= n_clusters // 2:
                    cuts = cuts[starts]
        return low + int(cuts[-1])

    def runs(self, low: int, high: int, n_clusters: int) -> list[slice]:
        if high - low <= n_clusters:
            return [slice(at, at + 1) for at in range(low, high)]
        if n_clusters == 1:
            return [slice(low, high)]
        cut = self._middle_cut(low, high, n_clusters)
        return self.runs(low, cut, n_clusters // 2) + self.runs(cut, high, n_clusters - n_clusters // 2)


def optimal_centers(points: Points, power: int, n_clusters: int, cost_bound: float) -> np.ndarray:
    """Means if costs are squared distances, and otherwise medians. `cost_bound` is any solution's cost."""
    line, centers = _Line(points, power, cost_bound), []
    for run in line.runs(0, len(line.values), n_clusters):
        values, weights = line.values[run].astype(np.float64), line.weights[run]
        median = values[np.searchsorted(np.cumsum(weights), weights.sum() / 2)]
        centers.append(median + np.average(values - median, weights=weights) if power == 2 else median)
    return np.resize(centers, (n_clusters, 1))
