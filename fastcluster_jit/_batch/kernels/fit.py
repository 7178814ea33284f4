"""One whole k-means fit for each chunk: checking the rows, seeding, Lloyd's algorithm and the swap search."""

import math
from typing import NamedTuple

import numpy as np

from ..._centers.kernels.recenter import UNIT_MEAN
from ..._centers.kernels.sums import COUNT, SCATTER
from ..._data.kernels.convert import convert
from ..._data.kernels.rows import TILE, Rows, weight_at
from ..._data.kernels.scan import GREATEST, HAS_SMALL, Scan
from ..._distances.kernels.tile import clear, count_up
from ..._kmeans.kernels.swap_estimates import (
    LONG_SHOT,
    REPAIR_STEPS,
    REPAIR_TOL,
    WORTHWHILE,
    EstimateSwaps,
    PairUp,
)
from ..._lloyd.kernels.fused import CURRENT, N_EMPTY, SETTLED
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty, flat, perform
from .one_column import StartOneColumn
from .problems import Problems
from .steps import Converge, Run, Steps, Table, copy, loss_of, new_run

CONVERGED, UNCONVERGED, LEFT_UNDONE = range(3)
_SAMPLE_PER_CLUSTER, _LEAST_SAMPLE = 32, 2048
_LOOSE_TOL = 5e-3
_HASTY_FROM_CLUSTERS = 128  # One more swap then changes the cost little, and its repair is dear.


@helper
def _normalise(center: np.ndarray) -> None:
    length = 0.0
    for value in center:
        length += np.float64(value) * value
    for column in range(len(center) if length else 0):
        center[column] /= math.sqrt(length)


