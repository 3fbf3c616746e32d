"""The search's CUDA back end. X stays where it is; only counts come back to the host.

One pass over X makes checkpoints of the sums. Coarse tiles are counted from those alone, and fine
tiles from the few rows that they leave unsettled.
"""

from functools import cached_property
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

# What search.cu is compiled with. Both are limited by a block's shared memory.
SIZES = {
    "SQUARE": 64,  # the side of the square that a block transposes
    "SPAN": 1024,  # the rows that a block tests against the checkpoints
}


class _Lines:
    """The lines of a table of sums. Each starts at one of a side's `marks` and ends at the next.

    A side's last line is empty: it holds the whole sum, which repeats past the grid.
    """

    def __init__(self, ranking: Ranking, alphas: Positions, betas: Positions) -> None:
        alpha_marks = np.union1d(alphas, [0, ranking.n_alpha])
        beta_marks = np.union1d(betas, [0, ranking.n_beta])
        self.marks = (alpha_marks, beta_marks)
        self.count = len(alpha_marks) + len(beta_marks)
        # The unranked columns follow, as one more line that no table keeps.
        unranked = [ranking.n_alpha + ranking.n_beta, len(ranking.columns)]
        self.sides = _upload([0, len(alpha_marks), self.count, self.count + 1])
        self.terms = _upload(np.concatenate([alpha_marks, ranking.n_alpha + beta_marks, unranked]))

    def find(self, alphas: Positions, betas: Positions) -> Positions:
        """Return the lines of [tile, part] positions, as [tile, side, part]."""
        alpha_marks, beta_marks = self.marks
        alpha_lines = alpha_marks[:-1].searchsorted(alphas)
        beta_lines = len(alpha_marks) + beta_marks[:-1].searchsorted(betas)
        return np.stack([alpha_lines, beta_lines], axis=1)


