"""The engine's tasks, set up from within a kernel for one problem whose rows are clean."""

from typing import Any, NamedTuple

import numpy as np

from ..._centers.kernels.medians import Medians
from ..._centers.kernels.sums import COUNT, SCATTER, WEIGHT
from ..._data.kernels.members import SumByLabel
from ..._data.kernels.rows import TILE, Rows, members_of, weight_at
from ..._distances.kernels.assign import Assign
from ..._distances.kernels.norms import Norm
from ..._distances.kernels.tile import clear
from ..._lloyd.kernels.fused import CURRENT, N_EMPTY, N_ITER, NOT_BEGUN, SETTLED, STILL, RunFusedLloyd
from ..._runtime.helpers import helper, record
from ..._runtime.lists import append_bits
from ..._runtime.scratch import Scratch, empty, flat, perform
from ..._seeding.kernels.coresets import DrawByImportance
from ..._seeding.kernels.plusplus import SeedAtOnce
from ..._simd.lanes import lowest_bit
from ..._simd.memory import load, store

_ROUGH_CENTERS = 32


class Table(NamedTuple):
    matrix: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    total_weight: float


class Run(NamedTuple):
    """The state of `RunFusedLloyd`."""

    centers: np.ndarray
    labels: np.ndarray
    bounds: np.ndarray
    totals: np.ndarray
    sums: np.ndarray
    progress: np.ndarray
    costs: np.ndarray  # (1, k, 2): each cluster's weight and cost.


@helper
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(0, len(source), 16):
        store(target, at, load(source, at, 16, len(source) - at), len(source) - at)


@helper
def new_run(table: Table, n_clusters: int, scratch: Scratch) -> Run:
    size, n_columns, dtype = (len(table.matrix) + TILE - 1) & -TILE, table.matrix.shape[1], table.matrix.dtype
    return Run(
        empty(scratch, (2, n_clusters, n_columns), dtype),
        empty(scratch, size, np.int32),
        empty(scratch, size, dtype),
        empty(scratch, (n_clusters, 3), np.float64),
        empty(scratch, (3, n_clusters, (n_columns + 7) & -8), np.float64),
        empty(scratch, 4, np.int64),
        empty(scratch, (1, n_clusters, 2), np.float64),
    )


@record
class MoveToMedian(NamedTuple):
    rows: Rows
    weights: np.ndarray
    labels: np.ndarray
    centers: np.ndarray  # (1, d)

    def run(self, cluster: int, scratch: Scratch) -> None:
        members, count = empty(scratch, self.rows.size + TILE, np.int32), 0
        for start in range(0, self.rows.size, TILE):
            count = append_bits(members, count, start, members_of(self.labels, start, self.rows.size, cluster))
        ends, parts = empty(scratch, 2, np.int64), empty(scratch, (1, 3), np.int64)
        ends[0], ends[1], parts[0, 0], parts[0, 1], parts[0, 2] = 0, count, 0, 0, self.centers.shape[1]
        shifts = empty(scratch, self.centers.shape, np.float64)
        perform(Medians(self.rows, self.weights, False, members, ends, parts, self.centers, shifts), 0)


@record
class MedianPlacer(NamedTuple):
    layout: np.ndarray  # These two are empty.
    selection: np.ndarray

    def place(self, task: RunFusedLloyd, cluster: int) -> float:
        rows, centers = Rows(task.rows, self.layout, self.selection, len(task.rows)), task.centers
        perform(MoveToMedian(rows, task.weights, task.labels, centers[CURRENT, cluster : cluster + 1]), cluster)
        distance = 0.0
        for column in range(centers.shape[2]):
            distance += abs(np.float64(centers[0, cluster, column]) - centers[1, cluster, column])
        return distance


