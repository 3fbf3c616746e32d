"""Validate a search's input, and choose its back end from the kind of X."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._input.frames import as_array, column_names, is_indexed
from .._input.labels import if_indexed
from .._input.matrix import as_matrix, on_host, opened
from .._input.target import Target
from .._matrix.cupy import CuPyMatrix, is_tensor
from .._matrix.dask import DaskMatrix
from .._matrix.dense import DenseMatrix
from .._matrix.interface import Matrix, local_matrix
from .._matrix.sparse import SparseMatrix
from .._runtime.aliases import Integers, Mask
from .._runtime.threads import check_n_jobs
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
    X, y = opened(X, y)
    matrix = as_matrix(X)
    coef, intercept, influence = map(_detached, (coef, intercept, influence))
    ranking = rank_features(matrix.shape[1], coef, intercept, influence)
    start = _backend(matrix, ranking, n_jobs)  # a GPU reads X while the host numbers the labels
    target = Target.of(y, binary=True, X=if_indexed(X, matrix))
    return Problem(start(target.positive), ranking, tuple(target.sizes.tolist()))


def local_problem(
    X: Matrix,
    target: Target,
    among: Integers | None,
    coef: Any,
    intercept: Any,
    influence: Any,
    n_jobs: int | None,
) -> Problem:
    """Open a search on rows that are already validated: all of them, or those `among` a list."""
    if among is not None:
        target = target.take(among)
    ranking = rank_features(X.shape[1], coef, intercept, influence)
    backend = _backend(X, ranking, n_jobs, among)(target.positive)
    return Problem(backend, ranking, tuple(target.sizes.tolist()))


def _backend(
    X: Matrix, ranking: Ranking, n_jobs: int | None, among: Integers | None = None
) -> Callable[[Mask], Backend]:
    """Choose the kernels for X. Return what opens their back end, given the rows' labels."""
    if isinstance(X, DenseMatrix):
        return lambda positive: DenseBackend(X, positive, ranking, n_jobs, among)
    # A sparse matrix's sums, and a GPU's, take about as much room as a copy of the rows does.
    rows = X if among is None else X.take(among)
    if isinstance(rows, SparseMatrix):
        return lambda positive: SparseBackend(rows, positive, ranking, n_jobs)
    if isinstance(rows, DaskMatrix):
        from .distributed import DaskBackend

        # Dask already runs a chunk on each of its threads.
        open_chunk = partial(_open_chunk, n_jobs=n_jobs or 1)
        return lambda positive: DaskBackend(rows.array, positive, ranking, open_chunk)
    if isinstance(rows, CuPyMatrix):
        from .gpu import CudaBackend
        from .gpu_sums import DeviceSums

        return partial(CudaBackend, DeviceSums(rows.for_kernels(), ranking))
    return _backend(rows.local(), ranking, n_jobs)


def _open_chunk(chunk: Any, positive: Mask, ranking: Ranking, n_jobs: int) -> Backend:
    X, expected = local_matrix(chunk), (len(positive), len(ranking.coef))
    if X.shape != expected:
        raise ValueError(f"A chunk of X has shape {X.shape}, but its Dask array says {expected}.")
    return _backend(X, ranking, n_jobs)(positive)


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


def _detached(values: Any) -> Any:
    """Return weights as NumPy can read them, wherever they are."""
    return as_array(values) if is_tensor(values) else on_host(values)
