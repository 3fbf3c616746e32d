"""Keep few features, by recursive elimination: fit, drop the weakest, and fit again.

Each split eliminates on its own training rows, so its held-out scores are honest, and the splits'
choices show how stable the signature is. The model is that of one more split, with every row.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.aliases import Floats, Mask
from .averaging import Average, average_path, combine
from .discriminant import with_discriminant
from .logistic import Logistic, class_correlations, signed_weights
from .training import Training

_TOLERANCE = 0.02  # of the least held-out log loss, which pruning may add
_LEAST_TOLERANCE = 1.5  # nats, summed over the rows


class _EverySplit(Logistic):
    def model(self, parameters: list[NDArray[Any]]) -> tuple[Any, Floats]:
        return self.models(parameters)


def select_features(training: Training, most: int | None, prune: bool) -> tuple[Average, Floats]:
    """Return a model on at most `most` features, and the share of the splits that chose each."""
    varying = max(training.design.n_varying, 1)
    most = min(most or varying, varying)
    sizes = [most]
    while sizes[0] < varying:
        sizes.insert(0, min(3 * sizes[0], varying))
    while prune and sizes[-1] > 1:
        sizes.append(sizes[-1] // 2)
    least = np.inf
    for size, (average, kept) in zip(sizes, _eliminate(training, sizes), strict=True):
        if size > most:
            continue
        least = min(least, average.loss)
        if average.loss <= least + max(_TOLERANCE * least, _LEAST_TOLERANCE):
            coef, intercept = average.coef[:, -1].astype(float), average.intercept[:, -1]
            chosen = average._replace(coef=coef, intercept=intercept)
            frequency = kept[:-1].mean(axis=0)
    return with_discriminant(chosen, training), frequency


def _eliminate(training: Training, sizes: list[int]) -> Iterator[tuple[Average, Mask]]:
    """Yield each size's fits, by class and split, and the features that each split keeps."""
    design = training.design
    trains = np.vstack([training.splits.trains, np.ones(design.shape[0], dtype=bool)])
    signs = signed_weights(training, trains)
    correlations = np.abs(class_correlations(design, signs)).reshape(
        -1, len(trains), design.shape[1]
    )
    broad = training.variances.astype(np.float32)
    if training.lengths:
        broad[-1] = 0  # 1 / length draws on every feature
    # A feature that matters only beside others has no correlation, and must not be ruled out.
    mild = broad * (correlations + correlations.mean(axis=2, keepdims=True) / 10)
    priors = mild, mild * correlations**3
    strengths = np.broadcast_to(broad, mild.shape[1:])
    for size in sizes:
        kept = np.zeros(strengths.shape, dtype=bool)
        np.put_along_axis(kept, np.argpartition(-strengths, size - 1)[:, :size], True, axis=1)
        kept &= strengths > 0
        fits: list[Average] = []
        for variances in priors:
            path = _EverySplit(training, signs, (variances * kept).reshape(len(signs), -1))
            fits.append(average_path(path, training, fits[0].loss if fits else np.inf))
        average = combine(fits)
        yield average, kept
        # Every class has an equal say.
        weights = np.abs(average.coef)
        strengths = (weights / (weights.sum(axis=2, keepdims=True) + 1e-30)).sum(axis=0)
