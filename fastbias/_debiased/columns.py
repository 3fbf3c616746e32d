"""Measure X's columns in one pass, with the same bits for dense and sparse input."""

from typing import NamedTuple

import numpy as np

from .._cpu import instruction_set
from .._kernels import standardised
from .._matrix import Matrix, raise_not_finite
from .._memory import aligned_zeros
from .._parallel import WORK_PER_TASK, check_cancelled, map_threads, spans, thread_count
from .._products import Floats

_STRIP = 1024  # columns; a thread that read shorter pieces of each row would wait for memory


class Columns(NamedTuple):
    """Each column's mean, standard deviation and share of non-zeros. `scale` is 1 / sd.

    A constant column has an sd and a scale of 0.
    """

    mean: Floats
    sd: Floats
    scale: Floats
    density: Floats


def measure_columns(X: Matrix, n_jobs: int | None) -> Columns:
    n, d = X.shape
    # Measuring from the first row avoids cancellation, and is exact for a constant column.
    origin = (X[0] if isinstance(X, np.ndarray) else X[:1].toarray()[0]).astype(np.float64)
    tallies = aligned_zeros((3, d))
    if isinstance(X, np.ndarray):
        _tally_dense(X, origin, tallies, n_jobs)
    else:
        for start in range(0, X.nnz, WORK_PER_TASK):
            run = slice(start, start + WORK_PER_TASK)
            standardised.tally_sparse(X.data[run], X.indices[run], origin, tallies)
    count, total, squares = tallies
    with np.errstate(over="ignore", invalid="ignore"):
        zeros = (n - count) * origin
        drift = (total - zeros) / n
        variance = (squares + zeros * origin) / n - drift * drift
    if not variance.max() < 1e250:
        raise_not_finite(X, "The values of X are too large: their squares overflow. Scale X.")
    if ((variance < 1e-250) & (drift != 0)).any():
        raise ValueError("The values of X are too small: their squares underflow. Scale X.")
    mean, sd = origin + drift, np.sqrt(variance)
    sd[sd <= 4 * np.finfo(X.dtype).eps * np.abs(mean)] = 0  # such a column varies only by rounding
    return Columns(mean, sd, 1 / np.where(sd > 0, sd, np.inf), count / n)


def _tally_dense(X: Matrix, origin: Floats, tallies: Floats, n_jobs: int | None) -> None:
    isa, n_threads = instruction_set(), thread_count(n_jobs, X.size / 2)

    def tally(strip: slice) -> None:
        block = X[:, strip]
        for rows in spans(len(X), block.size, 1):
            check_cancelled()
            standardised.tally_dense(block[rows], origin[strip], tallies[:, strip], isa)

    map_threads(tally, spans(X.shape[1], X.size, n_threads, _STRIP), n_threads)
