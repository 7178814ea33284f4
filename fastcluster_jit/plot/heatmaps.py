"""What sets each cluster apart, column by column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._evaluation.description import Description
from .._printable import printable
from .canvas import axes_or_new

_MOST_COLUMNS, _MOST_CELLS_WITH_TEXT = 30, 200


def profiles(model: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw a row for each cluster and a cell for each column, coloured by how far it lies from the mean of all rows.

    Parameters
    ----------
    model : any fitted estimator of this library, or the result of its `describe`
    X : the rows to describe, for an estimator
        Of more than 30 columns, those that part the clusters most are drawn.
    ax : Axes, default=None
    """
    if not isinstance(model, Description) and (X is None or not hasattr(model, "describe")):
        raise ValueError("profiles draws a fitted estimator and its rows, or the result of describe.")
    found = model if isinstance(model, Description) else model.describe(X)
    ax, columns = axes_or_new(ax), found.most_distinguishing(_MOST_COLUMNS)
    contrasts = found.contrasts[:, columns]
    reach = float(np.clip(np.abs(contrasts).max(), 1, 3))
    image = ax.imshow(contrasts, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="standard deviations from all rows")
    ax.set_xticks(
        range(len(columns)), [printable(found.columns[at]) for at in columns], rotation=30, ha="right", parse_math=False
    )
    numbered = range(0, len(contrasts), 1 + len(contrasts) // 40)
    ax.set_yticks(numbered, [f"{at} ({found.shares[at]:.0%})" for at in numbered])
    ax.set_ylabel("cluster")
    for (cluster, place), contrast in np.ndenumerate(contrasts if contrasts.size <= _MOST_CELLS_WITH_TEXT else []):
        colour, text = (
            "white" if abs(contrast) > 0.6 * reach else "black",
            printable(found.center_as_text(cluster, columns[place])),
        )
        ax.text(place, cluster, text, color=colour, ha="center", va="center", fontsize=8, parse_math=False)
    return ax
