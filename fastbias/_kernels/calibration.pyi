import numpy as np
from numpy.typing import NDArray

def start(sums: NDArray[np.float64], flat_slope: float, point: NDArray[np.float64]) -> float: ...
def objective(sums: NDArray[np.float64], point: NDArray[np.float64], spread: float) -> float: ...
def newton_step(
    sums: NDArray[np.float64],
    point: NDArray[np.float64],
    spread: float,
    step: NDArray[np.float64],
) -> float: ...
