"""Read delimited text: its layout from the first lines, and its body by NumPy or pandas."""

import csv
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from itertools import chain, compress, count, filterfalse, islice, repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion

from ._cells import MISSING, Notation, each_distinct, is_missing, proven_mark
from ._layout import TOP, evenness, find_start, split

_FIRST_CHARACTERS = 1 << 16  # decide the layout, or `_FEWEST_LINES` if those are longer
_FEWEST_LINES = 8
_CELLS_TESTED = 2000  # tell the columns of plain numbers; a mistake only costs time
# As a float, 007, a well such as 1E2, or a number of 16 digits would not name its sample any more.
_PLAIN = re.compile(
    r" *[-+]?(?!0\d|(\d{16,}|\d+E\d+) *$)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *", re.ASCII
)
_UNREADABLE = "\x01"  # stands in for a point that may not be the decimal mark
_UNDERSCORE = "\x02"  # stands in for one, since Python reads 1_2 as 12
# From 3.1, pandas rounds every number correctly, and deprecates this argument.
_EXACT_FLOATS = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}


class _Numbers(dict[str, float]):
    """Gives any cell that is not a key to `float`, with no call of Python code in between."""

    __missing__ = float


_MISSING = _Numbers.fromkeys([*MISSING, *map(str.upper, MISSING), "NaN"], np.nan)


