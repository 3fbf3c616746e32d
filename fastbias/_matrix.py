"""Validate X, once, into a form that the kernels can read safely."""

from typing import Any, NoReturn, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array

from ._kernels.probe import scan_indices
from ._memory import require_memory
from ._parallel import spans

# A float32 or float64 array, or a CSR matrix of them with sorted, distinct indices in range.
Matrix: TypeAlias = Any

MAX_SIDE = 2**31 - 1
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def check_matrix(X: Any, *, by_rows: bool = False) -> Matrix:
    """Return X as a Matrix, copied only if it must be. `by_rows` makes each row contiguous.

    The values are not read: the kernels notice NaN and infinity on their first pass, and their
    callers then use `raise_not_finite`.
    """
    if sparse.issparse(X):
        return _check_sparse(X)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError("Input X has masked (missing) values.")
    if isinstance(X, np.ndarray):
        check_sides(X.shape)
        if X.dtype not in _FLOATS:
            require_memory(8 * X.size, f"Converting X from {X.dtype} to float64")
    if not (type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size):
        order = "C" if by_rows and getattr(X, "dtype", _FLOATS[0]) not in _FLOATS else None
        X = check_array(X, dtype=_FLOATS, order=order, ensure_all_finite=False, input_name="X")
    if not X.flags.aligned or (by_rows and X.shape[1] > 1 and X.strides[1] != X.itemsize):
        require_memory(X.nbytes, "Copying X into row-major order")
        X = np.array(X, order="C")
    return X


def check_sides(shape: tuple[int, ...]) -> None:
    if any(side > MAX_SIDE for side in shape):
        raise ValueError(f"X may have at most {MAX_SIDE:,} rows and columns, got shape {shape}.")


def stored_values(X: Matrix) -> int:
    """Return how many values one pass over X reads."""
    return int(X.size if isinstance(X, np.ndarray) else X.nnz)


def check_finite(X: Matrix) -> None:
    """Refuse NaN and infinity, without a temporary as large as X."""
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size:
        for span in spans(len(values), values.size, 1):
            with np.errstate(over="ignore", invalid="ignore"):
                assert_all_finite(values[span], input_name="X")


def raise_not_finite(X: Matrix, overflow_message: str) -> NoReturn:
    """Name the cause of a score that is not finite: X itself, or else an overflow."""
    check_finite(X)
    raise ValueError(overflow_message)


def _check_sparse(X: Any) -> Matrix:
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must be 2-D, with at least 1 sample and 1 feature, got {X.shape}.")
    check_sides(X.shape)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    # SciPy's conversions trust the indices, so they are checked first.
    if X.format == "coo":
        _check_coordinates(X)
    elif X.format in ("csc", "bsr"):
        _checked_indices(X)
    dtype = X.dtype if X.dtype in _FLOATS else np.dtype(np.float64)
    if X.format != "csr":
        require_memory(24 * X.shape[0] + 16 * X.nnz, f"Converting X from {X.format} to CSR")
    X = X.tocsr()
    indices, indptr, canonical = _checked_indices(X)
    # A new matrix over the same arrays: its cached flags are ours, and the caller's stay as is.
    clean = sparse.csr_array((1, X.shape[1]), dtype=dtype)
    clean.resize(X.shape)
    clean.data = np.require(X.data[: indptr[-1]], dtype, ["C", "A"])
    clean.indices, clean.indptr = indices, indptr
    if not canonical:
        clean = clean.copy()
        clean.sum_duplicates()
    return clean


def _check_coordinates(X: Any) -> None:
    for positions, side in zip(X.coords, X.shape, strict=True):
        if positions.shape != X.data.shape or positions.dtype.kind not in "iu":
            _corrupt("its indices are not one integer for each value")
        if positions.size and (positions.min() < 0 or positions.max() >= side):
            _corrupt(f"its indices are not all in [0, {side})")


def _checked_indices(X: Any) -> tuple[Any, Any, bool]:
    """Return a compressed matrix's indices and indptr in one dtype, and whether they are sorted."""
    major, minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        major, minor = major // X.blocksize[0], minor // X.blocksize[1]
    indices, indptr = np.asarray(X.indices), np.asarray(X.indptr)
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu":
        _corrupt("its indices and indptr are not integers")
    if indices.ndim != 1 or X.data.ndim != (3 if X.format == "bsr" else 1):
        _corrupt("its indices or data have the wrong number of dimensions")
    if indptr.shape != (major + 1,):
        _corrupt(f"indptr has shape {indptr.shape}, not ({major + 1},)")
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        _corrupt("indptr does not rise from 0")
    if len(indices) != len(X.data) or indptr[-1] > len(indices):
        _corrupt("indptr, indices and data disagree on the number of values")
    dtype = np.int32 if indices.dtype == indptr.dtype == np.int32 else np.int64
    indices, indptr = (
        np.require(indices[: indptr[-1]], dtype, ["C", "A"]),
        np.require(indptr, dtype, ["C", "A"]),
    )
    inside, canonical = scan_indices(indices, indptr, minor)
    if not inside:
        _corrupt(f"its indices are not all in [0, {minor})")
    return indices, indptr, canonical


def _corrupt(cause: str) -> NoReturn:
    raise ValueError(f"The sparse matrix X is corrupt: {cause}.")
