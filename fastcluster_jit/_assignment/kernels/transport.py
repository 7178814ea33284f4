"""The transportation problem with k sinks, by successive shortest paths (Ahuja, Magnanti and Orlin 1993).

The graph has a node for each cluster, and one more that stands for the slack within the limits. The edge from cluster a
to b is the cheapest move of a row of a to b. That does not depend on the prices, which keep every edge from being
negative. An edge knows a lower bound, and lists its best few rows only when a path takes it.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.norms import Norm, add_term
from ..._distances.kernels.tile import pack_strip, pair_costs, strips
from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import keep_least_two, min_lanes, sum_lanes
from ..._simd.lanes import bits, cast, lowest_bit, maximum, minimum, where
from ..._simd.memory import full_like, load, registers, row_numbers, store, zeros

SOLVED, INFEASIBLE, OUT_OF_ROOM = range(3)
ROW, CLUSTER, _NEXT, _PREVIOUS, _SIBLING = range(5)
AMOUNT, _COST = range(2)
LANES = 16  # Arrays over the nodes are padded to a multiple of this.
_LISTED = 24
_MOST_LISTS = 2**14


@record
class AssignAtPrices(NamedTuple):
    """Each row's centre of least cost plus price, and its lead over the next, less any rounding error."""

    rows: Rows
    norm: Norm
    centers: np.ndarray
    prices: np.ndarray  # None is negative. They are padded to a multiple of four with infinity.
    margin: float
    chunk_size: int
    labels: np.ndarray
    leads: np.ndarray

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, centers, blank = self.rows, self.centers, strips(self.centers, 4)
        (positions, matrix), strip = (
            rows.open(TILE, scratch),
            empty(scratch, (centers.shape[1], blank.width), centers.dtype),
        )
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), blank.width):
            if start % TILE == 0:
                rows.span(start, positions, matrix)
            pack_strip(matrix, positions, start % TILE, TILE, strip)
            least = runner_up = full_like(strips(centers, 1), np.inf)
            label = full_like(least, 0, np.int32)
            for first in range(0, len(centers), 4):
                which = first + row_numbers(blank)
                priced = full_like(blank, load(self.prices, which))
                priced = pair_costs(self.norm, priced, strip, 0, centers, minimum(which, len(centers) - 1), ())
                least, label, runner_up = keep_least_two(priced, cast(which, np.int32), least, label, runner_up)
            store(self.labels, start, label, rows.size - start)
            store(self.leads, start, runner_up * (1 - self.margin) - least * (1 + self.margin), rows.size - start)


class _Graph(NamedTuple):
    bounds: np.ndarray  # (k + 1, nodes): no edge is shorter, before prices.
    list_of: np.ndarray  # (k, k): an edge's list, or -1.
    keys: np.ndarray  # (lists, _LISTED + 1), ascending. The entry after the last bounds every row that is not listed.
    listed: np.ndarray  # The pieces.
    lengths: np.ndarray  # Of the lists. The last entry counts the lists in use.
    heads: np.ndarray  # Each cluster's first piece, or -1. The last entry counts the pieces.
    excess: np.ndarray  # What each node has beyond its quota.
    quotas: np.ndarray
    costs: np.ndarray  # Of one row, to every centre.


