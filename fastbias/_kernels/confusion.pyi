from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

def add_up(
    truth: _Array, predicted: _Array, parts: _Array | None, weights: _Array | None, sums: _Array
) -> bool: ...
def add_labels(
    truth: _Array,
    predicted: _Array,
    parts: _Array,
    weights: _Array | None,
    recent: _Array,
    n_recent: _Array,
    sums: _Array,
) -> None: ...
