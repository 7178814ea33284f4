"""An objective against iterations, and a criterion against k."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._selection import Selection
from .canvas import axes_or_new

_CRITERIA = {"calinski_harabasz": "Calinski-Harabasz index", "silhouette": "mean silhouette"}


def _counting_axes(ax: Axes | None, counted: str, measured: str) -> Axes:
    ax = axes_or_new(ax)
    ax.set(xlabel=counted, ylabel=measured)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def convergence(steps: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the objective at each iteration, with a line for each start.

    Parameters
    ----------
    steps : the result of ``model.iterate(X)``, a list of its steps, or a fitted mixture
    ax : Axes, default=None
    """
    runs: dict[int, dict[int, float]] = defaultdict(dict)
    title = "lower bound"
    if hasattr(steps, "lower_bounds_"):
        runs[0] = dict(enumerate(steps.lower_bounds_, 1))
    elif isinstance(steps, Iterable):
        for step in steps:
            runs[step.start][step.iteration] = step.objective
            title = "inertia" if hasattr(step, "centers") else title
    if not runs:
        raise ValueError("There are no steps to draw. Pass model.iterate(X), or a fitted mixture.")
    ax = _counting_axes(ax, "iteration", title)
    for start, run in runs.items():
        ax.plot(list(run), list(run.values()), marker="." if len(run) <= 60 else "", label=f"start {start + 1}")
    if 1 < len(runs) <= 10:
        ax.legend(frameon=False)
    return ax


def selection(result: Selection, *, ax: Axes | None = None) -> Axes:
    """Draw the scores of `select_k` against k, and mark the chosen one."""
    if not isinstance(result, Selection):
        raise ValueError(f"selection draws the result of select_k, not {type(result).__name__}.")
    best_k, _, scores, criterion = result
    better = "higher" if criterion in _CRITERIA else "lower"
    ax = _counting_axes(ax, "k", f"{_CRITERIA.get(criterion, criterion.upper())} ({better} is better)")
    ax.plot(list(scores), list(scores.values()), marker="." if len(scores) <= 60 else "")
    ax.plot(best_k, scores[best_k], "o", color="C3", markersize=11, fillstyle="none", label=f"best: k = {best_k}")
    ax.legend(frameon=False)
    return ax
