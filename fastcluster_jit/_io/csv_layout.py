"""Finds the table in the first lines of a CSV. Where two readings would give different rows, it asks."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .tables import PICK_COLUMNS, EmptyFileError

# Amounts count too, so that a column of "1,5" or "$12" gets an error and is not left out as text. Dates do not.
_NUMBER = re.compile(
    r"(?!\d++\.\d\d?\.\d)[-+\u2212($€£ ]*+[.,]?\d[\d,.'\xa0\u202f ]*+([eE][-+]?\d++)?[-%$€£)]?|[-+]?(nan|NaN|inf|Inf)"
    r"|true|True|TRUE|false|False|FALSE"
)
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]++|"")*+"')
_MOST_COLUMNS = 100_000  # The parser needs some kilobytes for each.
_MISSING = re.compile(r"|-+|\?|N/?A|n/a|null|NULL|None|#N/A|#[A-Z/0]+[!?]")


class CsvOptions(NamedTuple):
    header: bool | None
    delimiter: str | None
    decimal: str
    skip_rows: int
    encoding: str


class CsvLayout(NamedTuple):
    delimiter: str  # A space stands for any run of spaces and tabs.
    width: int  # The fields in a row. Those beyond `names` must be empty.
    names: list[str]  # Positions, if there is no header.
    has_header: bool
    faults: dict[int, str]  # Why some columns are not for clustering.
    flags: set[int]  # The columns of true and false.
    n_title_lines: int
    n_lines_above: int  # Above the first row of data.


class _Line(NamedTuple):
    number: int  # From 1.
    last: int  # A quoted field may span lines.
    fields: list[str]
    comment: bool

    @property
    def numbers(self) -> list[bool]:
        return [not self.comment and _NUMBER.fullmatch(field) is not None for field in self.fields]

    @property
    def has_number(self) -> bool:
        return not self.comment and any(map(_NUMBER.fullmatch, self.fields))

    @property
    def is_words(self) -> bool:
        return not self.has_number and not all(map(_MISSING.fullmatch, self.fields))


def _sniff(lines: list[str], decimal: str) -> str:
    """Each line has a vote, so that a title or a ragged row decides nothing."""
    # A comma may also be a decimal mark, and a space may be padding, so they come last.
    commas = decimal != "," or any('",' in line or ',"' in line for line in lines)
    sniffer, marks, votes = csv.Sniffer(), "\t;|" + "," * commas, Counter[str]()
    sniffer.preferred = list(marks)
    for line in lines[len(lines) // 2 :][:15]:
        try:
            votes[sniffer.sniff(line[:2000], marks).delimiter] += 1
        except csv.Error:
            votes[" "] += 1
    return votes.most_common(1)[0][0]


def single_spaced(line: str) -> str:
    return " ".join(line.split())


@contextlib.contextmanager
def records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Any]:
    """A `csv.reader` that takes fields of any length, as pyarrow does."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield csv.reader(lines, delimiter=delimiter, strict=strict)
    finally:
        csv.field_size_limit(limit)


def _numbered(head: list[str], n_skipped: int, delimiter: str) -> list[_Line]:
    """The records that hold anything. numpy.savetxt puts "# " before its header."""
    texts = (text.removeprefix("# ") for text in head)
    lines, first = [], 0
    with records((single_spaced(text) + "\n" for text in texts) if delimiter == " " else texts, delimiter) as reader:
        for fields in reader:
            number, comment, first = n_skipped + first + 1, head[first].startswith("# "), reader.line_num
            if len(fields) > _MOST_COLUMNS:
                raise ValueError(
                    f"line {number} has {len(fields):,} fields, and a CSV may have {_MOST_COLUMNS:,} columns. Check "
                    "its line ends, or save it as .npy or Parquet."
                )
            lines.append(_Line(number, n_skipped + first, [field.strip() for field in fields], comment))
    return [line for line in lines if any(line.fields)]


def _find_header(lines: list[_Line], first: int, width: int, n_used: int, header: bool | None) -> int | None:
    """The place of the header among `lines`, where `first` is the first that is plainly a row."""

    def could_name(line: _Line) -> bool:
        title = n_used > 1 and not any(line.fields[1:])
        return line.is_words and n_used <= len(line.fields) and not any(line.fields[width:]) and not title

    fitting = [at for at in range(first) if could_name(lines[at])]
    if len(fitting) > 1:
        upper, lower = lines[fitting[-2]], lines[fitting[-1]]
        if lower.number == upper.last + 1 and not upper.comment:
            raise ValueError(
                f"lines {upper.number} and {lower.number} could each name the columns. If the rows begin below "
                f"them, pass skip_rows={upper.last}."
            )
    if fitting or header:
        return fitting[-1] if fitting else first
    row, below = lines[first], lines[min(first + 1, len(lines) - 1)]
    digits = [int(field) for field in row.fields if field.isdecimal() and len(field) < 5]
    labelled = len(digits) == sum(row.numbers) > 1 and (digits[0] == 0 or 1900 <= digits[0] <= 2100)
    counts_up = labelled and digits == list(range(digits[0], digits[0] + len(digits)))
    if counts_up or any(later and not number for number, later in zip(row.numbers, below.numbers, strict=False)):
        raise ValueError(f"line {row.number}, {row.fields}, could be names or data. Pass header=True or header=False.")
    return None


