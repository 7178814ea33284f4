"""The file of a saved model: arrays, and JSON that names them. docs/saved-models.md defines it."""

import contextlib
import json
import math
import os
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
lazy import scipy.sparse

from .._atomic import replacing
from .._data.csr import Csr
from .._data.memory import require_memory

FORMAT, VERSION = "fastcluster_jit", 1
_HEADER = "model.json"
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """What JSON lacks becomes an object whose one key names its kind."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, f"{name}.{key}", arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_encode(item, f"{name}.{at}", arrays) for at, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.random.Generator):
        return {"generator": _encode(value.bit_generator.state, name, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(value.get_state(legacy=False), name, arrays)}
    if isinstance(value, Csr) or hasattr(value, "tocsr"):
        matrix = value.matrix if isinstance(value, Csr) else value.tocsr()
        return {"csr": _encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape], name, arrays)}
    if not hasattr(value, "__array__"):
        raise ValueError(f"{name} is {value!r}, which a file cannot hold. Replace it with set_params before saving.")
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        return {"objects": _encode(array.tolist(), name, arrays)}
    arrays[name] = array
    return {"array": name}


def _bit_generator(state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"it names an unknown random generator, {state['bit_generator']!r}")
    # NumPy trusts these positions, and would read outside its buffers.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the position of its random generator is out of range")
    generator = getattr(np.random, state["bit_generator"])()
    generator.state = state
    return generator


def _decode(value: Any, member: Callable[[str], np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return [_decode(item, member) for item in value] if isinstance(value, list) else value
    ((kind, content),) = value.items()
    if kind == "dict":
        return {key: _decode(item, member) for key, item in content.items()}
    content = _decode(content, member)
    match kind:
        case "array" if (array := member(content)).dtype.kind in "biuf":
            return array
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "objects":
            return np.array(content, object)
        case "generator":
            return np.random.Generator(_bit_generator(content))
        case "random_state":
            state = np.random.RandomState(_bit_generator(content))
            state.set_state(content)
            return state
        case "csr":
            matrix = scipy.sparse.csr_array(tuple(content[:3]), content[3])
            matrix.check_format()
            return matrix
    raise ValueError(f"it holds a value of an unknown kind, {kind!r}")


def write(path: str | os.PathLike[str] | BinaryIO, estimator: str, parts: dict[str, dict[str, Any]]) -> None:
    arrays: dict[str, Any] = {}
    header: dict[str, Any] = {"format": FORMAT, "version": VERSION, "estimator": estimator}
    for part, values in parts.items():
        header[part] = {name: _encode(value, name, arrays) for name, value in values.items()}
    arrays[_HEADER] = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    with replacing(path) if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path) as file:
        np.savez(file, **arrays)


class UnreadableError(ValueError):
    """A file that is whole, but not one that this release can open."""


def read(file: Any) -> tuple[str, dict[str, dict[str, Any]]]:
    """The estimator's name, and the parts that `write` was given."""
    foreign = UnreadableError("it is not a model saved by fastcluster_jit.")
    if file.read(2) != b"PK":
        raise foreign
    archive: Any
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        sizes, read_so_far = (
            {entry.filename.removesuffix(".npy"): entry.file_size for entry in archive.zip.infolist()},
            list[int](),
        )

        def member(name: str) -> np.ndarray:
            read_so_far.append(sizes[name])
            require_memory(sum(read_so_far), "Its arrays")
            return archive[name]

        header = json.loads(member(_HEADER).tobytes()) if _HEADER in sizes else {}
        if header.pop("format", None) != FORMAT:
            raise foreign
        version, estimator = header.pop("version"), header.pop("estimator")
        if version > VERSION:
            raise UnreadableError(
                f"it has format version {version}, and this release reads up to {VERSION}. Upgrade fastcluster_jit."
            )
        return estimator, {part: _decode({"dict": values}, member) for part, values in header.items()}
