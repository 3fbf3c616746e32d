"""Split a delimited text file into cells: find its separator and header, and skip the rest."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np

from ._cells import Cells, fold, is_number

_HEAD = 50  # the lines that decide the layout


def read_cells(file: TextIO, wanted: str | None = None, separators: str = "\t;|, ") -> Cells:
    """Return the rows from the header on. A row that names the column `wanted` is the header."""
    lines = map(_with_plain_minus, _past_preamble(file))
    head = list(islice(lines, _HEAD))
    sample = head[:8] if sum(map(len, head)) > 1 << 20 else head
    separator = max(separators, key=lambda separator: _evenness(sample, separator))
    reader = _reader(chain(head, lines), separator)
    try:
        rows = {reader.line_num: row for row in _filled(reader)}  # noqa: B035
    except csv.Error as error:
        raise ValueError(f"A quote is misplaced on or before line {reader.line_num}.") from error
    top = dict(islice(rows.items(), _HEAD))
    width = _usual_width(top.values())[0]
    start = next(chain(_naming(top, wanted), _untitled(top, width)), 0)
    body = [row for line, row in rows.items() if line >= start]
    if len(body) > 1 and len(body[0]) == width - 1:
        # R gives its column of row names no header cell. Or else each row ends in a separator.
        body[0].insert(0 if any(row[-1].strip() for row in body[1:]) else width, "")
    for line, row in rows.items():
        if line >= start and len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                raise ValueError(
                    f"Line {line} has {len(row):,} cells, but the table has {width:,} columns. "
                    "Is it a note, cut short, or missing its quotes?"
                )
            del row[width:]
    if not body:
        raise ValueError("The file is empty.")
    last = body[-1][0]
    if fold(last) in ("total", "totals", "sum") and all(row[0] != last for row in body[:-1]):
        raise ValueError(f"Line {max(rows)} is a row of totals. Delete it.")
    cells = np.array(body, dtype=object)
    return cells if any(map(str.strip, cells[:, -1])) else cells[:, :-1]


def _past_preamble(file: TextIO) -> Iterator[str]:
    """Return the lines, without what GEO's series matrices and GCT files put around a table."""
    first = file.readline()
    if first.startswith("!Series_"):
        return (line for line in file if line.strip() and not line.startswith("!"))
    if first.split() == ["#1.2"]:
        return islice(file, 1, None)  # past its shape
    return chain([first], file)


def _with_plain_minus(line: str) -> str:
    return line.replace("\N{MINUS SIGN}", "-")


def _reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _filled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return (row for row in rows if any(map(str.strip, row)))


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Return the commonest length of a row, and how many have it."""
    return (Counter(map(len, reversed(list(rows)))).most_common(1) or [(0, 0)])[0]


def _evenness(head: list[str], separator: str) -> float:
    """Count the lines that `separator` splits alike. Spaces are the last resort."""
    try:
        width, count = _usual_width(_filled(_reader(head, separator, strict=False)))
    except csv.Error:  # a long line that it does not split
        return 0
    return 0 if width < 2 else 0.5 if separator == " " else count


def _naming(top: dict[int, list[str]], wanted: str | None) -> list[int]:
    """Return the line that names the column `wanted`, if just one does."""
    if not wanted or is_number(wanted):
        return []
    name = fold(wanted)
    rows = {line: row for line, row in top.items() if name in fold(" ".join(row))}  # quicker
    lines = [line for line, row in rows.items() if name in map(fold, row)]
    return lines if len(lines) == 1 else []


def _untitled(top: dict[int, list[str]], width: int) -> Iterator[int]:
    """Yield the lines that are no title. A title is short, even if separators pad it."""
    filled = {line: len(row) - row.count("") for line, row in top.items()}
    usual = np.median(list(filled.values()) or 0)
    for line, row in top.items():
        full = len(row) >= width - 1 and filled[line] >= max(usual - 1, min(usual, 2))
        if full or is_number(row[0]) or (len(row) == width and row[-1].strip()):
            yield line
