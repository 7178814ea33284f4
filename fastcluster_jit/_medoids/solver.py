"""The search for medoids. Few rows get FasterPAM on their whole table, and many get it on tables of likely medoids."""

import math

import numpy as np

from .._data.arrays import common_dtype, weighted_sum
from .._data.points import NO_WEIGHTS
from .._loop import StepSolver
from .distances import Computed, Precomputed
from .kernels.swaps import SwapMedoids

_TABLE_BYTES = 2**28
_FIRST_SAMPLE, _MOST_ROWS_IN_TABLE = 2048, 2**15
_LEAST_ROWS_PER_MEDOID = 16
_PROBES, _THINNING = 32, 4
_LEAST_GAIN = 2e-4
_MOST_STARTS, _WORK_FOR_STARTS = 16, 4e5


class MedoidSolver(StepSolver[np.ndarray]):
    def __init__(
        self,
        distances: Computed | Precomputed,
        weights: np.ndarray | None,
        medoids: np.ndarray,
        searches: bool,
        max_iter: int,
        rng: np.random.Generator,
    ) -> None:
        """With `searches`, random starts are tried beside `medoids` where they are cheap."""
        self._distances, self._weights, self._searches, self._max_iter, self._rng = (
            distances,
            weights,
            searches,
            max_iter,
            rng,
        )
        self._rows = np.arange(len(distances.X)) if weights is None else np.flatnonzero(weights)
        self._most_entries = _TABLE_BYTES // common_dtype(distances.X).itemsize
        self._is_small = len(self._rows) ** 2 <= self._most_entries or isinstance(distances, Precomputed)
        self._cost, self.n_iter = math.inf, 0
        self._offer(medoids)

    def _offer(self, medoids: np.ndarray) -> None:
        labels, distances = self._distances.assign(medoids)
        if (cost := weighted_sum(distances, self._weights)[0]) < self._cost or self._cost == math.inf:
            self.medoids, self.labels, self._cost = medoids, labels, cost

    def _weights_of(self, rows: np.ndarray) -> np.ndarray:
        return NO_WEIGHTS if self._weights is None else self._weights[rows]

    def _sample(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` of the rows, and the weights that they stand for."""
        if len(rows) <= count:
            return rows, self._weights_of(rows)
        if self._weights is None:
            return np.sort(self._rng.choice(rows, count, replace=False)), NO_WEIGHTS
        shares = self._weights[rows] * (count / self._weights[rows].sum())
        drawn = np.diff(np.floor(np.cumsum(shares) + self._rng.random()), prepend=0) > 0
        return rows[drawn], np.maximum(shares[drawn], 1)

    def _totals(self, table: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.einsum("cn,n->c", table, weights) if len(weights) else table.sum(axis=1, dtype=np.float64)

    def _swap(self, others: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> int:
        """Offer the best choice for these rows among the medoids and `others`. Returns its number of passes."""
        candidates, count, rng = np.union1d(self.medoids, others), len(self.medoids), self._rng
        table = self._distances.between(candidates, rows)
        if count == 1:
            self._offer(candidates[[self._totals(table, weights).argmin()]])
            return 1
        n_others = min(max(int(_WORK_FOR_STARTS / table.size), 1), _MOST_STARTS - 1) * (
            self._searches and not self.n_iter
        )
        starts = [
            candidates.searchsorted(self.medoids),
            *(rng.permutation(len(candidates))[:count] for _ in range(n_others)),
        ]
        task = SwapMedoids(
            table,
            weights,
            rng.permutation(len(candidates)),
            self._max_iter,
            np.array(starts),
            np.empty((len(starts), 2)),
        )
        self._distances.workers.run(task, len(starts), len(starts) * table.size * (1 + 20 / count))
        best = task.outcomes[:, 0].argmin()
        self._offer(candidates[task.medoids[best]])
        return int(task.outcomes[best, 1])

    def _most_central(self, members: np.ndarray, medoid: int) -> np.ndarray:
        """Best first. Ever fewer of them meet ever more of the others (Baharav and Tse 2019)."""
        candidates, n_probes = members[~np.isin(members, self.medoids)], _PROBES
        while True:
            probes, weights = self._sample(members, n_probes)
            candidates = np.append(medoid, candidates[candidates != medoid])
            totals = self._totals(self._distances.between(candidates, probes), weights)
            if n_probes >= len(members):
                return candidates[totals.argsort(kind="stable")]
            n_kept = max(len(candidates) // _THINNING, _PROBES // _THINNING)
            candidates, n_probes = candidates[totals.argsort()[:n_kept]], n_probes * _THINNING

    def step(self, last: bool) -> None:
        rows, count, before = self._rows, len(self.medoids), self._cost
        if self._is_small:
            self.n_iter, self.converged = self._swap(rows, rows, self._weights_of(rows)), True
            return
        first_size = max(_FIRST_SAMPLE, 8 * count)
        if not self.n_iter and first_size**2 <= self._most_entries:
            sample, weights = self._sample(rows, first_size)
            self._swap(sample, sample, weights)
        self.n_iter += 1
        labels = self.labels[rows]
        clusters = np.split(rows[labels.argsort(kind="stable")], np.bincount(labels, minlength=count).cumsum()[:-1])
        ranked = [
            self._most_central(members, medoid) if len(members) else np.array([medoid])
            for members, medoid in zip(clusters, self.medoids, strict=True)
        ]
        self._offer(np.array([each[0] for each in ranked]))
        n_rows = min(len(rows), max(_MOST_ROWS_IN_TABLE, _LEAST_ROWS_PER_MEDOID * count))
        if (n_each := min(self._most_entries // (2 * n_rows * count), 256)) >= 2:
            central = np.concatenate([each[: n_each // 2] for each in ranked])
            self._swap(np.append(central, self._rng.choice(rows, count * n_each // 2)), *self._sample(rows, n_rows))
        self.converged = before - self._cost <= _LEAST_GAIN * before

    def loss(self) -> float:
        return self._cost

    def model(self) -> np.ndarray:
        return self.medoids
