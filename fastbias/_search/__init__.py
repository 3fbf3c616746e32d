"""The search for experts (Eq. 6 and 7): one driver over dense, sparse, Dask and CUDA back ends."""

from .api import Expert, Grid, score_grid, search_expert

__all__ = ["Expert", "Grid", "score_grid", "search_expert"]