@record
class Transport(NamedTuple):
    """A row is one piece. A row with a weight may be cut into several, which lie in different clusters."""

    rows: np.ndarray  # (n, padded d) float64.
    norm: Norm
    centers: np.ndarray  # (k, padded d) float64.
    panel: np.ndarray  # The same, as (d, nodes).
    lows: np.ndarray  # The limits, less what lies in each cluster already.
    highs: np.ndarray
    rounding: float  # An amount that counts as none.
    prices: np.ndarray  # In: a guess. Out: they prove the result to be optimal. The slack's is 0.
    pieces: np.ndarray  # Out, (room, 5): the ROW and the CLUSTER. The first n are those of the rows in order.
    values: np.ndarray  # (room, 2). In: the first n AMOUNTs. Out: all of them.
    outcome: np.ndarray  # Out: SOLVED or why not, and the number of pieces.

    def find_costs(self, row: int, costs: np.ndarray) -> None:
        for lane in range(0, len(costs), LANES):
            store(costs, lane, pair_costs(self.norm, zeros(costs, 1, LANES), self.panel, lane, self.rows, row, ()))

    def cost(self, row: int, cluster: int) -> float:
        total = zeros(self.rows, 1, 4)
        for column in range(0, self.rows.shape[1], 4):
            total = add_term(
                self.norm, total, load(self.rows, (row, column), 4), load(self.centers, (cluster, column), 4)
            )
        return sum_lanes(total)

    def offer(self, graph: _Graph, number: int, key: float, piece: int) -> None:
        """Put a piece whose key is below the list's bound in its place. A full list drops its last."""
        keys, listed, hole = graph.keys[number], graph.listed[number], graph.lengths[number]
        if hole < _LISTED:
            keys[hole + 1], graph.lengths[number] = keys[hole], hole + 1
        while hole and keys[hole - 1] > key:
            keys[hole], listed[hole], hole = keys[hole - 1], listed[hole - 1], hole - 1
        keys[hole], listed[hole] = key, piece

    def enter(self, graph: _Graph, piece: int, cluster: int) -> None:
        """Link a piece into a cluster. `graph.costs` are those of its row."""
        pieces, costs, first = self.pieces, graph.costs, graph.heads[cluster]
        pieces[piece, CLUSTER], pieces[piece, _NEXT], pieces[piece, _PREVIOUS] = cluster, first, -1
        if first >= 0:
            pieces[first, _PREVIOUS] = piece
        graph.heads[cluster], self.values[piece, _COST] = piece, costs[cluster]
        slack = graph.bounds[cluster, len(self.centers)]
        for lane in range(0, len(costs), LANES):
            keys = load(costs, lane, LANES) - costs[cluster]
            store(graph.bounds, (cluster, lane), minimum(keys, load(graph.bounds, (cluster, lane), LANES)))
        graph.bounds[cluster, len(self.centers)] = slack
        for other in range(len(self.centers) if graph.lengths[len(graph.keys)] else 0):
            number = graph.list_of[cluster, other]
            if number >= 0 and costs[other] - costs[cluster] < graph.keys[number, graph.lengths[number]]:
                self.offer(graph, number, costs[other] - costs[cluster], piece)

    def leave(self, graph: _Graph, piece: int) -> None:
        pieces = self.pieces
        before, after = pieces[piece, _PREVIOUS], pieces[piece, _NEXT]
        if before >= 0:
            pieces[before, _NEXT] = after
        else:
            graph.heads[pieces[piece, CLUSTER]] = after
        if after >= 0:
            pieces[after, _PREVIOUS] = before
        pieces[piece, CLUSTER] = -1

    def cheapest(self, graph: _Graph, source: int, target: int) -> int:
        """The best piece to move, or -1. It makes the edge's bound exact."""
        number, n_lists = graph.list_of[source, target], len(graph.keys)
        if number < 0:
            if graph.lengths[n_lists] == n_lists:
                for cluster in range(len(self.centers)):
                    for other in range(len(self.centers)):
                        graph.list_of[cluster, other] = -1
                graph.lengths[n_lists] = 0
            number = graph.list_of[source, target] = graph.lengths[n_lists]
            graph.lengths[number], graph.lengths[n_lists] = 0, number + 1
        keys, listed = graph.keys[number], graph.listed[number]
        n_gone = 0
        while n_gone < graph.lengths[number] and self.pieces[listed[n_gone], CLUSTER] != source:
            n_gone += 1
        graph.lengths[number] -= n_gone
        for at in range(graph.lengths[number] + 1 if n_gone else 0):
            keys[at], listed[at] = keys[at + n_gone], listed[at + n_gone]
        if not graph.lengths[number]:
            keys[0], piece, floor = math.inf, graph.heads[source], graph.bounds[source, target]
            # Once a list is full of ties for the bound, no other row can be better.
            while piece >= 0 and keys[graph.lengths[number]] > floor:
                key = self.cost(self.pieces[piece, ROW], target) - self.values[piece, _COST]
                if key < keys[graph.lengths[number]]:
                    self.offer(graph, number, key, piece)
                piece = self.pieces[piece, _NEXT]
        graph.bounds[source, target] = keys[0]
        return listed[0] if graph.lengths[number] else -1

    def move(self, graph: _Graph, piece: int, target: int, amount: float) -> None:
        pieces, values, twin = self.pieces, self.values, self.pieces[piece, _SIBLING]
        values[piece, AMOUNT] -= amount
        if values[piece, AMOUNT] <= self.rounding:
            amount, values[piece, AMOUNT] = amount + values[piece, AMOUNT], 0
            self.leave(graph, piece)
        while twin != piece and pieces[twin, CLUSTER] != target:
            twin = pieces[twin, _SIBLING]
        if pieces[twin, CLUSTER] != target:
            while pieces[twin, CLUSTER] >= 0 and pieces[twin, _SIBLING] != piece:
                twin = pieces[twin, _SIBLING]
            if pieces[twin, CLUSTER] >= 0:
                twin, graph.heads[len(self.centers)] = (
                    graph.heads[len(self.centers)],
                    graph.heads[len(self.centers)] + 1,
                )
                pieces[twin, ROW], values[twin, AMOUNT] = pieces[piece, ROW], 0
                pieces[twin, _SIBLING], pieces[piece, _SIBLING] = pieces[piece, _SIBLING], twin
            self.find_costs(pieces[piece, ROW], graph.costs)
            self.enter(graph, twin, target)
        values[twin, AMOUNT] += amount

    def room(self, graph: _Graph, source: int, target: int) -> float:
        """What an edge to or from the slack can carry."""
        is_rise = target == len(self.centers)
        return self.highs[source] - graph.quotas[source] if is_rise else graph.quotas[target] - self.lows[target]

    def open_slack(self, graph: _Graph, cluster: int) -> None:
        slack = len(self.centers)
        graph.bounds[cluster, slack] = 0 if self.room(graph, cluster, slack) > self.rounding else math.inf
        graph.bounds[slack, cluster] = 0 if self.room(graph, slack, cluster) > self.rounding else math.inf

    def shortest_path(self, graph: _Graph, source: int, waiting: np.ndarray, origins: np.ndarray) -> int:
        """Dijkstra's algorithm, as far as a node that lacks something. It raises the prices of those before it."""
        distances, closed, prices = waiting[0], waiting[1], self.prices
        for node in range(len(distances)):
            distances[node], closed[node] = math.inf, 0 if node <= len(self.centers) else math.inf
        node, distance, blank = source, 0.0, registers(prices, 1, 1)
        distances[source] = 0
        while graph.excess[node] >= -self.rounding:
            closed[node], least = math.inf, full_like(blank, math.inf)
            for lane in range(0, len(distances), blank.width):
                lengths = maximum(load(graph.bounds, (node, lane), blank) + load(prices, lane, blank) - prices[node], 0)
                before, shut = load(distances, lane, blank), load(closed, lane, blank)
                shorter = lengths + distance + shut < before
                after = where(shorter, lengths + distance, before)
                store(distances, lane, after)
                store(
                    origins,
                    lane,
                    where(shorter, full_like(load(origins, lane, blank), node), load(origins, lane, blank)),
                )
                least = minimum(after + shut, least)
            distance, lane = min_lanes(least), 0
            if distance == math.inf:
                return -1
            while not bits(load(distances, lane, blank) + load(closed, lane, blank) == distance):
                lane += blank.width
            node = lane + lowest_bit(bits(load(distances, lane, blank) + load(closed, lane, blank) == distance))
        for other in range(len(self.centers) + 1):
            prices[other] += max(distance - distances[other], 0.0)
        return node

    def begin(self, graph: _Graph) -> None:
        n_clusters, prices, excess = len(self.centers), self.prices, graph.excess
        for node in range(n_clusters + 1):
            graph.heads[node], excess[node] = -1, 0
            for other in range(graph.bounds.shape[1]):
                graph.bounds[node, other] = math.inf
            for other in range(n_clusters if node < n_clusters else 0):
                graph.list_of[node, other] = -1
        graph.heads[n_clusters], graph.lengths[len(graph.keys)] = len(self.rows), 0
        for row in range(len(self.rows)):
            self.find_costs(row, graph.costs)
            best = 0
            for cluster in range(n_clusters):
                best = cluster if graph.costs[cluster] + prices[cluster] < graph.costs[best] + prices[best] else best
            self.pieces[row, ROW] = self.pieces[row, _SIBLING] = row
            self.enter(graph, row, best)
            excess[best] += self.values[row, AMOUNT]
        for cluster in range(n_clusters):
            size, low, high = excess[cluster], self.lows[cluster], self.highs[cluster]
            quota = high if prices[cluster] > 0 else low if prices[cluster] < 0 else min(max(size, low), high)
            graph.quotas[cluster], excess[cluster], excess[n_clusters] = (
                quota,
                size - quota,
                excess[n_clusters] + quota - size,
            )
            self.open_slack(graph, cluster)

    def push(self, graph: _Graph, source: int, end: int, origins: np.ndarray, chosen: np.ndarray) -> None:
        """Send what the path can carry, unless one of its edges turns out longer than its bound."""
        slack, amount, node = len(self.centers), min(graph.excess[source], -graph.excess[end]), end
        while node != source:
            origin = origins[node]
            if max(node, origin) == slack:
                amount = min(amount, self.room(graph, origin, node))
            else:
                bound = graph.bounds[origin, node]
                chosen[node] = self.cheapest(graph, origin, node)
                is_tight = graph.bounds[origin, node] <= bound + 1e-13 * (
                    abs(bound) + self.values[max(chosen[node], 0), _COST]
                )
                amount = min(amount, self.values[chosen[node], AMOUNT]) if is_tight else 0.0
            node = origin
        node = end if amount > 0 else source
        while node != source:
            origin = origins[node]
            if max(node, origin) == slack:
                graph.quotas[min(node, origin)] += amount if node == slack else -amount
                self.open_slack(graph, min(node, origin))
            else:
                self.move(graph, chosen[node], node, amount)
                self.cheapest(graph, origin, node)
            node = origin
        graph.excess[source] -= amount
        graph.excess[end] += amount

    def run(self, chunk: int, scratch: Scratch) -> None:
        n_clusters, n_nodes = len(self.centers), len(self.prices)
        n_lists = min(n_clusters * n_clusters, _MOST_LISTS)
        graph = _Graph(
            empty(scratch, (n_clusters + 1, n_nodes), np.float64),
            empty(scratch, (n_clusters, n_clusters), np.int64),
            empty(scratch, (n_lists, _LISTED + 1), np.float64),
            empty(scratch, (n_lists, _LISTED + 1), np.int64),
            empty(scratch, n_lists + 1, np.int64),
            empty(scratch, n_clusters + 1, np.int64),
            empty(scratch, n_clusters + 1, np.float64),
            empty(scratch, n_clusters, np.float64),
            empty(scratch, n_nodes, np.float64),
        )
        waiting, (origins, chosen) = (
            empty(scratch, (2, n_nodes), np.float64),
            (empty(scratch, n_nodes, np.int64), empty(scratch, n_nodes, np.int64)),
        )
        self.begin(graph)
        self.outcome[0], source, n_idle = SOLVED, 0, 0
        while n_idle <= n_clusters and self.outcome[0] == SOLVED:
            if graph.excess[source] <= self.rounding * (n_clusters + 1):
                source, n_idle = (source + 1) % (n_clusters + 1), n_idle + 1
                continue
            end = self.shortest_path(graph, source, waiting, origins)
            if end < 0 or graph.heads[n_clusters] + n_clusters > len(self.pieces):
                self.outcome[0] = INFEASIBLE if end < 0 else OUT_OF_ROOM
            else:
                self.push(graph, source, end, origins, chosen)
        self.outcome[1] = graph.heads[n_clusters]
        for cluster in range(n_clusters):
            is_free = graph.bounds[cluster, n_clusters] == 0 and graph.bounds[n_clusters, cluster] == 0
            self.prices[cluster] = 0 if is_free else self.prices[cluster] - self.prices[n_clusters]
        self.prices[n_clusters] = 0
