"""Gaussian classes whose weak features all point to one class (Eq. 4)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.arguments import check_count, check_number
from .._utils.memory import require_memory


def make_asymmetric(
    n_samples: int, n_weak: int, weak_std: float, *, prior: float = 0.5, random_state: Any = None
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return X, of shape (n_samples, 2 + n_weak), and labels y that are 1 with chance `prior`.

    The class means are (0, 1, 0, …, 0) and (1, 0, 1, …, 1). The first two features have standard
    deviation 1, and the rest `weak_std`. `random_state` is a seed, a Generator or a RandomState.
    """
    check_count("n_samples", n_samples, 1)
    check_count("n_weak", n_weak, 0)
    check_number("weak_std", weak_std, 0, strict=True)
    check_number("prior", prior, 0, 1)
    require_memory(8 * int(n_samples) * (int(n_weak) + 4), "The data set")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    rng = np.random.default_rng(random_state)
    y = (rng.random(n_samples) < prior).astype(np.int64)
    X = rng.standard_normal((n_samples, 2 + n_weak))
    X[:, 2:] *= weak_std
    X += y[:, None]
    X[:, 1] += 1 - 2 * y
    return X, y
