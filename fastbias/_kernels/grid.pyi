from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def count_cells(
    alpha_sums: _Array, beta_sums: _Array, positive: _Array, counts: _Array, isa: int
) -> None: ...
def any_near_tie(
    alpha_sums: _Array, beta_sums: _Array, alphas: _Array, betas: _Array, slack: _Array
) -> bool: ...
def sift(
    tiles: _Array,
    counts: _Array,
    step: int,
    n_alpha: int,
    n_beta: int,
    n_positive: int,
    max_errors: int,
    best_key: _Array,
    survivors: _Array,
) -> int: ...
def still_open(tiles: _Array, best: _Array, out: _Array) -> None: ...
