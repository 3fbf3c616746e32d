"""Find rows that are duplicates of one another, which a model could memorise across folds."""

import math
from typing import Any

import numpy as np

from .._input.frames import (
    as_table,
    column_names,
    each_column,
    frame_columns,
    is_frame,
    is_mixed,
    other_columns,
    plain_values,
)
from .._input.matrix import as_matrix
from .._matrix.cupy import is_on_gpu
from .._matrix.interface import LocalMatrix, Matrix, local_matrix
from .._runtime.aliases import Floats, Integers
from .._runtime.threads import spans
from .near_duplicates import join, near_duplicate_groups
from .sketch import CHANCE_MATCHES, chance_matches

_PAIRS = 1024  # of rows, enough to tell how often two differ in a column
_PAIRED_VALUES = 2_000_000  # wide rows get fewer pairs


def duplicate_groups(X: Any, classes: Integers | None = None) -> Integers | None:
    """Return a code for each row, shared by its exact and near duplicates, or None if none has any.

    X is anything that an estimator might take. `classes` has each row's class, if it is known.
    """
    if is_on_gpu(X) and len(X.shape) == 2:
        X = as_matrix(X)
    whole = X if isinstance(X, Matrix) else None
    table = as_table(X) if whole is None else whole.comparable()
    if table is None:
        return None
    if is_mixed(table):
        numbers = _numeric_part(table)
        codes = np.column_stack([_numbered(column) for column in each_column(table)])
        exact = exact_duplicates(local_matrix(codes))
    else:
        numbers = as_matrix(table).local()
        exact = exact_duplicates(numbers, whole)
    distinct = None if exact is None else np.unique(exact, return_index=True)[1]
    return join(exact, near_duplicate_groups(numbers, classes, distinct))


def originals(X: Matrix, duplicates: Integers, classes: Integers, rows: Integers) -> Integers:
    """Return, for each of `rows`, the first of them that has its class and all of its values."""
    keys = duplicates[rows] * (classes.max() + 1) + classes[rows]
    _, firsts, sets = np.unique(keys, return_index=True, return_inverse=True)
    found = rows[firsts][sets]
    later = np.flatnonzero(found != rows)
    # The duplicates were found by a hash of their values.
    for span in spans(len(later), len(later) * X.shape[1], 1) if len(later) else ():
        places = later[span]
        ours, theirs = (X.gather(each[places]).values for each in (rows, found))
        differ = places[(ours != theirs).sum(axis=1) > 0]
        found[differ] = rows[differ]
    return found


def exact_duplicates(table: LocalMatrix | None, whole: Matrix | None = None) -> Integers | None:
    """Rows that are equal by chance, as a few categorical columns make them, are not duplicates.

    What a model learns from one of those holds for new rows too. `table` may have only some of the
    columns of the `whole` matrix.
    """
    if table is None or (table.shape[1] < 2 and table.stored.dtype.kind == "f"):
        return None
    # If a few columns tell the rows apart, the rest need not be read.
    for part in table.glimpses():
        keys = np.sort(_keys(part))
        if (keys[1:] != keys[:-1]).all():
            return None
    if whole is None or whole.shape[1] <= table.shape[1]:
        whole, keys = table, _keys(table)
    else:
        keys = _whole_keys(whole, _keys(table))
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    # A row that occurs more often than there are distinct rows is a category.
    is_duplicated = ((counts > 1) & (counts <= len(counts)))[codes]
    if not is_duplicated.any() or _chance_matches(whole, codes) > CHANCE_MATCHES:
        return None
    # Number the sets by their first rows.
    rows = np.arange(len(codes))
    first = np.empty(len(counts), np.intp)
    first[codes[::-1]] = rows[::-1]
    originals = np.where(is_duplicated, first[codes], rows)
    return (np.cumsum(originals == rows) - 1)[originals]


def _numeric_part(X: Any) -> LocalMatrix | None:
    """Return a mixed frame's columns of numbers as a matrix, if it has any."""
    if not is_frame(X):
        return None
    others = other_columns(X)
    places = [j for j, name in enumerate(column_names(X) or ()) if name not in others]
    values = plain_values(frame_columns(X, np.array(places))) if places else None
    return None if values is None else local_matrix(values)


def _numbered(column: Any) -> Integers:
    """Return integers that are equal where a column's text, categories or documents are."""
    if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind != "O":
        return np.unique(column, axis=0, return_inverse=True)[1].ravel()
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(repr(value), len(numbers)) for value in column])


def _keys(table: LocalMatrix) -> Floats:
    """Project the rows on a fixed direction. NaN and infinity count as numbers of their own."""
    direction = np.sin(np.arange(1, table.shape[1] + 1) ** 2.0) + 2

    def finite_keys(rows: slice) -> Floats:
        block = local_matrix(table.run(rows).values.astype(np.float64))
        np.nan_to_num(block.stored, False, math.e, math.pi, -math.pi)
        return block.row_keys(direction)

    with np.errstate(over="ignore", invalid="ignore"):
        keys = table.row_keys(direction)
        if np.isfinite(keys).all():
            return keys
        return np.concatenate([finite_keys(rows) for rows in spans(len(keys), table.n_stored, 1)])


def _whole_keys(whole: Matrix, keys: Floats) -> Floats:
    """Tell apart by all their columns the rows that have equal `keys` in a few."""
    _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[codes] > 1)
    for span in spans(len(tied), len(tied) * whole.shape[1], 1) if len(tied) else ():
        keys[tied[span]] = _keys(whole.gather(tied[span]))
    return keys


def _chance_matches(table: Matrix, codes: Integers) -> float:
    """Estimate how many rows would equal a given one if the columns were independent."""
    n_pairs = min(max(_PAIRED_VALUES // table.shape[1], 16), _PAIRS)
    pairs = np.random.default_rng(0).integers(len(codes), size=(2, n_pairs))
    pairs = pairs[:, codes[pairs[0]] != codes[pairs[1]]]
    if not pairs.size:
        return len(codes)
    left, right = (table.gather(rows).values for rows in pairs)
    differ = (left != right).sum(axis=0) / pairs.shape[1]
    return chance_matches(differ, len(codes))
