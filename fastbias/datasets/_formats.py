"""Tell a file's format, and open it with that format's usual library."""

import json
from collections.abc import Sequence
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._runtime.extras import needs_extra
from .._runtime.text import listed
from ._arff import read_arff
from ._cells import Cells, Notation, each_distinct, fold, tidy
from ._delimited import Delimited
from ._layout import TOP, find_start, has_header
from ._matrices import is_libsvm, read_h5ad, read_libsvm, read_matrix
from ._table import Table
from ._text import COMPRESSED, decoded, explained, open_bytes
from ._transposed import transposed

_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")
_FEWEST_SUMMED = 5  # rows; among fewer, the last may be the others' sum by chance


def open_table(
    path: Path,
    wanted: Any = None,
    *,
    transpose: bool = False,
    drop: Sequence[str | int] = (),
    layer: str | None = None,
    header: bool | None = None,
    **text: Any,
) -> Table:
    """Read any format. `wanted` is the labels' column."""
    kind = _format(path)
    if layer is not None and kind != ".h5ad":
        raise ValueError("Only an h5ad file has layers.")
    if header is not None and kind in (".mat", ".npz", ".mtx", ".h5ad", ".arff", "LIBSVM"):
        raise ValueError("This format has no row that could be a header, so leave header= out.")
    if transpose and kind in (".h5ad", ".arff", "LIBSVM"):
        raise ValueError("This format has its samples in rows, so it cannot be transposed.")
    if kind in (".mat", ".npz", ".mtx"):
        table = read_matrix(path, kind, transpose)
    elif kind == ".h5ad":
        table = read_h5ad(path, layer)
    elif kind == ".arff":
        table = read_arff(path, text.get("encoding"))
    elif kind == "LIBSVM":
        table = read_libsvm(path)
    elif transpose:
        file = open_rows(path, None, header=True, **text)
        dropped = {fold(key) for key in drop if isinstance(key, str)}
        own = {j for j, name in enumerate(file.names) if name.casefold() in dropped}
        drop = [key for key in drop if fold(key) not in {fold(file.names[j]) for j in own}]
        table = transposed(file, wanted, own, header)
    else:
        table = open_rows(path, wanted, header=header, **text)
        table.may_transpose = True
    table.taken.update(place for place in map(table.find, drop) if isinstance(place, int))
    return table


def open_rows(
    path: Path,
    wanted: Any,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    separators: str = "\t;|, ",
    as_text: Sequence[str] = (),
    only: Sequence[str] = (),
) -> Table:
    """Read delimited text, a spreadsheet, Parquet or JSON: all of it, or `only` some columns."""
    if (kind := _format(path)) in ("Parquet", "JSON"):
        table = _of_records(path, kind, encoding, Notation(decimal))
    elif kind == ".xlsx":
        cells = _sheet(path, wanted)
        is_headed = (
            has_header(each_distinct(tidy, cells[:TOP]), wanted) if header is None else header
        )
        frame = pd.DataFrame(cells[int(is_headed) :], dtype=object).infer_objects()
        frame = frame.astype({j: object for j, dtype in frame.dtypes.items() if dtype.kind == "O"})
        table = Table(frame, list(map(tidy, cells[0])) if is_headed else None, Notation(decimal))
    else:
        with decoded(path, encoding) as file:
            text = Delimited(file, wanted, decimal, separators)
            is_headed = has_header(text.head, wanted) if header is None else header
            names = list(map(tidy, text.head[0]))
            places: Sequence[int] = _places(names, only)
            if not (is_headed and only) or len(places) < len(set(only)):
                places = range(len(names))
            frame = text.body(is_headed, places, _places(names, as_text))
        table = Table(frame, names if is_headed else None, text.notation)
    return _checked(table)


def _format(path: Path) -> str:
    if path.exists() and not path.is_file():  # it is opened more than once
        raise ValueError("It is a folder or a pipe, not a file.")
    suffix = Path(path.stem if path.suffix.lower() in COMPRESSED else path).suffix.lower()
    with open_bytes(path) as file, explained(suffix):
        start = file.read(1 << 16)
    if start.startswith(b"PAR1") and b"\0" in start:
        return "Parquet"
    if suffix in (".json", ".jsonl", ".ndjson"):
        return "JSON"
    return "LIBSVM" if is_libsvm(start) else suffix


def _places(header: list[str], names: Sequence[str]) -> list[int]:
    """Return the columns of those `names` that the header has just once."""
    folded = [cell.casefold() for cell in header] if names else []
    return sorted({folded.index(fold(name)) for name in names if folded.count(fold(name)) == 1})


