"""Score a linear model, and its repair, on rows that neither was fitted on."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base import split_model
from .._sgd import SGDClassifier
from .._shares.confusion import Confusion
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.folds import make_splits
from .._utils.matrix import stored_values
from .._utils.memory import fits_in_memory
from .._utils.target import Target
from .._utils.threads import map_fits
from .linear_fit import LinearFit, Rows, fit_linear

Repair = Callable[[LinearFit, Matrix, Target], LinearFit]

FOLDS = 5
_CHEAP_TO_COPY = 1 << 24  # values
_ENOUGH_ROWS = 2000  # to try a repair on
_TALL = 20  # rows a feature, at which a linear model does as well on new rows as on its own


class Fold(NamedTuple):
    """A model's `scores` on the `test` rows, and the same in units of its training scores."""

    fit: LinearFit
    train: Integers
    test: Integers
    target: Target
    scores: Floats
    standard_scores: Floats


def worth_refitting(features: Matrix) -> bool:
    (n, d), n_values = features.shape, stored_values(features)
    return n_values <= _CHEAP_TO_COPY or (n < _TALL * d and fits_in_memory(32 * n_values))


def mean_and_spread(scores: Floats) -> tuple[float, float]:
    unit = float(np.abs(scores).max()) or 1.0  # or their squares could overflow
    return unit * float((scores / unit).mean()), unit * float((scores / unit).std()) or 1.0


class CrossValidation:
    """Each fold has a new copy of `learner`, or if that is None, shares the `original`."""

    def __init__(
        self,
        original: LinearFit,
        rows: Rows,
        features: Matrix,
        learner: Any,
        random_state: Any,
        n_jobs: int | None,
    ) -> None:
        self.original, self.rows, self.features, self.n_jobs = original, rows, features, n_jobs
        # Other solvers may not be thread-safe: liblinear has one global random generator.
        ours = isinstance(split_model(original.model)[1], SGDClassifier)
        self.work = 10 * FOLDS * stored_values(features) if ours else 0
        own = original.scores(features)

        def score(task: tuple[Any, Integers, Integers]) -> Fold:
            model, train, test = task
            fit, seen, scores = original, own, own[test]
            if model is not None:
                fit, trained_on = fit_linear(model, rows.take(train))
                seen, scores = fit.scores(trained_on), fit.scores(fit.features(rows.take(test)))
            # Each refit has an offset and a scale of its own, which no one threshold would suit.
            mean, spread = mean_and_spread(seen)
            return Fold(fit, train, test, rows.target.take(test), scores, (scores - mean) / spread)

        # A seeded model gives one result, whether or not the wrapper has a seed too.
        seed = 0 if random_state is None else random_state
        splits = make_splits(FOLDS, rows.X, rows.target.codes, None, seed)
        tasks = [(copy.deepcopy(learner), *split) for split in splits]
        self.folds = map_fits(score, tasks, n_jobs, self.work)
        self.target = rows.target.take(np.concatenate([fold.test for fold in self.folds]))

    def confusion(self, scores: list[Floats]) -> Confusion:
        """Count each fold's predictions."""
        by_fold = np.repeat(np.arange(len(scores)), list(map(len, scores)))
        return Confusion.of(self.target, np.concatenate(scores) > 0, by_fold)

    def repaired_scores(self, repair: Repair) -> list[Floats]:
        """Repair each fold's model on its training rows, and score its test rows."""

        def score(fold: Fold) -> Floats:
            if fold.fit is self.original:
                train = self._sample(fold.train)
                repaired = repair(fold.fit, self.features[train], self.rows.target.take(train))
                return repaired.scores(self.features)[fold.test]
            seen, new = self.rows.take(fold.train), self.rows.take(fold.test)
            repaired = repair(fold.fit, fold.fit.features(seen), seen.target)
            return repaired.scores(fold.fit.features(new))

        return map_fits(score, self.folds, self.n_jobs, self.work)

    def _sample(self, train: Integers) -> Integers:
        """Thin the rows of a large X evenly within each class, so that it is not copied whole."""
        n_values = stored_values(self.features)
        step = -(-n_values // _CHEAP_TO_COPY) or 1
        if fits_in_memory(32 * n_values):
            step = min(step, len(train) // _ENOUGH_ROWS + 1)
        positive = self.rows.target.positive[train]
        return np.sort(np.concatenate([train[positive][::step], train[~positive][::step]]))
