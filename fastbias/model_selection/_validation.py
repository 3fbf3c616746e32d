"""Cross-validation."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from .._input.matrix import on_host
from ._candidates import UnsupportedError, candidates_of, ours_or_theirs, weights_for
from ._fitted import Fitted, Task
from ._scoring import Scoring, score_split
from ._study import Study

_METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba")


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: Any = np.nan,
) -> dict[str, Any]:
    """Fit and score a model in each split, as `sklearn.model_selection.cross_validate` does.

    The fits of an `SGDClassifier` are trained together. Other estimators go to scikit-learn.

    Parameters
    ----------
    estimator, X, y, groups, scoring, cv, params, pre_dispatch, error_score
        As in scikit-learn.
    return_train_score, return_estimator, return_indices
        As in scikit-learn.
    n_jobs : int, optional
        The most threads to use. None allows the CPU quota, but fits a Pipeline's earlier steps one
        fold at a time.
    verbose : int, default=0
        Above 0, show the progress bar at once, and not after three seconds.

    Returns
    -------
    dict of arrays
        As scikit-learn's. `fit_time` is each fit's share of the time that they took together.

    See Also
    --------
    fit_many : Fit many models, and keep them.

    Examples
    --------
    >>> import fastbias as fb
    >>> X, y = fb.datasets.make_asymmetric(100, 500, 3, random_state=0)
    >>> found = fb.model_selection.cross_validate(fb.SGDClassifier(random_state=0), X, y, cv=4)
    >>> found["test_score"].shape
    (4,)
    """
    cv = replayable(cv)

    def ours() -> dict[str, Any]:
        weights = weights_for(estimator, params, groups)
        check_flags(error_score, return_train_score, return_estimator, return_indices)
        (candidate,) = candidates_of(estimator, [{}])
        scorer = Scoring(check_scoring(estimator, scoring=scoring))
        keeps = return_estimator or scorer.needs_models
        study = Study(X, [candidate], keeps=keeps, n_jobs=n_jobs, verbose=verbose)
        labels = study.labels(y, weights)
        splitter = model_selection.check_cv(cv, labels.y, classifier=is_classifier(estimator))

        def visit(fitted: Fitted) -> dict[str, Any]:
            found = score_split(scorer, return_train_score, fitted)
            if return_estimator:
                found["estimator"] = fitted.model
            if return_indices:
                found["indices"] = fitted.task.train.copy(), fitted.task.test.copy()
            return found

        results = []
        n_splits = splitter.get_n_splits(study.table, labels.y, on_host(groups))
        with study.running(n_splits, len(labels.target.classes)):
            for splits in study.batches(study.splits(splitter, labels.y, groups)):
                results += study.run([Task(candidate, labels, *split) for split in splits], visit)
        return _by_name(results)

    theirs = partial(
        model_selection.cross_validate,
        estimator,
        X,
        y,
        groups=groups,
        scoring=scoring,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        return_train_score=return_train_score,
        return_estimator=return_estimator,
        return_indices=return_indices,
        error_score=error_score,
    )
    return ours_or_theirs(X, y, ours, theirs)


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: Any = np.nan,
) -> NDArray[Any]:
    """Return the score in each split, as `sklearn.model_selection.cross_val_score` does.

    Parameters
    ----------
    estimator, X, y, groups, scoring, cv, params, pre_dispatch, error_score
        As in scikit-learn.
    n_jobs, verbose
        As in `cross_validate`.

    Returns
    -------
    ndarray of shape (n_splits,)
    """
    if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
        # It words the error.
        return model_selection.cross_val_score(estimator, X, y, scoring=scoring)
    return cross_validate(
        estimator,
        X,
        y,
        groups=groups,
        scoring={"score": check_scoring(estimator, scoring=scoring)},
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        error_score=error_score,
    )["test_score"]


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> NDArray[Any]:
    """Predict each row out of fold, as `sklearn.model_selection.cross_val_predict` does.

    Parameters
    ----------
    estimator, X, y, groups, cv, params, pre_dispatch, method
        As in scikit-learn.
    n_jobs, verbose
        As in `cross_validate`.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_classes)
        The result of `method`.
    """
    cv = replayable(cv)

    def ours() -> NDArray[Any]:
        weights = weights_for(estimator, params, groups)
        if method not in _METHODS or not hasattr(estimator, method):
            raise UnsupportedError
        (candidate,) = candidates_of(estimator, [{}])
        study = Study(X, [candidate], keeps=False, n_jobs=n_jobs, verbose=verbose)
        labels = study.labels(y, weights)
        splitter = model_selection.check_cv(cv, labels.y, classifier=is_classifier(estimator))
        splits = list(study.splits(splitter, labels.y, groups))
        tested = np.concatenate([test for _, test in splits])
        if not np.array_equal(np.sort(tested), np.arange(study.n_rows)):
            raise ValueError("cross_val_predict only works for partitions")
        target = labels.target
        if method != "predict" and not all(target.take(train).sizes.all() for train, _ in splits):
            raise UnsupportedError  # scikit-learn fills in the missing columns, and warns

        def visit(fitted: Fitted) -> Any:
            return getattr(fitted.model, method)(fitted.rows_of(fitted.task.test))

        with study.running(len(splits), len(target.classes)):
            parts = study.run([Task(candidate, labels, *split) for split in splits], visit)
        return np.concatenate(parts)[np.argsort(tested)]

    # A failure stands. scikit-learn may renumber y, which would hide a gap or another index.
    with suppress(UnsupportedError):
        return ours()
    return model_selection.cross_val_predict(
        estimator,
        X,
        y,
        groups=groups,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        pre_dispatch=pre_dispatch,
        method=method,
    )


def replayable(cv: Any) -> Any:
    """Return a generator's splits as a list, since scikit-learn may need them after us."""
    return list(cv) if isinstance(cv, Iterator) else cv


def check_flags(error_score: Any, *flags: Any) -> None:
    """Leave invalid arguments to scikit-learn's checks."""
    is_valid = isinstance(error_score, Real) or error_score == "raise"
    if not (is_valid and all(isinstance(flag, bool | np.bool_) for flag in flags)):
        raise UnsupportedError


def _by_name(results: list[dict[str, Any]]) -> dict[str, Any]:
    first = results[0]
    found: dict[str, Any] = {
        name: np.array([each[name] for each in results]) for name in ("fit_time", "score_time")
    }
    if "estimator" in first:
        found["estimator"] = [each["estimator"] for each in results]
    if "indices" in first:
        train, test = zip(*(each["indices"] for each in results), strict=True)
        found["indices"] = {"train": train, "test": test}
    is_single = not isinstance(first["test_scores"], dict)
    for name in ["score"] if is_single else first["test_scores"]:
        for side in ("test", "train") if "train_scores" in first else ("test",):
            scores = [each[f"{side}_scores"] for each in results]
            found[f"{side}_{name}"] = np.array(scores if is_single else [s[name] for s in scores])
    return found
