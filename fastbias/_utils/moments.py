"""Measure X's columns in one pass, with the same bits for dense and sparse input."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._kernels import moments as kernel
from .aliases import Floats, Integers, Matrix
from .cpu import instruction_set
from .lazy import is_spread
from .matrix import check_finite, raise_not_finite
from .memory import aligned_zeros
from .threads import check_cancelled, map_threads, spans, thread_count

_ROUNDING = 4 * np.finfo(float).eps
_STRIP = 2048  # columns whose sums stay in the cache
_NARROWEST = 64  # or the threads would read the same lines of memory


class Moments(NamedTuple):
    """Each column's mean, standard deviation (0 if it is constant) and share of non-zeros."""

    mean: Floats
    sd: Floats
    density: Floats

    def take(self, columns: Integers) -> "Moments":
        return Moments(*(part[columns] for part in self))


def column_moments(X: Matrix, weights: Floats | None = None, n_jobs: int | None = None) -> Moments:
    n, d = X.shape
    weights = np.ones(n) if weights is None else weights
    if is_spread(X):
        return _spread_moments(X, weights)
    # Measuring from one row avoids cancellation, and is exact for a constant column.
    first = int(weights.argmax())
    origin = (X[first] if isinstance(X, np.ndarray) else X[[first]].toarray()[0]).astype(float)
    sums = aligned_zeros((3, d))
    if isinstance(X, np.ndarray):
        _add_dense(X, weights, origin, sums, n_jobs)
    else:
        for rows in spans(n, X.nnz, 1):
            indptr = X.indptr[rows.start : rows.stop + 1]
            kernel.add_sparse(X.data, X.indices, indptr, weights[rows], origin, sums)
    present, distances, squares = sums
    total = weights.cumsum()[-1]  # in the kernel's order, so that a full column has density 1
    with np.errstate(over="ignore", invalid="ignore"):
        zeros = (total - present) * origin
        drift = (distances - zeros) / total
        variance = (squares + zeros * origin) / total - drift * drift
    if not variance.max() < 1e250:
        raise_not_finite(X, "The values of X are too large: their squares overflow. Scale X.")
    if ((variance < 1e-250) & (drift != 0)).any():
        raise ValueError("The values of X are too small: their squares underflow. Scale X.")
    mean, sd = origin + drift, np.sqrt(variance)
    sd[sd <= _ROUNDING * np.abs(mean)] = 0  # such a column varies only by rounding
    return Moments(mean, sd, present / total)


def _spread_moments(X: Any, weights: Floats) -> Moments:
    def work(rows: slice, columns: slice) -> Any:
        return (
            partial(_block_moments, weights[rows], columns.start) if weights[rows].any() else None
        )

    strips = [moments for _, moments in X.down(work, _pooled)]
    return Moments(*map(np.concatenate, zip(*strips, strict=True)))


def _block_moments(weights: Floats, first_column: int, block: Matrix) -> tuple[float, Moments]:
    try:
        return float(weights.sum()), column_moments(block, weights, 1)
    except ValueError:
        check_finite(block, first_column)
        raise


def _pooled(one: tuple[float, Moments], other: tuple[float, Moments]) -> tuple[float, Moments]:
    """Join the moments of two weighed sets of rows. What is equal in both stays so."""
    total, ours, theirs = one[0] + other[0], one[1], other[1]
    part, gap = other[0] / total, theirs.mean - ours.mean
    mean = ours.mean + part * gap
    sd = np.sqrt((1 - part) * (ours.sd**2 + part * gap**2) + part * theirs.sd**2)
    sd[sd <= _ROUNDING * np.abs(mean)] = 0
    return total, Moments(mean, sd, ours.density + part * (theirs.density - ours.density))


def _add_dense(
    X: Matrix, weights: Floats, origin: Floats, sums: Floats, n_jobs: int | None
) -> None:
    isa = instruction_set()

    def add(strip: slice) -> None:
        columns = X[:, strip]
        for rows in spans(len(X), columns.size, 1):
            check_cancelled()
            block = columns[rows]
            if block.strides[1] != block.itemsize:
                block = np.ascontiguousarray(block)
            kernel.add_dense(block, weights[rows], origin[strip], sums[:, strip], isa)

    n_threads = thread_count(n_jobs, X.size)
    width = min(max(-(-X.shape[1] // (16 * n_threads)) * 16, _NARROWEST), _STRIP)
    strips = [slice(start, start + width) for start in range(0, X.shape[1], width)]
    map_threads(add, strips, n_threads)
