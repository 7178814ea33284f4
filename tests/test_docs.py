import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def in_any_order(text):
    """Another CPU may number the clusters differently."""
    return sorted(re.sub(r"^ *\d+ ", "", line).strip() for line in text.strip().splitlines())


@each_page
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    text, names = page.read_text("utf-8"), {}
    for example, shown in re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", text, re.DOTALL):
        exec(example, names)
        printed = capsys.readouterr().out
        assert not shown or in_any_order(printed) == in_any_order(shown)
    for commands in re.findall(r"```sh\n(fastcluster-jit .*?)```", text, re.DOTALL):
        np.savetxt("rows.csv", np.random.default_rng(0).random((300, 2)), delimiter=",", header="x,y", comments="")
        for words in (line.split()[1:] for line in commands.splitlines() if "warmup" not in line):
            subprocess.run([sys.executable, "-m", "fastcluster_jit", *words], check=True, capture_output=True)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_api_page_says_what_the_docstrings_say():
    writer = runpy.run_path(str(ROOT / "docs" / "write_api.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "Run make docs."
