"""Find Eq. 7's optimum by branch and bound: split tiles 8 × 8, and drop those that cannot win."""

import numpy as np
from numpy.typing import NDArray

from .._kernels import grid
from .backend import Backend, Cell, Tiles
from .ranking import Ranking

# A tile's fields. The first four are its key, a lower bound on (|bias|, errors, α + β, α) over its
# cells; the last two are the false and true positives at its corner.
BIAS, ERRORS, SIZE, ALPHA = range(4)


def best_cell(
    backend: Backend,
    ranking: Ranking,
    class_sizes: tuple[int, int],
    original: tuple[int, int],
    max_errors: int,
) -> Cell | None:
    """Return the best cell within `max_errors`, or None if none beats the original.

    `original` is that model's |bias| and errors, in rows.
    """
    n_alpha, n_beta = ranking.n_alpha, ranking.n_beta
    # The original loses every tie, even with its own cell.
    unbeaten = n_alpha + n_beta + 1
    best = np.array([*original, unbeaten, 0], dtype=np.int64)
    step = 1
    while 8 * step <= max(n_alpha, n_beta):
        step *= 8
    at_origin = class_sizes if ranking.intercept > 0 else (0, 0)
    pending = [(step, np.array([[0, 0, 0, 0, *at_origin]], dtype=np.int64))]
    while pending:
        step, tiles = pending.pop()
        is_open = np.empty(len(tiles), dtype=bool)
        grid.still_open(tiles, best, is_open.view(np.uint8))
        tiles = tiles[is_open]
        if not len(tiles):
            continue
        alphas = tiles[:, ALPHA].copy()
        counts = backend.count_tiles(Tiles(step, alphas, tiles[:, SIZE] - alphas))
        parts = np.empty((0 if step == 1 else 64 * len(tiles), 6), dtype=np.int64)
        n_open = grid.sift(
            tiles, counts, step, n_alpha, n_beta, class_sizes[1], max_errors, best, parts
        )
        # Single cells have a third as many counts.
        round_size = backend.max_tiles * (3 if step == 8 else 1)
        pending += [(step // 8, batch) for batch in _batches(parts[:n_open], round_size)]
    return None if best[SIZE] == unbeaten else (int(best[ALPHA]), int(best[SIZE] - best[ALPHA]))


def _batches(tiles: NDArray[np.int64], size: int) -> list[NDArray[np.int64]]:
    """Split tiles into rounds. The most promising come last, to be taken first."""
    if len(tiles) <= size:
        return [tiles] if len(tiles) else []
    order = np.lexsort((tiles[:, ERRORS], tiles[:, BIAS]))
    # Within a round, neighbours stay together: they share their sums.
    return [tiles[np.sort(order[k : k + size])] for k in reversed(range(0, len(tiles), size))]
