"""Seed scikit-learn's kind of generator cheaply: making one costs a quarter of a small fit."""

import threading
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

_reused = threading.local()


def borrow_generator(random_state: Any) -> np.random.RandomState:
    """Like `check_random_state`, but the result is good only until this thread's next call."""
    if not isinstance(random_state, Integral):
        return check_random_state(random_state)
    if not hasattr(_reused, "generator"):
        _reused.generator = np.random.RandomState()
    _reused.generator.seed(random_state)
    return _reused.generator