def _count_titles(above: list[_Line], rows: list[_Line], delimiter: str) -> int:
    """How many of the lines above a table without a header are plainly not its rows."""
    # A name above one column with decimal commas looks just like a title above two columns.
    halves = delimiter == "," and all(len(row.fields) == 2 and row.fields[1].isdecimal() for row in rows)
    for at, line in enumerate(above):
        if not (line.is_words or line.comment):
            return at
        if not line.comment and (halves or any(line.fields[1:])):
            raise ValueError(
                f"line {line.number}, {line.fields}, does not fit the {len(rows[0].fields)} columns below it. If it is "
                f"a title, pass skip_rows={line.last}." + ' For decimal commas, pass decimal=",".' * halves
            )
    return len(above)


def _faults(names: list[str], rows: list[_Line]) -> dict[int, str]:
    faults = {}
    for at, name in enumerate(names):
        if not any(_NUMBER.fullmatch(row.fields[at]) for row in rows):
            example = next((row.fields[at][:80] for row in rows if row.fields[at]), "")
            faults[at] = f"column {name or at!r} holds text, such as {example!r}, not numbers. {PICK_COLUMNS}"
        elif at == 0 and not name:
            faults[at] = f"column 0 has no name, so it may be an index. {PICK_COLUMNS}"
    return faults


def find_layout(head: list[str], options: CsvOptions, allows_words: bool = False) -> CsvLayout:
    """`head` holds the first lines after `skip_rows`."""
    unbroken = _QUOTED.sub(lambda field: field[0].replace("\n", " ")[:200].rstrip('"') + '"', "".join(head))
    filled = [text.strip(" ") for text in unbroken.split("\n") if text.strip()]
    if not filled:
        raise EmptyFileError("it has no rows.")
    delimiter = options.delimiter or _sniff(filled, options.decimal)
    lines = _numbered(head, options.skip_rows, delimiter)
    with_numbers = [at for at, line in enumerate(lines) if line.has_number]
    if not with_numbers and allows_words and len(lines) > 1:
        fields, has_header = lines[0].fields, options.header is not False
        names = fields if has_header else list(map(str, range(len(fields))))
        return CsvLayout(
            delimiter,
            len(fields),
            names,
            has_header,
            _faults(names, lines),
            set(),
            0,
            lines[0].last if has_header else options.skip_rows,
        )
    if not with_numbers and len(lines) <= 1:
        raise EmptyFileError("it has no rows of numbers.")
    if not with_numbers:
        raise ValueError("it has no rows of numbers. If its columns were not told apart, pass delimiter=...")
    widths = Counter(len(lines[at].fields) for at in with_numbers)
    # The header settles a tie.
    width = max(widths, key=lambda count: (widths[count], sum(len(line.fields) == count for line in lines), count))
    fills = {at: sum(map(bool, lines[at].fields)) for at in with_numbers if len(lines[at].fields) == width}
    first = next(at for at, fill in fills.items() if 2 * fill > max(fills.values()))
    rows = [lines[at] for at in fills if at >= first]
    n_used = next(count for count in range(width, 0, -1) if any(row.fields[count - 1] for row in rows))

    at = None if options.header is False else _find_header(lines, first, width, n_used, options.header)
    if at is None:
        n_titles = _count_titles(lines[:first], rows, delimiter)
        names, n_above = list(map(str, range(n_used))), lines[n_titles].number - 1 if n_titles else options.skip_rows
    else:
        fields, rows = lines[at].fields, rows[at == first :] or rows
        n_named = max(n_used, 1 + max(place for place, field in enumerate(fields) if field))
        n_titles, names, n_above = at, fields[:n_named], lines[at].last
    examples = (
        next((row.fields[at] for row in rows if not _MISSING.fullmatch(row.fields[at])), "") for at in range(len(names))
    )
    flags = {place for place, field in enumerate(examples) if field.lower() in ("true", "false")}
    return CsvLayout(delimiter, width, names, at is not None, _faults(names, rows), flags, n_titles, n_above)
