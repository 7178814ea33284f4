"""The solver that a k-means fit steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .kmeans import Clustering, Units
from .lloyd import LloydSteps
from .refinement import Recipe, Search, Start


class KMeansSolver:
    """Lloyd's algorithm in the user's terms.

    Its first steps only replay the centres of `path`, and rows are assigned to those only if someone looks. The
    real steps that follow decide when it has converged. When they first do, `search` may find it a better state.
    """

    def __init__(
        self,
        units: Units,
        begin: Callable[[np.ndarray], LloydSteps],
        path: Any,
        search: Search | None = None,
        final_tol: float = 0.0,
    ) -> None:
        self._units, self._begin, self._path, self._search, self._final_tol = units, begin, path, search, final_tol
        self._at = 0
        self._lloyd: LloydSteps | None = None
        self.converged = self.cycling = False

    @classmethod
    def of(cls, units: Units, recipe: Recipe, start: Start) -> KMeansSolver:
        """On few rows, every step but the last is rehearsed, and so is the search."""
        centers, search = start
        first = recipe.before_a_search() if search else recipe
        rehearsal = first.rehearsal(centers)
        if rehearsal is None:
            return cls(units, first.lloyd, [centers], search, recipe.tol)
        earlier: list[np.ndarray] = []
        if search and rehearsal.converged and len(rehearsal.path) <= recipe.max_iter:
            earlier, found = list(rehearsal.path[:-1]), search(rehearsal)
            rehearsal, search, first = rehearsal.restart(found.centers, recipe.tol).run(recipe.max_iter), None, recipe
        path = [*earlier, *rehearsal.path[: max(1, len(rehearsal.path) - 1)]]
        return cls(units, first.lloyd, path, search, recipe.tol)

    @property
    def lloyd(self) -> LloydSteps:
        self._lloyd = self._lloyd or self._begin(self._path[self._at])
        return self._lloyd

    def step(self, last: bool) -> None:
        if self._at + 1 < len(self._path):
            self._at, self._lloyd = self._at + 1, None
            return
        lloyd = self.lloyd
        lloyd.step(last)
        if self._search and (lloyd.converged or lloyd.cycling) and not last:
            found, self._search = self._search(lloyd), None
            if found is not lloyd or (lloyd.tol > self._final_tol and lloyd.sums.changed.any() and not lloyd.cycling):
                self._lloyd = lloyd = found.resume(self._final_tol)
        self.converged, self.cycling = lloyd.converged, lloyd.cycling

    def loss(self) -> float:
        return self.lloyd.loss()

    def objective(self) -> float:
        return self._units.inertia(self.lloyd.loss())

    def model(self) -> Clustering:
        return self._units.clustering(self.lloyd)
