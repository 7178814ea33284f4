"""The bounded search that moves centres from where they are least useful to where the error is greatest."""

from __future__ import annotations

import numpy as np

from .._sources.points import Points
from .halves import draw_from_each, halving
from .lloyd import Lloyd
from .nearest import runner_up

_SPLIT_STEPS = 4
_REPAIR_STEPS = 12
_REPAIR_TOL = 2e-3
_MOST_ROUNDS = 16
_WORTHWHILE = 0.2  # A round that saves less than this share of a mean cluster's cost is a letdown.
_MOST_LETDOWNS = 4
# Both estimates of a swap leave out how the neighbours adapt, so it can pay although its gain is below its loss.
_PROMISING = 0.55


def splits(lloyd: Lloyd, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two centres for each cluster, as (k, 2, d), and how much each pair would save."""
    points, n_clusters = lloyd.points, len(lloyd.centers)
    # The first cut is across a row that is drawn by its cost.
    picks = draw_from_each(points, lloyd.labels, points.weighted(lloyd.row_costs()), rng.random((1, n_clusters)))[0]
    reach = (points.gather(np.maximum(picks, 0)) - lloyd.centers) / 4
    halves = np.stack([lloyd.centers - reach, lloyd.centers + reach], axis=1)
    split = halving(points, lloyd.layout.norm, lloyd.rule, lloyd.labels, halves, _REPAIR_TOL).run(_SPLIT_STEPS)
    gains = lloyd.cluster_costs() - split.cluster_costs().reshape(-1, 2).sum(axis=1)
    return split.centers.reshape(n_clusters, 2, -1), np.where(split.sums.counts.reshape(-1, 2).all(axis=1), gains, 0)


def _removals(lloyd: Lloyd) -> tuple[np.ndarray, np.ndarray]:
    """About how much removing each centre would cost, and the centre that would take most of its rows."""
    points, norm, n_clusters = lloyd.points, lloyd.layout.norm, len(lloyd.centers)
    costs = runner_up(points, norm, lloyd.centers, lloyd.labels)[1]
    # The centres that take the rows then move towards them, which wins back about half.
    losses = (np.bincount(lloyd.labels, points.weighted(costs), n_clusters) - lloyd.cluster_costs()) / 2
    everyone = np.arange(n_clusters, dtype=np.int32)
    return losses, runner_up(Points(lloyd.centers, points.workers), norm, lloyd.centers, everyone)[0]


def _pair_up(gains: np.ndarray, losses: np.ndarray, heirs: np.ndarray) -> list[tuple[int, int]]:
    """Promising swaps of a centre to remove and a cluster to split, best first, that do not touch each other."""
    swaps, busy, inherits = [], np.zeros(len(gains), bool), np.zeros(len(gains), bool)
    removable = np.argsort(losses, kind="stable").tolist()
    for split in np.argsort(-gains, kind="stable").tolist():
        if busy[split]:
            continue
        removable = [center for center in removable if not (busy[center] or inherits[center] or busy[heirs[center]])]
        removed = next((center for center in removable if center != split), None)
        if removed is None or gains[split] <= _PROMISING * max(losses[removed], 0):
            break
        swaps.append((removed, split))
        busy[[removed, split]] = inherits[heirs[removed]] = True
    return swaps


def swap_centers(lloyd: Lloyd, rng: np.random.Generator) -> Lloyd:
    """Try batches of swaps, each with a few steps of repair, and keep those that lower the cost."""
    n_clusters = batch_limit = len(lloyd.centers)
    n_letdowns, estimates = 0, None
    for _ in range(_MOST_ROUNDS if n_clusters > 1 and lloyd.loss() > 0 else 0):
        halves, gains, losses, heirs = estimates = estimates or (*splits(lloyd, rng), *_removals(lloyd))
        swaps = _pair_up(gains, losses, heirs)[:batch_limit]
        if not swaps:
            break
        removed, split = np.transpose(swaps)
        centers = lloyd.centers.copy()
        centers[split], centers[removed] = halves[split, 0], halves[split, 1]
        trial = lloyd.restart(centers, _REPAIR_TOL).run(_REPAIR_STEPS)
        saving = (lloyd.loss() - trial.loss()) / (lloyd.loss() or 1)
        if saving > 1e-9:
            lloyd, estimates = trial, None
        else:
            batch_limit = max(1, len(swaps) // 3)
            gains[split[0]] *= 0.8
            losses[removed[0]] = np.inf
        n_letdowns = n_letdowns + 1 if saving < _WORTHWHILE / n_clusters else 0
        if n_letdowns == _MOST_LETDOWNS:
            break
    return lloyd
