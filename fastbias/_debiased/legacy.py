"""Keep the probabilities of models that version 0.1.0 pickled."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit


def clipped_probabilities(
    scores: NDArray[np.floating], threshold: float, n_rows: int
) -> NDArray[np.float64]:
    """Return probabilities on the same side of one half as `scores` are of 0."""
    scores, cap = scores.astype(np.float64), math.log(n_rows + 1)
    above = scores > 0
    logits = np.clip(scores + threshold, np.where(above, 0, -cap), np.where(above, cap, 0))
    logits += 1e-6 * np.arcsinh(scores) + 1e-12 * above
    return np.column_stack([expit(-logits), expit(logits)])
