"""The design matrix: some rows of X with standardised columns, read in place."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._kernels.design import PANEL_PITCH, PANEL_WIDTH, ROW_MULTIPLE, DenseRows, SparseRows
from .aliases import Floats, Integers, Mask, Matrix
from .cpu import instruction_set
from .matrix import stored_values
from .memory import aligned_empty, aligned_zeros, fits_in_memory, require_memory
from .moments import Moments
from .threads import check_cancelled, map_threads, spans, thread_count

Singles: TypeAlias = NDArray[np.float32]
Tile: TypeAlias = tuple[slice, slice, DenseRows | SparseRows]  # its rows and columns

SMALL = 2_000_000  # values that are standardised once, not at every product
_MAX_GRAM_SUMS = 8


def lane_count(n_vectors: int) -> int:
    """Return how many vectors to multiply at a time."""
    return 8 if n_vectors <= 8 else 16


class Design:
    """Z = (X[rows] − mean) / sd in float32, for dense or sparse X. A constant column is 0.

    The products centre only the columns that have no zeros, so that sparse X stays sparse and
    gives the dense result. They compute with Z + `offset`. A dense X needs contiguous rows.
    """

    def __init__(self, X: Matrix, rows: Integers, moments: Moments, n_jobs: int | None) -> None:
        if not isinstance(X, np.ndarray) and len(rows) < X.shape[0]:
            X, rows = X[rows], np.arange(len(rows))
        self.X = X
        self.work = stored_values(X)
        self._describe(rows, moments, n_jobs)

    def _describe(self, rows: Integers, moments: Moments, n_jobs: int | None) -> None:
        self.rows, self.moments, self.n_jobs = rows, moments, n_jobs
        self.shape = (len(rows), self.X.shape[1])
        self.scale = 1 / np.where(moments.sd > 0, moments.sd, np.inf)
        self.centre = moments.mean * (moments.density == 1)
        self.offset = (moments.mean - self.centre) * self.scale
        self.n_varying = int(np.count_nonzero(moments.sd))

    @cached_property
    def _runs(self) -> list[Tile]:
        """Runs of whole rows, short enough for Ctrl-C to be heard."""
        X, n_threads = self.X, thread_count(self.n_jobs, self.work)
        runs = spans(self.shape[0], self.work, n_threads, 8)
        if isinstance(X, np.ndarray):
            return [self._dense_tile(run, slice(None)) for run in runs]
        values, columns, starts = self._compressed

        def standardise(run: slice) -> Tile:
            own = starts[run.start : run.stop + 1]
            isa = instruction_set()
            return (
                run,
                slice(None),
                SparseRows(X.data, columns, own, self.centre, self.scale, values, isa),
            )

        return map_threads(standardise, runs, n_threads)

    @cached_property
    def _compressed(self) -> tuple[Singles, NDArray[np.int32], NDArray[np.int64]]:
        X = self.X
        values = np.empty(X.nnz, np.float32)
        return values, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)

    @property
    def stored(self) -> tuple[Singles, NDArray[np.int32], NDArray[np.int64]]:
        """The values, columns and row starts of a sparse Z + `offset`."""
        assert self._runs  # which write the values
        return self._compressed

    @cached_property
    def _strips(self) -> list[list[Tile]]:
        """The runs, cut into a strip of columns for each thread: no sum is then split."""
        d, n_threads = self.shape[1], thread_count(self.n_jobs, self.work)
        if n_threads == 1 or not isinstance(self.X, np.ndarray):
            return [self._runs]
        width = max(-(-d // (16 * n_threads)) * 16, 64)
        strips = [slice(start, start + width) for start in range(0, d, width)]
        return [[self._dense_tile(run, strip) for run, *_ in self._runs] for strip in strips]

    @cached_property
    def _by_columns(self) -> Matrix:
        return self.X.tocsc()

    def _dense_tile(self, run: slice, strip: slice) -> Tile:
        columns = self.centre[strip], self.scale[strip]
        return run, strip, DenseRows(self.X[:, strip], self.rows[run], *columns, instruction_set())

    def multiply(self, by_row: Singles, by_column: Singles, transposed: bool) -> None:
        """Set by_row = Z by_column, or add Zᵀ by_row to by_column. Both have 8 or 16 columns."""

        def multiply_tiles(tiles: list[Tile]) -> None:
            for rows, columns, tile in tiles:
                check_cancelled()
                tile.multiply(by_row[rows], by_column[columns], transposed)

        if len(self._runs) == 1:
            self._runs[0][2].multiply(by_row, by_column, transposed)
        else:
            tasks = self._strips if transposed else [[run] for run in self._runs]
            map_threads(multiply_tiles, tasks, thread_count(self.n_jobs, self.work))

    def correlate(self, vectors: NDArray[Any]) -> Singles:
        """Return `vectors` Z, for row vectors that each sum to zero."""
        (n, d), lanes = self.shape, lane_count(len(vectors))
        products = np.empty((len(vectors), d), np.float32)
        by_row, by_column = aligned_zeros((n, lanes), "f4"), aligned_empty((d, lanes), "f4")
        for first in range(0, len(vectors), lanes):
            some = vectors[first : first + lanes]
            by_row[:, : len(some)] = some.T
            by_column.fill(0)
            self.multiply(by_row, by_column, True)
            products[first : first + lanes] = by_column.T[: len(some)]
        return products

    def scores(self, weights: NDArray[Any]) -> Floats:
        """Return Z `weights`ᵀ, for at most 16 row vectors."""
        (n, d), lanes, k = self.shape, lane_count(len(weights)), len(weights)
        by_row, by_column = aligned_empty((n, lanes), "f4"), aligned_zeros((d, lanes), "f4")
        by_column[:, :k] = weights.T
        self.multiply(by_row, by_column, False)
        return by_row[:, :k] - weights @ self.offset

    def gram(self, factors: Floats) -> Floats:
        """Return Z Zᵀ to about five digits, with each column multiplied by its factor first."""
        n, d = self.shape
        padded, starts = n + -n % ROW_MULTIPLE, range(0, d, PANEL_WIDTH)
        # The partial sums do not depend on the threads, and stay under half of a float32 X.
        n_sums = max(min(d // (4 * n), d // (4 * PANEL_WIDTH), _MAX_GRAM_SUMS), 1)
        require_memory(8 * (3 + n_sums) * padded**2, "The Gram matrix")

        def add_up(first: int) -> Floats:
            gram, units = np.zeros((padded, padded)), np.zeros(padded)
            panel = aligned_zeros((padded, PANEL_PITCH), np.int16)
            for start in starts[first::n_sums]:
                check_cancelled()
                strip = slice(start, start + PANEL_WIDTH)
                self.block(np.arange(n), strip, factors[strip]).add_gram(panel, units, gram)
            return gram[:n, :n]

        lower = sum(map_threads(add_up, range(n_sums), thread_count(self.n_jobs, n * d)))
        return np.where(np.tri(n, dtype=bool), lower, np.transpose(lower))

    def row_squares(self, variances: Floats) -> Floats:
        """Return Z² `variances`: each row's squared distance from the mean."""
        squares, weighted = np.empty(self.shape[0]), variances * self.scale
        square, linear = weighted * self.scale, -2 * weighted * self.offset
        map_threads(
            lambda run: run[2].squares(square, linear, squares[run[0]]),
            self._runs,
            thread_count(self.n_jobs, self.work),
        )
        return np.maximum(squares + variances @ self.offset**2, 0)

    def block(self, rows: Integers, columns: slice, factors: Floats | float = 1.0) -> DenseRows:
        """Return Z[rows, columns] × `factors`."""
        X, rows = self.X, self.rows[rows]
        if isinstance(X, np.ndarray):
            X = X[:, columns]
        else:
            X = X[rows] if columns == slice(None) else self._by_columns[:, columns][rows]
            X, rows = X.toarray(order="C"), np.arange(len(rows))
        mean, scale = self.moments.mean[columns], self.scale[columns] * factors
        return DenseRows(X, rows, mean, scale, instruction_set())

    def narrow(self, used: Mask) -> tuple["Design", Integers]:
        """Return a design for many products, with at least the `used` columns, and its columns."""
        X, columns, (n, d) = self.X, np.flatnonzero(used), self.shape
        dense = isinstance(X, np.ndarray)
        small = dense and n * d <= SMALL
        few = len(columns) <= d // 4 and fits_in_memory(16 * self.work * len(columns) // d)
        if not len(columns) or not (small or few):
            return self, np.arange(d)
        if small and len(columns) > 0.9 * d:
            return self._standardised, np.arange(d)
        X = X.take(columns, axis=1) if dense and X.flags.c_contiguous else X[:, columns]
        X = np.ascontiguousarray(X) if dense else X
        design = Design(X, self.rows, self.moments.take(columns), self.n_jobs)
        return design._standardised if dense else design, columns

    @cached_property
    def _standardised(self) -> "Design":
        return _Standardised(self)


class _Standardised(Design):
    """A float32 copy of a dense design, which can only be multiplied."""

    def __init__(self, design: Design) -> None:
        self.X, self.rows = aligned_empty(design.shape, np.float32), np.arange(design.shape[0])
        DenseRows(design.X, design.rows, design.centre, design.scale, instruction_set()).read(
            self.X
        )
        self.shape, self.offset, self.n_jobs = design.shape, design.offset, design.n_jobs
        self.work = design.work // 4  # it is read from the cache

    def _dense_tile(self, run: slice, strip: slice) -> Tile:
        return (
            run,
            strip,
            DenseRows(self.X[:, strip], self.rows[run], None, None, instruction_set()),
        )
