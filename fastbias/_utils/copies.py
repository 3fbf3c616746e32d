"""Find rows that are copies of one another, which a model could memorise across folds."""

from typing import Any

import numpy as np
from scipy import sparse

from .aliases import Floats, Integers
from .threads import spans

_PAIRS = 1024
_CHANCE_TWINS = 0.01  # for each row; any more, and new rows will repeat the old ones too


def copy_groups(X: Any) -> Integers | None:
    """Return a code for each row, shared by its copies, or None if there are no copies.

    X is anything that an estimator might take. Rows that are equal by chance, as a few categorical
    columns make them, are not copies: what a model learns from one holds for new rows too.
    """
    table = _as_numbers(X)
    if table is None:
        return None
    if isinstance(table, np.ndarray):
        # A few columns tell most rows apart, and cost little to read. Wide rows earn a second try.
        width = table.shape[1]
        for n_columns in (4,) if width < 1024 else (4, 64):
            keys = np.sort(_keys(table[:, :: -(-width // n_columns)]))
            if (keys[1:] != keys[:-1]).all():
                return None
    _, first, codes, counts = np.unique(
        _keys(table), return_index=True, return_inverse=True, return_counts=True
    )
    # A row that occurs more often than there are distinct rows is a category.
    copied = ((counts > 1) & (counts <= len(counts)))[codes]
    if not copied.any() or _chance_twins(table, codes) > _CHANCE_TWINS:
        return None
    return np.unique(np.where(copied, first[codes], np.arange(len(codes))), return_inverse=True)[1]


def _as_numbers(X: Any) -> Any:
    """Return a matrix whose values are equal where those of X are, or None if X is no table."""
    is_frame = hasattr(X, "iloc") and X.ndim == 2
    if is_frame and hasattr(X, "sparse"):
        X = X.sparse.to_coo()
    if sparse.issparse(X):
        return sparse.csr_array(X)
    if isinstance(X, dict) or (is_frame and any(kind.kind not in "biuf" for kind in X.dtypes)):
        return np.column_stack([_numbered(column) for _, column in X.items()])
    if isinstance(X, list | tuple):
        if not isinstance(X[0], list | tuple | np.ndarray) or len(set(map(len, X))) > 1:
            return _numbered(X)[:, np.newaxis]  # documents
    elif not hasattr(X, "__array__"):
        return None
    values = np.asarray(X)
    values = values.reshape(len(values), -1)
    if values.dtype.kind not in "biuf":
        return np.column_stack([_numbered(column) for column in values.T])
    return values if values.shape[1] > 1 else None  # one number is too little to know a row by


def _numbered(column: Any) -> Integers:
    if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind != "O":
        return np.unique(column, axis=0, return_inverse=True)[1].ravel()
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(repr(value), len(numbers)) for value in column])


def _keys(table: Any) -> Floats:
    """Project the rows on a fixed direction. BLAS is avoided: it may round equal rows unequally."""
    direction = np.sin(np.arange(1, table.shape[1] + 1) ** 2.0) + 2

    def project(block: Any) -> Floats:
        return block @ direction if sparse.issparse(block) else np.einsum("ij,j", block, direction)

    def finite(block: Any) -> Any:
        block = block.astype(np.float64)
        np.nan_to_num(block.data if sparse.issparse(block) else block, False, np.e, np.pi, -np.pi)
        return block

    with np.errstate(over="ignore", invalid="ignore"):
        keys = project(table)
        if np.isfinite(keys).all():
            return keys
        return np.concatenate([project(finite(table[s])) for s in spans(len(keys), table.size, 1)])


def _chance_twins(table: Any, codes: Integers) -> float:
    """Estimate how many rows would equal a given one if the columns were independent."""
    n_pairs = min(max(2_000_000 // table.shape[1], 16), _PAIRS)
    pairs = np.random.default_rng(0).integers(len(codes), size=(2, n_pairs))
    left, right = pairs[:, codes[pairs[0]] != codes[pairs[1]]]
    differ = (table[left] != table[right]).sum(axis=0) / max(len(left), 1)
    return len(codes) * float(np.prod(1 - differ))
