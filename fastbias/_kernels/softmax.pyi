from typing import Any

import numpy as np
from numpy.typing import NDArray

def add_sums(
    scores: NDArray[Any],
    slope: float,
    intercepts: NDArray[np.float64],
    sharpness: float,
    width: float,
    weights: NDArray[np.float64] | None,
    codes: NDArray[np.intp] | None,
    confidence: NDArray[np.float64] | None,
    out: NDArray[np.float64],
    isa: int,
) -> None: ...
def leaders(
    scores: NDArray[Any],
    offsets: NDArray[np.float64],
    width: float,
    best: NDArray[np.intp],
    places: NDArray[np.intp],
    isa: int,
) -> int: ...
