"""Tell Dask's collections from other input without importing Dask, and predict on them lazily."""

import copy
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

Method = TypeVar("Method", bound=Callable[..., Any])

SMALL_BYTES = 256 << 20  # the most of a Dask X that comes to the client unasked
MOST_WIDE_ROWS = 25_000  # whose products with each other, 5 GB, still fit the client


class Remote:
    """The base of `Spread`, by which any module can know one."""


def is_dask(X: Any) -> bool:
    return "dask" in sys.modules and hasattr(type(X), "__dask_graph__")


def is_spread(X: Any) -> bool:
    return isinstance(X, Remote)


def as_spread(X: Any) -> Any:
    """Return a Dask array or DataFrame as a `Spread`, and anything else as it is."""
    if not is_dask(X):
        return X
    return _spread_module().Spread(X)


def gathered(X: Any, job: str, advice: str) -> Any:
    """Return any X in memory. One on Dask must be small."""
    X = as_spread(X)
    return X.gathered(job, advice) if is_spread(X) else X


def computed(*columns: Any) -> list[Any]:
    """Return labels, weights or groups in memory, since they are read many times."""
    return [_computed(column) for column in columns]


def _computed(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: _computed(each) for name, each in column.items()}
    if not is_dask(column):
        return column
    _spread_module().check_order(column)
    return column.compute()


def by_chunks(method: Method) -> Method:
    """Have a classifier's `predict`, or a method that scores, return a lazy array for a Dask X."""

    @wraps(method)
    def call(model: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(model, X, **options)
        check_is_fitted(model)
        width = getattr(model, "n_features_in_", X.shape[-1])
        if X.ndim == 2 and X.shape[1] != width and not np.isnan(X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but the model expects {width}.")
        n_columns: int | None = len(model.classes_)
        dtype = model.classes_.dtype if method.__name__ == "predict" else np.float64
        if method.__name__ == "predict" or (
            method.__name__ == "decision_function" and n_columns == 2
        ):
            n_columns = None
        # A copy, or a refit would change what the array computes.
        on_chunk = partial(_call, copy.deepcopy(model), method.__name__)
        given = {name: value for name, value in options.items() if value is not None}
        return _spread_module().lazily(on_chunk, X, n_columns, dtype, _computed(given))

    return cast(Method, call)


def _spread_module() -> Any:
    return import_module(".spread", __package__)  # which imports Dask, and this module


def _call(model: Any, name: str, X: Any, **options: Any) -> Any:
    return getattr(model, name)(X, **options)
