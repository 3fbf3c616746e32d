"""The public edge for X: it becomes a `Matrix` once, or stays as a user's own model takes it."""

import sys
from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._matrix.cupy import is_on_gpu
from .._matrix.interface import Matrix
from .._matrix.sparse import SparseMatrix
from .._runtime.aliases import Mask
from .arrays import in_memory_matrix
from .dask import DaskTable
from .frames import as_array
from .order import computed_in_order, is_dask


def as_matrix(X: Any) -> Matrix:
    """Return X as a matrix, which stays where it is. It is copied only if it must be."""
    if isinstance(X, Matrix):
        return X
    refuse_anndata(X, "X")
    X = _opened(X)
    return X.matrix if isinstance(X, DaskTable) else in_memory_matrix(X)


def as_floats(X: Any) -> Any:
    """Return X in memory, as a NumPy or a CSR array of floats."""
    return as_matrix(X).local().floats()


def opened(X: Any, *columns: Any) -> list[Any]:
    """Return X as a user's model takes it, and then its labels, weights or groups in memory.

    A Dask X stays where it is, as a `DaskTable`.
    """
    X = _opened(X)
    found = [on_host(column) for column in columns]
    if isinstance(X, DaskTable):
        pairs = zip(columns, found, strict=True)
        found = [X.indexed_alike(lazy, own) if is_dask(lazy) else own for lazy, own in pairs]
    return [X, *found]


def _opened(X: Any) -> Any:
    X = unwrapped(X)
    return DaskTable(X) if is_dask(X) else X


def unwrapped(X: Any) -> Any:
    """Return a `DataArray` as an array or a frame, and an Arrow `RecordBatch` as a table."""
    if isinstance(X, np.ndarray):
        return X
    if "xarray" in sys.modules and isinstance(X, sys.modules["xarray"].DataArray):
        return _labelled(X) if X.indexes else X.data
    if "pyarrow" in sys.modules and isinstance(X, sys.modules["pyarrow"].RecordBatch):
        return sys.modules["pyarrow"].table(X)
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("A Polars LazyFrame has no rows yet. Call its collect() first.")
    return X


def _labelled(array: Any) -> Any:
    """Return a `DataArray` in pandas, whose rows and columns are checked by their labels."""
    if array.ndim > 2 or not isinstance(array.data, np.ndarray):
        raise TypeError(
            "The coordinates of a DataArray can be checked only if it holds a NumPy vector or "
            "matrix. Put its rows and columns in the right order, and pass its .data."
        )
    pandas = sys.modules["pandas"]
    kind = pandas.DataFrame if array.ndim == 2 else pandas.Series
    return kind(array.data, *map(array.get_index, array.dims), copy=False)


def gathered(X: Any, job: str, advice: str) -> Any:
    """Return X in memory, as a user's model takes it. One on Dask must be small."""
    X = _opened(X)
    return X.gathered(job, advice) if isinstance(X, DaskTable) else X


def on_host(column: Any) -> Any:
    """Return labels, weights or groups in this process's memory, since they are read many times."""
    if isinstance(column, dict):
        return {name: on_host(each) for name, each in column.items()}
    column = unwrapped(column)
    if is_dask(column):
        return computed_in_order(column)
    return as_array(column) if is_on_gpu(column) else column


def by_parts(X: Any, work: Callable[[slice | None], Callable[[Any], Any]]) -> list[Any]:
    """Return what `work` makes of X: of each run of its rows on Dask, or else of all, as None."""
    return X.each_part(work) if isinstance(X, DaskTable) else [work(None)(X)]


def selected_columns(X: Any, matrix: Matrix, support: Mask) -> Any:
    """Return some columns of a `matrix` as floats, or on a GPU, as the array X has them there."""
    columns = np.flatnonzero(support)
    matrix.check_finite()
    if is_on_gpu(X):
        return X[:, columns]
    kept = matrix.gather(None, columns).floats()
    if support.all():  # which is then the caller's own X, that a later step might overwrite
        kept = kept.copy()
    return sparse.csr_matrix(kept) if sparse.isspmatrix(X) and matrix.is_sparse else kept


def check_indices(X: Any) -> None:
    """Refuse a corrupt sparse matrix, on which other libraries would crash."""
    if sparse.issparse(X):
        SparseMatrix(X)


def is_anndata(X: Any) -> bool:
    return hasattr(type(X), "obs") and hasattr(type(X), "X")


def refuse_anndata(X: Any, name: str) -> None:
    """Refuse an AnnData, which NumPy would take for a sequence nested without end."""
    if is_anndata(X):
        raise ValueError(f"{name} is an {type(X).__name__}, not a matrix. Pass its .X instead.")
    if hasattr(type(X), "to_adata"):
        raise ValueError(f"{name} is an AnnData's .raw. Pass .raw.to_adata() instead.")


def transposed_advice(name: str, shape: tuple[int, ...]) -> str:
    return f"{name} has shape {shape}, and may be transposed: it needs a row for each sample (.T)."
