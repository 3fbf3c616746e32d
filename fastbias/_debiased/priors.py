"""Prior variances for the standardised weights: many features matter a little, or a few a lot."""

import numpy as np

from .._utils.aliases import Floats
from .._utils.design import Design, Singles
from .._utils.moments import Moments

_LEAST_VARIANCE = 1 / 30  # of the largest
_LEAST_FOCUS = 150  # columns


def noise_floor(moments: Moments) -> float:
    """Return a standard deviation below which a column is likely to be mostly noise."""
    varying = moments.sd[moments.sd > 0]
    return 5 * float(np.partition(varying, len(varying) // 10)[len(varying) // 10])


def broad_variances(design: Design, mostly_zeros: bool) -> Floats:
    """Return variances that sum to 1. Standardising alone would blow up what hardly varies."""
    _, sd, density = design.moments
    if not design.n_varying:
        return np.zeros(len(sd))
    if mostly_zeros or design.n_varying >= design.shape[0]:
        # So many columns come from one instrument or vocabulary, and their sizes mean something.
        variances = np.square(sd / (sd + noise_floor(design.moments)))
        # A column in smaller units than the rest must still be heard.
        variances = np.maximum(variances, _LEAST_VARIANCE * density * (sd > 0))
    else:
        variances = np.sqrt(density) * (sd > 0)
    return np.asarray(variances / variances.sum())


def focused_variances(correlations: Singles, broad: Floats, n: int, mostly_zeros: bool) -> Singles:
    """Return variances that grow with `correlations`, which have a row for each model."""
    d, squares = len(broad), np.square(correlations)
    if mostly_zeros:
        # A row has few columns to go on, so none is dropped.
        squares += squares.mean(axis=1, keepdims=True) / 2
        return squares * broad.astype(np.float32)
    squares *= np.sqrt(broad / broad.max(), dtype=np.float32)
    dropped = max(d - max(n // 2, _LEAST_FOCUS), 0)
    squares *= squares >= np.partition(squares, dropped, axis=1)[:, dropped, np.newaxis]
    return np.square(squares, out=squares)