@record
class Steps(NamedTuple):
    norm: Norm
    target: int  # These three are as in `RunFusedLloyd`.
    placer: Any
    margin: float
    layout: np.ndarray  # These two are empty.
    selection: np.ndarray

    def assign(
        self, matrix: np.ndarray, centers: np.ndarray, labels: np.ndarray, costs: np.ndarray, scratch: Scratch
    ) -> None:
        rows, size = Rows(matrix, self.layout, self.selection, len(matrix)), len(matrix)
        perform(Assign(rows, self.norm, centers, False, 0.0, size, labels, costs, empty(scratch, 1, np.bool_)), 0)

    def seed(self, table: Table, uniforms: np.ndarray, centers: np.ndarray, scratch: Scratch) -> int:
        """Greedy k-means++. Returns the number of centres, which is less if the distinct rows are fewer."""
        matrix, size = table.matrix, len(table.matrix)
        tiled = empty(scratch, ((size + TILE - 1) // TILE if len(table.weights) else 0, TILE), np.float64)
        chosen, left = empty(scratch, len(centers), np.int64), uniforms[len(centers) - 1, 0] * table.total_weight
        for at in range(len(chosen)):
            chosen[at] = -1 if at else min(int(left), size - 1)
        for at in range(tiled.size):
            flat(tiled)[at] = table.weights[at] if at < size else 0.0
            if at < size and left >= 0:
                chosen[0], left = at, left - table.weights[at]
        perform(SeedAtOnce(Rows(matrix, self.layout, self.selection, size), self.norm, tiled, uniforms, chosen), 0)
        count = 0
        while count < len(chosen) and chosen[count] >= 0:
            copy(matrix[chosen[count]], centers[count])
            count += 1
        return count

    def coreset(self, table: Table, size: int, uniforms: np.ndarray, scratch: Scratch) -> Table:
        """As `draw_coreset`."""
        matrix, (n_rows, n_columns), dtype = table.matrix, table.matrix.shape, table.matrix.dtype
        plain, rough = (
            empty(scratch, (16 * _ROUGH_CENTERS, n_columns), dtype),
            empty(scratch, (_ROUGH_CENTERS, n_columns), dtype),
        )
        for at in range(len(plain)):
            copy(matrix[int((at + uniforms[at % len(uniforms), 0]) * (n_rows - 1) / len(plain))], plain[at])
        count = self.seed(Table(plain, table.weights[:0], float(len(plain))), uniforms, rough[: len(uniforms)], scratch)
        labels, chances, sums = (
            empty(scratch, n_rows, np.int32),
            empty(scratch, n_rows, dtype),
            empty(scratch, (1, count, 2), np.float64),
        )
        self.assign(matrix, rough[:count], labels, chances, scratch)
        clear(flat(sums))
        perform(SumByLabel(labels, chances, table.weights, sums), 0)
        drawn = empty(scratch, (n_rows + TILE - 1) // TILE, np.int64)
        perform(DrawByImportance(labels, chances, table.weights, sums[0], size, uniforms[0], n_rows, drawn), 0)
        sample, weights, count, total = (
            empty(scratch, (size + 2, n_columns), dtype),
            empty(scratch, size + 2, np.float64),
            0,
            0.0,
        )
        for tile in range(len(drawn)):
            mask = drawn[tile]
            while mask and count < len(sample):
                row, mask = tile * TILE + lowest_bit(mask), mask & mask - 1
                copy(matrix[row], sample[count])
                weights[count] = weight_at(table.weights, row) / chances[row]
                total, count = total + weights[count], count + 1
        return Table(sample[:count], weights[:count], total)


@record
class Converge(NamedTuple):
    """Lloyd's algorithm from the run's current centres. Empty clusters move to the costliest rows."""

    steps: Steps
    table: Table
    state: Run
    tol: float
    max_iter: int

    def reseed(self, costs: np.ndarray, scratch: Scratch) -> bool:
        matrix, run, ceiling = self.table.matrix, self.state, np.inf
        self.steps.assign(matrix, run.centers[CURRENT], run.labels, costs, scratch)
        for cluster in range(len(run.totals)):
            row, most = -1, 0.0
            for at in range(0 if run.totals[cluster, COUNT] else len(matrix)):
                if most < costs[at] < ceiling:
                    row, most = at, costs[at]
            if row >= 0:
                copy(matrix[row], run.centers[CURRENT, cluster])
                ceiling = most
        return ceiling < np.inf

    def run(self, chunk: int, scratch: Scratch) -> None:
        steps, table, run, left = self.steps, self.table, self.state, self.max_iter
        costs, n_tries = empty(scratch, len(table.matrix), table.matrix.dtype), 0
        while n_tries == 0 or (run.progress[N_EMPTY] and left > 0 and self.reseed(costs, scratch)):
            clear(flat(run.totals))
            clear(flat(run.sums))
            run.progress[N_ITER] = NOT_BEGUN
            task = RunFusedLloyd(
                rows=table.matrix,
                weights=table.weights,
                total_weight=table.total_weight,
                norm=steps.norm,
                target=steps.target,
                placer=steps.placer,
                tol=self.tol,
                margin=steps.margin,
                stop_at=left,
                centers=run.centers,
                labels=run.labels,
                bounds=run.bounds,
                totals=run.totals,
                sums=run.sums,
                progress=run.progress,
            )
            perform(task, 0)
            if n_tries and not run.progress[N_ITER]:  # Reseeding has emptied another cluster, which must wait a step.
                perform(task, 0)
            left, n_tries = left - run.progress[N_ITER], n_tries + 1
        run.progress[SETTLED] |= run.progress[STILL] | (run.progress[N_EMPTY] and left > 0)
        if steps.norm.power == 2:
            for cluster in range(len(run.totals)):
                run.costs[0, cluster, 0], run.costs[0, cluster, 1] = (
                    run.totals[cluster, WEIGHT],
                    run.totals[cluster, SCATTER],
                )
        else:
            steps.assign(table.matrix, run.centers[CURRENT], run.labels, costs, scratch)
            clear(flat(run.costs))
            perform(SumByLabel(run.labels, costs, table.weights, run.costs), 0)


@helper
def loss_of(run: Run) -> float:
    loss = 0.0
    for cluster in range(len(run.totals)):
        loss += run.costs[0, cluster, 1]
    return max(loss, 0.0)
