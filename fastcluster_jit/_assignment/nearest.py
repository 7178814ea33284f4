"""Each row's nearest centre in one pass, by the tile alone or behind boxes or a screen."""

from typing import NamedTuple

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64
from .._data.kernels.rows import TILE
from .._data.points import Points, ceil_div
from .._distances import sparse
from .._distances.costs import require_sound, search_steps
from .._distances.kernels.assign import Assign
from .._distances.kernels.norms import Norm
from .._distances.kernels.paired import PairedDistances
from .._simd.target import REGISTER_BYTES
from .groups import CenterGroups
from .kernels.filtering import FAN, AssignInOrder
from .kernels.panels import ERROR, SQUARE
from .kernels.quantisation import LEAST_ERROR
from .kernels.quantised_search import AssignByScreen, QuantisedEstimates
from .quantisation import Quantiser

# A squared distance below this may have lost digits to underflow.
SMALLEST_COST = {FLOAT32: 1e-30, FLOAT64: 1e-290}

_SCREEN_OVERHEAD = 6e7  # What setting a screen up costs, in bytes of products.
_MOST_FILTERED_COLUMNS = 12
_FILTER_FROM_CLUSTERS = 32
_FILTER_FROM_ROWS = 2**14


class Nearest(NamedTuple):
    labels: np.ndarray
    costs: np.ndarray  # Or their roots.
    doubtful: bool  # Whether NaN, overflow or underflow puts them in doubt.


def nearest(points: Points, norm: Norm, centers: np.ndarray, rooted: bool, with_costs: bool = True) -> Nearest:
    """Sparse rows must have been validated. Without `with_costs`, the costs may be left unset."""
    if estimates := quantised_estimates(points, norm, centers):
        steps_per_row = search_steps(centers)
        exact = _assignment(points, norm, centers, rooted, 2 * points.chunk_size(steps_per_row))
        points.run(AssignByScreen(exact, estimates, with_costs), exact.chunk_size, steps_per_row)
        if not estimates.quantisation.unusable[0]:
            return Nearest(exact.labels, exact.costs, exact.doubtful[0])
    narrow = norm.has_boxes and not points.sparse and points.n_columns <= _MOST_FILTERED_COLUMNS
    filtered = narrow and len(centers) >= _FILTER_FROM_CLUSTERS and points.size >= _FILTER_FROM_ROWS
    return (_nearest_by_filtering if filtered else nearest_by_tile)(points, norm, centers, rooted)


def _screen_pays(points: Points, centers: np.ndarray) -> bool:
    """Its products cost what 2-byte ones would. Each row, column and cluster costs more, and so does starting."""
    n_clusters, n_columns = centers.shape
    rounding = (80 * n_columns + 2000) * (1.5 if REGISTER_BYTES == 64 else 1)  # It gains less from wider registers.
    saving = centers.size * (centers.itemsize - 2) - rounding - 16 * n_clusters
    return points.size * saving > _SCREEN_OVERHEAD + 1000 * centers.size


def _assignment(points: Points, norm: Norm, centers: np.ndarray, rooted: bool, chunk_size: int) -> Assign:
    return Assign(
        rows=points.rows,
        norm=norm,
        centers=centers,
        rooted=rooted,
        smallest_cost=SMALLEST_COST[points.dtype],
        chunk_size=chunk_size,
        labels=np.empty(points.size, np.int32),
        costs=np.empty(points.size, points.dtype),
        doubtful=np.zeros(1, bool),
    )


def nearest_by_tile(points: Points, norm: Norm, centers: np.ndarray, rooted: bool) -> Nearest:
    if points.sparse:
        found = sparse.search(points, norm, centers, rooted)
        return Nearest(found.labels, found.costs, False)
    steps_per_row = search_steps(centers)
    task = _assignment(points, norm, centers, rooted, points.chunk_size(steps_per_row))
    points.run(task, task.chunk_size, steps_per_row)
    require_sound(norm)
    return Nearest(task.labels, task.costs, task.doubtful[0])


def corner_margin(points: Points) -> float:
    """The relative rounding error of a comparison of costs at a box's corner."""
    return 4.0 * (points.n_columns + 2) * float(np.finfo(points.dtype).eps)


def _nearest_by_filtering(points: Points, norm: Norm, centers: np.ndarray, rooted: bool) -> Nearest:
    n_nodes = min(ceil_div(points.n_tiles, 16 * FAN), 8)
    exact = _assignment(points, norm, centers, rooted, n_nodes * FAN * TILE)
    points.run(AssignInOrder(exact, corner_margin(points)), exact.chunk_size, search_steps(centers))
    return Nearest(exact.labels, exact.costs, exact.doubtful[0])


def quantised_estimates(points: Points, norm: Norm, centers: np.ndarray) -> QuantisedEstimates | None:
    """None if a screen would not pay, or if a centre is out of its range."""
    if points.sparse or not (_screen_pays(points, centers) and Quantiser.suits(points, norm, len(centers))):
        return None
    quantiser = Quantiser(points, len(centers))
    groups = CenterGroups(points, norm, centers, 1, quantiser)
    if not groups.update(centers, quantises=True):
        return None
    lengths, errors = np.sqrt(groups.words.view(np.float32)[:, SQUARE]), groups.words.view(np.float32)[:, ERROR]
    error_share = 1.001 * float((np.maximum(errors - 2 * LEAST_ERROR, 0) / np.maximum(lengths, 1e-30)).max())
    paired = PairedDistances(points.rows, norm, centers)
    return QuantisedEstimates(paired, quantiser.quantisation(), groups.quantised, error_share, groups.groups.margin)
