from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def accumulate(
    positions: _Array,
    sums: _Array,
    indptr: _Array,
    n_alpha: int,
    n_beta: int,
    intercept: float,
    bounds: _Array,
    sizes: _Array,
) -> None: ...
def sums_at(
    positions: _Array,
    sums: _Array,
    bounds: _Array,
    intercept: float,
    side: int,
    wanted: _Array,
    out: _Array,
) -> None: ...
def count(
    positions: _Array,
    sums: _Array,
    bounds: _Array,
    intercept: float,
    positive: _Array,
    step: int,
    starts: _Array,
    slots: _Array,
    slot_at: _Array,
    offsets: _Array,
    members: _Array,
    counts: _Array,
    isa: int,
) -> None: ...