class Delimited:
    """A text file, whose `head` has its first rows as cells."""

    def __init__(self, file: TextIOWrapper, wanted: Any, decimal: str | None, marks: str) -> None:
        self._file = file
        lines, size = [], 0
        for line in _table_lines(file):
            lines.append(line)
            size += len(line)
            if size > _FIRST_CHARACTERS and len(lines) >= _FEWEST_LINES:
                break
        self._separator = max(marks, key=lambda mark: evenness(lines[:TOP], mark))
        rows = {span.start: row for span, row in split(lines, self._separator)}
        self._start, width = find_start(rows, wanted)
        self._first_line, first = lines[self._start], rows[self._start]
        self._second = next((line for line in rows if line > self._start), len(lines))
        below = [row for line, row in rows.items() if line > self._start and len(row) == width]
        if self._separator == " " and first[0] == "#" and len(first) == width + 1:
            del first[0]  # which numpy.savetxt puts before a header
        if len(first) == width - 1:
            # R gives its column of row names no header cell. Or else each row ends in a separator.
            first.insert(0 if any(row[-1].strip() for row in below) else width, "")
        if len(first) < width or "".join(first[width:]).strip():
            raise _uneven(self._start, width)
        self.head = np.array([first[:width], *below], dtype=object)

        self._sample = self.head[1 : 2 + _CELLS_TESTED // width]
        # Those who separate by semicolons mostly group their thousands by points. Elsewhere that
        # shows as a column with both 999 and 1.234.
        cells = self._sample.astype("U8")
        is_mixed = (np.char.find(cells, ".") > 0).any(axis=0) & np.char.isdigit(cells).any(axis=0)
        may_group = self._separator == ";" or (self._separator != "," and is_mixed.any())
        decimal = decimal or proven_mark(set(self._sample.flat))
        self.notation = Notation(decimal, ",." if may_group else ",")
        # These replacements leave a point only where it marks decimals.
        self._swaps = [(".", _UNREADABLE)] if decimal == "," or (may_group and not decimal) else []
        self._swaps += [(",", ".")] if decimal == "," != self._separator else []

    def body(self, is_headed: bool, places: Sequence[int], as_text: Iterable[int]) -> pd.DataFrame:
        """Return the columns at `places`. Those `as_text`, or not of plain numbers, hold cells."""
        sample = self._sample if is_headed else np.vstack([self.head[:1], self._sample])
        is_plain = each_distinct(self._is_plain, sample, bool)
        # A wide table's sample is one row, where a column of numbers may have a missing value.
        unproven = np.flatnonzero(~is_plain.any(axis=0))
        has_number = each_distinct(self._is_plain, self.head[1:, unproven], bool).any(axis=0)
        is_plain[~is_plain] = each_distinct(is_missing, sample[~is_plain], bool)
        worded = np.union1d(unproven[~has_number], np.flatnonzero(~is_plain.all(axis=0)))
        of_text = {*worded.tolist(), *as_text}.intersection(places)
        start = self._second if is_headed else self._start
        # Files that were concatenated repeat their header, and any byte order mark.
        headers = [mark + self._first_line for mark in ("", "\ufeff") if is_headed]
        with suppress(ValueError):
            return self._by_numpy(start, headers, places, of_text, {})
        self._swaps.append(("_", _UNDERSCORE))
        with suppress(ValueError):
            converters = dict.fromkeys(places, _MISSING.__getitem__)
            return self._by_numpy(start, headers, places, of_text, converters)
        return self._by_pandas(start, headers, places, of_text)

    def _by_numpy(
        self,
        start: int,
        headers: list[str],
        places: Sequence[int],
        of_text: set[int],
        converters: Any,
    ) -> pd.DataFrame:
        """Read a file with no odd cell or row, in under half of pandas' time."""
        width = self.head.shape[1]
        # Text is read as its number among the distinct cells, so that the table is one matrix.
        words: defaultdict[str, int] = defaultdict(count().__next__)
        dtype: Any = np.float64
        if len(places) < width:  # `usecols` would not notice a row with too many cells
            dtype = [("", np.float64 if j in places else "U0") for j in range(width)]
        skipped, n_lines = ("\n", *headers, self._separator * (width - 1) + "\n"), count(1)
        lines = filterfalse(skipped.__contains__, islice(_table_lines(self._file), start, None))
        with warnings.catch_warnings(action="ignore"):  # of a file with no rows
            values = np.loadtxt(
                self._swapped(compress(lines, n_lines)),
                dtype,
                comments=None,
                delimiter=None if self._separator == " " else self._separator,
                converters=converters | dict.fromkeys(of_text, words.__getitem__),
                ndmin=2,
                encoding="utf-8",
                quotechar='"',
            ).view(np.float64)
        if len(values) < next(n_lines) - 1 or any(map(str.startswith, words, repeat(' "'))):
            raise ValueError("A quote spans lines, or follows a space.")
        frame = pd.DataFrame(values, columns=places, copy=False)
        cells = np.array(list(map(self._unswapped, words) if self._swaps else words), dtype=object)
        for j in of_text:
            frame[j] = pd.Series(cells[frame[j].to_numpy(np.intp)], dtype=object)
        return frame

    def _by_pandas(
        self, start: int, headers: list[str], places: Sequence[int], of_text: set[int]
    ) -> Any:
        frame = pd.read_csv(
            BytesIO("".join(self._swapped(self._checked(start, headers))).encode()),
            sep=r"\s+" if self._separator == " " else self._separator,
            names=range(self.head.shape[1]),
            usecols=places,
            converters=dict.fromkeys(of_text, sys.intern),
            keep_default_na=False,
            na_values=list(_MISSING),
            skipinitialspace=True,
            low_memory=False,
            **_EXACT_FLOATS,
        )
        for j in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
            cells = frame[j].to_numpy(object, na_value="")
            frame[j] = pd.Series(each_distinct(self._unswapped, cells), dtype=object)
        return frame

    def _checked(self, start: int, headers: list[str]) -> Iterator[str]:
        """Yield the rows' lines. pandas would pad a short row, and let a quote swallow others."""
        lines, width = list(islice(_table_lines(self._file), start, None)), self.head.shape[1]
        for span, row in split(lines, self._separator):
            own = lines[span.start : span.stop]
            if len(own) > 1:
                list(split(own, self._separator, strict=True))
                # A cell of several lines is unlikely to begin and end in whole rows.
                if own[0].count(self._separator) == own[-1].count(self._separator) == width - 1:
                    raise csv.Error(f"line {start + span.start + 1:,} leaves it open")
            if own[0] in headers:
                continue
            if len(row) != width:
                raise _uneven(start + span.start, width)
            yield from own

    def _is_plain(self, cell: str) -> bool:
        return bool(_PLAIN.fullmatch(next(self._swapped([cell])) if self._swaps else cell))

    def _swapped(self, lines: Iterable[str]) -> Iterator[str]:
        for old, new in self._swaps:
            lines = map(str.replace, lines, repeat(old), repeat(new))
        return iter(lines)

    def _unswapped(self, cell: Any) -> str:
        for old, new in self._swaps[::-1]:
            cell = str(cell).replace(new, old)
        return cell


def _table_lines(file: TextIOWrapper) -> Iterator[str]:
    """Return the lines, without what GEO's series matrices and GCT files put around a table."""
    file.seek(0)
    first = next(file, "")
    if first.startswith("!Series_"):
        lines = list(filter(str.strip, file))
        if not "".join(lines[-1:]).startswith("!series_matrix_table_end"):
            raise ValueError("It is cut short: it does not end in !series_matrix_table_end.")
        return (line for line in lines if not line.startswith("!"))
    if first.split() == ["#1.3"]:
        raise ValueError("It is a GCT 1.3 file. Save it as GCT 1.2, or as a plain table.")
    if first.split() == ["#1.2"]:
        declared, lines = next(file, "").partition("\t")[0].strip(), list(filter(str.strip, file))
        if declared != str(len(lines) - 1):
            raise ValueError(
                f"It declares {declared} rows, but has {len(lines) - 1}. Is it cut short?"
            )
        return iter(lines)
    return chain([first], file)


def _uneven(line: int, width: int) -> ValueError:
    return ValueError(
        f"Line {line + 1:,} does not have the table's {width:,} columns. Is it a note, cut short, "
        "or missing its quotes?"
    )
