"""The two steps of a round of k-means++: drawing rows by cost, and trying them as centres."""

from typing import Any, NamedTuple

import numpy as np

from ..._assignment.kernels.candidates import FilteredCandidates, TabledCandidates
from ..._assignment.kernels.filtering import FAN
from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.norms import Norm
from ..._distances.kernels.tile import pack, pair_costs, strips
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import max_lanes, sum_lanes
from ..._simd.block import Block
from ..._simd.lanes import cast, lowest_bit, minimum, where
from ..._simd.memory import full_like, lane_numbers, load, row_numbers, store, zeros

PHASE, N_CHOSEN, NEXT = range(3)
DONE, TRYING, ADOPTING = range(3)


@record
class Costs(NamedTuple):
    """Each row's cost to the nearest centre so far, with summaries. Padding has cost 0."""

    by_row: np.ndarray  # (n_tiles, TILE)
    weights: np.ndarray  # (n_tiles, TILE), or no tiles if all are 1.
    tile_peaks: np.ndarray  # (n_nodes, FAN): the greatest cost.
    tile_totals: np.ndarray  # (n_nodes, FAN): the sum of weight times cost.
    node_totals: np.ndarray


@record
class TrialSelector(NamedTuple):
    """Between passes over the costs, it picks the trials of a round from a pool, or the best of those trials.

    Keeping a candidate with the probability of its cost now over its cost when drawn makes it an exact draw from the
    present costs. So one pool can serve several rounds.
    """

    row_costs: np.ndarray  # By position.
    pool: np.ndarray  # Positions.
    thresholds: np.ndarray  # A candidate is kept while its cost is above this.
    trials: np.ndarray  # Places in the pool. The winner is first while it is adopted.
    gains: np.ndarray  # (n_chunks, n_trials)
    chosen: np.ndarray  # Out: positions.
    state: np.ndarray  # PHASE, N_CHOSEN and the NEXT place in the pool.

    def line_up(self) -> int:
        state, count = self.state, 0
        while count < len(self.trials) and state[NEXT] < len(self.pool):
            self.trials[count] = state[NEXT]
            count += self.thresholds[state[NEXT]] < self.row_costs[self.pool[state[NEXT]]]
            state[NEXT] += 1
        return DONE if count < len(self.trials) else TRYING if count > 1 else ADOPTING

    def award(self) -> int:
        winner, most = self.trials[0], 0.0
        for trial in range(len(self.trials)):
            gain = 0.0
            for chunk in range(len(self.gains)):
                gain += self.gains[chunk, trial]
            if gain > most:
                winner, most = self.trials[trial], gain
        self.trials[0] = winner
        return ADOPTING

    def run(self, chunk: int, scratch: Scratch) -> None:
        state = self.state
        if state[PHASE] == ADOPTING:
            self.chosen[state[N_CHOSEN]] = self.pool[self.trials[0]]
            state[N_CHOSEN] += 1
        if state[PHASE] == TRYING:
            state[PHASE] = self.award()
        else:
            state[PHASE] = self.line_up() if state[N_CHOSEN] < len(self.chosen) else DONE


class _Workspace(NamedTuple):
    reader: Any  # The candidates' own.
    reaches: np.ndarray  # For each trial, a bit for each tile of the node that it could make cheaper.
    gains: np.ndarray


