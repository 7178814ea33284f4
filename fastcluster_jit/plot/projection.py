"""The plane in which wide rows are drawn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.csr import Csr

_SAMPLE = 128


class Plane(NamedTuple):
    basis: np.ndarray | None  # (d, 2). None keeps the one or two columns as they are.
    titles: Sequence[str]

    def places(self, rows: Any) -> np.ndarray:
        rows = rows.matrix if isinstance(rows, Csr) else rows
        if self.basis is None:
            return rows if isinstance(rows, np.ndarray) else rows.toarray()
        if not isinstance(rows, np.ndarray):
            return rows @ self.basis
        parts = np.array_split(rows, 1 + rows.size // 2**18)  # Each is converted to float64 on its own.
        return np.concatenate([part @ self.basis for part in parts])

    def covariances(self, matrices: np.ndarray) -> np.ndarray:
        """From a matrix, or a row of variances, for each component."""
        basis = np.eye(matrices.shape[-1]) if self.basis is None else self.basis
        return basis.T @ (matrices @ basis if matrices.ndim == 3 else matrices[:, :, None] * basis)


def _some(rows: Any) -> np.ndarray:
    chosen = rows[np.unique(np.arange(_SAMPLE) * len(rows) // _SAMPLE)]
    return np.asarray(chosen.matrix.toarray() if isinstance(chosen, Csr) else chosen, np.float64)


def plane_for(centers: np.ndarray, rows: Any, scales: np.ndarray | float, names: Sequence[str] | None) -> Plane:
    """The plane that spreads the centres most, with columns divided by `scales`. Rows settle what they leave open."""
    n_columns = centers.shape[1]
    if n_columns <= 2:
        return Plane(None, [f"column {at}" for at in range(n_columns)] if names is None else names)
    offsets = [(_some(points) - centers.mean(axis=0)) / scales for points in (centers, rows)]
    first, second = (part / (np.abs(part).max() or 1) / np.sqrt(len(part)) for part in offsets)
    directions = np.linalg.svd(np.concatenate([first, 0.1 * second]), full_matrices=False)[2][:2]
    directions *= np.sign(directions[[0, 1], np.abs(directions).argmax(axis=1)])[:, None]
    return Plane((directions / scales).T, [f"{order} principal axis of the centres" for order in ("first", "second")])
