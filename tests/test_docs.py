import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
    for commands in re.findall(r"```sh\n(fastcluster-jit .*?)```", text, re.DOTALL):
        np.savetxt("rows.csv", np.random.default_rng(0).random((300, 2)), delimiter=",", header="x,y", comments="")
        for words in (line.split()[1:] for line in commands.splitlines() if "warmup" not in line):
            subprocess.run([sys.executable, "-m", "fastcluster_jit", *words], check=True, capture_output=True)
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
