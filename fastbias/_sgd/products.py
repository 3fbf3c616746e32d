"""Products with a dense, row-major X that give the same bits on any CPU and number of threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import products
from .._utils.aliases import Floats, Matrix
from .._utils.cpu import instruction_set
from .._utils.memory import aligned_zeros
from .._utils.threads import map_threads, spans, thread_count

# Columns are summed in chunks of a fixed width, so that threads do not change the order.
_CHUNK_BYTES = 10240
# Multiply-adds in the time that it takes to read one value from memory.
GRAM_SPEEDUP = 8


def _most_threads(X: NDArray[Any]) -> int:
    # Each has a matrix of its own. Beyond two, those stay under a quarter of X.
    return max(X.nbytes // (32 * len(X) ** 2), 2)


def gram_bytes(X: NDArray[Any], n_jobs: int | None) -> int:
    """Return the memory that `gram_matrix` may need."""
    return 8 * len(X) ** 2 * (min(thread_count(n_jobs, X.size), _most_threads(X)) + 2)


def gram_matrix(X: NDArray[Any], n_jobs: int | None) -> Floats:
    """Return X Xᵀ in float64, to the precision of X."""
    n, d = X.shape
    padded = n + -n % products.ROW_MULTIPLE
    isa, chunk = instruction_set(), _CHUNK_BYTES // X.itemsize

    def partial(start: int) -> Floats:
        panel = aligned_zeros((padded, products.PANEL_PITCH), np.uint8)
        part = np.zeros((padded, padded))
        products.add_gram(X[:, start : start + chunk], panel, part, isa)
        return part

    n_threads = min(thread_count(n_jobs, n * n * d / 2 / GRAM_SPEEDUP), _most_threads(X))
    starts = range(0, d, chunk)
    # Hold at most 4 MB of partial sums, or one for each thread.
    wave = max(n_threads, (1 << 19) // padded**2)
    total = np.zeros((padded, padded))
    for first in range(0, len(starts), wave):
        for part in map_threads(partial, starts[first : first + wave], n_threads):
            total += part
    lower = total[:n, :n]
    return np.where(np.tri(n, dtype=bool), lower, lower.T)


def row_dots(X: Matrix, w: NDArray[Any]) -> Floats:
    """Return X w, for w of X's dtype. A sparse or spread X has a product of its own."""
    if not isinstance(X, np.ndarray):
        return X @ w
    out, isa = np.empty(len(X)), instruction_set()
    map_threads(lambda s: products.row_dots(X[s], w, out[s], isa), spans(len(X), X.size, 1), 1)
    return out


def combine_rows(X: NDArray[Any], dual: Floats, n_jobs: int | None) -> Floats:
    """Return Xᵀ dual in float64."""
    out, n_threads = np.zeros(X.shape[1]), thread_count(n_jobs, X.size)
    columns = spans(X.shape[1], X.size, n_threads)
    map_threads(lambda s: products.add_rows(X[:, s], dual, out[s]), columns, n_threads)
    return out
