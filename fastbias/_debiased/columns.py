"""Measure X's columns in one pass, with the same bits for dense and sparse input."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels import standardised
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.cpu import instruction_set
from .._utils.matrix import raise_not_finite
from .._utils.memory import aligned_zeros
from .._utils.threads import check_cancelled, map_threads, spans, thread_count

SPARSE_BELOW = 0.1  # the share of non-zeros under which sparse products are the quickest
_STRIP = 2048  # columns whose sums stay in the cache


class Columns(NamedTuple):
    """Each column's mean, standard deviation, 1 / that, and share of non-zeros.

    A constant column has an `sd` and a `scale` of 0. `class_sums[fold, label]` holds the sum of a
    class's rows within a fold.
    """

    mean: Floats
    sd: Floats
    scale: Floats
    density: Floats
    class_sums: Floats

    @property
    def mostly_zeros(self) -> bool:
        return bool(self.density.mean() < SPARSE_BELOW)


def measure_columns(
    X: Matrix, positive: NDArray[np.bool_], folds: Integers, n_jobs: int | None
) -> Columns:
    n, d = X.shape
    # Measuring from the first row avoids cancellation, and is exact for a constant column.
    origin = (X[0] if isinstance(X, np.ndarray) else X[:1].toarray()[0]).astype(np.float64)
    cells, sums = 2 * folds + positive, aligned_zeros((3 + 2 * (int(folds.max()) + 1), d))
    if isinstance(X, np.ndarray):
        _tally_dense(X, origin, cells, sums, n_jobs)
    else:
        for rows in spans(n, X.nnz, 1):
            indptr = X.indptr[rows.start : rows.stop + 1]
            standardised.tally_sparse(X.data, X.indices, indptr, origin, cells[rows], sums)
    count, total, squares = sums[:3]
    with np.errstate(over="ignore", invalid="ignore"):
        zeros = (n - count) * origin
        drift = (total - zeros) / n
        variance = (squares + zeros * origin) / n - drift * drift
    if not variance.max() < 1e250:
        raise_not_finite(X, "The values of X are too large: their squares overflow. Scale X.")
    if ((variance < 1e-250) & (drift != 0)).any():
        raise ValueError("The values of X are too small: their squares underflow. Scale X.")
    mean, sd = origin + drift, np.sqrt(variance)
    sd[sd <= 4 * np.finfo(float).eps * np.abs(mean)] = 0  # such a column varies only by rounding
    scale = 1 / np.where(sd > 0, sd, np.inf)
    return Columns(mean, sd, scale, count / n, sums[3:].reshape(-1, 2, d))


def gross_outliers(X: Matrix, columns: Columns) -> NDArray[np.bool_]:
    """Return which rows lie so far out, over many columns, that they would set every scale."""
    n, varying = X.shape[0], np.count_nonzero(columns.sd)
    if varying < 20 or columns.mostly_zeros:
        return np.zeros(n, dtype=bool)
    squares = np.empty(n)
    for rows in spans(n, 50 * n * X.shape[1], 1):
        block = (X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()) - columns.mean
        squares[rows] = np.square(block, out=block) @ columns.scale**2
    return np.asarray(squares > max(25 * np.median(squares), 0.2 * squares.sum()))


def _tally_dense(
    X: Matrix, origin: Floats, cells: Integers, sums: Floats, n_jobs: int | None
) -> None:
    isa, n_threads = instruction_set(), thread_count(n_jobs, X.size)

    def tally(strip: slice) -> None:
        block = X[:, strip]
        for rows in spans(len(X), block.size, 1):
            check_cancelled()
            standardised.tally_dense(block[rows], origin[strip], cells[rows], sums[:, strip], isa)

    strips = [slice(start, start + _STRIP) for start in range(0, X.shape[1], _STRIP)]
    map_threads(tally, strips, n_threads)
