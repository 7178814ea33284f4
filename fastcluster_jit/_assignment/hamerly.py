"""Pruning by Hamerly's bound (Hamerly 2010), for a user's function that obeys the triangle inequality."""

import numpy as np

from .._data.kernels.rows import TILE
from .._data.points import Points
from .._distances.costs import bound_losses, require_sound, rounding_margin, search_steps
from .._distances.kernels.norms import Norm
from .kernels.hamerly import AssignByHamerly


class HamerlyAssigner:
    def __init__(self, points: Points, norm: Norm) -> None:
        self.points, self._norm = points, norm
        self.labels = np.zeros(points.n_tiles * TILE, np.int32)
        self._bounds = np.zeros(len(self.labels), points.dtype)
        self._bounds[points.size :] = np.inf
        self._centers: np.ndarray | None = None

    def assign(self, centers: np.ndarray) -> np.ndarray:
        points, norm, losses = self.points, self._norm, np.zeros(len(centers) + 1, centers.dtype)
        margin = rounding_margin(centers) ** 0.5  # The function may lose half of its digits.
        losses[1:] = bound_losses(self._centers, centers, norm, points.workers) * (1 + margin)
        self._centers, steps_per_row = centers, search_steps(centers)
        task = AssignByHamerly(
            rows=points.rows,
            norm=norm,
            centers=centers,
            losses=losses,
            margin=margin,
            chunk_size=points.chunk_size(steps_per_row),
            labels=self.labels,
            bounds=self._bounds,
            moved=np.zeros(points.n_tiles, np.int64),
        )
        points.run(task, task.chunk_size, steps_per_row)
        require_sound(norm)
        return task.moved
