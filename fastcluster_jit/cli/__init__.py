"""The command line. Nothing slow is imported until the arguments are known to be good."""

import gc
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from .._printable import printable
from .arguments import PROGRAM, parse
lazy from . import commands

# The library's messages name the options of `scan`, and a user of the command line needs the flags.
_AS_FLAGS = {
    r"\bheader=True": "--header",
    r"\bheader=False": "--no-header",
    r"\bskip_rows=": "--skip-rows ",
    r"\bcolumns=\[\.\.\.\]": "--columns",
    r"\b(decimal|delimiter|encoding)=": r"--\1 ",
    r"\bmax_iter=": "--max-iter ",
    r'\b(missing|scale|metric)="(\w+)"': r"--\1 \2",
    r"\bsize_(min|max)\b": r"--size-\1",
    r"\bfixed_centers\b": "--fixed-centers",
    r"\bsample_weight\b": "--weights",
    r"Raise max_iter or tol": "Raise it",
}


def tell(kind: str, message: Any) -> None:
    """One line on standard error. Text from a file cannot break it, or steer the terminal."""
    line = " ".join(str(message).split())
    for pattern, flag in _AS_FLAGS.items():
        line = re.sub(pattern, flag, line)
    print(f"{PROGRAM}: {kind}: {printable(line)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(argv)
    # Leaving by an exception removes the drafts and the temporary files.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *details, **more: tell("warning", message)
            commands.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 141
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        if isinstance(error, OSError) and error.filename is not None:
            tell("error", f"{error.filename}: {error.strerror}.")
        else:
            tell("error", str(error) or "out of memory.")
        return 1
    return 0


def run() -> NoReturn:
    """`main` as a whole process, in which looking for cycles among the imports would take a fifth of a small job."""
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    sys.exit(status)
