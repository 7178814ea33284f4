"""EM for rows with gaps (Ghahramani and Jordan 1994): marginal densities, and conditional moments.

Components run along the lanes, since each row has gaps of its own. With P the precision and M the missing columns,
the gaps' conditional covariance is the inverse of P[M, M]. So a pattern costs only the cube of its gaps.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows, weight_at
from ..._distances.kernels.tile import clear
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty, flat
from ..._simd.across import max_lanes, sum_lanes
from ..._simd.block import Block
from ..._simd.lanes import bits, exp2, log, lowest_bit, maximum, multiply_add, sqrt, where
from ..._simd.memory import full_like, lane_numbers, load, store, zeros

LANES = 8
LOG_2_PI = math.log(2 * math.pi)
MEAN, ANCHOR, FACTOR, VARIANCE, LOG_VARIANCE = range(5)


class Pattern(NamedTuple):
    """What the rows with one set of gaps share."""

    columns: np.ndarray  # The missing ones. The last entry is their number.
    inverses: np.ndarray  # (groups, gaps, gaps, LANES): of the lower Cholesky factor of P[M, M].
    constants: np.ndarray  # (groups, LANES): what the gaps take from minus twice the log density.
    weights: np.ndarray  # (groups, LANES): of its rows so far.


@helper
def _at(array: np.ndarray, index: tuple[int, ...]) -> Block:
    return load(array, index, LANES)


@helper
def _add(array: np.ndarray, index: tuple[int, ...], first: Block, second: Block) -> None:
    store(array, index, multiply_add(first, second, load(array, index, LANES)))


@record
class IndependentColumns(NamedTuple):
    terms: np.ndarray  # (groups, d, 5, LANES). LOG_VARIANCE is that of 2 pi times the variance.

    def begin(self, pattern: Pattern, row: np.ndarray, squares: np.ndarray) -> None:
        pass

    def flush(self, pattern: Pattern, squares: np.ndarray) -> None:
        pass

    def deviance(self, group: int, pattern: Pattern, row: np.ndarray, filled: np.ndarray) -> Block:
        """Minus twice the log density of the observed values. It writes the row with its conditional means."""
        total, terms = zeros(row, 1, LANES), self.terms[group]
        for column in range(len(row)):
            value, mean = full_like(total, row[column]), _at(terms, (column, MEAN, 0))
            whitened = (value - mean) * _at(terms, (column, FACTOR, 0))
            total += where(value == value, multiply_add(whitened, whitened, _at(terms, (column, LOG_VARIANCE, 0))), 0)
            store(filled, (column, 0), where(value == value, value, mean))
        return total

    def add(
        self, group: int, shares: Block, row: np.ndarray, filled: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> None:
        terms = self.terms[group]
        for column in range(len(row)):
            value, offset = full_like(shares, row[column]), _at(filled, (column, 0)) - _at(terms, (column, ANCHOR, 0))
            doubt = where(value == value, 0, _at(terms, (column, VARIANCE, 0)))
            _add(sums, (column, 0), shares, offset)
            _add(squares, (0, column, 0), shares, multiply_add(offset, offset, doubt))


@record
class CorrelatedColumns(NamedTuple):
    terms: np.ndarray  # As above, but each LOG_VARIANCE is given the columns before it.
    factors: np.ndarray  # (groups, d, d, LANES): the transpose of each upper factor.
    precisions: np.ndarray  # (groups, d, d, LANES)

    def factorise(self, group: int, pattern: Pattern) -> None:
        gaps, inverse, constant = pattern.columns, pattern.inverses[group], zeros(pattern.weights, 1, LANES)
        for column in range(self.terms.shape[1]):
            constant += _at(self.terms, (group, column, LOG_VARIANCE, 0))
        for last in range(gaps[len(gaps) - 1]):
            pivot = whole = _at(self.precisions, (group, gaps[last], gaps[last], 0))
            for row in range(last):  # The factor's new row lies above the diagonal.
                entry = zeros(inverse, 1, LANES)
                for at in range(row + 1):
                    precision = _at(self.precisions, (group, gaps[last], gaps[at], 0))
                    entry = multiply_add(_at(inverse, (row, at, 0)), precision, entry)
                store(inverse, (row, last, 0), entry)
                pivot = pivot - entry * entry
            pivot = maximum(pivot, whole * 1e-16)
            constant, scale = constant + log(pivot) - LOG_2_PI, 1 / sqrt(pivot)
            for column in range(last):
                entry = zeros(inverse, 1, LANES)
                for at in range(column, last):
                    entry = multiply_add(_at(inverse, (at, last, 0)), _at(inverse, (at, column, 0)), entry)
                store(inverse, (last, column, 0), 0 - entry * scale)
            store(inverse, (last, last, 0), scale)
        store(pattern.constants, (group, 0), constant)

    def flush(self, pattern: Pattern, squares: np.ndarray) -> None:
        """Add the conditional covariance of the pattern's rows."""
        gaps, n_gaps = pattern.columns, pattern.columns[len(pattern.columns) - 1]
        for group in range(len(squares)):
            weights, inverse = _at(pattern.weights, (group, 0)), pattern.inverses[group]
            for first in range(n_gaps if bits(weights > 0) else 0):
                for second in range(first, n_gaps):
                    entry = zeros(inverse, 1, LANES)
                    for at in range(second, n_gaps):
                        entry = multiply_add(_at(inverse, (at, first, 0)), _at(inverse, (at, second, 0)), entry)
                    _add(squares, (group, gaps[first], gaps[second], 0), weights, entry)
            store(pattern.weights, (group, 0), zeros(inverse, 1, LANES))

    def begin(self, pattern: Pattern, row: np.ndarray, squares: np.ndarray) -> None:
        gaps, n_gaps, is_same = pattern.columns, 0, True
        for column in range(len(row)):
            is_gap = row[column] != row[column]
            is_same, n_gaps = is_same & ((not is_gap) | (gaps[n_gaps] == column)), n_gaps + is_gap
        if is_same and n_gaps == gaps[len(row)]:
            return
        self.flush(pattern, squares)
        n_gaps = 0
        for column in range(len(row)):
            gaps[n_gaps], n_gaps = column, n_gaps + (row[column] != row[column])
        gaps[len(row)] = n_gaps
        for group in range(len(self.terms)):
            self.factorise(group, pattern)

    def product(self, matrix: np.ndarray, row: int, offsets: np.ndarray, count: int) -> Block:
        total = zeros(matrix, 1, LANES)
        for column in range(count):
            total = multiply_add(_at(matrix, (row, column, 0)), _at(offsets, (column, 0)), total)
        return total

    def deviance(self, group: int, pattern: Pattern, row: np.ndarray, filled: np.ndarray) -> Block:
        gaps, inverse, terms, size = pattern.columns, pattern.inverses[group], self.terms[group], len(row)
        total, pulls = _at(pattern.constants, (group, 0)), filled[size:]
        for column in range(size):
            value = full_like(total, row[column])
            store(filled, (column, 0), where(value == value, value - _at(terms, (column, MEAN, 0)), 0))
        for at in range(gaps[size]):
            store(pulls, (at, 0), self.product(self.precisions[group], gaps[at], filled, size))
        for at in range(gaps[size]):
            solved = 0 - self.product(inverse, at, pulls, at + 1)
            for other in range(at + 1):
                _add(filled, (gaps[other], 0), _at(inverse, (at, other, 0)), solved)
        for column in range(size - 1, -1, -1):
            whitened = self.product(self.factors[group], column, filled, column + 1)
            total = multiply_add(whitened, whitened, total)
            store(filled, (column, 0), _at(filled, (column, 0)) + _at(terms, (column, MEAN, 0)))
        return total

    def add(
        self, group: int, shares: Block, row: np.ndarray, filled: np.ndarray, sums: np.ndarray, squares: np.ndarray
    ) -> None:
        offsets = filled[len(row) :]
        for column in range(len(row) - 1, -1, -1):
            offset = _at(filled, (column, 0)) - _at(self.terms, (group, column, ANCHOR, 0))
            store(offsets, (column, 0), offset)
            _add(sums, (column, 0), shares, offset)
            weighted = shares * offset
            for other in range(column, len(row)):
                _add(squares, (column, other, 0), weighted, _at(offsets, (other, 0)))


