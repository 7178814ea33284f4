"""Log densities of Gaussian components, and responsibilities from them, for a strip of rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._data.kernels.rows import TILE, Rows
from ..._distances.kernels.tile import pack_strip, strips, unpack
from ..._runtime.helpers import helper, record
from ..._runtime.scratch import Scratch, empty
from ..._simd.across import sum_rows
from ..._simd.block import Block
from ..._simd.lanes import exp2, log, maximum, multiply_add, where
from ..._simd.memory import Ahead, advance, full_like, load, read_ahead, row_numbers, store
from ..._simd.tracing import traced

HALF_LOG2_E = 0.5 / math.log(2)


@record
class Triangular(NamedTuple):
    """Components with full covariances. Outputs are padded to a multiple of four."""

    means: np.ndarray  # (k, d), rounded to the rows' dtype.
    factors: np.ndarray  # (k, outputs / 4, d, 4): the precision's upper Cholesky factor, in column blocks.
    offsets: np.ndarray  # (k, outputs): what the rounding of the means takes from the whitened rows.

    def squared_distances(self, component: int, strip: np.ndarray, ahead: Ahead) -> Block:
        total, steps = strips(strip, 1), row_numbers(strips(strip, 4))
        for block in range(self.factors.shape[1]):
            whitened = full_like(strips(strip, 4), load(self.offsets, (component, 4 * block + steps)))
            for column in range(4 * block):
                offset = load(strip, (column, 0), total) - self.means[component, column]
                whitened = multiply_add(offset, load(self.factors, (component, block, column, steps)), whitened)
            read_ahead(ahead, 4 * block)
            read_ahead(ahead, 4 * block + 2)
            corner, n_left = (self, component, block, strip, whitened), len(strip) - 4 * block
            if n_left > 2:
                total = _add_corner(total, corner, 4) if n_left > 3 else _add_corner(total, corner, 3)
            else:
                total = _add_corner(total, corner, 2) if n_left > 1 else _add_corner(total, corner, 1)
        return total


@traced
def _add_corner(total: Block, corner: Any, size: int) -> Block:
    """Finish `size` outputs of a block with the triangle on the factor's diagonal, and add their squares."""
    components, component, block, strip, whitened = corner
    outputs = [whitened[row] for row in range(size)]
    for first in range(size):
        column = block * 4 + first
        offset = load(strip, (column, 0), total) - load(components.means, (component, column))
        for row in range(first, size):
            outputs[row] = multiply_add(offset, load(components.factors, (component, block, column, row)), outputs[row])
        total = multiply_add(outputs[first], outputs[first], total)
    return total


@record
class Diagonal(NamedTuple):
    """Components whose columns are independent."""

    terms: np.ndarray  # (k, d, 3): the mean, one over the standard deviation, and an offset as in `Triangular`.

    def add_columns(self, totals: Block, component: int, first: int, strip: np.ndarray) -> Block:
        columns = first + row_numbers(totals)
        offset = load(strip, (columns, 0), totals) - load(self.terms, (component, columns, 0))
        factor, rest = load(self.terms, (component, columns, 1)), load(self.terms, (component, columns, 2))
        whitened = multiply_add(offset, factor, rest)
        return multiply_add(whitened, whitened, totals)

    def squared_distances(self, component: int, strip: np.ndarray, ahead: Ahead) -> Block:
        # Two sums, so that one does not wait for the other.
        totals = strips(strip, 2)
        for first in range(0, len(strip) - 1, 2):
            read_ahead(ahead, first)
            totals = self.add_columns(totals, component, first, strip)
        total = sum_rows(totals)
        return self.add_columns(total, component, len(strip) - 1, strip) if len(strip) & 1 else total


@record
class Mixture(NamedTuple):
    components: Triangular | Diagonal
    constants: np.ndarray  # The log of each component's weight times its density at its mean.


@helper
def log_joint(mixture: Mixture, strip: np.ndarray, table: np.ndarray, lane: int, ahead: Ahead) -> Block:
    """Write each component's log of weight times density into `table`, for a strip. Returns the greatest."""
    peak = full_like(strips(strip, 1), -np.inf)
    lowest = np.finfo(strip.dtype).min / 2
    for component in range(len(mixture.constants)):
        distances = mixture.components.squared_distances(component, strip, ahead)
        ahead = advance(ahead, len(strip))
        # The floor turns an overflow into a finite value that the caller can recognise.
        joint = maximum(distances * -0.5, lowest) + mixture.constants[component]
        store(table, (component, lane), joint)
        peak = maximum(peak, joint)
    return peak


@record
class Posterior(NamedTuple):
    """Finds each row's log density and likeliest component, and its responsibilities if there is room."""

    rows: Rows
    mixture: Mixture
    logarithms: bool  # Whether to write log responsibilities.
    chunk_size: int
    log_densities: np.ndarray
    labels: np.ndarray
    responsibilities: np.ndarray  # (n, k), or no rows.

    def run(self, chunk: int, scratch: Scratch) -> None:
        rows, n_components = self.rows, len(self.mixture.constants)
        positions, matrix = rows.open(TILE, scratch)
        blank = strips(matrix, 1)
        strip = empty(scratch, (matrix.shape[1], blank.width), matrix.dtype)
        table = empty(scratch, (n_components, blank.width), matrix.dtype)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, rows.size), blank.width):
            if start % TILE == 0:
                rows.span(start, positions, matrix)
            pack_strip(matrix, positions, start % TILE, TILE, strip)
            peak = log_joint(self.mixture, strip, table, 0, rows.beyond(start, blank.width, n_components))
            total, label = blank, full_like(blank, 0, np.int32)
            for component in range(n_components - 1, -1, -1):
                gap = load(table, (component, 0), blank) - peak
                label = where(gap == 0, full_like(label, component), label)
                share = exp2(gap * (2 * HALF_LOG2_E))
                total += share
                store(table, (component, 0), gap if self.logarithms else share)
            log_total, inverse = log(total), 1 / total
            store(self.log_densities, start, peak + log_total, rows.size - start)
            store(self.labels, start, label, rows.size - start)
            for component in range(n_components if len(self.responsibilities) else 0):
                entry = load(table, (component, 0), blank)
                store(table, (component, 0), entry - log_total if self.logarithms else entry * inverse)
            unpack(table, n_components, self.responsibilities, start)
