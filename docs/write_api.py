"""Writes api.md from the docstrings. `make docs` runs it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastcluster_jit as fcj

PAGE = Path(__file__).with_name("api.md")
_INTRODUCTION = """# API

Every name is in `fastcluster_jit`, which the examples import as `fcj`. This page is written from the docstrings by
`make docs`, so `help(fcj.KMeans)` says the same. `fcj.reference` has the algorithms again in plain NumPy."""
_ESTIMATORS = [name for name in fcj.__all__ if hasattr(getattr(fcj, name), "fit")]


def _signature(name: str, function: Any) -> str:
    plain = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in plain.parameters.values() if each.name != "self"]
    text = name + str(plain.replace(parameters=parameters, return_annotation=plain.empty))
    return re.sub(r"<class '(\S+)'>", r"\1", text).replace("'", '"')


def _entry(match: re.Match[str]) -> str:
    names, _, kind = match[1].partition(" : ")
    return f"- `{names}`{f' ({kind})' * bool(kind)}{':' * bool(match[2])} {' '.join(match[2].split())}".rstrip() + "\n"


def _markdown(docstring: str) -> str:
    """NumPy's sections become lists."""
    summary, *sections = re.split(r"\n(\w+)\n-+\n", inspect.cleandoc(docstring) + "\n")
    lists = (re.sub(r"(?m)^(\S.*)\n((?: .*\n)*)", _entry, body).strip() for body in sections[1::2])
    parts = [f"**{title}**\n\n{items}" for title, items in zip(sections[::2], lists, strict=True)]
    return "\n\n".join([summary.strip(), *parts]).replace("``", "`")


def _described(name: str, member: Any, is_called: bool = True) -> str:
    signature = textwrap.fill(_signature(name, member), 110, subsequent_indent="    ", break_on_hyphens=False)
    return f"### {name}\n\n" + f"```text\n{signature}\n```\n\n" * is_called + _markdown(member.__doc__)


def _methods(names: list[str]) -> Iterator[str]:
    """Each method stands once, with the classes that have it."""
    owners: dict[tuple[str, str], list[str]] = {}
    for name in names:
        for title, method in inspect.getmembers(getattr(fcj, name), inspect.isfunction):
            if title[0] != "_" and method.__module__.startswith("fastcluster_jit") and method.__doc__:
                owners.setdefault((_signature(title, method), method.__doc__), []).append(name)
    for (signature, docstring), classes in sorted(owners.items()):
        where = "every estimator" if classes == _ESTIMATORS else ", ".join(f"`{name}`" for name in classes)
        yield f"#### `{signature}`\n\nOf {where}. {_markdown(docstring)}"


def page() -> str:
    members = {name: getattr(fcj, name) for name in fcj.__all__}
    results = [name for name, member in members.items() if inspect.isclass(member) and name not in _ESTIMATORS]
    sections = {
        "Estimators": [_described(name, members[name]) for name in sorted(_ESTIMATORS, key=lambda name: "Mix" in name)],
        "Methods of the estimators": _methods(_ESTIMATORS),
        "Functions": [_described(name, member) for name, member in members.items() if inspect.isfunction(member)],
        "Results": [*(_described(name, members[name], False) for name in results), *_methods(["Description"])],
        "Plots": [
            fcj.plot.__doc__,
            *(_described(f"plot.{name}", getattr(fcj.plot, name)) for name in fcj.plot.__all__),
        ],
    }
    return (
        "\n\n".join([_INTRODUCTION, *("\n\n".join([f"## {title}", *parts]) for title, parts in sections.items())])
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
