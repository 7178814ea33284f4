"""Writing a file so that it is whole, or else as it was."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def _open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """The descriptor that a name such as /dev/stdout or /dev/fd/3 stands for."""
    folder, name = os.path.split(os.path.abspath(path))
    if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
        return int(name)
    if os.path.islink(path) and os.path.exists(path):
        return _open_descriptor(os.path.join(folder, os.readlink(path)))
    return None


def complete(file: BinaryIO) -> None:
    """Any failure to write shows here."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft beside `path` that takes its place if the block ends without an error."""
    descriptor = _open_descriptor(path)
    if descriptor is not None or (os.path.exists(path) and not os.path.isfile(path)):
        # A pipe, a terminal or a redirection must be written to where it stands, and not replaced.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:32]}.{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            complete(file)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
