"""Users' text, made safe to show."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """With escapes for the control characters that would steer a terminal or break an SVG."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def aligned(rows: Iterable[Iterable[str]]) -> str:
    """Cells as a table, flush right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)) for row in cells)
