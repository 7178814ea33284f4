"""Stepwise EM (Cappé and Moulines 2009): the model is a running average of each batch's statistics."""

import numpy as np

from .._data.arrays import FLOAT64
from .._gaussians.model import Gaussians
from .._gaussians.moments import Statistics
from .em import Fitted, History
from .problem import MixtureProblem

_FORGETTING = 0.7  # Below 1, early batches, which a poor model divided, fade faster than a plain average lets them.


def absorb(problem: MixtureProblem, model: Gaussians, history: History) -> Fitted:
    """The model after a batch. Its lower bound is the batch's mean log-likelihood before."""
    kind, n_components = model.kind, len(model.weights)
    if history.scales is not None:
        problem.scales = history.scales
    history = history._replace(weight=history.weight + problem.total_weight, n_steps=history.n_steps + 1)
    share = problem.total_weight / history.weight
    batch, rate = problem.statistics(model), max(share, min(0.5, share * history.n_steps ** (1 - _FORGETTING)))
    problem.add_floors(batch)
    both = Statistics(
        batch.log_likelihood,
        np.concatenate([np.maximum((1 - rate) * model.weights, 1e-15), rate * batch.shares]),
        np.concatenate([model.means, batch.means]),
        np.concatenate([kind.expand(model.covariances, *model.means.shape), batch.covariances]),
    )
    for component in range(n_components):
        both.merge(component, n_components + component)
    shares, means, covariances = (part[:n_components] for part in both[1:4])
    merged = Statistics(batch.log_likelihood, shares / shares.sum(), means, covariances)
    model = problem.repaired(problem.resolvable_model(merged))
    dtype = problem.points.dtype if problem.float32_was_enough(model, merged) else FLOAT64
    return Fitted(model, [batch.log_likelihood], dtype, history)
