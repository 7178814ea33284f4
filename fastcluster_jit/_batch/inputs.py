"""Many problems as users give them: a 3-D array of any strides, or a list of matrices."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64, MOST_ROWS, as_array, as_matrix, as_parameter, as_weights, common_dtype
from .._data.kernels import convert
from .._data.kernels.rows import Rows
from .._data.points import NO_INDEX, NO_WEIGHTS, SMALL
from .kernels.problems import Problems


@contextlib.contextmanager
def naming(problem: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In problem {problem}: {error}") from None


class Slab(NamedTuple):
    """Consecutive problems that one kernel can read."""

    numbers: slice
    rows: slice  # In arrays that have an entry for every row.
    problems: Problems


class Batch:
    parts: Any  # A list of matrices, or a 3-D array.

    def __init__(self, X: Any) -> None:
        self.is_ragged = isinstance(X, list | tuple)
        self.parts = self._as_matrices(X) if self.is_ragged else self._as_stack(X)
        if self.is_ragged:
            sizes = np.fromiter(map(len, self.parts), np.int64, len(self.parts))
            narrow = all(dtype.char in "fE" for dtype in {part.dtype for part in self.parts})
        else:
            sizes, narrow = np.full(len(self.parts), self.parts.shape[1]), common_dtype(self.parts) == FLOAT32
        self.sizes, self.dtype, self.n_columns = sizes, FLOAT32 if narrow else FLOAT64, self.parts[0].shape[1]
        self.ends = np.concatenate([[0], np.cumsum(sizes)])

    @staticmethod
    def _as_stack(X: Any) -> np.ndarray:
        array = as_array(X, "X")
        if array.ndim != 3 or not array.size or array.shape[1] > MOST_ROWS:
            advice = " Use X[:, :, None] if each row of X is a problem with one column." * (array.ndim == 2)
            raise ValueError(
                f"X must be a list of matrices or have the shape (problems, rows, columns), not {array.shape}.{advice}"
            )
        return (
            array
            if array.dtype.kind in "biufV" and array.dtype.char != "g"
            else as_matrix(array.reshape(-1, array.shape[2])).reshape(array.shape)
        )

    @staticmethod
    def _as_matrices(X: Any) -> list[np.ndarray]:
        if not len(X):
            raise ValueError("X has no problems.")
        parts = list(X)
        for problem, part in enumerate(parts):
            if not (type(part) is np.ndarray and part.ndim == 2 and part.size and part.dtype.char in "fd"):
                with naming(problem):
                    parts[problem] = part = as_matrix(part)
            if part.shape[1] != parts[0].shape[1]:
                raise ValueError(
                    f"Problem {problem} has {part.shape[1]} columns, but problem 0 has {parts[0].shape[1]}."
                )
        return parts

    def rows_of(self, problem: int) -> slice:
        return slice(self.ends[problem], self.ends[problem + 1])

    def weights(self, given: Any) -> np.ndarray:
        """One for every row, or none. A 3-D array's problems may share one set."""
        if given is None:
            return NO_WEIGHTS
        if np.isscalar(given) or not (self.is_ragged or np.ndim(given) > 1):
            size = int(self.ends[-1] if np.isscalar(given) else self.sizes[0])
            return np.resize(as_weights(given, size), self.ends[-1])  # type: ignore[arg-type]
        if len(given) != len(self.parts):
            raise ValueError(f"sample_weight has {len(given)} problems, but X has {len(self.parts)}.")
        with contextlib.suppress(ValueError, TypeError):
            joined = np.concatenate(given, dtype=np.float64)
            if (
                list(map(len, given)) == self.sizes.tolist()
                and joined.ndim == 1
                and 0 <= joined.min() <= joined.max() < np.inf
            ):
                return joined
        checked = []
        for problem, size in enumerate(self.sizes.tolist()):
            with naming(problem):
                checked.append(as_weights(given[problem], size))
        return np.concatenate(checked)  # type: ignore[arg-type]

    def centers(self, given: Any, name: str, n_clusters: int | None = None) -> np.ndarray:
        """Finite, and (problems, k, columns)."""
        array = as_array(given, name)
        shape = len(self.parts), n_clusters or (array.shape[1] if array.ndim == 3 else 0) or 1, self.n_columns
        checked = as_parameter(np.broadcast_to(array, shape) if array.shape == shape[1:] else array, name, shape)
        return checked.astype(FLOAT32) if common_dtype(array) == FLOAT32 else checked

    def slabs(self, dtype: np.dtype, unit: bool) -> Iterator[Slab]:
        """A list is copied a few megabytes at a time."""
        cuts = [0, len(self.parts)]
        if self.is_ragged:
            step = max(1, SMALL // (self.n_columns * dtype.itemsize))
            cuts = np.unique([*self.ends.searchsorted(np.arange(0, self.ends[-1], step)), len(self.parts)]).tolist()
        for start, stop in itertools.pairwise(cuts):
            ends = self.ends[start : stop + 1] - self.ends[start]
            if self.is_ragged:
                matrix = np.concatenate(self.parts[start:stop], dtype=FLOAT64 if unit else dtype)
                offsets = ends[:-1] * matrix.strides[0]
            else:
                matrix, offsets = self.parts[0], np.arange(stop) * self.parts.strides[0]
            rows = Rows(np.empty((0, self.n_columns), dtype), convert.describe(matrix, dtype, None, unit), NO_INDEX, 0)
            yield Slab(slice(start, stop), slice(self.ends[start], self.ends[stop]), Problems(rows, offsets, ends))

    def by_problem(self, values: np.ndarray) -> Any:
        """In the form of the input: a list of views, or an array with a row for each problem."""
        if self.is_ragged:
            return [values[start:stop] for start, stop in itertools.pairwise(self.ends.tolist())]
        return values.reshape(len(self.parts), -1, *values.shape[1:])
