"""Find a delimited file's separator and its first row, from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from ._cells import Cells, fold, is_number

_MOST_LINES = 1000
_ENOUGH_CHARACTERS = 1 << 18  # in very wide files, once there are `_FEWEST_LINES`
_FEWEST_LINES = 8
_OTHER_THAN_DECIMAL = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)")  # a separator, but for 1,5
_TOP = 50  # the rows that decide the separator, and among which the table starts


def past_preamble(file: Iterator[str]) -> Iterator[str]:
    """Return the lines, without what GEO's series matrices and GCT files put around a table."""
    first = next(file, "")
    if first.startswith("!Series_"):
        return (line for line in file if line.strip() and not line.startswith("!"))
    if first.split() == ["#1.2"]:
        return islice(file, 1, None)  # past its shape
    return chain([first], file)


def first_lines(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in islice(lines, _MOST_LINES):
        head.append(line)
        size += len(line)
        if size > _ENOUGH_CHARACTERS and len(head) >= _FEWEST_LINES:
            break
    return head


def find_layout(
    head: list[str], wanted: str | None, separators: str
) -> tuple[str, Cells, tuple[int, int]]:
    """Return the separator, the table's first rows, and the count of lines before the first two.

    A row that names the column `wanted` is the first, and else the first that is no title.
    """
    separator = max(separators, key=lambda separator: _evenness(head[:_TOP], separator))
    try:
        rows = dict(_rows(head, separator))
    except csv.Error as error:
        raise ValueError(f"A quote is misplaced in the first lines ({error}).") from error
    if not rows:
        raise ValueError("The file is empty.")
    top = dict(islice(rows.items(), _TOP))
    width = _usual_width(top.values())[0]
    start = next(chain(_naming(top, wanted), _untitled(top, width)), min(top))
    first = rows[start]
    below = {line: row for line, row in rows.items() if line > start}
    whole = [row for row in below.values() if len(row) == width]
    if len(first) == width - 1:
        # R gives its column of row names no header cell. Or else each row ends in a separator.
        first.insert(0 if any(row[-1].strip() for row in whole) else width, "")
    if len(first) < width or "".join(first[width:]).strip():
        raise uneven(start + 1, width)
    cells = np.array([first[:width], *whole], dtype=object)
    return separator, cells, (start, min(below, default=len(head)))


def uneven(line: int, width: int) -> ValueError:
    return ValueError(
        f"Line {line:,} does not have the table's {width:,} columns. Is it a note, cut short, or "
        "missing its quotes?"
    )


def reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of lines before it."""
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows, start = reader(lines, separator), 0
    for row in rows:
        if any(map(str.strip, row)):
            yield start, row
        start = rows.line_num


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Return the commonest length of a row, and how many have it."""
    return (Counter(map(len, reversed(list(rows)))).most_common(1) or [(0, 0)])[0]


def _evenness(head: list[str], separator: str) -> float:
    """Count the lines that `separator` splits alike.

    Spaces count in full only where nothing else could be meant.
    """
    try:
        width, count = _usual_width(row for _, row in _rows(head, separator))
    except csv.Error:  # a long line that it does not split
        return 0
    if width < 2:
        return 0
    return 0.5 if separator == " " and _OTHER_THAN_DECIMAL.search("".join(head)) else count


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
