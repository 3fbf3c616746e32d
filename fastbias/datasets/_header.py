"""Tell a table's header from its first sample."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._cells import MISSING, Cells, counts_up, fold, is_number, is_plain, is_whole, position

_FEWEST_RISING = 10  # numbers, which are in order by chance once in 1.8 million


def has_header(first: Cells, below: Mapping[int, Cells], wanted: Any) -> bool:
    """Say whether the first row names `wanted`, has a word of its own, or is an axis.

    `below` has the rest of any column that holds text.
    """
    # Every row may be in order, if the columns are ages, say, or sums so far.
    second = [column[0] for column in below.values() if len(column)]
    if len(first) > 2 and is_axis(first) and not (len(second) > 2 and is_axis(second)):
        return True
    if len(second) == len(first):
        if _are_serials(first, second):
            return True
        if _is_labelled_sample(first, second, below, wanted):
            return False
    words = (j for j, cell in enumerate(first) if not is_number(cell))
    return any(first[j] == wanted or first[j] not in below.get(j, ()) for j in words)


def _is_labelled_sample(
    first: Cells, second: list[str], below: Mapping[int, Cells], wanted: Any
) -> bool:
    """Say whether a row has numbers over numbers, and a label at `wanted` that recurs."""
    place = position(wanted, len(first))
    if place is None:
        return False
    over_numbers = (cell for cell, under in zip(first, second, strict=True) if is_number(under))
    are_values = all(is_number(cell) or fold(cell) in MISSING for cell in over_numbers)
    return are_values and first[place] in below[place]


def is_axis(cells: Sequence[str] | Cells) -> bool:
    """Say whether a line of numbers is in order as no sample's would be, but wavelengths are."""
    if len(cells) < _FEWEST_RISING or not all(map(is_plain, cells)):
        return counts_up(cells)
    steps = np.diff(np.array(cells, dtype=np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def _are_serials(first: Cells, second: Sequence[str]) -> bool:
    """Say whether a line has distinct whole numbers, such as Entrez's, over one of fractions."""
    if len(first) < _FEWEST_RISING or not all(map(is_whole, first)):
        return False
    return len(set(first)) == len(first) and 2 * sum(map(is_whole, second)) < len(second)
