"""Validate X, once, into a form that the kernels can read safely."""

import re
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .._kernels.probe import scan_indices
from .aliases import Integers, Matrix
from .floats import FLOATS, as_floats
from .frames import as_array, is_frame, other_columns, plain_values, unwrap_sparse_frame
from .lazy import gathered, is_spread
from .memory import require_memory
from .threads import spans

SCORE_OVERFLOW = "The scores overflow: the values of X or the weights are too large. Scale X."
MAX_SIDE = 2**31 - 1
_COLUMNS_NAMED = 5  # in an error
_DATE_ADVICE = "Turn dates and durations into numbers, such as days since a fixed date."
_TEXT_ADVICE = "Encode text and categories, with OneHotEncoder for instance, and fill any gaps."


def check_matrix(X: Any, *, by_rows: bool = False) -> Matrix:
    """Return X as a Matrix, copied only if it must be. `by_rows` makes each row contiguous.

    The values are not read: the kernels notice NaN and infinity on their first pass, and their
    callers then use `raise_not_finite`.
    """
    return as_floats(check_numbers(X), by_rows=by_rows)


def check_numbers(X: Any) -> Matrix:
    """Do the same, but leave a dense X of integers or booleans as it is."""
    refuse_anndata(X, "X")
    X = gathered(X, "This call", "Give it a sample of the rows.")
    if is_frame(X):
        X = _unwrap_frame(X)
    elif hasattr(X, "detach") or isinstance(X, np.ma.MaskedArray):
        X = as_array(X)  # under array_api_dispatch, scikit-learn would keep a tensor as one
    if sparse.issparse(X):
        return _check_sparse(X)
    if isinstance(X, np.ndarray):
        check_sides(X.shape)
        if X.dtype.kind in "mM":
            raise ValueError(f"X must hold numbers, but has dtype {X.dtype}. {_DATE_ADVICE}")
        is_plain = type(X) in (np.ndarray, np.memmap)
        if is_plain and X.dtype.kind in "biuf" and X.ndim == 2 and X.size:
            return np.asarray(X)
        require_memory(8 * X.size, f"Converting X from {X.dtype} to float64")
    try:
        return check_array(X, dtype=FLOATS, ensure_all_finite=False, input_name="X")
    except (TypeError, ValueError) as error:
        _explain_non_numbers(X, error)
        raise


def _unwrap_frame(frame: Any) -> Any:
    """Return a frame's values, unless scikit-learn has to convert them or to refuse them."""
    values = plain_values(frame)
    if values is not None:
        return values
    refuse_dates(frame)
    return unwrap_sparse_frame(frame)


def is_anndata(X: Any) -> bool:
    return hasattr(type(X), "obs") and hasattr(type(X), "X")


def refuse_anndata(X: Any, name: str) -> None:
    """Refuse an AnnData, which NumPy would take for a sequence nested without end."""
    if is_anndata(X):
        raise ValueError(f"{name} is an {type(X).__name__}, not a matrix. Pass its .X instead.")
    if hasattr(type(X), "to_adata"):
        raise ValueError(f"{name} is an AnnData's .raw. Pass .raw.to_adata() instead.")


def transposed_advice(name: str, shape: tuple[int, ...]) -> str:
    return f"{name} has shape {shape}, and may be transposed: it needs a row for each sample (.T)."


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be 2-D, with at least 1 sample and 1 feature, got {shape}.")
    check_sides(shape)


def check_sides(shape: tuple[int, ...]) -> None:
    if any(side > MAX_SIDE for side in shape):
        raise ValueError(f"X may have at most {MAX_SIDE:,} rows and columns, got shape {shape}.")


def stored_values(X: Matrix) -> int:
    """Return how many values one pass over X reads."""
    return int(X.size if isinstance(X, np.ndarray) else X.nnz)


def is_sparse(X: Any) -> bool:
    return X.is_sparse if is_spread(X) else sparse.issparse(X)


def check_finite(X: Matrix, first_column: int = 0) -> None:
    """Refuse NaN and infinity, without a temporary as large as X. X may be a block of another."""
    if is_spread(X):
        X.check_finite()
        return
    values = X if isinstance(X, np.ndarray) else X.data
    if values.size:
        for span in spans(len(values), values.size, 1):
            finite = np.isfinite(values[span])
            if not finite.all():
                first = np.unravel_index(finite.argmin(), finite.shape)
                column = first_column + (first[-1] if values is X else X.indices[span][first])
                cause = "NaN" if np.isnan(values[span][first]) else "infinity"
                raise ValueError(
                    f"Input X contains {cause}, in column {column} (counting from 0). Drop those "
                    "rows, or replace the values, with SimpleImputer for instance."
                )


def raise_not_finite(X: Matrix, overflow_message: str = SCORE_OVERFLOW) -> NoReturn:
    """Name the cause of a score that is not finite: X itself, or else an overflow."""
    check_finite(X)
    raise ValueError(overflow_message)


def refuse_dates(frame: Any) -> None:
    """Refuse a frame's dates and durations, which some libraries would hand over as integers."""
    dates = {name: dtype for name, dtype in other_columns(frame).items() if dtype.is_temporal()}
    _refuse_columns(dates, _DATE_ADVICE)


def _explain_non_numbers(X: Any, error: Exception) -> None:
    """Raise a clearer error if converting X failed on a value that is not a number."""
    if "float" not in str(error):
        return
    is_date = re.search(r"not '(datetime|Time|Period)", str(error))
    advice = _DATE_ADVICE if is_date else _TEXT_ADVICE
    if is_frame(X):
        _refuse_columns(other_columns(X), advice)
    raise type(error)(f"X must hold numbers: {error}. {advice}") from error


def _refuse_columns(dtypes: dict[Any, Any], advice: str) -> None:
    if not dtypes:
        return
    found = [f"{name!r} ({type(dtype).__name__})" for name, dtype in dtypes.items()]
    names = ", ".join(found[:_COLUMNS_NAMED])
    if len(found) > _COLUMNS_NAMED:
        names += ", ..."
    raise ValueError(f"X must hold numbers, but these columns do not: {names}. {advice}")


def _check_sparse(X: Any) -> Matrix:
    check_shape(X.shape)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    # SciPy's conversions trust the indices, so they are checked first.
    if X.format == "coo":
        _check_coordinates(X)
    elif X.format in ("csc", "bsr"):
        _checked_indices(X)
    dtype = X.dtype if X.dtype in FLOATS else np.dtype(np.float64)
    if X.format != "csr":
        require_memory(24 * X.shape[0] + 16 * X.nnz, f"Converting X from {X.format} to CSR")
    X = X.tocsr()
    indices, indptr, canonical = _checked_indices(X)
    # A new matrix over the same arrays: its cached flags are ours, and the caller's stay as is.
    clean = sparse.csr_array(X.shape, dtype=dtype)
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


def take_cells(X: Any, rows: Integers, columns: Integers) -> NDArray[Any]:
    """Return some sorted columns of some rows as an array, from a dense, sparse or Dask matrix."""
    if is_spread(X):
        cells = X.take(rows, columns)
    elif sparse.issparse(X):
        cells = X[rows][:, columns]
    elif 2 * len(columns) > X.shape[1]:  # whole rows are quicker to copy
        cells = X[rows] if len(columns) == X.shape[1] else X[rows].take(columns, axis=1)
    else:
        cells = X[np.ix_(rows, columns)]
    return cells.toarray(order="C") if sparse.issparse(cells) else cells
