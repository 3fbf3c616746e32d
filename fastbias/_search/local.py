"""What the dense and sparse back ends share: mapping spans of rows over threads, and summing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cpu import instruction_set
from .._kernels import grid
from .._linear import SCORE_OVERFLOW, linear_scores
from .._matrix import Matrix, raise_not_finite, stored_values
from .._memory import aligned_zeros, require_memory
from .._parallel import WORK_PER_TASK, share_out, spans, thread_count
from .backend import Cell, Counts, Positions, Tiles
from .ranking import Ranking

Floats = NDArray[np.float64]
Spans = Iterable[slice]


class LocalBackend(ABC):
    def __init__(
        self, X: Matrix, positive: NDArray[np.bool_], ranking: Ranking, n_jobs: int | None
    ) -> None:
        self.X, self.positive, self.ranking, self.n_jobs = X, positive, ranking, n_jobs
        self.isa = instruction_set()
        # A round may cost a pass over X, so a larger X earns larger rounds.
        self.max_tiles = min(max(stored_values(X) // 512, 1024), 32768)

    @abstractmethod
    def count_tiles(self, tiles: Tiles) -> Counts: ...

    @abstractmethod
    def _sums_at(self, rows: slice, alphas: Positions, betas: Positions) -> list[Floats]:
        """Return the rows' α sums, their β sums, and the total size of their terms."""

    @abstractmethod
    def _sums_work(self, n_positions: int) -> float:
        """Return the work of `_sums_at` for each row."""

    def count_cells(self, alphas: Positions, betas: Positions) -> Counts:
        shape = (2, len(alphas), len(betas))

        def count(tasks: Spans) -> Counts:
            counts = aligned_zeros(shape, np.int32)
            for rows in tasks:
                alpha_sums, beta_sums, _ = self._sums_at(rows, alphas, betas)
                labels = self.positive[rows].view(np.uint8)
                grid.count_cells(alpha_sums, beta_sums, labels, counts, self.isa)
            return counts

        n_cells, n_positions = len(alphas) * len(betas), len(alphas) + len(betas)
        return self._total(count, self._sums_work(n_positions) + n_cells / 2, 8 * n_cells)

    def count_predictions(self, cells: list[Cell | None]) -> Counts:
        counts = np.full((len(cells), 2), -1, dtype=np.int32)
        in_grid = [k for k, cell in enumerate(cells) if cell is not None]
        if in_grid:
            counts[in_grid] = self._count_if_certain(np.array([cells[k] for k in in_grid]))
        for k in np.flatnonzero(counts[:, 0] < 0):
            counts[k] = self._predict(self.ranking.pruned(cells[k]))
        return counts

    def _count_if_certain(self, cells: Positions) -> Counts:
        """Count from the sums, without reading X again. -1 marks a cell where rounding matters."""
        alphas, betas = np.ascontiguousarray(cells.T, dtype=np.int64)
        precision = np.finfo(np.result_type(self.X.dtype, self.ranking.coef.dtype))
        # Any order of summing k terms errs by less than k × eps × their total size.
        slack = 2.0 * (self.X.shape[1] + 2)
        offset = abs(float(self.ranking.intercept))

        def count(tasks: Spans) -> Counts:
            counts = np.zeros((3, len(cells)), dtype=np.int32)
            for rows in tasks:
                alpha_sums, beta_sums, sizes = self._sums_at(rows, alphas, betas)
                scores, sizes = (alpha_sums - beta_sums).T.copy(), sizes + offset
                doubt = slack * (float(precision.eps) * sizes + float(precision.tiny) * (sizes > 0))
                doubt[sizes > float(precision.max) / 2] = np.inf
                predicted, positive = scores > 0, self.positive[rows]
                counts[0] += (predicted & ~positive).sum(axis=1)
                counts[1] += (predicted & positive).sum(axis=1)
                counts[2] += (np.abs(scores) < doubt).sum(axis=1)
            return counts

        counts = self._total(count, self._sums_work(2 * len(cells)) + 100, 0)
        return np.where(counts[2] == 0, counts[:2], -1).T

    def _predict(self, coef: NDArray[Any]) -> Counts:
        X, n = self.X, len(self.positive)
        # NumPy would make a float64 copy of float32 X; and a long product would ignore Ctrl-C.
        copies = isinstance(X, np.ndarray) and not (X.dtype == coef.dtype and X.flags.forc)
        work = stored_values(X) * (4 if copies else 1 / 64)
        counts = np.zeros(2, dtype=np.int32)
        for rows in spans(n, work, 1, multiple=8) if work > WORK_PER_TASK else [slice(None)]:
            part = X if rows == slice(None) else X[rows]
            scores = linear_scores(part, coef[None], self.ranking.intercept)
            self._require_finite(scores)
            counts += np.bincount(self.positive[rows][scores > 0], minlength=2)
        return counts

    def _map(self, worker: Callable[[Spans], Any], row_work: float, thread_bytes: int) -> list[Any]:
        """Hand spans of rows to `worker` on each thread, which needs `thread_bytes` of its own."""
        n = len(self.positive)
        affordable = max(stored_values(self.X) * self.X.dtype.itemsize // 4, 64 << 20)
        n_threads = thread_count(self.n_jobs, n * row_work)
        n_threads = min(n_threads, max(affordable // max(thread_bytes, 1), 1))
        require_memory(n_threads * thread_bytes, "The search")
        return share_out(worker, spans(n, n * row_work, n_threads, multiple=8), n_threads)

    def _total(
        self, count: Callable[[Spans], Counts], row_work: float, thread_bytes: int
    ) -> Counts:
        total, *others = self._map(count, row_work, thread_bytes)
        for counts in others:
            total += counts
        return total

    def __sizeof__(self) -> int:
        # Dask weighs this when it decides whether to move a chunk's back end or its counts.
        return stored_values(self.X) * self.X.dtype.itemsize

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Dask may move a back end to another kind of CPU.
        vars(self).update(state, isa=instruction_set())

    def _require_finite(self, values: NDArray[Any]) -> None:
        if not np.isfinite(values).all():
            raise_not_finite(self.X, SCORE_OVERFLOW)

    def _check_sizes(self, sizes: Floats) -> None:
        """If a row's terms have a finite total size, then X and every sum of them are finite."""
        if not np.isfinite(float(sizes.max()) + abs(float(self.ranking.intercept))):
            raise_not_finite(self.X, SCORE_OVERFLOW)
