"""The search's CUDA back end. X stays where it is; only counts come back to the host.

One pass over X makes checkpoints of the sums, for every 8 terms and every 64. Tiles are counted
from those alone, and single cells from the few rows that they leave unsettled.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

import cupy
import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.aliases import Mask
from .._utils.matrix import SCORE_OVERFLOW, raise_not_finite
from ..cuda._arrays import DeviceMatrix
from ..cuda._launch import BLOCK, WARP, ceil_div, kernel, launch
from .backend import CHECKPOINT, PARTS, Cell, Counts, Positions, Tiles
from .ranking import Ranking
from .rescoring import count_blocks

# Scratch is half the size of X, within these bounds.
_LEAST_SCRATCH = 64 << 20
_MOST_SCRATCH = 1 << 30
_ENOUGH_WARPS = 16384  # two waves on the largest GPUs
_MOST_ROWS_PER_WARP = 512  # few enough for their sums to stay in the L2 cache
# Decoding bfloat16 and widening it makes up to this many bytes of temporaries a value.
_DECODING_BYTES = 16

# What search.cu is compiled with.
SIZES = {
    "SQUARE": 64,  # the side of the square that a block transposes in shared memory
    "SPAN": 2048,  # the rows that a block tests against the checkpoints
    "LOADS_IN_FLIGHT": 64,  # issued before the first is used, to hide their latency
}


class _Terms:
    """The ranking as search.cu takes it, and where its positions lie among the checkpoints."""

    def __init__(self, ranking: Ranking) -> None:
        sizes = [ranking.n_alpha, ranking.n_beta]
        sizes.append(len(ranking.columns) - sum(sizes))
        # A side of n terms has n + 1 positions.
        padded = [CHECKPOINT * (size // CHECKPOINT + 1) for size in sizes]
        self.firsts = np.cumsum([0, *padded])
        pads = np.repeat(np.cumsum(sizes), np.subtract(padded, sizes))
        self.columns = _upload(np.insert(ranking.columns, pads, 0))
        self.weights = cupy.asarray(np.insert(ranking.weights(), pads, 0))
        self.sides = _upload(self.firsts)
        self.n_fine_lines = int(self.firsts[2]) // PARTS
        self.n_lines = self.n_fine_lines + int(self.firsts[2]) // CHECKPOINT + 2

    def fine_lines(self, side: int, positions: Positions) -> Positions:
        return (self.firsts[side] + positions) // PARTS

    def coarse_lines(self, side: int, positions: Positions) -> Positions:
        """Past the end of a side, this is the line that holds its total."""
        terms = np.minimum(self.firsts[side] + positions, self.firsts[side + 1])
        return self.n_fine_lines + side + terms // CHECKPOINT


class CudaBackend:
    max_tiles = 32768  # whose counts take 50 MB

    def __init__(self, X: DeviceMatrix, positive: Mask, ranking: Ranking) -> None:
        self.X = X
        self.ranking = ranking
        self.device = X.values.device
        self.scratch_bytes = min(max(X.values.nbytes // 2, _LEAST_SCRATCH), _MOST_SCRATCH)
        self.strides = [stride // X.values.itemsize for stride in X.values.strides]
        with self.device:
            self.not_finite = cupy.zeros(1, np.int32)
            self.terms = _Terms(ranking)
            self.checkpoints = None
            # Where they would crowd the device, each round makes its own, a slab at a time.
            if 2 * self._checkpoint_bytes() * len(positive) <= _free_bytes(self.device):
                self.checkpoints = self._make_checkpoints(X.values)
            self.positive = cupy.asarray(positive)  # while the device is busy

    def count_tiles(self, tiles: Tiles) -> Counts:
        find = self.terms.fine_lines if tiles.step < CHECKPOINT else self.terms.coarse_lines
        edges = tiles.step * np.arange(1 if tiles.step == 1 else PARTS + 1)
        by_side = [find(0, tiles.alphas[:, None] + edges), find(1, tiles.betas[:, None] + edges)]
        with self.device:
            lines = _upload(np.stack(by_side, axis=1))
            totals = cupy.zeros(tiles.shape, np.int32)
            for rows, checkpoints in self._each_slab(0):
                if tiles.step == 1:
                    self._count_from_rows(rows, checkpoints, lines, totals)
                else:
                    self._count_from_table(rows, checkpoints, lines, totals)
            return self._download(totals)

    def count_cells(self, alphas: Positions, betas: Positions) -> Counts:
        # The sums go in a table of their own, where any 8 α and any 8 β are counted as one tile.
        shape = ceil_div(len(alphas), PARTS), ceil_div(len(betas), PARTS)
        across, down = np.indices(shape).reshape(2, -1, 1) * PARTS + np.arange(PARTS + 1)
        by_side = [across.clip(max=len(alphas) - 1), len(alphas) + down.clip(max=len(betas) - 1)]
        with self.device:
            ends = _upload(np.concatenate([alphas, self.terms.firsts[1] + betas]))
            lines = _upload(np.stack(by_side, axis=1))
            totals = cupy.zeros((len(lines), 2, 1, PARTS, PARTS), np.int32)
            for rows, checkpoints in self._each_slab(8 * len(ends)):
                self._count_from_table(rows, self._sums_at(rows, checkpoints, ends), lines, totals)
            counts = self._download(totals)
        by_label = counts.reshape(*shape, 2, PARTS, PARTS).transpose(2, 0, 3, 1, 4)
        return by_label.reshape(2, PARTS * shape[0], -1)[:, : len(alphas), : len(betas)]

    def count_predictions(self, cells: list[Cell | None]) -> Counts:
        # Among many rows some score is always in doubt, so X is read again without asking.
        with self.device:
            return np.array([self._predict(self.ranking.pruned(cell)) for cell in cells])

    def _each_slab(self, row_bytes: int) -> Iterator[tuple[slice, Any]]:
        """Yield rows and their checkpoints, for a caller that needs `row_bytes` of scratch."""
        n_rows = self.X.shape[0]
        if self.checkpoints is not None:
            for rows in self._slabs(n_rows, row_bytes):
                yield rows, self.checkpoints[:, :, rows]
            return
        # The caller still holds one slab's while the next are made.
        row_bytes += self._copy_bytes() + 2 * self._checkpoint_bytes()
        for rows in self._slabs(n_rows, row_bytes):
            yield rows, self._make_checkpoints(self.X.values[rows])

    def _make_checkpoints(self, X: Any) -> Any:
        """Return each row's first, least and greatest sum over each line: [kind, line, row]."""
        table = cupy.empty((3, self.terms.n_lines, len(X)), np.float64)
        for rows in self._slabs(len(X), self._copy_bytes()):
            self._launch(
                "make_checkpoints",
                (ceil_div(rows.stop - rows.start, BLOCK), 3),
                *self._by_columns(X[rows]),
                *(self.terms.columns, self.terms.weights),
                *_table(table[:, :, rows]),
                *(self.terms.sides, float(self.ranking.intercept), self.not_finite),
            )
        return table

    def _by_columns(self, X: Any) -> tuple[Any, int]:
        """Return some rows with their columns contiguous, and the stride between those."""
        if not self._copy_bytes():
            return X, self.strides[1]
        n_rows, n_columns = X.shape
        copy = cupy.empty((n_columns, n_rows), X.dtype)
        n_squares = ceil_div(n_rows, SIZES["SQUARE"]) * ceil_div(n_columns, SIZES["SQUARE"])
        self._launch("transpose", (n_squares,), X, *self.strides, *X.shape, copy)
        return copy, n_rows

    def _sums_at(self, rows: slice, checkpoints: Any, ends: Any) -> Any:
        n_rows = rows.stop - rows.start
        table = cupy.empty((1, len(ends), n_rows), np.float64)
        grid = (len(ends) * ceil_div(n_rows, BLOCK),)
        self._launch("sums_at", grid, *self._walk(rows, checkpoints), ends, len(ends), table)
        return table

    def _count_from_table(self, rows: slice, table: Any, lines: Any, totals: Any) -> None:
        n_rows = rows.stop - rows.start
        n_tiles, _, n_kinds, _, _ = totals.shape
        rows_per_warp = WARP * ceil_div(n_rows * n_tiles * n_kinds, WARP * _ENOUGH_WARPS)
        rows_per_warp = min(rows_per_warp, _MOST_ROWS_PER_WARP)
        n_warps = n_tiles * ceil_div(n_rows, rows_per_warp)
        self._launch(
            "count_from_table",
            (ceil_div(n_warps, BLOCK // WARP), n_kinds),
            *_table(table),
            *(self.positive[rows], lines, n_tiles, rows_per_warp, totals),
        )

    def _count_from_rows(self, rows: slice, checkpoints: Any, lines: Any, totals: Any) -> None:
        self._launch(
            "count_from_rows",
            (len(lines) * ceil_div(rows.stop - rows.start, SIZES["SPAN"]),),
            *self._walk(rows, checkpoints),
            *(self.positive[rows], lines, len(lines), totals),
        )

    def _walk(self, rows: slice, checkpoints: Any) -> tuple[Any, ...]:
        """Return what a kernel needs to go on from the checkpoints of some rows."""
        terms = self.terms.columns, self.terms.weights
        return self.X.values[rows], *self.strides, *terms, *_table(checkpoints)

    def _launch(self, name: str, grid: tuple[int, ...], *arguments: Any) -> None:
        launch(kernel("search.cu", name, VALUE=self.X.kind, **SIZES), grid, *arguments)

    def _download(self, totals: Any) -> Counts:
        if self.not_finite.get()[0]:
            self._raise_not_finite()
        return totals.get()

    def _predict(self, coef: NDArray[Any]) -> Counts:
        X = self.X.values
        # CuPy would copy the whole of an X that it must convert or that has gaps.
        as_is = X.dtype == coef.dtype and (X.flags.c_contiguous or X.flags.f_contiguous)
        slabs = self._slabs(len(X), 0 if as_is else _DECODING_BYTES * X.shape[1])
        # Its product of two dtypes is several times slower than converting first.
        dtype = np.result_type(self.X.floats(slice(0)).dtype, coef.dtype)
        coef = coef.astype(dtype, copy=False)
        blocks = (
            (self.X.floats(rows).astype(dtype, copy=False), self.positive[rows]) for rows in slabs
        )
        intercept = self.ranking.intercept
        return count_blocks(blocks, cupy.asarray(coef), intercept, self._raise_not_finite)

    def _copy_bytes(self) -> int:
        """Return the scratch that a row needs, to be read by columns."""
        if self.strides[0] == 1:
            return 0
        return self.X.shape[1] * self.X.values.itemsize

    def _checkpoint_bytes(self) -> int:
        """Return the room that one row's checkpoints take."""
        return 3 * 8 * self.terms.n_lines

    def _slabs(self, n_rows: int, row_bytes: int) -> list[slice]:
        """Cut rows into even slabs that fit the scratch."""
        n_slabs = max(ceil_div(n_rows * row_bytes, self.scratch_bytes), 1)
        size = ceil_div(n_rows, n_slabs)
        if size > BLOCK:  # whole blocks keep the columns aligned
            size = BLOCK * ceil_div(size, BLOCK)
        return [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]

    def _raise_not_finite(self) -> NoReturn:
        for rows in self._slabs(self.X.shape[0], _DECODING_BYTES * self.X.shape[1]):
            block = self.X.floats(rows)
            if not np.isfinite(block).all():
                raise_not_finite(block.get())
        raise ValueError(SCORE_OVERFLOW)


def _upload(indices: ArrayLike) -> Any:
    return cupy.asarray(np.ascontiguousarray(indices, np.int32))


def _table(table: Any) -> tuple[Any, int, int, int]:
    """Return a table as the kernels take it: with its strides, and its number of rows."""
    kind_stride, line_stride, _ = (stride // table.itemsize for stride in table.strides)
    return table, kind_stride, line_stride, table.shape[2]


def _free_bytes(device: Any) -> int:
    return device.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