class CudaBackend:
    max_tiles = 32768  # whose counts take 50 MB

    def __init__(self, X: DeviceMatrix, positive: Mask, ranking: Ranking) -> None:
        self.X = X
        self.ranking = ranking
        self.device = X.values.device
        self.scratch_bytes = min(max(X.values.nbytes // 2, _LEAST_SCRATCH), _MOST_SCRATCH)
        self.strides = [stride // X.values.itemsize for stride in X.values.strides]
        alphas = np.arange(0, ranking.n_alpha, CHECKPOINT)
        betas = np.arange(0, ranking.n_beta, CHECKPOINT)
        with self.device:
            self.positive = cupy.asarray(positive)
            self.columns = cupy.asarray(ranking.columns)
            self.weights = cupy.asarray(ranking.weights())
            self.not_finite = cupy.zeros(1, np.int32)
            self.lines = _Lines(ranking, alphas, betas)

    def count_tiles(self, tiles: Tiles) -> Counts:
        with self.device:
            totals = cupy.zeros(tiles.shape, np.int32)
            if tiles.step < CHECKPOINT:
                self._count_from_rows(tiles, totals)
            else:
                parts = tiles.step * np.arange(PARTS)
                starts = self.lines.find(
                    tiles.alphas[:, None] + parts, tiles.betas[:, None] + parts
                )
                lines_per_part = tiles.step // CHECKPOINT
                self._count_from_table(
                    self.checkpoints, self.lines, self.positive, starts, lines_per_part, totals
                )
            return self._download(totals)

    def count_cells(self, alphas: Positions, betas: Positions) -> Counts:
        # Any 8 α and any 8 β are counted as one tile.
        alpha_parts = np.resize(alphas, (ceil_div(len(alphas), PARTS), PARTS))
        beta_parts = np.resize(betas, (ceil_div(len(betas), PARTS), PARTS))
        shape = (len(alpha_parts), len(beta_parts))
        across, down = np.indices(shape).reshape(2, -1)
        at_checkpoints = all(map(_are_among, (alphas, betas), self.lines.marks))
        with self.device:
            lines = self.lines if at_checkpoints else _Lines(self.ranking, alphas, betas)
            starts = lines.find(alpha_parts[across], beta_parts[down])
            totals = cupy.zeros((len(starts), 2, 1, PARTS, PARTS), np.int32)
            if at_checkpoints:
                self._count_from_table(self.checkpoints, lines, self.positive, starts, 1, totals)
            else:
                self._count_in_slabs(lines, starts, totals)
            counts = self._download(totals)
        by_label = counts.reshape(*shape, 2, PARTS, PARTS).transpose(2, 0, 3, 1, 4)
        return by_label.reshape(2, alpha_parts.size, -1)[:, : len(alphas), : len(betas)]

    def count_predictions(self, cells: list[Cell | None]) -> Counts:
        # Among many rows some score is always in doubt, so X is read again without asking.
        with self.device:
            return np.array([self._predict(self.ranking.pruned(cell)) for cell in cells])

    @cached_property
    def checkpoints(self) -> Any:
        """Each row's first, least and greatest sum, for every CHECKPOINT positions."""
        table = cupy.empty((3, self.lines.count, self.X.shape[0]), np.float64)
        for rows in self._slabs(self._copy_bytes()):
            self._fill(table, rows.start, self.lines, rows)
        return table

    def _count_in_slabs(self, lines: _Lines, starts: Positions, totals: Any) -> None:
        """Count cells from a table of their own, which may be too large to hold at once."""
        for rows in self._slabs(self._copy_bytes() + 8 * lines.count):
            table = cupy.empty((1, lines.count, rows.stop - rows.start), np.float64)
            self._fill(table, 0, lines, rows)
            self._count_from_table(table, lines, self.positive[rows], starts, 1, totals)
            del table  # so that the next slab gets its memory

    def _fill(self, table: Any, first_row: int, lines: _Lines, rows: slice) -> None:
        """Write the sums of some rows of X to a table, from its `first_row` on."""
        X = self.X.values[rows]
        n_rows, n_columns = X.shape
        column_stride = self.strides[1]
        if self._copy_bytes():
            by_columns = cupy.empty((n_columns, n_rows), X.dtype)
            n_squares = ceil_div(n_rows, SIZES["SQUARE"]) * ceil_div(n_columns, SIZES["SQUARE"])
            self._launch("transpose", (n_squares,), X, *self.strides, *X.shape, by_columns)
            X = by_columns
            column_stride = n_rows
        n_kinds, _, table_rows = table.shape
        self._launch(
            "prefix_sums",
            (ceil_div(n_rows, BLOCK), 3),
            *(X, column_stride, n_rows),
            *(self.columns, self.weights, float(self.ranking.intercept)),
            *(lines.sides, lines.terms),
            *(n_kinds, table[:, :, first_row:], table_rows, self.not_finite),
        )

    def _count_from_table(
        self,
        table: Any,
        lines: _Lines,
        positive: Any,
        starts: Positions,
        lines_per_part: int,
        totals: Any,
    ) -> None:
        n_rows = len(positive)
        n_tiles, _, n_kinds, _, _ = totals.shape
        rows_per_warp = WARP * ceil_div(n_rows * n_tiles * n_kinds, WARP * _ENOUGH_WARPS)
        rows_per_warp = min(rows_per_warp, _MOST_ROWS_PER_WARP)
        n_warps = n_tiles * ceil_div(n_rows, rows_per_warp)
        self._launch(
            "count_from_table",
            (ceil_div(n_warps, BLOCK // WARP), n_kinds),
            *(table, n_rows, lines.sides, positive),
            *(_upload(starts), n_tiles, lines_per_part, rows_per_warp, totals),
        )

    def _count_from_rows(self, tiles: Tiles, totals: Any) -> None:
        n_rows = self.X.shape[0]
        n_tiles, _, n_kinds, _, _ = totals.shape
        firsts = tiles.families()
        corners = np.column_stack([tiles.alphas, tiles.betas])
        self._launch(
            "count_from_rows",
            (len(firsts) * ceil_div(n_rows, SIZES["SPAN"]),),
            *(self.X.values, *self.strides, n_rows, self.columns, self.weights),
            *(self.lines.sides, self.lines.terms, self.checkpoints, self.positive),
            *(_upload(corners), _upload(np.append(firsts, n_tiles)), len(firsts)),
            *(tiles.step, n_kinds, totals),
        )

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
        slabs = self._slabs(0 if as_is else _DECODING_BYTES * X.shape[1])
        blocks = ((self.X.floats(rows), self.positive[rows]) for rows in slabs)
        intercept = self.ranking.intercept
        return count_blocks(blocks, cupy.asarray(coef), intercept, self._raise_not_finite)

    def _copy_bytes(self) -> int:
        """Return the scratch that a row needs, to be read by columns."""
        if self.strides[0] == 1:
            return 0
        return self.X.shape[1] * self.X.values.itemsize

    def _slabs(self, row_bytes: int) -> list[slice]:
        """Cut the rows into even slabs that fit the scratch."""
        n_rows = self.X.shape[0]
        n_slabs = max(ceil_div(n_rows * row_bytes, self.scratch_bytes), 1)
        size = ceil_div(n_rows, n_slabs)
        if size > BLOCK:  # whole blocks keep the columns aligned
            size = BLOCK * ceil_div(size, BLOCK)
        return [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]

    def _raise_not_finite(self) -> NoReturn:
        for rows in self._slabs(_DECODING_BYTES * self.X.shape[1]):
            block = self.X.floats(rows)
            if not np.isfinite(block).all():
                raise_not_finite(block.get())
        raise ValueError(SCORE_OVERFLOW)


def _upload(indices: ArrayLike) -> Any:
    return cupy.asarray(np.ascontiguousarray(indices, np.int32))


def _are_among(positions: Positions, marks: Positions) -> bool:
    return bool((marks[marks.searchsorted(positions)] == positions).all())