@record
class GapMoments(NamedTuple):
    """Weighted sums about the anchors, for each slot. All are zero on entry."""

    objectives: np.ndarray  # (slots, LANES): the log-likelihood, and the entropy of the responsibilities.
    weights: np.ndarray  # (slots, groups, LANES)
    sums: np.ndarray  # (slots, groups, d, LANES)
    squares: np.ndarray  # (slots, groups, d or 1, d, LANES), on and above the diagonal.


@record
class RowResults(NamedTuple):
    """By position. Each may have no rows, and then is not written. With log densities, no moments are gathered."""

    log_densities: np.ndarray
    labels: np.ndarray
    log_responsibilities: np.ndarray  # (n, k)
    imputed: np.ndarray  # (n, d)


@record
class ExpectWithGaps(NamedTuple):
    rows: Rows  # float64. Those of one pattern should be neighbours.
    weights: np.ndarray  # Empty if all are 1.
    components: IndependentColumns | CorrelatedColumns
    log_weights: np.ndarray  # Padded to whole groups with minus infinity.
    labels: np.ndarray  # If not empty, these stand in for the responsibilities.
    most_gaps: int
    chunk_size: int
    moments: GapMoments
    results: RowResults

    def respond(self, position: int, joints: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        """From log joint densities. Returns the log density and the entropy."""
        peaks = totals = gaps = zeros(joints, 1, LANES)
        for lane in range(0, len(joints), LANES):
            peaks = maximum(peaks, load(joints, lane, LANES)) if lane else load(joints, 0, LANES)
        peak = max_lanes(peaks)
        for lane in range(0, len(joints), LANES):
            gap = maximum(load(joints, lane, LANES) - peak, -1e4)
            share = exp2(gap * (1 / math.log(2)))
            if len(self.labels):
                share = where(lane_numbers(share) + lane == self.labels[position], full_like(share, 1), 0)
            totals, gaps = totals + share, multiply_add(share, gap, gaps)
            store(shares, lane, share)
        total = sum_lanes(totals)
        for lane in range(0, len(joints), LANES):
            store(shares, lane, load(shares, lane, LANES) * (1 / total))
        if len(self.results.labels):
            lane = 0
            while lane + LANES < len(joints) and not bits(load(joints, lane, LANES) == peak):
                lane += LANES
            self.results.labels[position] = lane + lowest_bit(bits(load(joints, lane, LANES) == peak)) % LANES
        return peak + log(total), log(total) - sum_lanes(gaps) / total

    def report(
        self, position: int, row: np.ndarray, density: float, joints: np.ndarray, shares: np.ndarray, filled: np.ndarray
    ) -> None:
        results = self.results
        results.log_densities[position] = density
        for component in range(results.log_responsibilities.shape[1] if len(results.log_responsibilities) else 0):
            results.log_responsibilities[position, component] = joints[component] - density
        for column in range(len(row) if len(results.imputed) else 0):
            total = zeros(shares, 1, LANES)
            for group in range(len(filled)):
                total = multiply_add(load(shares, group * LANES, LANES), _at(filled, (group, column, 0)), total)
            results.imputed[position, column] = row[column] if row[column] == row[column] else sum_lanes(total)

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, components, moments = self.rows, self.components, self.moments
        n_groups, size, slot = len(components.terms), components.terms.shape[1], chunk % len(moments.weights)
        positions, matrix = rows.open(TILE, scratch)
        pattern = Pattern(
            empty(scratch, size + 1, np.int64),
            empty(scratch, (n_groups, self.most_gaps, self.most_gaps, LANES), np.float64),
            empty(scratch, (n_groups, LANES), np.float64),
            empty(scratch, (n_groups, LANES), np.float64),
        )
        filled = empty(scratch, (n_groups, 2 * size, LANES), np.float64)
        joints, shares = empty(scratch, n_groups * LANES, np.float64), empty(scratch, n_groups * LANES, np.float64)
        clear(flat(pattern.weights))
        for column in range(size + 1):
            pattern.columns[column] = -1
        likelihood = entropy = 0.0
        for position in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size)):
            if position % TILE == 0:
                rows.span(position, positions, matrix)
            row, weight = matrix[positions[position % TILE]], weight_at(self.weights, position)
            components.begin(pattern, row, moments.squares[slot])
            for group in range(n_groups):
                halves = maximum(components.deviance(group, pattern, row, filled[group]) * -0.5, -1e307)
                store(joints, group * LANES, halves + load(self.log_weights, group * LANES, LANES))
            density, doubt = self.respond(position, joints, shares)
            likelihood, entropy = likelihood + weight * density, entropy + weight * doubt
            if len(self.results.log_densities):
                self.report(position, row, density, joints, shares, filled)
                continue
            for group in range(n_groups):
                own = load(shares, group * LANES, LANES)
                if bits(own > 1e-22):
                    _add(moments.weights, (slot, group, 0), own, full_like(own, weight))
                    _add(pattern.weights, (group, 0), own, full_like(own, weight))
                    components.add(
                        group, own * weight, row, filled[group], moments.sums[slot, group], moments.squares[slot, group]
                    )
        components.flush(pattern, moments.squares[slot])
        moments.objectives[slot, 0] += likelihood
        moments.objectives[slot, 1] += entropy
