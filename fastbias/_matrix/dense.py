"""A NumPy array of any real dtype, in memory or mapped, with any strides.

Only the products of floats with weights go to BLAS. The others give the same bits on any CPU and
number of threads, and for a narrow dtype the bits that float64 gives.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._kernels import design as design_kernel
from .._kernels import moments as moments_kernel
from .._kernels import products
from .._kernels.design import DenseRows
from .._runtime.aliases import Floats, Integers, Mask
from .._runtime.blas import one_blas_thread
from .._runtime.cpu import instruction_set
from .._runtime.memory import aligned_empty, aligned_zeros, fits_in_memory, require_memory
from .._runtime.threads import check_cancelled, map_threads, spans, thread_count
from .design import SMALL, Design, LocalDesign, Tile, symmetric
from .interface import COMPARED_COLUMNS, FLOATS, LocalMatrix, check_sides, is_readable
from .moments import Moments
from .sparse import SparseMatrix, as_dense

# BLAS takes rows a few at a time, and rounds the leftover ones differently. Blocks that start on
# a multiple of this round as the whole matrix does.
BLAS_ROWS = 16
GRAM_SPEEDUP = 8  # multiply-adds in the time that it takes to read one value from memory

_PIECE_VALUES = 1 << 16  # half a megabyte
_PIECE_SIDE = 1 << 8  # of a square one
_CONVERSION_WORK = 2  # for each value
# With more vectors or shorter rows, it pays to convert a piece at once and hand it to BLAS.
_FEW_VECTORS = 2
_LONG_ROW = 256
# The Gram matrix sums chunks of a fixed width, so that threads do not change the order.
_CHUNK_BYTES = 10240
_STRIP = 2048  # columns whose moments stay in the cache
_NARROWEST = 64  # or the threads would read the same lines of memory


class DenseMatrix(LocalMatrix):
    @staticmethod
    def takes(X: Any) -> bool:
        is_plain = type(X) in (np.ndarray, np.memmap)
        return is_plain and X.dtype.kind in "biuf" and X.ndim == 2 and X.size > 0

    def __init__(self, X: NDArray[Any]) -> None:
        check_sides(X.shape)
        values = np.asarray(X)
        native = values.dtype.newbyteorder("=")
        if not is_readable(native):
            values = _copied(values, FLOATS[0])
        elif not (values.dtype.isnative and values.flags.aligned):
            values = _copied(values, native)
        super().__init__(values, values)

    @property
    def has_rows(self) -> bool:
        """Whether each row is contiguous."""
        return self.shape[1] == 1 or self.values.strides[1] == self.values.itemsize

    def by_rows(self) -> Self:
        X = self.values
        # 64-bit integers save no reading, so it is quicker to convert them once than in every pass.
        if self.is_narrow and X.itemsize == 8 and fits_in_memory(2 * X.nbytes):
            return type(self)(_copied(X, self.dtype))
        return self if self.has_rows else type(self)(_copied(X, X.dtype))

    def gather(self, rows: Integers | None, columns: Integers | None = None) -> Self:
        X = self.values
        if columns is None or len(columns) == X.shape[1]:
            return self if rows is None else type(self)(X[rows])
        if rows is not None and 2 * len(columns) <= X.shape[1]:
            return type(self)(X[np.ix_(rows, columns)])
        X = X if rows is None else X[rows]  # whole rows are quicker to copy
        return type(self)(X.take(columns, axis=1) if X.flags.c_contiguous else X[:, columns])

    def glimpses(self) -> Iterator[Self]:
        width = self.shape[1]
        for n_columns in (4,) if width < COMPARED_COLUMNS[1] else (4, 64):
            yield type(self)(self.values[:, :: math.ceil(width / n_columns)])

    def run(self, rows: slice) -> Self:
        return type(self)(self.values[rows])

    def toarray(self) -> NDArray[Any]:
        return self.values

    def floats(self) -> NDArray[Any]:
        X = self.values
        if not self.is_narrow:
            return X
        return _copied(X.T, self.dtype).T if X.flags.f_contiguous else _copied(X, self.dtype)

    def matmul(self, weights: Any) -> NDArray[Any]:
        X = self.values
        if X.dtype == np.result_type(self.dtype, weights.dtype):
            return X @ weights
        weights = as_dense(weights)
        table = weights.reshape(len(weights), -1).astype(
            np.result_type(self.dtype, weights.dtype), copy=False
        )
        if not self.is_narrow:
            out = self._product_by_rows(table)
        elif self.has_rows:
            is_few = table.shape[1] <= _FEW_VECTORS and X.shape[1] >= _LONG_ROW
            out = self._dots(table.T).T if is_few else self._product_by_tiles(table)
        elif X.strides[0] == X.itemsize:
            out = type(self)(X.T).combine_rows(table.T).T
        else:
            out = self._product_by_rows(table)
        return out.reshape(len(X), *weights.shape[1:])

    def row_dots(self, vector: NDArray[Any]) -> NDArray[Any]:
        return self.by_rows()._dots(vector[None], 1)[0]

    def _dots(self, vectors: NDArray[Any], n_jobs: int | None = None) -> Floats:
        """Return `vectors` Xᵀ, for contiguous rows."""
        vectors, isa = np.require(vectors, self.dtype, ["C", "A"]), instruction_set()
        out = np.empty((len(vectors), self.shape[0]))

        def multiply(rows: slice) -> None:
            for vector, own in zip(vectors, out, strict=True):
                products.row_dots(self.values[rows], vector, own[rows], isa)

        n_threads = thread_count(n_jobs, self.values.nbytes / 8)
        map_threads(multiply, spans(self.shape[0], self.n_stored, n_threads), n_threads)
        return out

    def _product_by_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """NumPy would first convert all of X, so it gets a few rows at a time."""
        X = self.values
        height = max(_PIECE_VALUES // X.shape[1] // BLAS_ROWS, 1) * BLAS_ROWS
        return self._stacked(lambda rows: X[rows] @ table, height)

    def _product_by_tiles(self, table: Floats) -> Floats:
        X, isa = self.values, instruction_set()
        width = min(X.shape[1], _STRIP)

        def multiply(rows: slice) -> Floats:
            total = np.zeros((len(X[rows]), table.shape[1]))
            for left in range(0, X.shape[1], width):
                stored = X[rows, left : left + width]
                tile = np.empty(stored.shape)
                products.widen(stored, tile, isa)
                total += tile @ table[left : left + width]
            return total

        return self._stacked(multiply, _PIECE_VALUES // width)

    def _stacked(self, multiply: Callable[[slice], NDArray[Any]], height: int) -> NDArray[Any]:
        def from_row(top: int) -> NDArray[Any]:
            with np.errstate(over="ignore", invalid="ignore"):
                return multiply(slice(top, top + height))

        n_threads = thread_count(None, _CONVERSION_WORK * self.n_stored)
        with one_blas_thread() if n_threads > 1 else nullcontext():
            return np.concatenate(map_threads(from_row, range(0, self.shape[0], height), n_threads))

    def combine_rows(self, factors: Floats, n_jobs: int | None = None) -> Floats:
        X, isa = self.values, instruction_set()
        if self.is_narrow and not self.has_rows and X.strides[0] == X.itemsize:
            return type(self)(X.T)._dots(factors, n_jobs)
        out, n_threads = np.zeros((len(factors), X.shape[1])), thread_count(n_jobs, X.size)

        def add(columns: slice) -> None:
            products.add_rows(_with_rows(X[:, columns]), factors, out[:, columns], isa)

        map_threads(add, spans(X.shape[1], X.size, n_threads), n_threads)
        return out

    def gram(self, n_jobs: int | None = None) -> Floats:
        X, (n, d), isa = self.by_rows().values, self.shape, instruction_set()
        padded = n + -n % products.ROW_MULTIPLE
        chunk = _CHUNK_BYTES // (X.itemsize if X.itemsize == 1 else self.dtype.itemsize)
        add_gram = _add_byte_gram if X.itemsize == 1 else _add_gram

        def partial(start: int) -> Floats:
            part = np.zeros((padded, padded))
            add_gram(X[:, start : start + chunk], part, isa)
            return part

        n_threads = min(thread_count(n_jobs, n * n * d / 2 / GRAM_SPEEDUP), self._gram_threads)
        starts = range(0, d, chunk)
        # Hold at most 4 MB of partial sums, or one for each thread.
        wave = max(n_threads, (1 << 19) // padded**2)
        total = np.zeros((padded, padded))
        for first in range(0, len(starts), wave):
            for part in map_threads(partial, starts[first : first + wave], n_threads):
                total += part
        return symmetric(total[:n, :n])

    def gram_bytes(self, n_jobs: int | None) -> int:
        """Return the memory that `gram` may need."""
        n_threads = min(thread_count(n_jobs, self.n_stored), self._gram_threads)
        return 8 * self.shape[0] ** 2 * (n_threads + 2)

    @property
    def _gram_threads(self) -> int:
        # Each has a matrix of its own. Beyond two, those stay under a quarter of X.
        return max(self.values.nbytes // (32 * self.shape[0] ** 2), 2)

    def row_keys(self, direction: Floats) -> Floats:
        # BLAS may round equal rows unequally.
        if self.is_narrow and self.has_rows:
            return self._dots(direction[None])[0]
        return np.einsum("ij,j", self.values, direction)

    def moments(self, weights: Floats | None = None, n_jobs: int | None = None) -> Moments:
        X, isa = self.values, instruction_set()
        by_row = np.ones(len(X)) if weights is None else weights
        origin, sums = X[by_row.argmax()].astype(float), aligned_zeros((3, X.shape[1]))

        def add(strip: slice) -> None:
            columns = X[:, strip]
            for rows in spans(len(X), columns.size, 1):
                check_cancelled()
                block = _with_rows(columns[rows])
                moments_kernel.add_dense(block, by_row[rows], origin[strip], sums[:, strip], isa)

        n_threads = thread_count(n_jobs, X.size)
        map_threads(add, _column_strips(X.shape[1], n_threads, _STRIP), n_threads)
        return Moments.of_sums(sums, origin, by_row, self.raise_not_finite)

    def standardised(self, rows: Integers, moments: Moments, n_jobs: int | None) -> Design:
        return DenseDesign(self.by_rows(), rows, moments, n_jobs)

    def min(self) -> float:
        return float(self.values.min())

    def compressed(self, n_values: int) -> SparseMatrix:
        X = self.values
        dtype = self.dtype if X.dtype.kind == "f" else X.dtype  # SciPy has no float16
        require_memory((16 + 2 * dtype.itemsize) * n_values, "Storing X as a sparse matrix")
        runs = spans(len(X), 8 * X.size, 1)
        parts = [sparse.csr_array(X[rows].astype(dtype, copy=False)) for rows in runs]
        return SparseMatrix(
            parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr"), is_checked=True
        )

    def divided(self, lengths: Floats) -> SparseMatrix:
        return self.compressed(0).divided(lengths)

    def _column_of(self, span: slice, place: tuple[Any, ...]) -> int:
        return int(place[1])


class DenseDesign(LocalDesign):
    def narrow(self, used: Mask) -> tuple[Design, Integers]:
        columns, (n, d) = np.flatnonzero(used), self.shape
        is_small = len(columns) > 0 and n * d <= SMALL
        if not (is_small or self._are_few(columns)):
            return self, np.arange(d)
        if len(columns) > 0.9 * d:
            return self._standardised, np.arange(d)
        X = self.X.gather(None, columns)
        design = DenseDesign(X.by_rows(), self.rows, self.moments.take(columns), self.n_jobs)
        return design._standardised, columns

    def _tiles(self, runs: list[slice]) -> list[Tile]:
        return [self._tile(run, slice(None)) for run in runs]

    def _panel(self, columns: slice) -> tuple[NDArray[Any], Integers]:
        return self.X.values[:, columns], self.rows

    def _tile(self, run: slice, strip: slice) -> Tile:
        centre, scale = self.centre[strip], self.scale[strip]
        rows = DenseRows(self.X.values[:, strip], self.rows[run], centre, scale, instruction_set())
        return run, strip, rows

    @cached_property
    def _strips(self) -> list[list[Tile]]:
        if self._n_threads == 1:
            return [self._runs]
        strips = _column_strips(self.shape[1], self._n_threads, self.shape[1])
        return [[self._tile(run, strip) for run, *_ in self._runs] for strip in strips]

    @cached_property
    def _standardised(self) -> "DenseDesign":
        return _Standardised(self)


class _Standardised(DenseDesign):
    """A float32 copy of a dense design, which can only be multiplied."""

    def __init__(self, design: DenseDesign) -> None:
        self._values = aligned_empty(design.shape, np.float32)
        design._tile(slice(None), slice(None))[2].read(self._values)  # type: ignore[union-attr]
        self.rows = np.arange(design.shape[0])
        self.shape = design.shape
        self.offset = design.offset
        self.n_jobs = design.n_jobs
        self.work = design.work // 4  # it is read from the cache

    def _tile(self, run: slice, strip: slice) -> Tile:
        rows = DenseRows(self._values[:, strip], self.rows[run], None, None, instruction_set())
        return run, strip, rows


def _column_strips(n_columns: int, n_threads: int, widest: int) -> list[slice]:
    width = min(max(-(-n_columns // (16 * n_threads)) * 16, _NARROWEST), widest)
    return [slice(start, start + width) for start in range(0, n_columns, width)]


def _with_rows(block: NDArray[Any]) -> NDArray[Any]:
    return block if block.strides[1] == block.itemsize else np.ascontiguousarray(block)


def _add_gram(block: NDArray[Any], gram: Floats, isa: int) -> None:
    products.add_gram(block, aligned_zeros((len(gram), products.PANEL_PITCH), np.uint8), gram, isa)


def _add_byte_gram(block: NDArray[Any], gram: Floats, isa: int) -> None:
    """Multiply bytes as 16-bit integers, which is several times quicker, and as exact."""
    panel = aligned_zeros((len(gram), design_kernel.PANEL_PITCH), np.int16)
    units = np.ones(len(gram))
    for start in range(0, block.shape[1], design_kernel.PANEL_WIDTH):
        part = block[:, start : start + design_kernel.PANEL_WIDTH]
        panel[: len(part), : part.shape[1]] = part
        panel[:, part.shape[1] :] = 0
        design_kernel.add_integer_gram(panel, units, gram, isa)


def _copied(X: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy X into row-major order. NumPy would read a column-major X a value a cache line."""
    purpose = (
        "Copying X into row-major order"
        if dtype == X.dtype
        else f"Converting X from {X.dtype} to {dtype}"
    )
    require_memory(X.size * dtype.itemsize, purpose)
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
