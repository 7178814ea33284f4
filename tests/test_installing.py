"""The built package, away from the checkout. `make install-check` does the same in clean environments."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import run_python

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_module_and_the_command(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "fastcluster_jit", source / "fastcluster_jit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "-nwo", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        entry_points = wheel.read(next(name for name in names if name.endswith("entry_points.txt")))
    assert {path.relative_to(ROOT).as_posix() for path in ROOT.glob("fastcluster_jit/**/*.py")} <= names
    assert "fastcluster_jit/py.typed" in names and b"fastcluster-jit = fastcluster_jit.cli:run" in entry_points


@pytest.mark.parametrize("use", ["fcj.plot", "main(['kmeans', 'rows.csv', '--plot', 'p.png'])"])
def test_a_missing_extra_says_what_to_install(use, tmp_path):
    (tmp_path / "rows.csv").write_text("1.5\n2.5\n")
    code = f"""
        import sys
        sys.modules["matplotlib"], sys.stderr = None, sys.stdout
        import fastcluster_jit as fcj
        from fastcluster_jit.cli import main
        try:
            {use}
        except ImportError as error:
            print(error)
    """
    assert "pip install matplotlib" in run_python(code, tmp_path)
