"""Anderson acceleration of EM (Anderson 1965; Walker and Ni 2011): a leap to where the last few steps are heading."""

from collections import deque

import numpy as np

from .._gaussians.model import Gaussians
from .._runtime.threads import Workers

_MEMORY = 6
_LARGEST_FALL = 0.3  # A leap may not cut a weight or variance to less than this share, which could collapse it.


def _flatten(model: Gaussians) -> np.ndarray:
    return np.concatenate([model.weights, model.means.ravel(), model.covariances.ravel()])


def _units(model: Gaussians) -> np.ndarray:
    """For each parameter, about the change that the likelihood notices, so that no column's scale matters."""
    kind, roots = model.kind, np.sqrt(model.weights)[:, None]
    deviations = np.sqrt(kind.diagonals(kind.expand(model.covariances, *model.means.shape)))
    spreads = deviations[:, :, None] * (deviations / roots)[:, None, :] if kind.dense else deviations**2 / roots
    return np.concatenate([roots[:, 0], (deviations / roots).ravel(), kind.constrain(spreads, model.weights).ravel()])


class Anderson:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MEMORY)
        self._trust, self._stride = 1.0, 1.0

    def judge(self, accepted: bool) -> None:
        self._trust = min(1.0, 2 * self._trust) if accepted else self._trust / 4
        self._stride = self._stride if accepted else 1.0

    def forget(self) -> None:
        self._history.clear()

    def record(self, before: Gaussians, after: Gaussians) -> None:
        end = _flatten(after)
        self._history.append((end, end - _flatten(before)))

    def leap(self, model: Gaussians) -> Gaussians | None:
        """A valid model beyond `model`, which ended the last recorded step, or None."""
        if len(self._history) < 2:
            return None
        units = _units(model)
        ends, steps = np.array(self._history).swapaxes(0, 1)
        steps /= units
        changes = steps[:-1] - steps[-1]
        gram = np.einsum("ip,jp->ij", changes, changes)
        gram.reshape(-1)[:: len(gram) + 1] *= 1 + 1e-7
        if not all(0 < square < np.inf for square in gram.diagonal().tolist()):
            return None
        mixture = np.linalg.solve(gram, -np.einsum("ip,p->i", changes, steps[-1]))
        leap = self._trust * np.einsum("i,ip->p", mixture, ends[:-1] - ends[-1])
        if np.einsum("p,p", leap / units, steps[-1]) <= 0:
            # The fixed point lies behind, so it is a saddle. Take ever longer strides away from it.
            self._stride *= 2
            leap = self._stride * steps[-1] * units
        for share in (1, 0.5, 0.25, 0.125):
            found = self._as_model(ends[-1] + share * leap, model)
            if found is not None:
                return found
        self._stride = 1.0
        return None

    def _as_model(self, parameters: np.ndarray, like: Gaussians) -> Gaussians | None:
        kind, first, second = like.kind, len(like.weights), len(like.weights) + like.means.size
        weights, means, covariances = parameters[:first], parameters[first:second], parameters[second:]
        if np.count_nonzero(weights > _LARGEST_FALL * like.weights) < len(weights):
            return None
        covariances = covariances.reshape(like.covariances.shape)
        factors = kind.factorise(covariances, self._workers)
        if not (_LARGEST_FALL * kind.diagonals(factors) ** 2 < kind.diagonals(like.factors) ** 2).all():
            return None
        return Gaussians(kind, weights / weights.sum(), means.reshape(like.means.shape), covariances, factors)
