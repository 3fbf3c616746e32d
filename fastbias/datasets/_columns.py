"""Read a table whose samples are in columns, as when genes are in rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.text import listed
from ._cells import MISSING, Cells, fold, is_number, is_whole
from ._table import Table

# The headers that counting programs and arrays' makers put over what they say of each gene.
_DESCRIBES = re.compile(
    r"|(gene|probe|feature|transcript|peak)s?([ _.]?(id|name|symbol|length|set)s?)?|id([ _.]ref)?"
    r"|entrez.*|name|symbol|description|accession|chr|chrom(osome)?|width"
)
_DESCRIBES_ANYWHERE = re.compile(r"start|end|strand|length|call(\.\d+)?|gene[ _.]?(bio)?type")
_STRAY_NUMBERS = 0.1  # of a column of names, such as those that a spreadsheet took for dates
_LOOKED_AT = 100  # rows, which tell a column of text from one of numbers


def of_columns(cells: Cells, wanted: Any, drop: Sequence[str | int]) -> Table:
    """Return the transposed table. Names in `drop` may be those of the file's own columns."""
    header = [fold(cell) for cell in cells[0]]
    asked = {fold(name) for name in drop if isinstance(name, str)}
    dropped = [j for j in range(1, len(header)) if header[j] in asked]
    left_out: list[str] = []
    if not is_number(cells[-1, 0]) or _DESCRIBES.fullmatch(header[0]):
        describing = _describing(cells, header)
        left_out = [cells[0, j] for j in describing[1:] if j not in dropped]
        names = _naming_column(cells, [j for j in describing if header[j] not in asked])
        samples = np.setdiff1d(np.arange(len(header)), [*describing, *dropped])
        if not len(samples):
            raise ValueError("No column of numbers is left for the samples.")
        cells = cells[:, [names, *samples]]
    elif dropped:
        cells = np.delete(cells, dropped, axis=1)
    table = Table.of_cells(cells.T, wanted)
    table.dropped = asked & set(header)
    table.left_out = list(dict.fromkeys(left_out))
    _read_header(table, cells, wanted)
    return table


def _describing(cells: Cells, header: list[str]) -> list[int]:
    """Return the first column, and any other that describes the features."""
    rows = cells[1 :: max(1, len(cells) // _LOOKED_AT)]
    rows = rows[[any(map(is_number, row[1:])) for row in rows]]  # the others annotate the samples
    found = [0]
    for j in range(1, len(header)):
        is_leading = header[j] and j == len(found) and _DESCRIBES.fullmatch(header[j])
        is_text = len(rows) and not is_number(rows[-1, j]) and _is_words(rows[:, j])
        if is_leading or is_text or _DESCRIBES_ANYWHERE.fullmatch(header[j]):
            found.append(j)
    return found


def _is_words(column: Cells) -> bool:
    """Say whether a column is of several words. Gaps, or one word, are a sample that failed."""
    words = [cell for cell in column if not is_number(cell) and fold(cell) not in MISSING]
    n_numbers = sum(map(is_number, column))
    return len(set(words)) > 1 and n_numbers <= _STRAY_NUMBERS * len(column)


def _naming_column(cells: Cells, candidates: list[int]) -> int:
    """Return the first column in which no name repeats, or else the first."""
    distinct = (j for j in candidates if len(set(cells[:, j])) == len(cells))
    return next(distinct, candidates[0] if candidates else 0)


def _read_header(table: Table, cells: Cells, wanted: Any) -> None:
    """Take the file's first line as the labels if it repeats, or else as the samples' names."""
    line = table.values[:, 0].tolist()
    if len(set(line)) == len(line):
        is_titled = _DESCRIBES.fullmatch(fold(cells[0, 0]))
        unlike_values = all(map(is_whole, line)) and not all(map(is_whole, cells[-1, 1:]))
        if table.names and all(map(is_whole, line)) and (is_titled or unlike_values):
            table.identifiers.add(0)
        return
    table.label = 0
    if wanted is not None:
        return
    if not table.names and line.count(line[-1]) == 1:
        raise ValueError(
            f"The last column, {line[-1]!r}, may name the features. If so, make it the "
            "first. If it is a sample, pass label=0 (--label 0)."
        )
    if lone := [name for name in (line[0], line[-1]) if line.count(name) == 1]:
        raise ValueError(
            f"The column {listed(lone[:1])} may describe the features. If so, leave it out with "
            "drop= (--drop). If it is a sample, pass label=0 (--label 0)."
        )
