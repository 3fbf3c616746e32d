"""The permutation test of Ojala and Garriga (2010)."""

import copy
from collections.abc import Iterator
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state

from .._input.frames import as_array, is_indexed
from .._input.indexing import code_order, rows_of_parts, take_rows
from .._input.labels import check_aligned
from .._input.matrix import on_host
from .._input.target import Target
from .._runtime.aliases import Integers
from ._candidates import UnsupportedError, candidates_of, ours_or_theirs, weights_for
from ._fitted import Labels, Task
from ._scoring import Scoring
from ._study import Study
from ._validation import replayable

_MOST_PATTERNS = 128  # of stratified folds that are remembered, for all the orders of five classes


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, NDArray[Any], float]:
    """Test whether a cross-validated score beats chance, by a permutation test of the labels.

    It replaces `sklearn.model_selection.permutation_test_score`.

    Parameters
    ----------
    estimator, X, y, groups, cv, n_permutations, random_state, scoring, params
        As in scikit-learn.
    n_jobs, verbose
        As in `cross_validate`.

    Returns
    -------
    score : float
        The mean score with the true labels.
    permutation_scores : ndarray of shape (n_permutations,)
        The mean score with each permutation of the labels.
    pvalue : float
        The fraction of all those scores, `score` included, that are at least `score`.

    References
    ----------
    Ojala and Garriga, "Permutation Tests for Studying Classifier Performance", JMLR 11, 2010.
    """
    cv = replayable(cv)

    def ours() -> tuple[float, NDArray[Any], float]:
        weights = weights_for(estimator, params, groups)
        is_single = scoring is None or isinstance(scoring, str) or callable(scoring)
        if not (is_single and isinstance(n_permutations, Integral) and n_permutations > 0):
            raise UnsupportedError
        (candidate,) = candidates_of(estimator, [{}])
        scorer = Scoring(check_scoring(estimator, scoring=scoring))
        study = Study(X, [candidate], keeps=scorer.needs_models, n_jobs=n_jobs, verbose=verbose)
        labels, members = study.labels(y, weights), on_host(groups)
        check_aligned(y=labels.target.codes, groups=None if groups is None else as_array(members))
        splitter = model_selection.check_cv(cv, labels.y, classifier=is_classifier(estimator))
        n_splits = splitter.get_n_splits(study.table, labels.y, members)
        splits_of, seed = _Splits(study, splitter, members), candidate.head.random_state

        def tasks_of(own: Labels) -> list[Task]:
            # One clone is fitted to each fold in turn.
            random = copy.deepcopy(seed) if isinstance(seed, np.random.RandomState) else None
            return [Task(candidate, own, *split, random) for split in splits_of(own)]

        permuted = _permuted(labels, members, n_permutations, check_random_state(random_state))
        means = []
        with study.running((n_permutations + 1) * n_splits, len(labels.target.classes)):
            for batch in study.batches(map(tasks_of, chain([labels], permuted)), n_splits):
                tasks = list(chain.from_iterable(batch))
                scores = iter(study.run(tasks, lambda fitted: scorer(fitted, fitted.task.test)))
                means += [np.array([next(scores) for _ in own]).mean() for own in batch]
        score, others = means[0], np.array(means[1:])
        return score, others, (np.sum(others >= score) + 1.0) / (n_permutations + 1)

    def theirs() -> tuple[float, NDArray[Any], float]:
        # Our estimators would refuse a permuted index.
        is_aligned = is_indexed(X) and is_indexed(y) and X.index.equals(y.index)
        parts = [estimator, *getattr(estimator, "get_params", dict)().values()]
        is_ours = any(type(part).__module__.startswith("fastbias.") for part in parts)
        return model_selection.permutation_test_score(
            estimator,
            X,
            y.to_numpy() if is_aligned and is_ours else y,
            groups=groups,
            cv=cv,
            n_permutations=n_permutations,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            scoring=scoring,
            params=params,
        )

    return ours_or_theirs(X, y, ours, theirs)


def _permuted(
    labels: Labels, groups: Any, n_permutations: int, random: np.random.RandomState
) -> Iterator[Labels]:
    """Shuffle the labels within each group, by scikit-learn's draws. Rows keep their weights."""
    target, n_rows = labels.target, len(labels.target)
    parts = [np.arange(n_rows)]
    if groups is not None:
        parts = rows_of_parts(np.unique(as_array(groups), return_inverse=True)[1])
    for _ in range(n_permutations):
        order = np.empty(n_rows, np.intp)
        for rows in parts:
            order[rows] = random.permutation(rows)
        y = take_rows(labels.y, order)
        y = y.set_axis(labels.y.index) if is_indexed(y) else y
        yield Labels(y, Target(target.classes, target.codes[order], target.weights))


class _Splits:
    """A splitter's splits for each permutation. Asking it would take longer than the fits.

    StratifiedKFold deals each class's rows in turn, by a pattern that depends only on its seed and
    on the order in which the classes first appear.
    """

    def __init__(self, study: Study, splitter: Any, groups: Any) -> None:
        self._study = study
        self._splitter = splitter
        self._groups = groups
        self._has_patterns = type(splitter) is model_selection.StratifiedKFold and (
            not splitter.shuffle or isinstance(splitter.random_state, Integral)
        )
        self._patterns: dict[bytes, Integers] = {}

    def __call__(self, labels: Labels) -> list[tuple[Integers, Integers]]:
        if not self._has_patterns:
            return list(self._study.splits(self._splitter, labels.y, self._groups))
        by_class, sizes = code_order(labels.target.codes), labels.target.sizes
        key = by_class[sizes.cumsum() - sizes].argsort().tobytes()
        folds = np.empty(len(by_class), np.min_scalar_type(self._splitter.n_splits))
        if key in self._patterns:
            folds[by_class] = self._patterns[key]
            are_tested = folds == np.arange(self._splitter.n_splits)[:, None]
            return [((~mask).nonzero()[0], mask.nonzero()[0]) for mask in are_tested]
        splits = list(self._study.splits(self._splitter, labels.y, self._groups))
        if len(self._patterns) < _MOST_PATTERNS:
            for fold, (_, test) in enumerate(splits):
                folds[test] = fold
            self._patterns[key] = folds[by_class]
        return splits
