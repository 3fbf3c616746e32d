"""The type aliases that more than one module uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# A float32 or float64 array, or a CSR matrix of them with sorted, distinct indices in range.
Matrix: TypeAlias = Any
