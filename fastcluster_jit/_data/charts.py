"""Charts: maps between the user's columns and the space in which a fit measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.threads import Workers
from .arrays import FLOAT64, common_dtype, require_finite
from .csr import Csr
from .kernels.globe import ToUnitVectors
from .points import Points, ceil_div
from .views import MatrixView

EARTH_RADIUS = 6371.0088  # The mean, in kilometres.
_LARGEST_NUMBER = 2.0**50  # Beside categories.


class Chart:
    cost_factor = 1.0  # About what a cost is multiplied by.
    is_flat = True  # Whether distances stay as they are.
    keeps_labels = True  # Whether centres come back so exactly that no row would change its mind.

    def rows(self, X: Any, workers: Workers, first_row: int = 0) -> MatrixView:
        raise NotImplementedError

    def centers(self, centers: np.ndarray) -> np.ndarray:
        return centers

    def users_centers(self, centers: np.ndarray) -> np.ndarray:
        return centers

    def distances(self, distances: np.ndarray) -> np.ndarray:
        return distances


def require_dense(X: Any, purpose: str) -> None:
    if isinstance(X, Csr) or hasattr(X, "tocsr"):
        raise ValueError(f"X is sparse, and {purpose} needs dense rows. Convert it with .toarray().")


@dataclass(frozen=True)
class Columns(Chart):
    """Columns that may be scaled, have gaps, or hold categories. `fill` is in the user's units."""

    offsets: np.ndarray | None = None
    scales: np.ndarray | None = None
    fill: np.ndarray | None = None
    categorical: np.ndarray | None = None
    is_fixed: bool = False  # Whether the metric forbids rescaling the rows to keep them in range.

    @property
    def keeps_labels(self) -> bool:  # type: ignore[override]
        return self.scales is None

    def rows(self, X: Any, workers: Workers, first_row: int = 0) -> MatrixView:
        require_dense(X, "a scale, a gap or a function as metric")
        affine = None if self.scales is None else np.array([self.offsets, 1 / self.scales]).T.copy()
        is_checked, step = self.is_fixed or self.categorical is not None, ceil_div(2**18, X.shape[1])
        for start in range(0, len(X) if is_checked else 0, step):
            slab = X[start : start + step]
            require_finite(slab, "X", first_row + start, allows_gaps=self.fill is not None)
            if (
                self.categorical is not None
                and (np.abs(self.centers(slab)[:, ~self.categorical]) > _LARGEST_NUMBER).any()
            ):
                raise ValueError('X has numbers beyond 1e15, which would drown its categories. Pass scale="standard".')
        fill = None if self.fill is None else self.centers(self.fill.astype(np.float64))
        return MatrixView(X, affine, fill, self.categorical, is_checked=is_checked)

    def centers(self, centers: np.ndarray) -> np.ndarray:
        if self.scales is None:
            return centers
        return ((centers - self.offsets) * (1 / self.scales)).astype(common_dtype(centers))

    def users_centers(self, centers: np.ndarray) -> np.ndarray:
        return centers if self.scales is None else centers * self.scales + self.offsets


class Globe(Chart):
    """Places become unit vectors, whose chords are in the order of the great circles."""

    cost_factor, is_flat = EARTH_RADIUS**2, False

    def _vectors(self, places: Any, name: str, workers: Workers, first_row: int) -> np.ndarray:
        require_dense(places, 'metric="geographic"')
        if places.shape[1] != 2:
            raise ValueError(
                f'metric="geographic" takes two columns, latitude and longitude, but {name} has {places.shape[1]}.'
            )
        points = Points(places, workers, FLOAT64)
        task = ToUnitVectors(points.rows, points.chunk_size(30), np.empty((len(places), 3)), np.zeros(1, bool))
        points.run(task, task.chunk_size, 30)
        if task.is_faulty[0]:
            require_finite(places, name, first_row)
            row, column = np.argwhere(np.abs(places.astype(np.float64)) > [90, 360])[0]
            problem = (
                f"{name} has the {('latitude', 'longitude')[column]} {places[row, column]:g} at row {first_row + row}"
            )
            advice = "outside -90 to 90. Are the columns swapped? Latitude comes first", "outside -360 to 360 degrees"
            raise ValueError(f"{problem}, {advice[column]}.")
        return task.vectors

    def rows(self, X: Any, workers: Workers, first_row: int = 0) -> MatrixView:
        return MatrixView(self._vectors(X, "X", workers, first_row), is_unit=True, is_checked=True)

    def centers(self, centers: np.ndarray) -> np.ndarray:
        return self._vectors(centers, "the centres", Workers(1), 0)

    def users_centers(self, centers: np.ndarray) -> np.ndarray:
        x, y, z = centers.T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

    def distances(self, distances: np.ndarray) -> np.ndarray:
        halves = np.minimum(distances * 0.5, 1)
        return np.multiply(np.arcsin(halves, out=halves), 2 * EARTH_RADIUS, out=halves)
