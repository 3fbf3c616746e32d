"""Put the rows of a second file, of labels or other annotations, beside the right samples."""

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.text import listed
from ._cells import Cells, fold, is_whole, tidied
from ._formats import open_cells
from ._table import COUNTERS, Names, Table, has_header


def annotations_for(table: Table, path: Path, label: Any, encoding: str | None) -> Table:
    """Read a second table, with its rows in the order of the first's samples."""
    wanted = label if isinstance(label, str) else None
    cells = open_cells(path, wanted, encoding)
    cells = cells.T if len(cells) == 1 else cells
    if lost := sorted(set(table.left_out) & set(cells[1:].flat)):
        raise ValueError(f"It names the samples {listed(lost)}, whose columns hold text.")
    is_headed = has_header(cells[0], dict(enumerate(cells[1:].T)), wanted)
    extra = Table.of_cells(cells, is_headed)
    _identify(table, extra, label)
    joined = (_by_name(cells, *pair) for pair in _pairings(table, extra, cells))
    extra = next(filter(None, joined), None) or _in_order(extra, table, path)
    others = [name for name in extra.columns if fold(name) not in COUNTERS]
    extra.label = others[0] if len(others) == 1 else None
    return extra


def _identify(table: Table, extra: Table, label: Any) -> None:
    """Find the numbers that name the samples: they share a header, or lead and share values."""
    if len(extra.columns) == 1:
        return
    ours, theirs = _numbered(table, extra, label), _numbered(extra, table, label)
    their_names = [*theirs.values(), *(k for k in extra.names_of_samples() if not k.is_counter)]
    for j, column in ours.items():
        if any(_are_alike(column, other, is_leading=j <= 1) for other in their_names):
            table.qualities.add(j)
    our_headers = {fold(key.header) for key in table.names_of_samples()}
    for j, column in theirs.items():
        if j <= 1 or fold(column.header) in our_headers:
            extra.qualities.add(j)


def _numbered(table: Table, other: Table, label: Any) -> dict[int, Names]:
    """Return the columns of distinct whole numbers that lead, or that the other table also has."""
    if table.names is None or _has_names(table):
        return {}
    shared = {name.casefold() for name in other.columns}
    columns = {
        j: Names(name, table.text(j))
        for j, name in enumerate(table.names)
        if (j <= 1 or name.casefold() in shared) and name.casefold() != fold(str(label))
    }
    return {
        j: column
        for j, column in columns.items()
        if all(map(is_whole, column.values))
        and len(set(column.values)) == len(column.values)
        and not column.is_counter
    }


def _has_names(table: Table) -> bool:
    return not all(key.is_counter for key in table.names_of_samples())


def _are_alike(ours: Names, theirs: Names, *, is_leading: bool) -> bool:
    if fold(ours.header) == fold(theirs.header):
        return True
    shared = set(_spelled(ours.values)) & set(_spelled(theirs.values))
    return is_leading and 2 * len(shared) > len(ours.values)


def _pairings(table: Table, extra: Table, cells: Cells) -> list[tuple[NDArray[Any], list[int]]]:
    """Pair each column of names with the columns of `cells` that it may be joined to.

    Two counts of the rows are never joined: that would be to go in order, and not say so.
    """
    headers = [fold(cell) for cell in cells[0]]
    keys = table.names_of_samples()
    named = [key for key in keys if not key.is_counter]
    shared = [key for key in named if key.header and fold(key.header) in headers]
    if shared:
        return [(key.values, [headers.index(fold(key.header))]) for key in shared]
    columns = list(range(len(headers)))
    if _has_names(extra) or len(named) < len(keys):
        columns = [j for j in columns if not Names(headers[j], cells[1:, j]).is_counter]
    return [(key.values, columns) for key in named or keys]


def _by_name(cells: Cells, samples: NDArray[Any], among: list[int]) -> Table | None:
    """Return the rows for `samples`, if one of the columns `among` has them all."""
    wanted = _spelled(samples)
    columns = {j: _spelled(cells[:, j]) for j in among}
    keys = [key for key, names in columns.items() if set(names) >= set(wanted)]
    if not keys:
        return None
    orders = {_places(columns[key], wanted) for key in keys}
    if len(orders) > 1:
        raise ValueError(
            f"Any of the columns {listed(cells[0, keys])} may name the samples. Give the right "
            "one the same header in both files."
        )
    order = list(orders.pop())
    header = [] if 0 in order else [0]
    return Table.of_cells(np.delete(cells[header + order], keys[0], axis=1), bool(header))


def _spelled(names: NDArray[Any]) -> list[str]:
    """Return names so that 7, 007 and 7.0 are alike, unless that would confuse two of them."""
    exact = tidied(names.astype(object)).tolist()
    plain = [re.sub(r"^0+(?=\d)|\.0$", "", name) if is_whole(name) else name for name in exact]
    return plain if len(set(plain)) == len(set(exact)) else exact


def _places(names: list[str], wanted: list[str]) -> tuple[int, ...]:
    counts = Counter(names)
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise ValueError(f"It has several rows for {repeated[0]!r}.")
    places = {name: i for i, name in enumerate(names)}
    return tuple(places[name] for name in wanted)


def _in_order(extra: Table, table: Table, path: Path) -> Table:
    has_names = _has_names(extra) and len(extra.columns) > 1
    if has_names and _has_names(table):
        ours, theirs = (set(_spelled(t.names_of_samples()[0].values)) for t in (table, extra))
        advice = "If those are columns that describe genes, leave them out with drop= (--drop)."
        if not ours & theirs:
            advice = f"It has {listed(sorted(theirs))}. Spell them alike."
        raise ValueError(f"It has no row for the samples {listed(sorted(ours - theirs))}. {advice}")
    n_rows = table.values.shape[0]
    if len(extra.values) != n_rows:
        raise ValueError(f"It has {len(extra.values):,} rows, for {n_rows:,} samples.")
    nameless = "the features' file" if has_names else path.name
    message = f"The rows of {path.name} are matched in order, since {nameless} names no samples."
    warnings.warn(message, stacklevel=2)
    return extra
