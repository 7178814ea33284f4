"""`Description`: clusters in the words of their columns, as text, HTML or a frame."""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pyarrow

from .._printable import aligned, printable
from .profiles import Profile

_MOST_COLUMNS, _MOST_CLUSTERS, _WIDTH = 12, 60, 110
_MOST_TRAITS, _LEAST_CONTRAST = 3, 0.25


def _rounded(value: float, spread: float) -> str:
    """To the third digit of the spread, beyond which digits say nothing."""
    if not 1e-5 < spread < 1e12:
        return f"{value:.6g}"
    return f"{value:z,.{max(0, 2 - int(np.floor(np.log10(spread))))}f}"


@dataclass(frozen=True, repr=False, eq=False)
class Description:
    """What `describe` returns. Print it, show it in a notebook, or call `to_frame`.

    Attributes
    ----------
    columns : list of str
    sizes, shares : ndarray of shape (n_clusters,)
        Each cluster's rows or weight, and its part of the whole.
    centers : ndarray of shape (n_clusters, n_features)
        The model's centres, in the columns' own units.
    spreads : ndarray of shape (n_clusters, n_features)
        The standard deviation of a cluster's values, or the share of them that are not its centre's category.
    contrasts : ndarray of shape (n_clusters, n_features)
        How far a cluster's mean, or the share of its centre's category, lies above that of all rows, in the standard
        deviations of all rows.
    deviations : ndarray of shape (n_features,)
        The standard deviation of all rows. It is NaN for categories.
    """

    columns: list[str]
    sizes: np.ndarray
    shares: np.ndarray
    centers: np.ndarray
    spreads: np.ndarray
    contrasts: np.ndarray
    deviations: np.ndarray

    @classmethod
    def of(cls, profile: Profile, centers: np.ndarray, names: list[str], usual: np.ndarray | None) -> Description:
        """In a column of categories, the profile is of matches with the centre, and `usual` their share in all rows."""
        (weights, means, spreads), (_, middles, deviations) = profile.moments, profile.moments.pooled()
        units = deviations = np.where(deviations > 1e-14 * np.abs(middles), deviations, 0)
        if usual is not None:
            numeric = np.isnan(usual)
            spreads, middles = np.where(numeric, spreads, 1 - means), np.where(numeric, middles, usual)
            units, deviations = (
                np.where(numeric, units, np.sqrt(usual * (1 - usual))),
                np.where(numeric[0], units, np.nan),
            )
        contrasts = np.where(weights > 0, (means - middles) / np.where(units > 0, units, np.inf), 0)
        shares, spreads = profile.sizes / profile.sizes.sum(), np.where(weights > 0, spreads, np.nan)
        return cls(names, profile.sizes, shares, np.array(centers), spreads, contrasts, deviations)

    def _traits(self, cluster: int) -> list[int]:
        strengths = np.abs(self.contrasts[cluster])
        strongest = np.argsort(-strengths, kind="stable")[:_MOST_TRAITS]
        return strongest[strengths[strongest] >= min(_LEAST_CONTRAST, strengths.max() or 1)].tolist()

    @property
    def distinguishing(self) -> list[list[str]]:
        """For each cluster, up to three columns that set it apart, strongest first."""
        return [[self.columns[at] for at in self._traits(cluster)] for cluster in range(len(self.sizes))]

    def _in_words(self, cluster: int) -> str:
        def trait(column: int) -> str:
            if np.isnan(self.deviations[column]):
                return f"{self.columns[column]} is {self.centers[cluster, column]}"
            contrast = self.contrasts[cluster, column]
            return f"{'high' if contrast > 0 else 'low'} {self.columns[column]} ({contrast:+.1f} sd)"

        return ", ".join(map(trait, self._traits(cluster)))

    def _rounded(self, value: Any, column: int) -> str:
        if np.isnan(self.deviations[column]):
            return str(value)
        return _rounded(
            value, np.fmax.reduce(self.spreads[:, column], initial=0) or np.abs(self.centers[:, column]).max() / 1000
        )

    def center_as_text(self, cluster: int, column: int) -> str:
        return self._rounded(self.centers[cluster, column], column)

    def _cell(self, cluster: int, column: int) -> str:
        center, spread = self.center_as_text(cluster, column), self.spreads[cluster, column]
        if np.isnan(spread):
            return center
        return (
            f"{center} ({1 - spread:.0%})"
            if np.isnan(self.deviations[column])
            else f"{center} ± {self._rounded(spread, column)}"
        )

    def most_distinguishing(self, count: int = _MOST_COLUMNS) -> np.ndarray:
        """The positions of the `count` columns that part the clusters most, in their own order."""
        return np.sort(np.argsort(-np.einsum("k,kd->d", self.shares, self.contrasts**2), kind="stable")[:count])

    def _shown(self, most_clusters: int | None) -> tuple[list[list[str]], list[str], str]:
        """Columns of cells under their titles, the column of words, and what was left out."""
        clusters, columns = range(len(self.sizes))[:most_clusters], self.most_distinguishing()
        cells = [
            ["cluster", *map(str, clusters)],
            ["size", *(f"{self.sizes[at]:,.10g}" for at in clusters)],
            ["share", *(f"{self.shares[at]:.1%}" for at in clusters)],
            *([self.columns[column], *(self._cell(at, column) for at in clusters)] for column in columns),
        ]
        notes = [f"the first {len(clusters)} of {len(self.sizes):,} clusters"] * (len(clusters) < len(self.sizes))
        notes += [f"the {len(columns)} of {len(self.columns):,} columns that differ most"] * (
            len(columns) < len(self.columns)
        )
        words = ["set apart by", *map(self._in_words, clusters)]
        return cells, words, f"These are {' and '.join(notes)}." if notes else ""

    def to_text(self, most_clusters: int | None = None) -> str:
        """A table of centres and spreads, cut to fit a terminal, and what sets each cluster apart."""
        cells, words, note = self._shown(most_clusters)

        def panels() -> Iterator[list[list[str]]]:
            panel = cells[:4]
            for column in cells[4:]:
                if sum(2 + max(map(len, each)) for each in [*panel, column]) > _WIDTH:
                    yield panel
                    panel = cells[:1]
                panel.append(column)
            yield panel

        traits = "\n".join(
            f"{number:>7}  {printable(line)}".rstrip() for number, line in zip(cells[0], words, strict=True)
        )
        return "\n\n".join(filter(None, [*(aligned(zip(*panel, strict=True)) for panel in panels()), traits, note]))

    def __repr__(self) -> str:
        return self.to_text(_MOST_CLUSTERS)

    def _repr_html_(self) -> str:
        cells, words, note = self._shown(_MOST_CLUSTERS)
        head, *rows = ([html.escape(cell) for cell in row] for row in zip(*cells, words, strict=True))
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        table = f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{body}</tbody>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{table}</table>' + f"<p>{note}</p>" * bool(note)

    def _table(self) -> Any:
        names, values = ["cluster", "size", "share"], [np.arange(len(self.sizes)), self.sizes, self.shares]
        for name, centers, spreads in zip(self.columns, self.centers.T, self.spreads.T, strict=True):
            names += f"{name}_center", f"{name}_spread"
            values += centers, spreads
        return pyarrow.table([*values, list(map(", ".join, self.distinguishing))], [*names, "distinguishing"])

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._table().__arrow_c_stream__(requested_schema)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each cluster. ``polars.DataFrame(description)`` works too."""
        return self._table().to_pandas().set_index("cluster")
