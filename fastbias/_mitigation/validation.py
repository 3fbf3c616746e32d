"""Score a linear model, and its repair, on rows that neither was fitted on."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import split_model
from .._sgd import SGDClassifier
from .._utils.aliases import Floats, Integers, Mask, Matrix
from .._utils.folds import make_splits, take_rows
from .._utils.matrix import stored_values
from .._utils.memory import fits_in_memory
from .._utils.threads import map_fits
from .linear_fit import LinearFit, fit_linear

Repair = Callable[[LinearFit, Matrix, Mask], LinearFit]

FOLDS = 5
_CHEAP_TO_COPY = 1 << 24  # values
_ENOUGH_ROWS = 2000  # to try a repair on
_TALL = 20  # rows a feature, at which a linear model does as well on new rows as on its own


class Rows(NamedTuple):
    """The rows given to `fit`: as the estimator takes them, and as its weights see them."""

    X: Any
    features: Matrix
    classes: NDArray[Any]
    positive: Mask


class Fold(NamedTuple):
    """A model's `scores` on the `test` rows, and the same in units of its training scores."""

    fit: LinearFit
    train: Integers
    test: Integers
    positive: Mask
    scores: Floats
    standard_scores: Floats


def worth_refitting(features: Matrix) -> bool:
    (n, d), n_values = features.shape, stored_values(features)
    return n_values <= _CHEAP_TO_COPY or (n < _TALL * d and fits_in_memory(32 * n_values))


def mean_and_spread(scores: Floats) -> tuple[float, float]:
    return float(scores.mean()), float(scores.std()) or 1.0


class CrossValidation:
    """Each fold has a new copy of `learner`, or if that is None, shares the `original`."""

    def __init__(
        self, original: LinearFit, rows: Rows, learner: Any, random_state: Any, n_jobs: int | None
    ) -> None:
        self.original, self.rows, self.n_jobs = original, rows, n_jobs
        # Other solvers may not be thread-safe: liblinear has one global random generator.
        ours = isinstance(split_model(original.model)[1], SGDClassifier)
        self.work = 10 * FOLDS * stored_values(rows.features) if ours else 0
        own = original.scores(rows.features)

        def score(task: tuple[Any, Integers, Integers]) -> Fold:
            model, train, test = task
            fit, seen, scores = original, own, own[test]
            if model is not None:
                X, X_test = take_rows(rows.X, train), take_rows(rows.X, test)
                fit, features = fit_linear(model, X, rows.classes, rows.positive[train])
                seen, scores = fit.scores(features), fit.scores(fit.features(X_test))
            # Each refit has an offset and a scale of its own, which no one threshold would suit.
            mean, spread = mean_and_spread(seen)
            return Fold(fit, train, test, rows.positive[test], scores, (scores - mean) / spread)

        # A seeded model gives one result, whether or not the wrapper has a seed too.
        seed = 0 if random_state is None else random_state
        splits = make_splits(FOLDS, rows.X, rows.positive, None, seed)
        tasks = [(copy.deepcopy(learner), *split) for split in splits]
        self.folds = map_fits(score, tasks, n_jobs, self.work)

    def errors(self, scores: list[Floats]) -> Integers:
        """Return each fold's false positives and false negatives."""
        pairs = zip(scores, (fold.positive for fold in self.folds), strict=True)
        return np.array([[((s > 0) & ~y).sum(), ((s <= 0) & y).sum()] for s, y in pairs])

    def repaired_scores(self, repair: Repair) -> list[Floats]:
        """Repair each fold's model on its training rows, and score its test rows."""
        X, features, _, positive = self.rows

        def score(fold: Fold) -> Floats:
            if fold.fit is self.original:
                train = self._sample(fold.train)
                return repair(fold.fit, features[train], positive[train]).scores(features)[
                    fold.test
                ]
            seen, new = (fold.fit.features(take_rows(X, rows)) for rows in (fold.train, fold.test))
            return repair(fold.fit, seen, positive[fold.train]).scores(new)

        return map_fits(score, self.folds, self.n_jobs, self.work)

    def _sample(self, train: Integers) -> Integers:
        """Thin the rows of a large X evenly within each class, so that it is not copied whole."""
        n_values = stored_values(self.rows.features)
        step = -(-n_values // _CHEAP_TO_COPY) or 1
        if fits_in_memory(32 * n_values):
            step = min(step, len(train) // _ENOUGH_ROWS + 1)
        positive = self.rows.positive[train]
        return np.sort(np.concatenate([train[positive][::step], train[~positive][::step]]))
