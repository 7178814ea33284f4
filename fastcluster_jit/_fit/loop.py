"""The one convergence loop: iteration counts, stopping, restarts and progress."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

Model = TypeVar("Model", covariant=True)


class Solver(Protocol[Model]):
    converged: bool
    cycling: bool  # The state has repeated, so more steps cannot help.

    def step(self, last: bool) -> None: ...

    def objective(self) -> float: ...

    def loss(self) -> float:
        """The objective, signed so that less is better."""
        ...

    def model(self) -> Model: ...


class State(NamedTuple, Generic[Model]):
    start: int
    iteration: int
    solver: Solver[Model]


class Loop(Generic[Model]):
    """Iterating runs each start to its end, and yields after every iteration. `best` is the best ended start."""

    best: State[Model]

    def __init__(
        self, make_solver: Callable[[], Solver[Model]], n_starts: int, max_iter: int, report_every: int = 0
    ) -> None:
        self._make_solver, self._n_starts, self._max_iter = make_solver, n_starts, max_iter
        self._report_every = report_every

    def __iter__(self) -> Iterator[State[Model]]:
        for start in range(self._n_starts):
            solver, iteration = self._make_solver(), 0
            while iteration < self._max_iter and not (solver.converged or solver.cycling):
                iteration += 1
                solver.step(last=iteration == self._max_iter)
                if self._report_every and (iteration % self._report_every == 0 or solver.converged):
                    ending = ", converged" if solver.converged else ""
                    print(f"Start {start}, iteration {iteration}: objective {solver.objective():.8g}{ending}")
                yield State(start, iteration, solver)
            if start == 0 or solver.loss() < self.best.solver.loss():
                self.best = State(start, iteration, solver)

    def finish(self) -> State[Model]:
        for _ in self:
            pass
        return self.best


def run(solver: Solver[Model], max_iter: int) -> State[Model]:
    """One start, to its end."""
    return Loop(lambda: solver, 1, max_iter).finish()
