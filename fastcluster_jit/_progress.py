"""The progress bar of `verbose`."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

lazy from tqdm.auto import tqdm

from ._loop import Loop, State
from ._runtime.cache import COMPILE_LISTENERS


@functools.cache
def _bar_class() -> Any:
    class Bar(tqdm):
        monitor_interval = 0  # Its thread would outlive the fit.

    Bar.set_lock(threading.RLock())  # tqdm's own lock would settle multiprocessing's start method.
    return Bar


class Progress:
    """An observer of a `Loop` that draws its iterations on a bar."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._status = bar, "starting"

    def on_compile(self, compiling: bool) -> None:
        self._bar.set_postfix_str("compiling a kernel, for this first use only" if compiling else self._status)

    def _report(self, loop: Loop[Any], state: State[Any]) -> None:
        start = f"start {state.start + 1} of {len(loop.starts)}, " if len(loop.starts) > 1 else ""
        self._status = f"{start}objective {state.solver.objective():.8g}{', converged' * bool(state.solver.converged)}"
        self._bar.set_postfix_str(self._status)

    def on_iteration(self, loop: Loop[Any], state: State[Any]) -> None:
        if state.iteration == 1:
            self._bar.reset(loop.max_iter)
        # An objective can cost a pass over the rows, so it is found only when the bar is drawn.
        if self._bar.update() or state.iteration == 1:
            self._report(loop, state)

    def on_end(self, loop: Loop[Any]) -> None:
        self._bar.n = self._bar.total = loop.best.iteration
        self._report(loop, loop.best)

    def count[Item](self, items: Iterator[Item], total: int, status: Callable[[Item], str]) -> Iterator[Item]:
        """Pass on the items, with a step of the bar for each."""
        self._bar.reset(total)
        for item in items:
            self._status = status(item)
            self._bar.set_postfix_str(self._status, refresh=False)
            self._bar.update()
            yield item


@contextlib.contextmanager
def progress_of(title: str, verbose: bool) -> Iterator[Progress | None]:
    if not verbose:
        yield None
        return
    # A terminal that gives no size, as in a container, would otherwise hide the bar.
    with _bar_class()(desc=title, postfix="starting", miniters=1, nrows=20) as bar:
        if bar.disable:  # By TQDM_DISABLE.
            yield None
            return
        bar.ncols = bar.ncols if (bar.ncols or 0) > 0 else None
        progress = Progress(bar)
        COMPILE_LISTENERS.append(progress.on_compile)
        try:
            yield progress
        finally:
            COMPILE_LISTENERS.remove(progress.on_compile)
