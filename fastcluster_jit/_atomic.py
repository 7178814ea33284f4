"""Writing a file so that it is whole, or else as it was."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft beside `path` that takes its place if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A pipe or terminal must be written to, and not replaced.
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:32]}.{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
