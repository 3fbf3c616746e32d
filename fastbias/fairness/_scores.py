"""Get the scores that thresholds apply to, from a fitted model or out of fold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from .._base import get_scores
from .._utils.aliases import Floats
from .._utils.folds import take_rows
from .._utils.text import listed
from ._checks import as_numbers

METHODS = ["predict_proba", "decision_function", "predict"]


def selection_scores(
    estimator: Any, method: str, X: Any, classes: NDArray[Any], positive: Any
) -> Floats:
    """Return scores that rise toward the `positive` class."""
    own = np.asarray(getattr(estimator, "classes_", classes)).tolist()
    if set(own) != set(classes.tolist()):
        raise ValueError(
            f"The estimator's classes are {listed(own)}, but y has {listed(classes.tolist())}."
        )
    if method == "auto":
        method = next((name for name in METHODS if hasattr(estimator, name)), "predict")
    if method == "predict" and hasattr(estimator, "classes_"):
        return (np.asarray(estimator.predict(X)) == positive).astype(np.float64)
    scores = as_numbers(get_scores(estimator, X, [method])[0], f"The estimator's {method}")
    return scores if positive == own[1] else (method == "predict_proba") - scores


def fit_folds(
    estimator: Any, X: Any, y: NDArray[Any], splits: Iterable[Any], fit_params: dict[str, Any]
) -> Iterable[tuple[Any, NDArray[np.intp]]]:
    """Yield a clone fitted to each split's training rows, and the split's test rows."""
    by_row = {
        name: value
        for name, value in fit_params.items()
        if getattr(value, "shape", ())[:1] == y.shape
        or (isinstance(value, list) and len(value) == len(y))
    }
    for train, test in splits:
        model = clone(estimator)
        model.fit(take_rows(X, train), y[train], **fit_params | take_rows(by_row, train))
        yield model, test
