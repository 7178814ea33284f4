"""The peers' own environment, on an older Python, because several have no build for the newest.

`python -m bench.peers [PYTHON]` builds it. A package that cannot be installed is noted, and the report names it.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ENVIRONMENT = Path(__file__).resolve().parent.parent / ".venv-peers"
_PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
_RECORD = ENVIRONMENT / "packages.json"
_VERSIONS = "3.12", "3.13", "3.14"  # Every peer has a build for the first.

PEERS = "scikit-learn-intelex", "faiss-cpu", "superkmeans", "mlpack", "pyfuel", "pyclustering", "bkmeans", "dask-ml"
PEERS += "rabitqlib", "flash1dkmeans", "stepmix", "k-means-constrained", "onebatch", "kmedoids", "fasterkmodes"
_HELPERS = "numpy", "scikit-learn", "scikit-image", "pandas", "polars", "distributed"
_FOR_EMBEDDINGS = "onnxruntime", "tokenizers", "huggingface-hub"


def interpreter(library: str) -> str:
    """scikit-learn runs beside fastcluster_jit, so that no peer holds it at an older release."""
    at_home = library.startswith("ours") or library == "sklearn"
    return sys.executable if at_home or not _PYTHON.exists() else str(_PYTHON)


def record() -> dict[str, str | None]:
    """The version of Python and of each peer, with None for one that could not be installed."""
    return json.loads(_RECORD.read_text()) if _RECORD.exists() else {}


def _succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def _older_pythons() -> Iterator[str]:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for version in _VERSIONS:
        places = shutil.which(f"python{version}"), *map(str, pyenv.glob(f"versions/{version}*/bin/python"))
        yield from (place for place in places if place and _succeeds(place, "--version"))


def build(python: str) -> None:
    subprocess.run([python, "-m", "venv", "--clear", ENVIRONMENT], check=True)
    install, packages = (_PYTHON, "-m", "pip", "install"), (*_HELPERS, *PEERS, *_FOR_EMBEDDINGS)
    if not _succeeds(*install, *packages):
        for package in packages:
            if not _succeeds(*install, package):
                print(f"{package} could not be installed for {python}.")
    listing = json.loads(subprocess.check_output([_PYTHON, "-m", "pip", "list", "--format", "json"]))
    installed = {entry["name"].lower().replace("_", "-"): entry["version"] for entry in listing}
    version = subprocess.check_output([_PYTHON, "--version"], text=True).split()[1]
    _RECORD.write_text(json.dumps({"Python": version} | {name: installed.get(name) for name in PEERS}))


if __name__ == "__main__":
    build(sys.argv[1] if len(sys.argv) > 1 else next(_older_pythons(), sys.executable))
