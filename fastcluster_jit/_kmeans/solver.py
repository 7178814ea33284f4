"""The solver that a k-means fit steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._lloyd.fused import Rehearsal
from .._lloyd.lloyd import LloydSteps
from .problem import Clustering, Units
from .refinement import Recipe, Search, Start


class KMeansSolver:
    """Lloyd's algorithm in the user's terms.

    Its first steps only replay the centres of `path`, and rows are assigned to those only if someone looks. If the
    path has an `ending`, in which no row moved, that is the fit. Otherwise real steps follow, and when those first
    converge, `search` may find them a better state.
    """

    def __init__(
        self,
        units: Units,
        begin: Callable[[np.ndarray], LloydSteps],
        path: Any,
        search: Search | None = None,
        final_tol: float = 0.0,
        ending: Rehearsal | None = None,
    ) -> None:
        self._units, self._begin, self._path, self._search, self._final_tol = units, begin, path, search, final_tol
        self._at, self._ending = 0, ending
        self._lloyd: LloydSteps | None = None
        self.converged = self.cycling = False

    @classmethod
    def of(cls, units: Units, recipe: Recipe, start: Start) -> KMeansSolver:
        """On few rows, the steps are rehearsed, and so is the search."""
        centers, search = start
        first = recipe.before_a_search() if search else recipe
        rehearsal = first.rehearsal(centers)
        if rehearsal is None:
            return cls(units, first.lloyd, [centers], search, recipe.tol)
        earlier: list[np.ndarray] = []
        if search and rehearsal.converged and len(rehearsal.path) <= recipe.max_iter:
            earlier, found = list(rehearsal.path[:-1]), search(rehearsal)
            rehearsal, search, first = rehearsal.restart(found.centers, recipe.tol).run(recipe.max_iter), None, recipe
        if rehearsal.converged and rehearsal.still and not search:
            return cls(units, first.lloyd, [*earlier, *rehearsal.path], ending=rehearsal)
        path = [*earlier, *rehearsal.path[: max(1, len(rehearsal.path) - 1)]]
        return cls(units, first.lloyd, path, search, recipe.tol)

    @property
    def lloyd(self) -> LloydSteps:
        self._lloyd = self._lloyd or self._begin(self._path[self._at])
        return self._lloyd

    @property
    def run(self) -> LloydSteps | Rehearsal:
        return self._ending if self._ending and self._at + 1 == len(self._path) else self.lloyd

    def step(self, last: bool) -> None:
        if self._at + 1 < len(self._path):
            self._at, self._lloyd = self._at + 1, None
            if self._ending and self._at + 1 == len(self._path):
                self.converged = bool(self._ending.settled or last)
        elif self._ending:
            self.converged = True  # The step that would find that no centre moves.
        else:
            self._real_step(last)

    def _real_step(self, last: bool) -> None:
        lloyd = self.lloyd
        lloyd.step(last)
        if self._search and (lloyd.converged or lloyd.cycling) and not last:
            found, self._search = self._search(lloyd), None
            if found is not lloyd or (lloyd.tol > self._final_tol and lloyd.sums.changed.any() and not lloyd.cycling):
                self._lloyd = lloyd = found.resume(self._final_tol)
        self.converged, self.cycling = lloyd.converged, lloyd.cycling

    def loss(self) -> float:
        return self.run.loss()

    def objective(self) -> float:
        return self._units.inertia(self.loss())

    def model(self) -> Clustering:
        return self._units.clustering(self.run)
