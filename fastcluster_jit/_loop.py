"""The one convergence loop: iteration counts, stopping, and restarts."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol


class Solver[Model](Protocol):
    converged: bool
    cycling: bool  # The state has repeated, so more steps cannot help.

    def step(self, last: bool) -> None: ...

    def objective(self) -> float: ...

    def loss(self) -> float:
        """The objective, signed so that less is better."""
        ...

    def model(self) -> Model: ...


class State[Model](NamedTuple):
    start: int
    iteration: int
    solver: Solver[Model]


class Loop[Model]:
    """Iterating runs each start to its end, and yields after every iteration. `best` is the best ended start."""

    best: State[Model]

    def __init__(self, make_solver: Callable[[], Solver[Model]], n_starts: int, max_iter: int) -> None:
        self._make_solver, self.n_starts, self.max_iter = make_solver, n_starts, max_iter

    def __iter__(self) -> Iterator[State[Model]]:
        for start in range(self.n_starts):
            solver, iteration = self._make_solver(), 0
            while iteration < self.max_iter and not (solver.converged or solver.cycling):
                iteration += 1
                solver.step(last=iteration == self.max_iter)
                yield State(start, iteration, solver)
            if start == 0 or solver.loss() < self.best.solver.loss():
                self.best = State(start, iteration, solver)

    def finish(self) -> State[Model]:
        for _ in self:
            pass
        return self.best


def run[Model](solver: Solver[Model], max_iter: int) -> State[Model]:
    """One start, to its end."""
    return Loop(lambda: solver, 1, max_iter).finish()
