"""The search's CUDA back end. X stays where it is; only counts come back to the host.

Each request is one pass over X, in slabs of rows that bound the scratch memory.
"""

from typing import Any, NoReturn

import cupy
import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Mask
from .._utils.matrix import SCORE_OVERFLOW, raise_not_finite
from ..cuda._arrays import DeviceMatrix
from ..cuda._launch import BLOCK, WARP, ceil_div, kernel, launch
from .backend import Cell, Counts, Positions, Tiles
from .ranking import Ranking
from .rescoring import count_blocks

_PARTS = 8
# Scratch is half the size of X, within these bounds.
_LEAST_SCRATCH, _MOST_SCRATCH = 64 << 20, 1 << 30
_ENOUGH_WARPS = 16384  # two waves on the largest GPUs
_LONGEST_SPAN = 512  # rows; few enough for their sums to stay in the L2 cache


def _slot_lines(kinds: int) -> int:
    """Return SLOT_LINES of search.cu: the sums that a row needs for one side of a tile."""
    return _PARTS * kinds + 2


class CudaBackend:
    max_tiles = 32768

    def __init__(self, X: DeviceMatrix, positive: Mask, ranking: Ranking) -> None:
        self.X, self.ranking, self.device = X, ranking, X.values.device
        n_rows, n_columns = X.shape
        self.ranked_bytes = n_columns * (8 if X.kind == "float64" else 4)  # a row
        # Single cells need the most lines; the 3 slots spare cover the ends of both sides.
        widest_row = self.ranked_bytes + 8 * (
            _slot_lines(1) * (n_columns // _PARTS) + 3 * _slot_lines(3)
        )
        self.budget = min(max(X.values.nbytes // 2, _LEAST_SCRATCH), _MOST_SCRATCH)
        scratch_bytes = min(max(self.budget, widest_row), n_rows * widest_row)
        rank = ranking.ranks()
        sides = [0, ranking.n_alpha, ranking.n_alpha + ranking.n_beta, len(rank)]
        with self.device:
            self.scratch = cupy.empty(ceil_div(scratch_bytes, 8), np.float64)
            self.positive = cupy.asarray(positive)
            self.rows_by_label = [
                cupy.asarray(np.flatnonzero(mask).astype(np.int32))
                for mask in (~positive, positive)
            ]
            self.rank, self.weights = cupy.asarray(rank), cupy.asarray(ranking.weights())
            self.side_columns = cupy.asarray(np.array(sides, np.int64))

    def count_tiles(self, tiles: Tiles) -> Counts:
        corners, slots = zip(tiles.slots(0), tiles.slots(1), strict=True)
        offsets = tiles.step * np.arange(_PARTS)
        starts = [(side[:, None] + offsets).ravel() for side in corners]
        return self._count(starts, np.stack(slots), tiles.step)

    def count_cells(self, alphas: Positions, betas: Positions) -> Counts:
        starts, places = [], []
        for axis in (alphas, betas):
            distinct, place = np.unique(axis, return_inverse=True)
            filler = distinct[-1] + 1 + np.arange(-len(distinct) % _PARTS)
            starts.append(np.concatenate([distinct, filler]))
            places.append(place)
        shape = (len(starts[0]) // _PARTS, len(starts[1]) // _PARTS)
        counts = self._count(starts, np.indices(shape).reshape(2, -1), 1)
        by_label = counts.reshape(*shape, 2, _PARTS, _PARTS).transpose(2, 0, 3, 1, 4)
        return by_label.reshape(2, len(starts[0]), -1)[:, places[0][:, None], places[1]]

    def count_predictions(self, cells: list[Cell | None]) -> Counts:
        # The sums are not kept, so reading X again is quicker than testing them for doubt.
        with self.device:
            return np.array([self._predict(self.ranking.pruned(cell)) for cell in cells])

    def _predict(self, coef: NDArray[Any]) -> Counts:
        X, intercept = self.X.values, self.ranking.intercept
        # CuPy would copy the whole of an X that it must convert or that has gaps.
        as_is = X.dtype == coef.dtype and (X.flags.c_contiguous or X.flags.f_contiguous)
        slabs = [slice(None)] if as_is else self._float_slabs()
        blocks = ((self.X.floats(rows), self.positive[rows]) for rows in slabs)
        return count_blocks(blocks, cupy.asarray(coef), intercept, self._raise_not_finite)

    def _count(self, starts: list[Positions], slots: Positions, step: int) -> Counts:
        """Count tiles, given where each side's parts start and each tile's two groups of 8."""
        X, (n_alpha_parts, n_beta_parts) = self.X.values, map(len, starts)
        n_parts, n_tiles, n_columns = n_alpha_parts + n_beta_parts, slots.shape[1], X.shape[1]
        kinds = 1 if step == 1 else 3
        n_lines = n_parts // _PARTS * _slot_lines(kinds)
        slab = self._slab_rows(self.ranked_bytes + 8 * n_lines)
        rank_columns, prefix_sums, count_tiles = (
            kernel("search.cu", name, VALUE=self.X.kind, KINDS=kinds)
            for name in ("rank_columns", "prefix_sums", "count_tiles")
        )
        strides = [stride // X.itemsize for stride in X.strides]
        with self.device:
            side_parts = cupy.asarray(np.array([0, n_alpha_parts, n_parts, n_parts], np.int64))
            part_starts = cupy.asarray(np.concatenate(starts, dtype=np.int64))
            beta_after_alpha = slots + np.array([[0], [n_alpha_parts // _PARTS]])
            tile_slots = cupy.asarray(np.ascontiguousarray(beta_after_alpha, np.int32))
            table, ranked = self.scratch[: n_lines * slab], self.scratch[n_lines * slab :]
            counts = cupy.zeros((n_tiles, 2, kinds, _PARTS, _PARTS), np.int32)
            not_finite = cupy.zeros(1, np.int32)
            for label, labelled in enumerate(self.rows_by_label):
                for first in range(0, len(labelled), slab):
                    rows = labelled[first : first + slab]
                    n_rows = len(rows)
                    launch(
                        rank_columns,
                        (ceil_div(n_rows, WARP) * ceil_div(n_columns, WARP),),
                        *(X, *strides, rows, n_rows, self.rank, n_columns, ranked),
                    )
                    launch(
                        prefix_sums,
                        (ceil_div(n_rows, BLOCK), 3),
                        *(ranked, self.weights, float(self.ranking.intercept), n_rows),
                        *(self.side_columns, side_parts, part_starts, step, table, not_finite),
                    )
                    span = min(
                        WARP * ceil_div(n_rows * n_tiles, WARP * _ENOUGH_WARPS), _LONGEST_SPAN
                    )
                    launch(
                        count_tiles,
                        (ceil_div(n_tiles * ceil_div(n_rows, span), BLOCK // WARP),),
                        *(table, n_rows, span, tile_slots, n_tiles, label, counts),
                    )
            if not_finite.get()[0]:
                self._raise_not_finite()
            return counts.get()

    def _slab_rows(self, row_bytes: int) -> int:
        """Return how many rows the scratch holds: whole warps, to keep its lines aligned."""
        rows = max(self.budget // row_bytes, 1)
        return min(rows - rows % WARP or rows, self.X.shape[0])

    def _float_slabs(self) -> list[slice]:
        # Decoding bfloat16 and widening it makes up to 16 bytes of temporaries a value.
        slab = self._slab_rows(16 * self.X.shape[1])
        return [slice(first, first + slab) for first in range(0, self.X.shape[0], slab)]

    def _raise_not_finite(self) -> NoReturn:
        for block in map(self.X.floats, self._float_slabs()):
            if not np.isfinite(block).all():
                raise_not_finite(block.get())
        raise ValueError(SCORE_OVERFLOW)
