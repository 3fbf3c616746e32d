"""Validate the numeric columns and seeds that the fairness functions take."""

from typing import Any

import numpy as np
import pandas as pd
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


def as_counts(values: Any, name: str) -> NDArray[np.float64]:
    """Return one whole, non-negative number a row; booleans count as 0 and 1."""
    counts = as_numbers(values, name)
    if (counts < 0).any() or (counts != np.floor(counts)).any():
        raise ValueError(f"{name} must hold counts: whole numbers, none negative.")
    return counts


def check_at_most(**counts: NDArray[np.float64]) -> None:
    """Refuse a row in which the first of two counts exceeds the second."""
    (part_name, part), (whole_name, whole) = counts.items()
    if (part > whole).any():
        row = int((part > whole).argmax())
        raise ValueError(
            f"{part_name} cannot exceed {whole_name}, but position {row} has "
            f"{part[row]:.0f} and {whole[row]:.0f}."
        )


def check_confidence(confidence: float) -> float:
    """Return the significance level that goes with `confidence`."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, got {confidence!r}.")
    return 1 - confidence


def as_searches(searches: Any, hits: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return both counts. Records of stops leave the hit blank if there was no search."""
    searched = as_counts(searches, "searches")
    found = np.ravel(hits)
    found = as_counts(np.where(pd.isna(found) & (searched == 0), 0, found), "hits")
    check_at_most(hits=found, searches=searched)
    return searched, found
