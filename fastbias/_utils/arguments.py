"""Check scalar arguments, with errors that name them."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")


def check_number(
    name: str, value: Any, low: float, high: float = math.inf, *, strict: bool = False
) -> None:
    """Require a finite number from `low` to `high`, or with `strict` between them."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
        interval = f"({low}, {high})" if strict else f"[{low}, {high}]"
        raise ValueError(f"{name} must be a finite number in {interval}, got {value!r}.")