def _sheet(path: Path, wanted: Any) -> Cells:
    """Return a spreadsheet's table, with any header, but no title or empty row."""
    with needs_extra("files"):
        import openpyxl  # noqa: F401
    with open_bytes(path) as file, explained(".xlsx"):
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False)
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    if len(filled) != 1:
        raise ValueError(f"It must have one sheet that is not empty, but has [{listed(filled)}].")
    cells = np.vectorize(_cell, [object])(*filled.values())
    cells = cells[(cells != "").any(axis=1)]
    return cells[
        find_start(dict(enumerate(each_distinct(tidy, cells[:TOP]).tolist())), wanted)[0] :
    ]


def _of_records(path: Path, kind: str, encoding: str | None, notation: Notation) -> Table:
    if kind == "JSON":
        with decoded(path, encoding) as file, explained("JSON records"):
            text = file.read().strip()
            # pandas' own reader would take the numbers under a name such as `date` for dates.
            lines = filter(str.strip, text.split("\n"))
            frame = pd.DataFrame(json.loads(text) if text[:1] == "[" else map(json.loads, lines))
        if len(frame) == 1:  # as pandas' default layout would seem to have
            raise ValueError("It holds one object. Save a record for each row: orient='records'.")
    else:
        with needs_extra("files"):
            import pyarrow  # noqa: F401
        with open_bytes(path) as file, explained(kind):
            frame = pd.read_parquet(file)
    has_index = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    keys = [name or "" for name in frame.index.names] if has_index else []
    names = list(map(tidy, [*keys, *frame.columns]))
    frame = frame.reset_index(drop=not has_index, allow_duplicates=True)
    frame.columns = range(len(names))
    categories = {j for j, dtype in frame.dtypes.items() if dtype == "category"}
    for j, dtype in frame.dtypes.items():
        if dtype.kind == "m":
            frame[j] = frame[j].dt.total_seconds()
        elif dtype.kind not in "iuf":
            frame[j] = pd.Series(map(_cell, frame[j].to_numpy(object, na_value="")), dtype=object)
        elif not isinstance(dtype, np.dtype):
            frame[j] = frame[j].to_numpy()  # with NaN for pandas' NA
    return Table(frame, names, notation, categories=categories, keys=set(range(len(keys))))


def _cell(value: Any) -> Any:
    """Return a number as it is, and anything else, such as a date or a boolean, as text."""
    return value if isinstance(value, Number) and not isinstance(value, bool) else str(value)


def _checked(table: Table) -> Table:
    """Refuse a table with no rows, or a row of totals. Drop a last column that is only blanks."""
    frame, last = table.frame, len(table.header or table.frame.columns) - 1
    if frame.empty:
        raise ValueError("The file has a header, but no rows." if table.header else "It is empty.")
    is_unnamed = not table.header or not table.header[last]
    if is_unnamed and last in frame and frame[last].dtype == object and not any(table.text(last)):
        del frame[last]  # each row ends in a separator
        table.header = table.header and table.header[:last]
    _refuse_second_header(table)
    first = frame.iloc[:, 0].to_numpy()
    is_named = 0 in frame and fold(first[-1]) in _TOTALS and first[-1] not in first[:-1]
    numbers = frame.columns.difference(list(table.of_text))
    columns = map(table.column, numbers)
    are_sums = all(np.isclose(each[-1], each[:-1].sum(), rtol=1e-6, atol=0) for each in columns)
    if is_named or (
        are_sums and len(frame) >= _FEWEST_SUMMED and np.count_nonzero(frame[numbers][-1:]) > 1
    ):
        raise ValueError("The last line is a row of totals. Delete it.")
    return table


def _refuse_second_header(table: Table) -> None:
    """Notice a part that was appended with other columns. Among numbers, it would be no number."""
    frame, names = table.frame, set(table.header or ())
    if len(table.of_text) < max(frame.shape[1], 2):
        return
    last = frame.iloc[:, -1]
    is_name = last.isin([cell for cell in last.unique() if tidy(cell) in names])
    for row, *cells in frame[is_name].drop_duplicates().itertuples():
        # A byte order mark before the first name also hides its quotes from the parser.
        if len(names.intersection(tidy(cell).strip('\ufeff"') for cell in cells)) == len(cells):
            raise ValueError(
                f"Row {row + 1:,} of the data is a second header, unlike the first. Save all the "
                "parts with the same columns, in one order."
            )
