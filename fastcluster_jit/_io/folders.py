"""Finds the files that a path, a folder or a glob stands for."""

import glob
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

lazy from pyarrow import dataset, fs

_NOTES = (".md", ".rst", ".txt", ".html", ".json", ".yaml", ".yml", ".log", ".crc")


class DataFile(NamedTuple):
    name: Path  # As errors give it.
    path: Path  # Absolute.
    keys: dict[str, Any]  # From folders such as `year=2020`.


def _number_order(path: str) -> list[list[Any]]:
    """So that part.2 comes before part.10."""
    names = (re.split(r"([0-9]+)", name) for name in Path(path).parts)
    return [[int(run) if at % 2 else run for at, run in enumerate(runs)] for runs in names]


def _folder_keys(base: str, paths: list[str]) -> dict[str, dict[str, Any]]:
    hive = dataset.FileSystemFactoryOptions(base, dataset.HivePartitioning.discover())
    parts = dataset.FileSystemDatasetFactory(fs.LocalFileSystem(), paths, dataset.ParquetFileFormat(), hive).finish()
    return {part.path: dataset.get_partition_keys(part.partition_expression) for part in parts.get_fragments()}


def _in_folder(folder: Path) -> list[DataFile]:
    base = folder.absolute().as_posix()
    found = fs.LocalFileSystem().get_file_info(fs.FileSelector(base, recursive=True))
    for parent in [base, *(entry.path for entry in found if entry.type == fs.FileType.Directory)]:
        for link in os.scandir(parent):  # pyarrow passes over a link that leads nowhere.
            if link.is_symlink() and not os.path.exists(link):
                raise FileNotFoundError(f"{link.path}: it is a link to something that does not exist.")
    # Writers keep their own records under names that begin with a dot or an underscore.
    paths = [entry.path for entry in found if entry.is_file and not re.search("/[._]", entry.path[len(base) :])]
    paths = sorted((path for path in paths if not path.lower().endswith(_NOTES)), key=_number_order)
    keys = _folder_keys(base, paths) if any("=" in os.path.dirname(path[len(base) :]) for path in paths) else {}
    return [DataFile(folder / os.path.relpath(path, base), Path(path), keys.get(path, {})) for path in paths]


def _matches(pattern: Path) -> list[Path]:
    for part in (pattern, *pattern.parents):
        if part.name == "**" or (part != pattern and re.search(r"[*?[]", str(part))):
            for folder in glob.glob(os.path.join(part, ""), recursive=True):
                os.scandir(folder).close()  # glob passes over a folder that it cannot list.
    return list(map(Path, sorted(glob.glob(str(pattern), recursive=True), key=_number_order)))


def find_files(pattern: str | os.PathLike[str]) -> list[DataFile]:
    given = Path(pattern)
    matches = [given] if given.exists() else _matches(given)
    found: dict[Path, DataFile] = {}
    for match in matches:
        if match != given and match.name.startswith("_") and not match.suffix:
            continue  # Such as _SUCCESS.
        if not match.is_dir():
            files = [DataFile(match, match.absolute(), {})]
        else:
            files = _in_folder(match) if match == given or given.name != "**" else []
        found |= {file.path: file for file in files if file.path not in found}
    if not found:
        raise FileNotFoundError(f"{given}: {'the folder has no Parquet files' if given.is_dir() else 'no such file'}.")
    return list(found.values())
