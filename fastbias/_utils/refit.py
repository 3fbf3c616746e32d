"""Refit a user's model on some of the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.exceptions import DTypePromotionError
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .aliases import Integers
from .folds import take_rows
from .matrix import check_matrix


def fit_fold(
    estimator: Any, X: Any, y: NDArray[Any], params: dict[str, Any], train: Integers, test: Integers
) -> tuple[Any, Any]:
    """Return a clone that is fitted to the `train` rows, and the `test` rows of X for it.

    Those of `params` that have a value a row are sliced too.
    """
    seen, unseen = take_rows(X, train), take_rows(X, test)
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise:
        seen, unseen = seen[:, train], unseen[:, train]
    by_row = {name: value for name, value in params.items() if _length(value) == len(y)}
    model = clone(estimator)
    model.fit(seen, y[train], **params | take_rows(by_row, train))
    return model, unseen


def _length(value: Any) -> int | None:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[0] if shape else None


def fit_keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword by which `fit` takes sample_weight or groups, without metadata routing."""
    if isinstance(estimator, Pipeline):
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
            return None  # a sampler changes the rows
        step, last = estimator.steps[-1]
        keyword = fit_keyword(last, name)
        return keyword and f"{step}__{keyword}"
    if all(hasattr(estimator, part) for part in ("estimator", "cv", "refit")):  # a search
        if name != "groups":
            return fit_keyword(estimator.estimator, name)
        return name if get_routing_for_object(estimator.cv).consumes("split", [name]) else None
    return name if has_fit_parameter(estimator, name) else None


@contextmanager
def naming_dates(X: Any) -> Iterator[None]:
    """Turn NumPy's error, when a user's model meets dates in X, into one that names the column."""
    try:
        yield
    except DTypePromotionError:
        check_matrix(X)
        raise
