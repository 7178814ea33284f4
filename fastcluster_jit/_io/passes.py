"""`Passes`: blocks that have been validated once, and that tasks then see as `Points`."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import common_dtype, require_weight
from .._data.charts import Chart
from .._data.points import NO_INDEX, Points
from .._data.validation import Extent, measure, required, rows_that_count, safe_arithmetic, uniform_affine
from .._runtime.threads import Workers
from .blocks import Blocks, RowBlock
from .dask_blocks import DaskBlocks
from .streams import Stream


def as_blocks(X: Any) -> Blocks | None:
    """None for input that is in memory."""
    if isinstance(X, Stream):
        return X.for_one_call()
    X = X.data if hasattr(type(X), "coords") and hasattr(type(X), "data") else X  # xarray wraps NumPy or Dask.
    return DaskBlocks(X) if hasattr(type(X), "__dask_graph__") else None


def add(first: Any, second: Any) -> Any:
    """Merges tuples of numbers and arrays."""
    parts = [left + right for left, right in zip(first, second, strict=True)]
    return first._make(parts) if hasattr(first, "_make") else tuple(parts)


def _charted(block: RowBlock, chart: Chart | None, workers: Workers) -> Any:
    return block.X if chart is None else chart.rows(block.X, workers, block.first_row)


class _Survey(NamedTuple):
    n_columns: int  # As the user sees them.
    dtype: np.dtype
    extent: Extent
    weight_range: tuple[float, float]  # Of the positive weights.
    totals: tuple[int, int, int, float]  # Rows, rows with weight, and the number and weight of zero rows.
    block_weights: list[tuple[int, float]]  # Each block's first row, and the weight of its rows that count.

    def merge(self, other: _Survey) -> _Survey:
        (light, heavy), (other_light, other_heavy) = self.weight_range, other.weight_range
        return _Survey(
            self.n_columns,
            np.promote_types(self.dtype, other.dtype),
            self.extent.merge(other.extent),
            (min(light, other_light), max(heavy, other_heavy)),
            add(self.totals, other.totals),
            self.block_weights + other.block_weights,
        )


def _survey(unit: bool, chart: Chart | None, block: RowBlock, workers: Workers) -> _Survey:
    X, (_, first_row, given) = _charted(block, chart, workers), block
    extent, zero_rows = measure(Points(X, workers, unit=unit), first_row)
    weights = np.broadcast_to(1.0, len(X)) if given is None else given
    weight_range = (1.0, 1.0) if given is None else (given.min(initial=np.inf, where=given > 0), given.max())
    zero_weight = float(weights[zero_rows].sum())
    totals = len(X), len(X) if given is None else int(np.count_nonzero(given)), len(zero_rows), zero_weight
    counted = (len(X) if given is None else float(given.sum())) - zero_weight
    return _Survey(block.X.shape[1], common_dtype(X), extent, weight_range, totals, [(first_row, counted)])


class View(NamedTuple):
    """How a block is to be read."""

    dtype: np.dtype
    unit: bool
    has_zero_rows: bool
    affine: np.ndarray | None = None
    weight_unit: float = 1.0
    chart: Chart | None = None

    def points(self, block: RowBlock, workers: Workers) -> Points | None:
        """None if no row of the block counts."""
        weights = block.weights if block.weights is None or self.weight_unit == 1 else block.weights / self.weight_unit
        points = Points(
            _charted(block, self.chart, workers), workers, self.dtype, self.unit, weights, affine=self.affine
        )
        return rows_that_count(points, measure(points)[1] if self.has_zero_rows else NO_INDEX)[0]


def _on_block(
    view: View, task: Callable[..., Any], arguments: tuple[Any, ...], block: RowBlock, workers: Workers
) -> Any:
    points = view.points(block, workers)
    return None if points is None else task(points, block, *arguments)


def _merge_present(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)


class Passes:
    """The first pass, which this makes, refuses bad rows and settles the dtype and scale of all the others."""

    def __init__(self, blocks: Blocks, n_threads: int | None, unit: bool = False, chart: Chart | None = None) -> None:
        self._blocks, self._n_threads, self.workers = blocks, n_threads, Workers(n_threads)
        survey = blocks.reduce(functools.partial(_survey, unit, chart), _Survey.merge, n_threads)
        self.n_columns, self.source_dtype, self.extent, self.weight_range, totals, self.block_weights = survey
        self.n_rows, self.size, n_zero_rows, self.zero_row_weight = totals
        require_weight(self.weight_range[1])
        self.view = View(survey.dtype, unit, n_zero_rows > 0, chart=chart)
        self.total_weight = sum(weight for _, weight in self.block_weights)

    @property
    def dtype(self) -> np.dtype:
        return self.view.dtype

    @property
    def fill(self) -> np.ndarray | None:
        """A typical row, if NaN marks gaps."""
        return getattr(self.view.chart, "fill", None)

    @property
    def has_gaps(self) -> bool:
        return self.fill is not None

    def but(self, **changes: Any) -> Passes:
        passes = copy.copy(self)
        passes.view = self.view._replace(**changes)
        return passes

    def in_range(self, centers: np.ndarray | None = None) -> tuple[Passes, float]:
        """As `validate` does for points: the passes to use, and the power of two that they multiply rows by."""
        if self.view.unit:
            return self, 1.0
        dtype, scale = safe_arithmetic(self.dtype, self.extent, centers)
        return self.but(dtype=dtype, affine=uniform_affine(scale, self.n_columns)), scale

    def reduce[Result](
        self, task: Callable[..., Result], merge: Callable[[Result, Result], Result], *arguments: Any
    ) -> Result:
        """Merge `task(points, block, *arguments)` over the blocks that have rows that count."""
        on_block = functools.partial(_on_block, self.view, task, arguments)
        return required(self._blocks.reduce(on_block, functools.partial(_merge_present, merge), self._n_threads))
