"""A bounded swap local search (Kanungo et al. 2004): centres go from where they are least useful to the most error."""

import numpy as np

from .._runtime.threads import Workers
from .kernels.swap_estimates import LONG_SHOT, MOST_ROUNDS, REPAIR_STEPS, REPAIR_TOL, WORTHWHILE, PairUp
from .swap_estimates import Run, SwapEstimates, estimate_swaps

# Long shots would spoil a batch, and are tried one at a time. In many columns they seldom pay for their steps.
_MOST_LONG_SHOT_COLUMNS = 16


def pair_up(estimates: SwapEstimates, least_ratio: float, workers: Workers) -> np.ndarray:
    """See `PairUp`."""
    _, gains, losses, neighbours = estimates
    swaps = np.empty((len(gains), 2), np.int64)
    workers.run(PairUp(gains, losses, np.ascontiguousarray(neighbours), float(least_ratio), swaps), 1, 0)
    return swaps[: swaps[:, 0].tolist().index(-1)]


def swap_centers(run: Run, rng: np.random.Generator) -> Run:
    """Try batches of swaps, each with a few steps of repair, and keep those that lower the cost."""
    n_clusters = batch_limit = len(run.centers)
    n_letdowns, estimates, loss = 0, None, run.loss()
    cheap = run.is_fused
    patience, long_shots = 3 if cheap else 2, cheap or run.centers.shape[1] <= _MOST_LONG_SHOT_COLUMNS
    for _ in range(MOST_ROUNDS if n_clusters > 1 and loss > 0 else 0):
        halves, gains, losses, _ = estimates = estimates or estimate_swaps(run, rng)
        swaps = pair_up(estimates, LONG_SHOT if long_shots else 1, run.points.workers)
        n_sure = int(np.count_nonzero(gains[swaps[:, 1]] > losses[swaps[:, 0]]))
        swaps = swaps[: min(n_sure, batch_limit) or 1]
        if not len(swaps):
            break
        removed, split = swaps.T
        centers = run.centers.copy()
        centers[split], centers[removed] = halves[split, 0], halves[split, 1]
        trial = run.restart(centers, REPAIR_TOL).run(REPAIR_STEPS)
        saving = (loss - trial.loss()) / (loss or 1)
        if saving > 1e-9:
            run, estimates, loss = trial, None, trial.loss()
        else:
            batch_limit = max(1, len(swaps) // 3)
            gains[split[0]] *= 0.8
            losses[removed[0]] = np.inf
        n_letdowns = n_letdowns + 1 if saving < WORTHWHILE / n_clusters else 0
        if n_letdowns == patience:
            break
    return run
