"""Joins seeding, Lloyd's algorithm and a search into one solver."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._assignment.layouts import Layout, arrange
from .._centers.rules import CenterRule, count_fixed
from .._lloyd.fused import FusedLloyd, can_fuse
from .._lloyd.lloyd import Lloyd
from .._seeding.coresets import as_sample, draw_coreset, sample_size
from .._seeding.plusplus import Seeder, merge_equal_directions, plusplus_rows
from .neighbours import NeighbourLloyd, suits_approximate_steps
from .swaps import swap_centers
from .thorough import search_thoroughly

Search = Callable[[Any], Any]  # From a converged `Lloyd` or `FusedLloyd` to one that is no worse.

_SAMPLE_TOL = 5e-3
_STARTS_FOR_MODES = 4
_LOOSENING = 50  # A search begins once the centres have converged to this many times `tol`.
_MOST_SPARSE_COLUMNS = 1024  # With more, as in text, the search takes several times as long as the fit.


def _has_too_few_rows(run: Any) -> bool:
    return run.converged and not run.cluster_weights()[0 if run.is_fused else count_fixed(run.rule) :].all()


class Start(NamedTuple):
    centers: np.ndarray
    search: Search | None = None


class Recipe(NamedTuple):
    """What is the same for every start of a fit."""

    layout: Layout
    n_clusters: int
    rule: CenterRule
    descends: bool
    tol: float
    max_iter: int
    rng: np.random.Generator

    def lloyd(self, centers: np.ndarray) -> Lloyd:
        return Lloyd(self.layout, self.rule, centers, self.tol, self.descends)

    def quickest_lloyd(self, centers: np.ndarray) -> Lloyd | FusedLloyd:
        fuses = can_fuse(self.layout.points, self.layout.norm, self.rule, len(centers))
        return FusedLloyd(self.layout.points, centers, self.tol) if fuses else self.lloyd(centers)

    def settled(self, centers: np.ndarray) -> Lloyd | FusedLloyd:
        """A run to its end, for when no iteration needs to be seen."""
        run = self.quickest_lloyd(centers).run(self.max_iter)
        return self.lloyd(centers).run(self.max_iter) if run.is_fused and not run.cluster_weights().all() else run

    def general(self, run: Any) -> Lloyd:
        """The same state in the general engine, which keeps its sums for others to read."""
        return self.lloyd(run.centers) if run.is_fused else run

    def loosened(self) -> Recipe:
        return self._replace(tol=max(self.tol, _SAMPLE_TOL))

    def before_a_search(self) -> Recipe:
        return self._replace(tol=min(_LOOSENING * self.tol, self.loosened().tol))

    def on_sample(self) -> Recipe | None:
        """None if a sample would not be much smaller than the whole."""
        points, norm = self.layout.points, self.layout.norm
        size = sample_size(points, self.n_clusters)
        if size is None:
            return None
        sample = as_sample(points, *draw_coreset(points, norm, self.n_clusters, size, self.rng))
        return self.loosened()._replace(layout=arrange(sample, norm, self.n_clusters, self.layout.screens))

    def plain(self, seed: Seeder) -> Start:
        centers = seed(self.layout, self.n_clusters, self.rng)
        merges = self.layout.points.unit and not count_fixed(self.rule)
        return Start(merge_equal_directions(centers) if merges else centers)

    def takes_approximate_steps(self, seed: Seeder) -> bool:
        points = self.layout.points
        suits = seed is plusplus_rows and not points.sparse
        return suits and suits_approximate_steps(self.layout.norm, points.size, points.n_columns, self.n_clusters)

    def approximate_lloyd(self) -> NeighbourLloyd:
        return NeighbourLloyd(
            self.layout.points, self.layout.norm, self.rule, self.n_clusters, self.tol or 1e-4, self.rng
        )

    def automatic(self, seed: Seeder) -> Start:
        """On many rows, the search comes first and runs on a sample. Otherwise it follows convergence."""
        points = self.layout.points
        if self.layout.norm.is_opaque or (points.sparse and points.n_columns > _MOST_SPARSE_COLUMNS):
            return self.plain(seed)
        if self.takes_approximate_steps(seed):
            return Start(self.approximate_lloyd().run(self.max_iter).centers)
        small = self.on_sample()
        if points.categorical is not None:  # Modes settle in the nearest optimum, so a few starts compete.
            few = small or self.loosened()
            runs = (few.short_search(few.settled(few.plain(seed).centers)) for _ in range(_STARTS_FOR_MODES))
            return Start(min(runs, key=lambda run: run.loss()).centers)
        if small is None:
            return Start(self.plain(seed).centers, self.short_search)
        run = small.settled(small.plain(seed).centers)
        return Start((self.short_search(run) if run.converged else run).centers)

    def thorough(self, seed: Seeder) -> Start:
        return Start(
            self.automatic(seed).centers,
            functools.partial(self.long_search, seed=seed if count_fixed(self.rule) else plusplus_rows),
        )

    def short_search(self, run: Any) -> Any:
        return run if _has_too_few_rows(run) or run.norm.is_opaque else swap_centers(run, self.rng)

    def long_search(self, run: Any, seed: Seeder = plusplus_rows) -> Lloyd:
        def converged(run: Lloyd | FusedLloyd) -> Lloyd:
            return self.general(run).resume(self.tol).run(self.max_iter)

        found = converged(self.short_search(run))
        if _has_too_few_rows(found):
            return found
        return search_thoroughly(found, self.rng, lambda: converged(self.finish(self.automatic(seed))))

    def finish(self, start: Start) -> Lloyd | FusedLloyd:
        if start.search is None:
            return self.settled(start.centers)
        return start.search(self.before_a_search().settled(start.centers))


REFINEMENTS = {None: Recipe.plain, "auto": Recipe.automatic, "thorough": Recipe.thorough}
