"""EM for Gaussian mixtures (Dempster, Laird and Rubin 1977), with safeguarded acceleration."""

import math
from typing import NamedTuple

import numpy as np

from .._gaussians.model import Gaussians
from .._gaussians.priors import Prior
from .._loop import StepSolver
from .anderson import Anderson
from .scales import Scales
from .steps import MixtureSteps
from .variational import VariationalSteps

_SLOW = 0.3  # EM is worth accelerating while each gain is at least this share of the one before.


class History(NamedTuple):
    """What stepwise EM needs to know of the rows that a model has seen."""

    weight: float
    n_steps: int
    scales: Scales | None  # Those of the first rows, which later batches may be too small to show.


class Fitted(NamedTuple):
    gaussians: Gaussians
    lower_bounds: list[float]
    dtype: np.dtype  # float32 if the rows are, and if it can hold the model.
    history: History
    prior: Prior | None = None


class EM(StepSolver[Fitted]):
    """A step is one pass. Its objective is the one that the update gives.

    With `accelerate`, a step may begin with a leap ahead of the last model. If that turns out less
    likely, the step changes nothing. Only a plain step can end the fit.
    """

    def __init__(
        self,
        problem: MixtureSteps | VariationalSteps,
        model: Gaussians,
        tol: float,
        accelerate: bool,
        bound: float = -math.inf,
    ) -> None:
        self._problem, self.gaussians, self.tol = problem, model, tol
        self._anderson = Anderson(problem.points.workers) if accelerate and tol > 0 else None
        self._leap: Gaussians | None = None
        self._bound, self._gain, self._bounds = bound, math.inf, list[float]()
        self._undisturbed, self._slow, self.converged = True, False, False

    def step(self, last: bool) -> None:
        leap, self._leap, anderson = self._leap, None, self._anderson
        start = leap or self.gaussians
        model, bound, all_lived = self._problem.update(start)
        gain = bound - self._bound
        accepted = leap is None or (gain >= 0 and all_lived)
        if anderson and leap:
            anderson.judge(accepted)
        self._bounds.append(bound if accepted else self._bound)
        if not accepted:
            return
        self.converged = abs(gain) < self.tol and all_lived and self._undisturbed and leap is None
        self._slow = self._slow or _SLOW * self._gain < gain < math.inf
        self.gaussians, self._bound, self._gain, self._undisturbed = model, bound, gain, all_lived
        if anderson and not all_lived:
            anderson.forget()
        elif anderson and not self.converged:
            anderson.record(start, model)
            self._leap = anderson.leap(model) if self._slow and gain >= self.tol else None

    def objective(self) -> float:
        return self._bound

    def loss(self) -> float:
        return -self._bound

    def model(self) -> Fitted:
        problem = self._problem
        history = History(problem.total_weight, 1, vars(problem).get("scales"))
        return Fitted(self.gaussians, list(self._bounds), problem.points.dtype, history, vars(problem).get("prior"))
