"""Holds Ctrl-C back while Numba compiles, because an exception at the wrong moment breaks Numba for good."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


class _Holder:
    """Stands in for the program's handler."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler, self.held = handler, False

    def __call__(self, *_: Any) -> None:
        self.held = True

    def deliver(self) -> None:
        if self.held:
            self.held = False
            self.handler(signal.SIGINT, None)


def _handler() -> Any:
    return signal.getsignal(signal.SIGINT) if threading.current_thread() is threading.main_thread() else None


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    handler = _handler()
    if not callable(handler) or isinstance(handler, _Holder):
        yield
        return
    holder = _Holder(handler)
    signal.signal(signal.SIGINT, holder)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        holder.deliver()


def allow_interrupt() -> None:
    """Act on any Ctrl-C that is being held."""
    if isinstance(holder := _handler(), _Holder):
        holder.deliver()
