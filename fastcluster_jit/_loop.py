"""The one convergence loop: iteration counts, stopping, and restarts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self

from ._runtime.threads import in_order


class Solver[Model](ABC):
    converged = False
    cycling = False  # The state has repeated, so more iterations cannot help.

    @abstractmethod
    def advance(self, n: int, last: bool) -> int:
        """Run up to `n` iterations, and return their number. `last` says that no more will be allowed.

        The result does not depend on how the iterations are shared out among calls.
        """

    def run(self, max_iter: int) -> Self:
        self.advance(max_iter, last=True)
        return self

    @property
    def stopped(self) -> bool:
        return self.converged or self.cycling

    @abstractmethod
    def loss(self) -> float:
        """The objective, signed so that less is better."""

    def objective(self) -> float:
        return self.loss()

    @abstractmethod
    def model(self) -> Model: ...


class StepSolver[Model](Solver[Model]):
    """A solver that takes its iterations one at a time."""

    @abstractmethod
    def step(self, last: bool) -> None: ...

    def advance(self, n: int, last: bool) -> int:
        for count in range(n):
            if self.converged or self.cycling:
                return count
            self.step(last and count == n - 1)
        return n


class State[Model](NamedTuple):
    start: int
    iteration: int
    solver: Solver[Model]


class Observer(Protocol):
    def on_iteration(self, loop: Loop, state: State) -> None: ...

    def on_end(self, loop: Loop) -> None: ...


class Loop[Model]:
    """Runs each start to its end, and keeps the `best`. Starts that share no state may take `n_threads` at once."""

    best: State[Model]

    def __init__(self, starts: Sequence[Callable[[], Solver[Model]]], max_iter: int, n_threads: int = 1) -> None:
        self.starts, self.max_iter, self._n_threads = starts, max_iter, n_threads

    def _finish(self, start: int) -> State[Model]:
        solver = self.starts[start]()
        return State(start, solver.advance(self.max_iter, last=True), solver)

    def _keep_if_best(self, state: State[Model]) -> None:
        if state.start == 0 or state.solver.loss() < self.best.solver.loss():
            self.best = state

    def run(self, observer: Observer | None = None) -> State[Model]:
        if observer is not None:
            for _ in self.iterate(observer):
                pass
            return self.best
        numbers, side_by_side = range(len(self.starts)), self._n_threads > 1
        for state in in_order(self._finish, numbers, self._n_threads) if side_by_side else map(self._finish, numbers):
            self._keep_if_best(state)
        return self.best

    def iterate(self, observer: Observer | None = None) -> Iterator[State[Model]]:
        """As `run`, but it yields after every iteration."""
        for start, make_solver in enumerate(self.starts):
            state = State(start, 0, make_solver())
            while state.iteration < self.max_iter and not state.solver.stopped:
                count = state.solver.advance(1, last=state.iteration + 1 == self.max_iter)
                state = state._replace(iteration=state.iteration + count)
                if observer is not None:
                    observer.on_iteration(self, state)
                yield state
            self._keep_if_best(state)
        if observer is not None:
            observer.on_end(self)
