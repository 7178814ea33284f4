"""Limits on the clusters' sizes, and whether some rows can meet them."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._data.arrays import as_array, as_parameter
from .._data.memory import require_memory
from .._data.points import Points


def _shown(number: float) -> str:
    return f"{number:,.12g}"


class InfeasibleError(ValueError):
    """Another number of clusters might do."""


def refuse(reason: str) -> NoReturn:
    raise InfeasibleError(f"The limits cannot be met: {reason}.")


def require_placeable(empty_weight: float) -> None:
    if empty_weight:
        raise ValueError("X has rows that are blank, or zero under cosine, which no size limit can place. Remove them.")


class SizeLimits(NamedTuple):
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def checked(cls, size_min: Any, size_max: Any, n_clusters: int) -> SizeLimits | None:
        if size_min is None and size_max is None:
            return None
        ends = []
        for name, given, default in (("size_min", size_min, 0.0), ("size_max", size_max, math.inf)):
            values = as_array(default if given is None else given, name)
            if values.dtype.kind not in "iuf" or not (values >= 0).all() or values.shape not in ((), (n_clusters,)):
                raise ValueError(
                    f"{name} must be a number of at least 0, or one for each of the {n_clusters} clusters, "
                    f"not {given!r}."
                )
            ends.append(np.broadcast_to(values.astype(np.float64), n_clusters))
        as_parameter(ends[0], "size_min", (n_clusters,))
        return cls(*ends)

    def for_rows(self, points: Points) -> SizeLimits:
        """Refuses limits that the rows cannot meet. Rows without weights come whole, so their limits are rounded."""
        weighted, total = len(points.weights) > 0, points.total_weight
        lows, highs = self if weighted else (np.ceil(self.lows), np.floor(self.highs))
        whole, slack = f"a total weight of {_shown(total)}" if weighted else f"{total:,.0f} rows", 1e-12 * total
        for at in np.flatnonzero(lows > highs)[:1]:
            refuse(f"cluster {at} has size_min {_shown(lows[at])} above size_max {_shown(highs[at])}")
        for name, limits, sign in (("size_min", lows, 1), ("size_max", highs, -1)):
            if sign * (limits.sum() - total) > slack:
                terms = f"{len(limits)} x {_shown(limits[0])} =" if limits.min() == limits.max() else "adds up to"
                refuse(f"{name} {terms} {_shown(limits.sum())}, but X has {whole}")
        if weighted and points.weights.max() > highs.max() + slack:
            refuse(f"a row weighs {_shown(points.weights.max())}, and the largest size_max is {_shown(highs.max())}")
        if np.count_nonzero(lows) > points.size:
            refuse(f"{np.count_nonzero(lows)} clusters need a row, and {points.size} rows have weight")
        require_memory(16.0 * len(lows) ** 2, f"Limits on the sizes of {len(lows):,} clusters")
        lows, highs = lows.astype(np.float64), np.minimum(highs, total)
        # With no room to spare, every size is known, which shortens the search for prices.
        return SizeLimits(highs if highs.sum() == total else lows, lows if lows.sum() == total else highs)

    def for_share(self, share: float) -> SizeLimits:
        return SizeLimits(np.floor(self.lows * share), np.ceil(self.highs * share))

    def violations(self, sizes: np.ndarray, clusters: Any = slice(None)) -> np.ndarray:
        return np.maximum(np.maximum(sizes - self.highs[clusters], self.lows[clusters] - sizes), 0)
