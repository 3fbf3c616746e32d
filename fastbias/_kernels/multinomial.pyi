import numpy as np
from numpy.typing import NDArray

ROW_MULTIPLE: int
PARTIAL_SUMS: int

def residuals(
    logits: NDArray[np.float32],
    intercepts: NDArray[np.float32],
    codes: NDArray[np.int32],
    weights: NDArray[np.float32],
    sums: NDArray[np.float32],
    isa: int,
) -> float: ...
