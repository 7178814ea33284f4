"""Run functions in a separate process, with a time limit.

Nothing slow is imported here, so that a new worker can time other imports.
"""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from bench.peers import interpreter

ROOT = Path(__file__).resolve().parent.parent
SETUP_LIMIT = 300.0  # seconds for untimed work, which may include compilation

_THREAD_VARIABLES = [f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "RAYON", "NUMBA")]
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # these would slow the peers


class NoResult(Exception):
    """The call gave no result; the message says why."""


class Missing(NoResult):
    pass


class TimedOut(NoResult):
    pass


class Worker:
    def __init__(self, threads: int, library: str = "ours", **variables: str) -> None:
        env = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
        env |= dict.fromkeys(_THREAD_VARIABLES, str(threads)) | variables
        command = [interpreter(library), "-c", "from bench.worker import serve; serve()"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=ROOT)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Any], *args: Any, limit: float = SETUP_LIMIT) -> Any:
        """Return `function(*args)` as run by the worker, which is killed if it passes the limit."""
        timer = threading.Timer(limit, self._process.kill)
        timer.start()
        try:
            _send((function, args), self._process.stdin)
            reply = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            timer.join(0.1)
            if timer.is_alive():
                raise NoResult(f"crashed with status {status}") from None
            raise TimedOut(f"timed out after {limit:g} s") from None
        finally:
            timer.cancel()
        if isinstance(reply, NoResult):
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def busy_cores(n_processes: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(n_processes)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _send(message: object, stream: Any) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not reach the reply pipe
    warnings.simplefilter("ignore")  # every fit here stops unconverged on purpose
    while sys.stdin.buffer.peek(1):
        function, args = pickle.load(sys.stdin.buffer)
        try:
            reply = function(*args)
        except ImportError as error:
            reply = Missing(f"missing ({str(error).split(' (')[0]})")
        except Exception as error:
            reply = NoResult(f"failed ({type(error).__name__}: {' '.join(str(error).split())[:200]})")
        _send(reply, replies)
