"""Joins seeding, Lloyd's algorithm and a search into one solver."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._models.centers import CenterRule
from .coresets import as_sample, draw_coreset, sample_size
from .layouts import Layout, arrange
from .lloyd import Lloyd
from .seeding import Seeder, plusplus_rows
from .swaps import swap_centers
from .thorough import search_thoroughly

Search = Callable[[Lloyd], Lloyd]

_SAMPLE_TOL = 5e-3
_MOST_SPARSE_COLUMNS = 1024  # With more, as in text, the search takes several times as long as the fit.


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

    def plain(self, seed: Seeder) -> tuple[Lloyd, Search | None]:
        return self.lloyd(seed(self.layout, self.n_clusters, self.rng)), None

    def loosened(self) -> Recipe:
        return self._replace(tol=max(self.tol, _SAMPLE_TOL))

    def on_sample(self) -> Recipe | None:
        """None if a sample would not be much smaller than the whole."""
        points, norm = self.layout.points, self.layout.norm
        size = sample_size(points, self.n_clusters)
        if size is None:
            return None
        sample = as_sample(points, *draw_coreset(points, norm, self.n_clusters, size, self.rng))
        return self.loosened()._replace(layout=arrange(sample, norm, self.n_clusters, self.layout.screens))

    def automatic(self, seed: Seeder) -> tuple[Lloyd, Search | None]:
        """On many rows, the search comes first and runs on a sample. Otherwise it follows convergence."""
        if self.layout.points.sparse and self.layout.points.n_columns > _MOST_SPARSE_COLUMNS:
            return self.plain(seed)
        small = self.on_sample()
        if small is None:
            return self.plain(seed)[0], lambda lloyd: swap_centers(lloyd, self.rng)
        lloyd = small.plain(seed)[0].run(self.max_iter)
        return self.lloyd((swap_centers(lloyd, self.rng) if lloyd.converged else lloyd).centers), None

    def thorough(self, seed: Seeder) -> tuple[Lloyd, Search | None]:
        return self.automatic(seed)[0], self.long_search

    def long_search(self, lloyd: Lloyd) -> Lloyd:
        return search_thoroughly(lloyd, self.rng, lambda: self.finish(*self.automatic(plusplus_rows)))

    def finish(self, lloyd: Lloyd, search: Search | None) -> Lloyd:
        lloyd.run(self.max_iter)
        return search(lloyd) if search else lloyd


REFINEMENTS = {None: Recipe.plain, "auto": Recipe.automatic, "thorough": Recipe.thorough}