@record
class EvaluateTrials(NamedTuple):
    """Finds how much each trial would lower the total cost, or makes the winner a centre, as the selector says."""

    costs: Costs
    candidates: FilteredCandidates | TabledCandidates
    selector: TrialSelector
    alone: bool  # Whether one chunk does every pass that the pool allows, and calls the selector itself.

    def visit(self, node: int, trials: np.ndarray, adopt: bool, work: _Workspace) -> None:
        costs, candidates, (reader, reaches, gains), reached = self.costs, self.candidates, work, 0
        for trial in range(len(trials)):
            reaches[trial] = candidates.reach(node, trials[trial], load(costs.tile_peaks, (node, 0), FAN))
            reached |= reaches[trial]
        while reached:
            child, reached = lowest_bit(reached), reached & reached - 1
            tile = node * FAN + child
            panel, old = candidates.fetch(tile, reader), load(costs.by_row, (tile, 0), TILE)
            for trial in range(len(trials)):
                if not reaches[trial] >> child & 1:
                    continue
                new = minimum(candidates.tile_costs(reader, panel, trials[trial]), old)
                share = _weigh(new if adopt else old - new, costs.weights, tile)
                if adopt:
                    store(costs.by_row, (tile, 0), new)
                    costs.tile_peaks[node, child] = max_lanes(new)
                    costs.tile_totals[node, child] = sum_lanes(share)
                else:
                    store(gains, (trial, 0), load(gains, (trial, 0), 8) + share)
        if adopt:
            costs.node_totals[node] = sum_lanes(load(costs.tile_totals, (node, 0), FAN))

    def run(self, chunk: int, scratch: Scratch) -> None:
        selector, (n_chunks, n_trials), n_nodes = self.selector, self.selector.gains.shape, len(self.costs.node_totals)
        gains = empty(scratch, (n_trials, 8), np.float64)
        work = _Workspace(self.candidates.reader(scratch), empty(scratch, n_trials, np.int64), gains)
        while selector.state[PHASE] != DONE:
            adopt = selector.state[PHASE] == ADOPTING
            for part in range(chunk, n_chunks if self.alone else chunk + 1):
                for trial in range(n_trials):
                    store(gains, (trial, 0), zeros(gains, 1, 8))
                for node in range(n_nodes * part // n_chunks, n_nodes * (part + 1) // n_chunks):
                    self.visit(node, selector.trials[: 1 if adopt else n_trials], adopt, work)
                for trial in range(n_trials):
                    selector.gains[part, trial] = sum_lanes(load(gains, (trial, 0), 8))
            if not self.alone:
                return
            selector.run(0, scratch)


@helper
def _weigh(values: Block, weights: np.ndarray, tile: int) -> Block:
    """Eight float64 lanes that add up to the tile's weighted sum."""
    if len(weights):
        return sum_lanes(cast(values, np.float64) * load(weights, (tile, 0), TILE), 8)
    return cast(sum_lanes(values, 8), np.float64)


@helper
def _find(shares: np.ndarray, target: float) -> tuple[int, float]:
    """The entry in which the running sum passes `target`, and what is left of it. Never a zero entry."""
    found, left = 0, 0.0
    for at in range(len(shares)):
        if shares[at] > 0:
            found, left = at, target
            if target < shares[at]:
                break
            target -= shares[at]
    return found, left


@helper
def _find_lane(costs: Block, weights: np.ndarray, tile: int, target: float, shares: np.ndarray) -> int:
    store(shares, 0, costs)
    if len(weights):
        store(shares, 0, load(shares, 0, TILE) * load(weights, (tile, 0), TILE))
    return tile * TILE + _find(shares, target)[0]


@record
class Draw(NamedTuple):
    """Draws rows in proportion to weight times cost, or -1 if every cost is 0."""

    costs: Costs
    uniforms: np.ndarray
    positions: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        costs = self.costs
        shares = empty(scratch, TILE, np.float64)
        total = 0.0
        for node_total in costs.node_totals:
            total += node_total
        for draw in range(len(self.uniforms)):
            node, left = _find(costs.node_totals, self.uniforms[draw] * total)
            child, left = _find(costs.tile_totals[node], left)
            tile = node * FAN + child
            position = _find_lane(load(costs.by_row, (tile, 0), TILE), costs.weights, tile, left, shares)
            self.positions[draw] = position if total > 0 else -1


@record
class SeedAtOnce(NamedTuple):
    """Every round in one call, for few rows. It stops early if every cost is 0."""

    rows: Rows  # Clean, and in order.
    norm: Norm
    weights: np.ndarray  # As in `Costs`.
    uniforms: np.ndarray  # (k, n_trials)
    chosen: np.ndarray  # In: the first position, and then -1. Out: the others.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, n_trials, n_tiles = self.rows, self.uniforms.shape[1], (self.rows.size + TILE - 1) // TILE
        positions, matrix = rows.open(TILE, scratch)
        panels = empty(scratch, (n_tiles, matrix.shape[1], TILE), matrix.dtype)
        table = empty(scratch, (n_tiles, n_trials + 1, TILE), matrix.dtype)  # The present costs come last.
        totals, shares = empty(scratch, (n_trials, n_tiles), np.float64), empty(scratch, TILE, np.float64)
        trials, sums = empty(scratch, n_trials, np.int64), empty(scratch, n_trials, np.float64)
        blank, far = strips(matrix, 4), full_like(zeros(matrix, 1, TILE), np.inf)
        for tile in range(n_tiles):
            rows.span(tile * TILE, positions, matrix)
            pack(matrix, positions, 0, panels[tile], 0)
            store(table, (tile, n_trials, 0), where(lane_numbers(far) < rows.size - tile * TILE, far, 0))
        count, trials[0] = 1, self.chosen[0]
        for turn in range(len(self.chosen)):
            for trial in range(count):
                sums[trial] = 0
            for tile in range(n_tiles):
                for first in range(0, count, 4):
                    which = minimum(first + row_numbers(blank), count - 1)
                    for lane in range(0, TILE, blank.width):
                        costs = pair_costs(self.norm, blank, panels[tile], lane, matrix, load(trials, which), ())
                        store(table, (tile, which, lane), minimum(costs, load(table, (tile, n_trials, lane), blank)))
                for trial in range(count):
                    totals[trial, tile] = sum_lanes(_weigh(load(table, (tile, trial, 0), TILE), self.weights, tile))
                    sums[trial] += totals[trial, tile]
            best = 0
            for trial in range(count):
                best = trial if sums[trial] < sums[best] else best
            self.chosen[turn], count = trials[best], n_trials
            if sums[best] == 0:
                return
            for tile in range(n_tiles):
                store(table, (tile, n_trials, 0), load(table, (tile, best, 0), TILE))
            for trial in range(n_trials):
                tile, left = _find(totals[best], self.uniforms[turn, trial] * sums[best])
                trials[trial] = _find_lane(load(table, (tile, n_trials, 0), TILE), self.weights, tile, left, shares)
