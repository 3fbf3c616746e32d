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
from ._table import Names, Table


def annotations_for(table: Table, path: Path, label: Any, encoding: str | None) -> Table:
    """Read a second table, with its rows in the order of the first's samples."""
    wanted = label if isinstance(label, str) else None
    cells = open_cells(path, wanted, encoding, separators="\t;|,")
    cells = cells.T if len(cells) == 1 else cells
    table.identify_by(cells[0] if cells.shape[1] > 1 else [], label)
    joined = (_by_name(cells, *pair) for pair in _pairings(table.names_of_samples(), cells))
    extra = next(filter(None, joined), None) or _in_order(cells, table, path)
    extra.label = extra.columns[0] if len(extra.columns) == 1 else None
    return extra


def _pairings(keys: list[Names], cells: Cells) -> list[tuple[NDArray[Any], list[int]]]:
    """Pair each column of names with the columns of `cells` that it may be joined to.

    A count of the rows serves only where the second file has no other names.
    """
    headers = [fold(cell) for cell in cells[0]]
    named = [key for key in keys if not key.is_counter]
    shared = [key for key in named if key.header and fold(key.header) in headers]
    if shared:
        return [(key.values, [headers.index(fold(key.header))]) for key in shared]
    columns = list(range(len(headers)))
    if all(key.is_counter for key in Table.of_cells(cells).names_of_samples()):
        return [(key.values, columns) for key in sorted(keys, key=lambda key: not key.is_counter)]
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
    return Table.of_cells(np.delete(cells[header + order], keys[0], axis=1), header=bool(header))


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


def _in_order(cells: Cells, table: Table, path: Path) -> Table:
    extra = Table.of_cells(cells)
    theirs = table.names_of_samples()
    extra.identify_by([key.header for key in theirs if key.header], None)
    own = extra.names_of_samples()
    if own and theirs and len(extra.columns) > 1:
        absent = sorted(set(_spelled(theirs[0].values)) - set(_spelled(own[0].values)))
        raise ValueError(
            f"It has no row for the samples {listed(absent)}. If those are columns that describe "
            "the features, leave them out with drop= (--drop)."
        )
    n_rows = table.values.shape[0]
    if len(extra.values) != n_rows:
        raise ValueError(f"It has {len(extra.values):,} rows, for {n_rows:,} samples.")
    nameless = "the features' file" if own else path.name
    message = f"The rows of {path.name} are matched in order, since {nameless} names no samples."
    warnings.warn(message, stacklevel=2)
    return extra
