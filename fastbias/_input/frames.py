"""Read data frames of any library through narwhals, and arrays of any library through NumPy."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._matrix.cupy import download, is_on_gpu, is_tensor
from .._runtime.memory import require_memory
from .order import computed_in_order, is_dask

_IS_FRAME: dict[type, bool] = {}


def is_frame(X: Any) -> bool:
    # Asking every library takes a noticeable part of a small fit, so each type is asked once.
    if type(X) not in _IS_FRAME:
        _IS_FRAME[type(X)] = nw.dependencies.is_into_dataframe(X)
    return _IS_FRAME[type(X)]


def is_indexed(values: Any) -> bool:
    """Say whether `values` is a frame or a series whose rows have labels, as pandas' have."""
    if nw.dependencies.is_pandas_like_dataframe(values):
        return True
    return nw.dependencies.is_pandas_like_series(values)


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a frame's columns, or None for anything else."""
    if not is_frame(X):
        return None
    if is_indexed(X):
        return X.columns.tolist()  # narwhals would first check every name
    return list(nw.from_native(X, eager_only=True).columns)


def without_views(values: Any) -> Any:
    """Return any `string_view` columns of Arrow's as ordinary text, which its functions take."""
    is_table = nw.dependencies.is_pyarrow_table(values)
    if is_table and "string_view" in map(str, set(values.schema.types)):
        columns = [without_views(column) for column in values.columns]
        return values.from_arrays(columns, values.column_names)
    is_view = str(getattr(values, "type", "")) == "string_view"
    return values.cast("large_string") if is_view else values


def frame_rows(frame: Any, rows: NDArray[Any]) -> Any:
    if is_indexed(frame):
        return frame.take(rows)  # narwhals would first check every column's name
    return nw.from_native(without_views(frame), eager_only=True)[rows].to_native()


def frame_columns(frame: Any, places: NDArray[Any]) -> Any:
    if is_indexed(frame):
        return frame.take(places, axis=1)
    return nw.from_native(frame, eager_only=True)[:, places.tolist()].to_native()


def other_columns(frame: Any) -> dict[Any, Any]:
    """Return the narwhals dtype of each column that holds neither numbers nor booleans."""
    # Wide frames have few distinct dtypes, and reading a schema visits every column.
    if is_indexed(frame) and all(dtype.kind in "biuf" for dtype in _pandas_dtypes(frame)):
        return {}
    if nw.dependencies.is_polars_dataframe(frame):
        kinds: set[Any] = set(map(type, frame.dtypes))
        if all(kind.is_numeric() or kind.to_python() is bool for kind in kinds):
            return {}
    schema = nw.from_native(frame, eager_only=True).schema
    return {name: dtype for name, dtype in schema.items() if not _is_number(dtype)}


def _pandas_dtypes(frame: Any) -> set[Any]:
    return set(frame.dtypes.tolist())


def plain_values(frame: Any) -> NDArray[Any] | None:
    """Return a frame of plain numbers as one array, with no copy if it is stored as one.

    Return None if a column holds anything else, such as pandas' NA.
    """
    if not is_indexed(frame):
        return None if other_columns(frame) else np.asarray(frame)
    dtypes = _pandas_dtypes(frame)
    stored = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]  # of a nullable column
    if not stored or not all(isinstance(d, np.dtype) and d.kind in "biuf" for d in stored):
        return None
    if not all(isinstance(d, np.dtype) for d in dtypes) and frame.isna().any(axis=None):
        return None
    return frame.to_numpy(dtype=np.result_type(*stored))


def is_mixed(X: Any) -> bool:
    """Say whether a table has to be read a column at a time: it is a dict, or holds text."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind not in "biuf"
    return isinstance(X, dict) or (is_frame(X) and bool(other_columns(X)))


def as_table(X: Any) -> Any:
    """Return any rows as a frame, a dict of columns, a CSR matrix or a 2-D array.

    Documents, and rows of unequal length, become one column. Return None if NumPy cannot read X.
    """
    X = unwrap_sparse_frame(X)
    if sparse.issparse(X):  # first, since a DOK matrix is also a dict
        return X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)
    if is_frame(X) or isinstance(X, dict):
        return X
    if isinstance(X, list | tuple):
        if not isinstance(X[0], list | tuple | np.ndarray) or len(set(map(len, X))) > 1:
            return np.fromiter(X, object, len(X))[:, None]
        values = np.asarray(X)
        X = values if values.dtype.kind in "biuf" else np.asarray(X, dtype=object)
    if not hasattr(X, "__array__") or is_on_gpu(X):
        return None
    values = as_array(X)
    return values.reshape(len(values), -1)


def each_column(X: Any) -> Iterator[Any]:
    """Yield the columns of a dense table. Categories become text, and nulls None or NaN."""
    if isinstance(X, np.ndarray):
        columns = list(X.T)
    elif isinstance(X, dict):
        columns = [nw.from_native(c, series_only=True, pass_through=True) for c in X.values()]
    else:
        columns = list(nw.from_native(X, eager_only=True).iter_columns())
    for column in columns:
        if not isinstance(column, nw.Series):
            yield column
        elif column.dtype in (nw.Categorical, nw.Enum):
            yield as_array(column.to_native()).astype(str)
        elif column.null_count():
            values = column.to_numpy()
            if values.dtype.kind == "O":
                values = values.copy()
                values[column.is_null().to_numpy()] = None
            yield values
        else:
            yield column.to_numpy()


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def unwrap_sparse_frame(X: Any) -> Any:
    """Turn a pandas frame of sparse columns into a matrix. Anything else is returned as it is."""
    if not is_frame(X) or not is_indexed(X):
        return X
    dtypes = _pandas_dtypes(X)
    if not dtypes or not all(hasattr(d, "fill_value") and d.kind in "biuf" for d in dtypes):
        return X
    # pandas leaves out the fill value, which is often NaN; SciPy leaves out only zeros.
    if not all(isinstance(d.fill_value, Real | np.bool_) and d.fill_value == 0 for d in dtypes):
        require_memory(8 * X.size, "Expanding X, whose sparse columns have a non-zero fill,")
        return X.sparse.to_dense()
    if len(dtypes) > 1:
        sparse_dtype = type(dtypes.pop())
        X = X.astype(sparse_dtype(np.float64, 0.0))
    return X.sparse.to_coo()


def as_array(values: Any) -> NDArray[Any]:
    """Return `values` in NumPy, with no copy if it can read them as they are."""
    if is_dask(values):
        values = computed_in_order(values)
    elif is_on_gpu(values) and not is_tensor(values):
        return download(values)
    if hasattr(values, "detach"):  # a tensor, which may have a gradient or be on a GPU
        values = values.detach().cpu()
        if values.is_floating_point() and values.itemsize < 4:  # NumPy has no bfloat16
            values = values.float()
    if nw.dependencies.is_pyarrow_chunked_array(values):
        values = values.combine_chunks()  # or a category's nulls would read as one of its values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError("The input has masked (missing) values. Drop those rows, or fill them.")
    array = np.asarray(values)
    if array.dtype.name == "bfloat16":  # JAX's
        return array.astype(np.float32)
    if array.dtype.kind == "T":  # StringDType, which few of NumPy's functions take
        return array.astype(object)
    return array
