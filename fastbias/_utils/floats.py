"""Convert a dense X to floats in pieces that stay in the cache, on several threads."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blas import one_blas_thread
from .memory import require_memory
from .threads import map_threads, thread_count

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# BLAS takes rows a few at a time, and rounds the leftover ones differently. Blocks that start on
# a multiple of this round as the whole matrix does.
BLAS_ROWS = 16

_PIECE_VALUES = 1 << 16  # half a megabyte
_PIECE_SIDE = 1 << 8  # of a square one
_CONVERSION_WORK = 2  # for each value


def as_floats(X: Any, *, by_rows: bool = False) -> Any:
    """Return a dense X as aligned floats, copied only if it must be, and any other X as it is.

    `by_rows` makes each row contiguous.
    """
    if not isinstance(X, np.ndarray):
        return X
    has_rows = X.shape[1] == 1 or X.strides[1] == X.itemsize
    if X.dtype in FLOATS and X.flags.aligned and (has_rows or not by_rows):
        return X
    if X.dtype in FLOATS:
        dtype = X.dtype
        require_memory(X.nbytes, "Copying X into row-major order")
    else:
        dtype = FLOATS[0]
        require_memory(8 * X.size, f"Converting X from {X.dtype} to float64")
    if X.flags.f_contiguous and not by_rows:
        return _copied(X.T, dtype).T
    return _copied(X, dtype)


def product(X: Any, weights: Any) -> Any:
    """Return X @ weights. Where NumPy would first convert all of X, give it a piece at a time."""
    if not isinstance(X, np.ndarray):
        return X @ weights
    dtype = np.result_type(X.dtype if X.dtype in FLOATS else FLOATS[0], weights.dtype)
    if X.dtype == dtype:
        return X @ weights
    height = max(_PIECE_VALUES // X.shape[1] // BLAS_ROWS, 1) * BLAS_ROWS
    out = np.empty((len(X), *weights.shape[1:]), dtype)
    weights = weights.astype(dtype, copy=False)

    def multiply(top: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            out[top : top + height] = X[top : top + height] @ weights

    n_threads = thread_count(None, _CONVERSION_WORK * X.size)
    with one_blas_thread() if n_threads > 1 else nullcontext():
        map_threads(multiply, range(0, len(X), height), n_threads)
    return out


def _copied(X: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy X into row-major order. NumPy would read a column-major X a value a cache line."""
    n_rows, n_columns = X.shape
    out = np.empty(X.shape, dtype)
    width = n_columns if X.strides[1] == X.itemsize else _PIECE_VALUES // min(n_rows, _PIECE_SIDE)
    height = max(_PIECE_VALUES // min(width, n_columns), 1)
    pieces = [
        (slice(top, top + height), slice(left, left + width))
        for top in range(0, n_rows, height)
        for left in range(0, n_columns, width)
    ]
    n_threads = thread_count(None, _CONVERSION_WORK * X.size)
    map_threads(lambda piece: np.copyto(out[piece], X[piece]), pieces, n_threads)
    return out
