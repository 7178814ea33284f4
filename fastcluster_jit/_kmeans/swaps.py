"""A bounded swap local search (Kanungo et al. 2004): centres go from where they are least useful to the most error."""

from collections import deque

import numpy as np

from .swap_estimates import Run, SwapEstimates, estimate_swaps

_REPAIR_STEPS = 12
_REPAIR_TOL = 2e-3
_MOST_ROUNDS = 16
_WORTHWHILE = 0.2  # A round that saves less than this share of a mean cluster's cost is a letdown.
# Both estimates of a swap leave out how the neighbours adapt, so it can pay although its gain is below its loss.
# Such long shots would spoil a batch, and are tried one at a time. In many columns they seldom pay for their steps.
_LONG_SHOT = 0.55
_MOST_LONG_SHOT_COLUMNS = 16


def pair_up(estimates: SwapEstimates, least_ratio: float) -> list[tuple[int, int]]:
    """Swaps of a centre to remove and a cluster to split, best first, that do not touch each other."""
    gains, losses, neighbours = (values.tolist() for values in estimates[1:])
    swaps, busy, inherits = [], set[int](), set[int]()
    removable = deque(estimates.losses.argsort(kind="stable").tolist())

    def take_removable() -> int | None:
        while removable:
            center = removable.popleft()
            if not (center in busy or center in inherits or neighbours[center] in busy):
                return center
        return None

    for split in (-estimates.gains).argsort(kind="stable").tolist():
        if split in busy:
            continue
        removed = take_removable()
        removed = take_removable() if removed == split else removed
        if removed is None or gains[split] <= least_ratio * max(losses[removed], 0):
            break
        swaps.append((removed, split))
        busy.update((removed, split))
        inherits.add(neighbours[removed])
    return swaps


def swap_centers(run: Run, rng: np.random.Generator) -> Run:
    """Try batches of swaps, each with a few steps of repair, and keep those that lower the cost."""
    n_clusters = batch_limit = len(run.centers)
    n_letdowns, estimates, loss = 0, None, run.loss()
    cheap = run.is_fused
    patience, long_shots = 3 if cheap else 2, cheap or run.centers.shape[1] <= _MOST_LONG_SHOT_COLUMNS
    for _ in range(_MOST_ROUNDS if n_clusters > 1 and loss > 0 else 0):
        halves, gains, losses, _ = estimates = estimates or estimate_swaps(run, rng)
        swaps = pair_up(estimates, _LONG_SHOT if long_shots else 1)
        n_sure = sum(gains[split] > losses[removed] for removed, split in swaps)
        swaps = swaps[: min(n_sure, batch_limit) or 1]
        if not swaps:
            break
        removed, split = np.array(swaps).T
        centers = run.centers.copy()
        centers[split], centers[removed] = halves[split, 0], halves[split, 1]
        trial = run.restart(centers, _REPAIR_TOL).run(_REPAIR_STEPS)
        saving = (loss - trial.loss()) / (loss or 1)
        if saving > 1e-9:
            run, estimates, loss = trial, None, trial.loss()
        else:
            batch_limit = max(1, len(swaps) // 3)
            gains[split[0]] *= 0.8
            losses[removed[0]] = np.inf
        n_letdowns = n_letdowns + 1 if saving < _WORTHWHILE / n_clusters else 0
        if n_letdowns == patience:
            break
    return run
