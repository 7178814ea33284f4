"""Log densities of Gaussian components, and responsibilities from them, for a panel of rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .rows import TILE, Rows
from .runtime.helpers import helper, record
from .runtime.scratch import Scratch, empty
from .simd.across import add_squares, sum_rows
from .simd.block import Block
from .simd.lanes import exp2, log, maximum, minimum, multiply_add, where
from .simd.memory import Ahead, advance, full_like, load, read_ahead, row_numbers, store
from .tile import pack_strip, strips, unpack

HALF_LOG2_E = 0.5 / math.log(2)


@record
class Triangular(NamedTuple):
    """Components with full covariances. Outputs are padded to a multiple of four."""

    means: np.ndarray  # (k, d), rounded to the rows' dtype.
    factors: np.ndarray  # (k, outputs / 4, d, 4): the precision's upper Cholesky factor, in column blocks.
    offsets: np.ndarray  # (k, outputs): what the rounding of the means takes from the whitened rows.

    def squared_distances(self, component: int, panel: np.ndarray, lane: int, ahead: Ahead) -> Block:
        total, blank = strips(panel, 1), strips(panel, 4)
        steps = row_numbers(blank)
        for block in range(self.factors.shape[1]):
            whitened = blank + load(self.offsets, (component, 4 * block + steps))
            for column in range(min(4 * block + 4, len(panel))):
                read_ahead(ahead, column)
                offset = load(panel, (column, lane), total) - self.means[component, column]
                whitened = multiply_add(offset, load(self.factors, (component, block, column, steps)), whitened)
            total = add_squares(total, whitened)
        return total


@record
class Diagonal(NamedTuple):
    """Components whose columns are independent. They are padded with zeros to an even number."""

    means: np.ndarray  # (k, d)
    factors: np.ndarray  # (k, d): one over the standard deviation.
    offsets: np.ndarray  # (k, d)

    def squared_distances(self, component: int, panel: np.ndarray, lane: int, ahead: Ahead) -> Block:
        # Two sums, so that one does not wait for the other.
        totals = strips(panel, 2)
        for first in range(0, len(panel), 2):
            read_ahead(ahead, first)
            columns = first + row_numbers(totals)
            at, values = (component, columns), load(panel, (minimum(columns, len(panel) - 1), lane), totals)
            whitened = multiply_add(values - load(self.means, at), load(self.factors, at), load(self.offsets, at))
            totals = multiply_add(whitened, whitened, totals)
        return sum_rows(totals)


@record
class Mixture(NamedTuple):
    components: Triangular | Diagonal
    constants: np.ndarray  # The log of each component's weight times its density at its mean.


@helper
def log_joint(mixture: Mixture, panel: np.ndarray, lane: int, table: np.ndarray, ahead: Ahead) -> Block:
    """Write each component's log of weight times density into `table`, for a strip. Returns the greatest."""
    peak = full_like(strips(panel, 1), -np.inf)
    lowest = np.finfo(panel.dtype).min / 2
    for component in range(len(mixture.constants)):
        distances = mixture.components.squared_distances(component, panel, lane, ahead)
        ahead = advance(ahead, len(panel))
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
            peak = log_joint(self.mixture, strip, 0, table, rows.beyond(start, blank.width, n_components))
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
