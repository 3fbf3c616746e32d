"""Find the columns of numbers that only say which row this is."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._cells import Cells, counts_up, fold, is_number, is_whole

Text: TypeAlias = Callable[[int, slice], Cells]  # gives some rows of a column

COUNTERS = ("", "unnamed: 0", "index", "rownames")
_IDENTIFIER = re.compile(
    r"unnamed: 0|index|rownames|(sample|patient|subject)(id)?|(.*[ _.])?id", re.IGNORECASE
)
_LEADING_IDENTIFIER = re.compile(r"|.*[a-z]I[dD]")  # further along, these may be genes
# This is for a leading column of whole numbers that hardly ever repeat.
_SERIAL = re.compile(
    r"(.*[ _.])?[Nn][or]\.?|(?i:(user|subj|[eipru])id|patno|mrn|seqn|barcode"
    r"|(sample|subject|patient|participant|record|case|animal|serial).*(number|code)"
    r"|participant|record|case|animal)"
)
NAME = re.compile(r"(sample|patient|subject)(id)?|(.*[ _.])?(id|name)", re.IGNORECASE)
_MOSTLY_DISTINCT = 0.9
_FEWEST_COUNTED = 20  # rows; a shorter column may be distinct, or run 1, 2, 3, by chance
_MOST_SKIPPED = 2  # numbers that a count of the rows spans, for each row that is left
_LOST_AT_THE_START = 0.1  # of the rows


class Names(NamedTuple):
    """A column that may name the samples."""

    header: str
    values: NDArray[Any]

    @property
    def is_counter(self) -> bool:
        """Whether it only numbers the rows of its own file, as pandas and R do."""
        return fold(self.header) in COUNTERS and counts_up(self.values)


def count_leading(header: list[str]) -> int:
    """Count the columns that come first: one, or two if pandas or R has put its own in front."""
    return min(2 if fold(header[0]) in COUNTERS else 1, len(header))


def identifiers(header: list[str], text: Text) -> list[int]:
    leading = range(count_leading(header))
    named = [j for j, name in enumerate(header) if _IDENTIFIER.fullmatch(name)]
    named += [j for j in leading if _LEADING_IDENTIFIER.fullmatch(header[j])]
    found = [j for j in leading if _numbers_rows(header[j], j, text)]
    for j in named:
        (first,) = text(j, slice(1))
        # A sample may be called 1.2, but an index of that value is a quantity.
        if is_whole(first) or (is_number(first) and NAME.fullmatch(header[j])):
            found.append(j)
    return found


def _numbers_rows(name: str, place: int, text: Text) -> bool:
    """Say whether a column is a count of the rows, even sorted or thinned, or a serial code."""
    start = text(place, slice(_FEWEST_COUNTED))
    if len(set(start)) < _MOSTLY_DISTINCT * _FEWEST_COUNTED or not all(map(is_whole, start)):
        return False
    column = text(place, slice(None))
    n_rows = len(column)
    if n_rows < _FEWEST_COUNTED or not all(map(is_whole, column)):
        return False
    numbers = np.unique(column.astype(np.float64))
    if _SERIAL.fullmatch(name):
        return len(numbers) >= _MOSTLY_DISTINCT * n_rows
    is_from_the_start = numbers[0] <= 1 + _LOST_AT_THE_START * n_rows  # unlike an age
    is_dense = numbers[-1] < _MOST_SKIPPED * n_rows
    return bool(len(numbers) == n_rows and is_from_the_start and is_dense)
