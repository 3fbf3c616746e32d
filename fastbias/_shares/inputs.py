"""Check the scores, labels and settings that offsets are fitted with."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_scalar

from .._utils.arguments import check_finite_scalar
from .._utils.labels import as_labels, distinct_labels
from .._utils.target import Target
from .._utils.text import listed
from .._utils.threads import check_n_jobs
from .softmax import Scores, predict_codes


def check_settings(max_accuracy_loss: Any, guard: Any, n_jobs: Any) -> None:
    if max_accuracy_loss is not None:
        check_finite_scalar(max_accuracy_loss, "max_accuracy_loss", min_val=0, max_val=1)
    check_scalar(guard, "guard", (bool, np.bool_))
    check_n_jobs(n_jobs)


def check_scores(scores: ArrayLike) -> Scores:
    """Return (n,) or (n, k) scores as float32 or float64, with no copy if they are already."""
    if sparse.issparse(scores):
        raise TypeError("scores must be dense: call .toarray().")
    table = np.asarray(scores)
    if table.dtype.kind not in "fiubO":
        raise ValueError(f"scores must be real numbers, got {table.dtype}.")
    try:
        table = np.require(table, np.float32 if table.dtype == np.float32 else np.float64, "A")
    except (TypeError, ValueError):
        raise ValueError("scores must be real numbers, with none missing.") from None
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(
            f"scores must have a row a sample and a column a class, got {table.shape}."
        )
    highest = table.max()
    if np.isnan(highest):
        raise ValueError("Input scores contains NaN.")
    if table.ndim == 1 or table.shape[1] == 1:
        return table.reshape(-1)
    if highest == np.inf:
        raise ValueError("Input scores contains +infinity. Only −infinity may stand in a column.")
    if table[:, 0].min() == -np.inf:
        best = predict_codes(table, np.zeros(table.shape[1]))
        if (table[:, 0][best == 0] == -np.inf).any():
            raise ValueError("A row of scores is −infinity for every class.")
    return table


def column_labels(scores: Any, k: int, classes: Any, y: Any, shares: Any) -> NDArray[Any]:
    """Return the class that each of the k columns of scores stands for."""
    if classes is not None:
        labels = as_labels(classes, "classes")
        if len(distinct_labels(labels)) != k or len(labels) != k:
            raise ValueError(f"classes must be {k} distinct labels, got {listed(labels)}.")
        return labels
    if y is not None:
        named = distinct_labels(as_labels(y))
    elif hasattr(shares, "keys"):
        named = distinct_labels(as_labels(list(shares.keys()), "shares"))
    else:
        named = np.array([])
    columns = list(getattr(scores, "columns", []))
    if len(columns) == len(set(columns)) == k and set(named.tolist()) <= set(columns):
        return np.array(columns)
    # Without y, numbers name columns: a stray one must not pass as a class.
    if len(named) == k and (y is not None or named.dtype.kind in "USO"):
        return named
    if set(named.tolist()) <= set(range(k)):
        return np.arange(k)
    raise ValueError(
        f"scores is for {k} classes, but {'shares' if y is None else 'y'} names {listed(named)}. "
        "If none of those is an unknown class, pass classes= with the label of each column."
    )


def check_two_classes(target: Target) -> None:
    if np.count_nonzero(target.shares) < 2:
        raise ValueError("Offsets need rows of two or more classes, but y has only one class.")


def are_probabilities(scores: Scores) -> bool:
    in_range = scores.min() >= 0 and scores.max() <= 1
    return bool(in_range and (scores.ndim == 1 or np.allclose(scores[:, 0] + scores[:, 1], 1)))
