"""Validate a search's input, and choose its back end from the kind of X."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._utils.aliases import Integers, Mask, Matrix
from .._utils.device import is_on_gpu
from .._utils.frames import column_names, is_indexed
from .._utils.lazy import as_spread, computed, is_spread
from .._utils.matrix import check_matrix, check_sides
from .._utils.target import Target
from .._utils.threads import check_n_jobs
from .backend import Backend
from .dense import DenseBackend
from .ranking import Ranking, rank_features
from .sparse import SparseBackend


@dataclass(frozen=True)
class Problem:
    backend: Backend
    ranking: Ranking
    class_sizes: tuple[int, int]

    @property
    def n_rows(self) -> int:
        return sum(self.class_sizes)

    def bias_and_errors(self, false_positives: Any, true_positives: Any) -> tuple[Any, Any]:
        """Return the signed bias and the errors, both in rows."""
        false_negatives = self.class_sizes[1] - true_positives
        return false_positives - false_negatives, false_positives + false_negatives


def open_problem(
    X: Any, y: Any, coef: Any, intercept: Any, influence: Any, n_jobs: int | None
) -> Problem:
    check_n_jobs(n_jobs)
    _check_names(X, coef=coef, influence=influence)
    X = as_spread(X)
    on_gpu = is_on_gpu(X)
    if on_gpu:
        from ..cuda._arrays import as_matrix

        X = as_matrix(X, "X")
        check_sides(X.shape)
    elif not is_spread(X):
        X = check_matrix(X)
    (y,) = computed(y)
    y, coef, intercept, influence = map(_on_host, (y, coef, intercept, influence))
    ranking = rank_features(X.shape[1], coef, intercept, influence)
    if on_gpu:
        from .gpu import CudaBackend
        from .gpu_sums import DeviceSums

        # The device reads X while the host numbers the labels.
        sums = DeviceSums(X, ranking)
    target = Target.of(y, binary=True, X=X)
    positive = target.positive
    backend = CudaBackend(sums, positive) if on_gpu else _host_backend(X, positive, ranking, n_jobs)
    return Problem(backend, ranking, tuple(target.sizes.tolist()))


def local_problem(
    X: Matrix,
    target: Target,
    among: Integers | None,
    coef: Any,
    intercept: Any,
    n_jobs: int | None,
) -> Problem:
    """Open a search on rows that are already validated: all of them, or those `among` a list."""
    if among is not None:
        target = target.take(among)
    ranking = rank_features(X.shape[1], coef, intercept, None)
    backend = _host_backend(X, target.positive, ranking, n_jobs, among)
    return Problem(backend, ranking, tuple(target.sizes.tolist()))


def _host_backend(
    X: Any, positive: Mask, ranking: Ranking, n_jobs: int | None, among: Integers | None = None
) -> Backend:
    if is_spread(X):
        from .distributed import DaskBackend

        array = (X if among is None else X.only(among)).array
        # Dask already runs a chunk on each of its threads.
        return DaskBackend(array, positive, ranking, partial(_open_chunk, n_jobs=n_jobs or 1))
    if isinstance(X, np.ndarray):
        return DenseBackend(X, positive, ranking, n_jobs, among)
    # Its sums take more room than a copy of the rows does.
    return SparseBackend(X if among is None else X[among], positive, ranking, n_jobs)


def _open_chunk(chunk: Any, positive: Mask, ranking: Ranking, n_jobs: int) -> Backend:
    X, expected = check_matrix(chunk), (len(positive), len(ranking.coef))
    if X.shape != expected:
        raise ValueError(f"A chunk of X has shape {X.shape}, but its Dask array says {expected}.")
    return _host_backend(X, positive, ranking, n_jobs)


def _check_names(X: Any, **by_feature: Any) -> None:
    """Refuse a series of weights that names a frame's columns in another order."""
    for name, values in by_feature.items():
        if not is_indexed(values) or (columns := column_names(X)) is None:
            continue
        names = column_names(values) or values.index.tolist()
        if names != columns and set(names) == set(columns):
            raise ValueError(
                f"{name} is in another order than X's columns. Pass {name}[X.columns]."
            )


def _on_host(values: Any) -> Any:
    """Return labels or weights as NumPy can read them, wherever they are."""
    if is_on_gpu(values):
        from ..cuda._arrays import to_numpy

        return to_numpy(values)
    return values.detach().cpu() if hasattr(values, "detach") else values