@record
class SearchSwaps(NamedTuple):
    """As `swap_centers`. It leaves the best centres in `state`, whose other parts may then be out of date."""

    steps: Steps
    table: Table
    state: Run
    uniforms: np.ndarray  # (most rounds, k)

    def estimate(self, run: Run, uniforms: np.ndarray, halves: np.ndarray, pairing: PairUp, scratch: Scratch) -> None:
        steps, matrix = self.steps, self.table.matrix
        sizes, thresholds = empty(scratch, len(halves), np.float64), empty(scratch, len(halves), np.float64)
        for cluster in range(len(halves)):
            sizes[cluster], thresholds[cluster] = (
                run.costs[0, cluster, 0],
                uniforms[cluster] * run.totals[cluster, SCATTER],
            )
        task = EstimateSwaps(
            rows=Rows(matrix, steps.layout, steps.selection, len(matrix)),
            weights=self.table.weights,
            norm=steps.norm,
            unit=steps.target == UNIT_MEAN,
            labels=run.labels,
            members=steps.selection,
            ends=steps.layout,
            centers=run.centers[CURRENT],
            sizes=sizes,
            thresholds=thresholds,
            halves=halves,
            gains=pairing.gains,
            other_costs=pairing.losses,
            neighbours=pairing.neighbours,
        )
        for cluster in range(len(halves)):
            perform(task, cluster)
            cost, scatter = run.costs[0, cluster, 1], run.totals[cluster, SCATTER]
            pairing.losses[cluster] = (pairing.losses[cluster] - cost) / 2
            if steps.norm.power == 1 and pairing.gains[cluster] > 0:
                pairing.gains[cluster] = cost * (1 - math.sqrt(max(1 - pairing.gains[cluster] / scatter, 0.0)))
            for half in range(2 if steps.target == UNIT_MEAN else 0):
                _normalise(halves[cluster, half])

    def run(self, chunk: int, scratch: Scratch) -> None:
        best, (n_clusters, n_columns) = self.state, self.state.centers[CURRENT].shape
        trial, halves = (
            new_run(self.table, n_clusters, scratch),
            empty(scratch, (n_clusters, 2, n_columns), best.centers.dtype),
        )
        gains, losses = empty(scratch, n_clusters, np.float64), empty(scratch, n_clusters, np.float64)
        swaps = empty(scratch, (n_clusters, 2), np.int64)
        pairing = PairUp(gains, losses, empty(scratch, n_clusters, np.int32), LONG_SHOT, swaps)
        limit, n_letdowns, is_new = n_clusters, 0, True
        for turn in range(len(self.uniforms)):
            if is_new:
                self.estimate(best, self.uniforms[turn], halves, pairing, scratch)
            perform(pairing, 0)
            copy(flat(best.centers[CURRENT]), flat(trial.centers[CURRENT]))
            count = 0
            while swaps[count, 0] >= 0 and (
                not count or (count < limit and gains[swaps[count, 1]] > losses[swaps[count, 0]])
            ):
                for half in range(2):
                    copy(halves[swaps[count, 1], half], trial.centers[CURRENT, swaps[count, 1 - half]])
                count += 1
            if not count:
                break
            perform(Converge(self.steps, self.table, trial, REPAIR_TOL, REPAIR_STEPS), 0)
            saving = 1 - loss_of(trial) / loss_of(best)
            is_new = saving > 1e-9 and not trial.progress[N_EMPTY]
            if is_new:
                best, trial = trial, best
            else:
                limit, gains[swaps[0, 1]], losses[swaps[0, 0]] = max(1, count // 3), 0.8 * gains[swaps[0, 1]], math.inf
            n_letdowns = n_letdowns + 1 if saving < WORTHWHILE / n_clusters else 0
            if n_letdowns == (3 if n_clusters < _HASTY_FROM_CLUSTERS else 1) or loss_of(best) == 0:
                break
        copy(flat(best.centers[CURRENT]), flat(self.state.centers[CURRENT]))


@record
class FitEach(NamedTuple):
    """A problem that needs other arithmetic, or an error, is LEFT_UNDONE for the general engine."""

    problems: Problems
    weights: np.ndarray  # Empty if all are 1.
    steps: Steps
    limits: np.ndarray  # Integers as wide as the rows' floats: the bits of the least and greatest safe magnitudes.
    least_cost: float  # The least that is safe from underflow.
    uniforms: np.ndarray  # (n_starts, k, n_trials). All problems draw the same. No starts if the centres are given.
    swap_uniforms: np.ndarray  # No rows if there is no search.
    tol: float
    max_iter: int
    centers: np.ndarray  # (n_problems, k, d)
    labels: np.ndarray
    losses: np.ndarray
    outcomes: np.ndarray  # On entry, LEFT_UNDONE for those to leave alone.

    def counted(self, matrix: np.ndarray, weights: np.ndarray, zero_rows: np.ndarray, scratch: Scratch) -> Table:
        """Without the rows that have no weight or no direction."""
        kept, count, total = empty(scratch, len(matrix), np.int32), 0, 0.0
        for row in range(len(matrix)):
            weight = 0.0 if zero_rows[row // TILE] >> row % TILE & 1 else weight_at(weights, row)
            kept[count], count, total = row, count + (weight > 0), total + weight
        if count == len(matrix):
            return Table(matrix, weights, total)
        rows, their_weights = empty(scratch, (count, matrix.shape[1]), matrix.dtype), empty(scratch, count, np.float64)
        for at in range(count):
            copy(matrix[kept[at]], rows[at])
            their_weights[at] = weight_at(weights, kept[at])
        return Table(rows, their_weights, total)

    def start(self, table: Table, uniforms: np.ndarray, centers: np.ndarray, scratch: Scratch) -> int:
        """Write centres from which to converge, and return their number."""
        steps, searches, count = self.steps, len(self.swap_uniforms) > 0 and len(centers) > 1, 0
        if searches and centers.shape[1] == 1 and steps.norm.power == 2 and steps.target != UNIT_MEAN:
            perform(StartOneColumn(flat(table.matrix), table.weights, flat(centers)), 0)
            if not math.isnan(centers[0, 0]):
                return len(centers)
        size = max(_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * len(centers))
        sample = steps.coreset(table, size, uniforms, scratch) if searches and len(table.matrix) >= 3 * size else table
        while count == 0:
            count = steps.seed(sample, uniforms, centers, scratch)
            if count < len(centers) and len(sample.matrix) < len(table.matrix):
                sample, count = table, 0
        if searches and count == len(centers):
            run = new_run(sample, count, scratch)
            copy(flat(centers), flat(run.centers[CURRENT]))
            perform(Converge(steps, sample, run, max(self.tol, _LOOSE_TOL), self.max_iter), 0)
            if loss_of(run) > 0 and not run.progress[N_EMPTY]:
                perform(SearchSwaps(steps, sample, run, self.swap_uniforms), 0)
            copy(flat(run.centers[CURRENT]), flat(centers))
        return count

    def may_have_underflowed(self, run: Run) -> bool:
        doubtful = len(run.totals) < self.centers.shape[1]
        for cluster in range(len(run.totals)):
            doubtful |= (
                run.totals[cluster, COUNT] != 1
                and run.totals[cluster, SCATTER] <= self.least_cost * run.costs[0, cluster, 0]
            )
        return doubtful

    def run(self, problem: int, scratch: Scratch) -> None:
        first, stop, steps, out = (
            self.problems.ends[problem],
            self.problems.ends[problem + 1],
            self.steps,
            self.centers[problem],
        )
        if self.outcomes[problem] == LEFT_UNDONE:
            return
        size, labels, weights, unit = (
            stop - first,
            self.labels[first:stop],
            self.weights[first:stop],
            steps.target == UNIT_MEAN,
        )
        matrix, extremes = empty(scratch, (size, out.shape[1]), out.dtype), empty(scratch, (1, 3), self.limits.dtype)
        count_up(labels)
        convert(self.problems.layout(problem, scratch), labels, size, matrix)
        zero_rows = empty(scratch, (size + TILE - 1) // TILE, np.int64)
        rows = Rows(matrix, steps.layout, steps.selection, size)
        perform(Scan(rows, size, self.limits[0], unit, matrix[:0], extremes, zero_rows), 0)
        clear(zero_rows[: 0 if unit else len(zero_rows)])
        table, self.outcomes[problem] = self.counted(matrix, weights, zero_rows, scratch), LEFT_UNDONE
        if extremes[0, GREATEST] > self.limits[1] or not 1e-100 <= table.total_weight <= 1e100:
            return
        centers, least = empty(scratch, out.shape, out.dtype), math.inf
        copy(flat(out), flat(centers))
        for turn in range(max(len(self.uniforms), 1)):
            count = self.start(table, self.uniforms[turn], centers, scratch) if len(self.uniforms) else len(out)
            run = new_run(table, count, scratch)
            copy(flat(centers[:count]), flat(run.centers[CURRENT]))
            perform(Converge(steps, table, run, self.tol, self.max_iter), 0)
            # With too few directions, centres that differ by rounding trade rows for ever.
            is_trading = unit and not run.progress[SETTLED] and loss_of(run) < 1e-10 * table.total_weight
            if is_trading or (extremes[0, HAS_SMALL] and self.may_have_underflowed(run)):
                self.outcomes[problem] = LEFT_UNDONE
                return
            if loss_of(run) < least:
                least, self.outcomes[problem] = loss_of(run), CONVERGED if run.progress[SETTLED] else UNCONVERGED
                for cluster in range(len(out)):
                    copy(run.centers[CURRENT, cluster if cluster < count else 0], out[cluster])
                copy(run.labels[: len(table.matrix)], labels)
        if len(table.matrix) < size:
            steps.assign(matrix, out, labels, empty(scratch, size, out.dtype), scratch)
            for row in range(size):
                if zero_rows[row // TILE] >> row % TILE & 1:
                    labels[row], least = 0, least + 2 * weight_at(weights, row)
        self.losses[problem] = least
