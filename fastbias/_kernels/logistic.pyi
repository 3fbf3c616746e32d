from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

N_LANES: int

class Multiplier:
    def __init__(self, X: Any, poll: Callable[[], None], isa: int) -> None: ...
    def to_columns(self, by_row: _Array, by_column: _Array) -> None: ...

class Descent:
    def __init__(
        self,
        X: Multiplier,
        variances: _Array | None,
        by_column: _Array | None,
        signs: _Array,
        n_training: _Array,
        state: Sequence[_Array],
    ) -> None: ...
    def run(self, penalty: float, max_iterations: int, tolerance: float) -> None: ...

def platt(
    scores: _Array, positive: _Array, poll: Callable[[], None]
) -> tuple[float, float, float, float, float, float]: ...
