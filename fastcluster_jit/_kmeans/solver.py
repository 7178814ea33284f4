"""One start of a k-means fit: Lloyd's algorithm, a search when that first converges, and Lloyd's algorithm again."""

import functools

from .._assignment.small import OnePassAssigner
from .._lloyd.fused import FusedLloyd
from .._lloyd.lloyd import Lloyd, LloydSteps
from .._loop import Solver
from .problem import Clustering, Units
from .refinement import Recipe, Search, Start


class KMeansSolver(Solver[Clustering]):
    """Lloyd's algorithm in the user's terms."""

    def __init__(self, units: Units, lloyd: LloydSteps) -> None:
        self._units = units
        self.lloyd: LloydSteps | FusedLloyd = lloyd

    def advance(self, n: int, last: bool) -> int:
        assert isinstance(self.lloyd, LloydSteps)
        count = self.lloyd.advance(n, last)
        self.converged, self.cycling = self.lloyd.converged, self.lloyd.cycling
        return count

    def loss(self) -> float:
        return self.lloyd.loss()

    def objective(self) -> float:
        return self._units.inertia(self.loss())

    def model(self) -> Clustering:
        return self._units.clustering(self.lloyd)


class RefiningSolver(KMeansSolver):
    """For rows in memory. A search counts as part of the iteration that converged before it."""

    def __init__(self, units: Units, recipe: Recipe, start: Start) -> None:
        self._units, self._recipe, self._search = units, recipe, start.search
        self._began_with_search = start.search is not None
        self.lloyd = (recipe.before_a_search() if start.search else recipe).quickest_lloyd(start.centers)

    def advance(self, n: int, last: bool) -> int:
        left = n
        while left and not self.stopped:
            if isinstance(self.lloyd, FusedLloyd):
                left -= self._advance_fused(self.lloyd, left, last)
            else:
                left -= self._advance_general(self.lloyd, left, last)
        return n - left

    def _take_search(self) -> Search:
        search, self._search = self._search, None
        assert search is not None
        return search

    def _advance_general(self, lloyd: LloydSteps, n: int, last: bool) -> int:
        count, tol = lloyd.advance(n, last), self._recipe.tol
        if self._search and lloyd.stopped and not (last and count == n):
            found = self._take_search()(lloyd)
            if found is not lloyd or (lloyd.tol > tol and lloyd.sums.changed.any() and not lloyd.cycling):
                self.lloyd = lloyd = found.resume(tol)
        self.converged, self.cycling = lloyd.converged, lloyd.cycling
        return count

    def _advance_fused(self, fused: FusedLloyd, n: int, last: bool) -> int:
        if fused.still:
            self.converged = True  # This iteration would move no centre.
            return 1
        before = fused.n_iter
        count = fused.run(n).n_iter - before
        at_limit = last and count == n
        if fused.converged and self._search and not at_limit:
            self.lloyd = fused.restart(self._take_search()(fused).centers, self._recipe.tol)
            if count == n:
                self.lloyd.run(0)  # The caller may look at the labels before the next iteration.
        elif fused.converged and fused.still and not self._search:
            self.converged = bool(fused.settled or at_limit)
        elif at_limit and self._began_with_search and not (self._search or fused.converged or fused.spent):
            self.lloyd = self._recipe.lloyd(fused.centers)  # The search has left too few iterations to converge.
        elif fused.converged or fused.spent or at_limit:
            # Rows are still moving. The general engine takes this iteration, since it can reseed and go on.
            self.lloyd = self._recipe._replace(tol=fused.tol).lloyd(fused.previous_centers)
            return max(count - 1, 0)
        return count


class ApproximateSolver(KMeansSolver):
    """For many centres. Its iterations are approximate, and all that it reports comes from an exact assignment."""

    def __init__(self, units: Units, recipe: Recipe) -> None:
        self._units, self._recipe, self._steps = units, recipe, recipe.approximate_lloyd()

    @functools.cached_property
    def lloyd(self) -> Lloyd:  # type: ignore[override]
        layout, recipe = self._recipe.layout, self._recipe
        return Lloyd(OnePassAssigner(layout.points, layout.norm), recipe.rule, self._steps.centers, recipe.tol)

    def advance(self, n: int, last: bool) -> int:
        if self._steps.converged:
            return super().advance(n, last)
        vars(self).pop("lloyd", None)
        count = self._steps.advance(n, last)
        # Only exact steps can tell whether a cluster must stay empty.
        self.converged = self._steps.converged and bool(self.lloyd.cluster_weights().all())
        return count if self.converged or count == n else count + super().advance(n - count, last)

    def objective(self) -> float:
        """A progress bar does not cause exact assignments."""
        return self._units.inertia(self.loss() if "lloyd" in vars(self) else self._steps.loss())
