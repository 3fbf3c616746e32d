"""The Dask back end: a local back end for each chunk of rows, where the chunk is."""

from collections.abc import Callable
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._extras import needs_extra
from .._memory import fits_in_memory
from .backend import Backend, Cell, Counts, Positions, Tiles
from .ranking import Ranking

with needs_extra("dask"):
    import dask
    from dask.distributed import Client

_FAN_IN = 8


class DaskBackend:
    """The chunks' back ends keep their recipes, so Dask rebuilds those that a dead worker held."""

    max_tiles = 4096

    def __init__(
        self,
        X: Any,
        positive: NDArray[np.bool_],
        ranking: Ranking,
        open_chunk: Callable[[Any, NDArray[np.bool_], Ranking], Backend],
    ) -> None:
        # Unoptimised, the graph keeps the names of chunks that are already on the workers.
        chunks = X.rechunk({1: -1}).to_delayed(optimize_graph=False).ravel()
        labels = np.split(positive, np.cumsum(X.chunks[0])[:-1])
        shared = dask.delayed(ranking, traverse=False)
        self.blocks = [
            dask.delayed(open_chunk)(chunk, part, shared)
            for chunk, part in zip(chunks, labels, strict=True)
            if len(part)
        ]
        # A cluster spills to disk. Without one, a large X is read again for each round.
        if _on_cluster() or fits_in_memory(2 * X.nbytes):
            self.blocks = dask.persist(*self.blocks)

    def count_tiles(self, tiles: Tiles) -> Counts:
        return self._total("count_tiles", tiles)

    def count_cells(self, alphas: Positions, betas: Positions) -> Counts:
        return self._total("count_cells", alphas, betas)

    def count_predictions(self, cells: list[Cell | None]) -> Counts:
        return self._total("count_predictions", cells)

    def _total(self, method: str, *arguments: Any) -> Counts:
        request = dask.delayed(methodcaller(method, *arguments), name=method, pure=False)
        counts = [request(block) for block in self.blocks]
        while len(counts) > 1:
            groups = range(0, len(counts), _FAN_IN)
            counts = [dask.delayed(sum)(counts[first : first + _FAN_IN]) for first in groups]
        return counts[0].compute()


def _on_cluster() -> bool:
    try:
        Client.current()
    except ValueError:
        return False
    return True
