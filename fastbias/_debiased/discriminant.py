"""Let each class's score draw on the others', by linear discriminant analysis of held-out scores.

Against the rest, a class that lies between two others, like a middle grade, has no linear score.
The outer classes' scores still tell where it lies.
"""

import numpy as np

from .._utils.aliases import Floats
from .averaging import Average, combine, weigh
from .training import Training

_ROWS_PER_CLASS = 5


def with_discriminant(average: Average, training: Training) -> Average:
    """Return the average of a fit and of its discriminant, which is judged split by split."""
    k, tests, scores = training.n_classes, training.splits.tests, average.scores
    if k == 2 or len(tests) == 1 or scores.shape[1] < _ROWS_PER_CLASS * k:
        return average
    codes, weights = training.codes[training.held_out], training.weights[training.held_out]
    ends = np.cumsum([len(test) for test in tests])
    parts = [slice(end - len(test), end) for end, test in zip(ends, tests, strict=True)]

    def add_up(rows: slice) -> Floats:
        """Return the classes' sums of scores, the scores' products, and the classes' weights."""
        members = (codes[rows] == np.arange(k)[:, np.newaxis]) * weights[rows]
        products = np.vstack([members, scores[:, rows] * weights[rows]]) @ scores[:, rows].T
        return np.vstack([products, members.sum(axis=1)])

    def solve(sums: Floats) -> tuple[Floats, Floats]:
        sizes = sums[-1][:, np.newaxis]
        centre = sums[:k].sum(axis=0) / sizes.sum()
        means = (sums[:k] + 1e-9 * centre) / (sizes + 1e-9)
        within = (sums[k:-1] - sums[:k].T @ means) / sizes.sum()
        # Shrink toward a sphere, by as much as one row a class would.
        within += np.eye(k) * (np.abs(within.trace()) / sizes.sum() + 1e-9)
        mixing = np.linalg.solve(within, (means - centre).T).T
        return mixing, -(mixing * (means + centre)).sum(axis=1) / 2

    by_part = [add_up(rows) for rows in parts]
    total, mixed = np.sum(by_part, axis=0), np.empty(scores.shape)
    for rows, sums in zip(parts, by_part, strict=True):
        mixing, shift = solve(total - sums)
        mixed[:, rows] = mixing @ scores[:, rows] + shift[:, np.newaxis]
    log_weight, slope = weigh(mixed, training)
    mixing, shift = (slope * part for part in solve(total))
    model = mixing @ average.coef, mixing @ average.intercept + shift
    return combine([average, Average(log_weight, slope * mixed, *model)])
