"""Validate the numeric columns and seeds that the fairness functions take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_numbers(values: Any, name: str) -> NDArray[np.float64]:
    """Return one finite number a row."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if numbers.ndim == 2 and numbers.shape[1] == 1:
        numbers = numbers[:, 0]
    if numbers.ndim != 1:
        raise ValueError(f"{name} must hold one number a row, but has shape {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return numbers


def as_generator(random_state: Any) -> np.random.Generator:
    """Accept None, an integer, a `Generator` or scikit-learn's usual `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4, dtype=np.int64)
    return np.random.default_rng(random_state)
