"""The dense back end. It keeps checkpoints of the sums, and reads X again for what lies between."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import dense_sums
from .._utils.aliases import Floats, Mask
from .._utils.memory import UNCACHED_BYTES, aligned_empty, aligned_zeros, fits_in_memory
from .backend import Counts, Positions, Tiles
from .local import LocalBackend, Spans
from .ranking import Ranking

_GROUP = 8


class DenseBackend(LocalBackend):
    def __init__(
        self, X: NDArray[Any], positive: Mask, ranking: Ranking, n_jobs: int | None
    ) -> None:
        super().__init__(X, positive, ranking, n_jobs)
        self.walker = self._make_walker()
        self.tables: Floats | None = None
        shape = (-(-len(X) // _GROUP), self.walker.table_lines, _GROUP)
        n_bytes = 8 * math.prod(shape)
        # Where checkpoints would rival X in size, or not fit, each round makes its own.
        if n_bytes <= max(X.nbytes // 4, 32 << 20) and fits_in_memory(2 * n_bytes):
            tables = aligned_empty(shape)

            def summarise(tasks: Spans) -> None:
                buffer = self._buffer(X.shape[1])
                for rows in tasks:
                    self._summarise(rows, buffer, tables[_groups(rows)])

            self._map(summarise, 2 * X.shape[1], self._buffer_bytes(X.shape[1]))
            self.tables = tables

    def count_tiles(self, tiles: Tiles) -> Counts:
        walked, parts, firsts = _in_blocks(tiles) if tiles.step == 1 else (tiles, None, None)
        slots = (*walked.slots(0), *walked.slots(1))
        this_round = dense_sums.Round(walked.step, *slots, parts, firsts)
        n_starts, n_counts = len(slots[0]) + len(slots[2]), math.prod(tiles.shape)

        def count(tasks: Spans) -> Counts:
            counts, recent = np.zeros(n_counts, np.int32), aligned_zeros((n_counts,), np.uint8)
            tally = counts, recent, np.zeros(2 * len(tiles.alphas), np.uint8)
            scratch = aligned_empty((this_round.scratch_bytes,), np.uint8)
            for rows in tasks:
                labels = self.positive[rows].view(np.uint8)
                self.walker.count(
                    self.X[rows], self._tables(rows), labels, this_round, scratch, *tally
                )
            counts += recent
            return counts.reshape(tiles.shape).swapaxes(3, 4)

        # The checkpoints spare most rows the walk.
        n_terms = n_starts * dense_sums.BLOCK_SIZE // 4 if walked.step == 8 else 0
        work = self._walk_work(n_terms) + n_starts * (8 + tiles.step / 8) + 4 * len(tiles.alphas)
        return self._total(count, work, 5 * n_counts + this_round.scratch_bytes)

    def _sums_at(self, rows: slice, alphas: Positions, betas: Positions) -> list[Floats]:
        X, tables = self.X[rows], self._tables(rows)
        sums = [np.empty((len(X), len(alphas))), np.empty((len(X), len(betas)))]
        for side, positions in enumerate((alphas, betas)):
            buffer = self._buffer(len(positions) * dense_sums.BLOCK_SIZE // 2)
            self.walker.sums_at(X, buffer, tables, side, positions, sums[side])
        return [*sums, tables[:, -1].reshape(-1)[: len(X)]]

    def _sums_work(self, n_positions: int) -> float:
        return self._walk_work(n_positions * dense_sums.BLOCK_SIZE // 2) + 16 * n_positions

    def _walk_work(self, n_terms: int) -> float:
        whole_row = 2 * self.X.shape[1]
        rebuild = whole_row + 8 * self.walker.table_lines if self.tables is None else 0
        return min(dense_sums.RANDOM_READ_COST * n_terms, whole_row) + rebuild

    def _tables(self, rows: slice) -> Floats:
        groups = _groups(rows)
        if self.tables is not None:
            return self.tables[groups]
        tables = np.empty((groups.stop - groups.start, self.walker.table_lines, _GROUP))
        self._summarise(rows, self._buffer(self.X.shape[1]), tables)
        return tables

    def _summarise(self, rows: slice, buffer: NDArray[Any] | None, tables: Floats) -> None:
        self.walker.summarise(self.X[rows], buffer, tables)
        self._check_sizes(tables[:, -1])

    def _buffer_bytes(self, n_terms: int) -> int:
        """Return the room to transpose eight rows, if that beats fetching `n_terms` of each."""
        X = self.X
        pays = X.strides[1] == X.itemsize and dense_sums.RANDOM_READ_COST * n_terms > X.shape[1]
        # With few rows, the buffer would be most of X over again.
        n_bytes = 8 * _GROUP * X.shape[1]
        return n_bytes if pays and n_bytes <= max(X.nbytes // 2, 4 << 20) else 0

    def _buffer(self, n_terms: int) -> Floats | None:
        size = self._buffer_bytes(n_terms) // 8
        return aligned_empty((size,)) if size else None

    def _make_walker(self) -> dense_sums.Walker:
        ranking = self.ranking
        columns = np.concatenate([ranking.columns, np.zeros(dense_sums.COLUMN_PADDING, np.int32)])
        ranks = ranking.ranks() if 8 * _GROUP * self.X.shape[1] > UNCACHED_BYTES else None
        sides = ranking.n_alpha, ranking.n_beta, ranking.intercept
        return dense_sums.Walker(columns, ranks, ranking.weights(), *sides, self.isa)

    # Dask pickles a back end to move it, or to spill it to disk.
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "walker"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.walker = self._make_walker()


def _in_blocks(tiles: Tiles) -> tuple[Tiles, NDArray[np.uint64], Positions]:
    """Gather neighbouring tiles of cells into tiles of step 8, whose parts they are.

    Also return each one's parts, as bits, and the place among `tiles` of its first.
    """
    alphas, betas = tiles.alphas & -64, tiles.betas & -64
    parts = (tiles.alphas - alphas) + (tiles.betas - betas) // 8
    is_first = np.ones(len(parts), dtype=bool)
    is_first[1:] = (alphas[1:] != alphas[:-1]) | (betas[1:] != betas[:-1])
    is_first[1:] |= parts[1:] <= parts[:-1]
    firsts = is_first.nonzero()[0]
    bits = np.bitwise_or.reduceat(1 << parts, firsts).view(np.uint64)
    return Tiles(8, alphas[firsts], betas[firsts]), bits, firsts


def _groups(rows: slice) -> slice:
    return slice(rows.start // _GROUP, -(-rows.stop // _GROUP))
