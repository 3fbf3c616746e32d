"""Make a matrix of anything in memory that holds numbers, or say why it cannot be one."""

import re
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._matrix.cupy import dtype_name, is_on_gpu, is_tensor
from .._matrix.dense import DenseMatrix
from .._matrix.interface import FLOATS, Matrix, check_sides
from .._runtime.memory import require_memory
from .frames import as_array, is_frame, other_columns, plain_values, unwrap_sparse_frame

_COLUMNS_NAMED = 5  # in an error
_DATE_ADVICE = "Turn dates and durations into numbers, such as days since a fixed date."
_TEXT_ADVICE = (
    "Encode text and categories, with OneHotEncoder for instance, and impute missing values."
)


def in_memory_matrix(X: Any) -> Matrix:
    """Return a frame, a tensor, a list or an array of any library as a matrix."""
    if is_frame(X):
        X = _unwrap_frame(X)
    elif is_tensor(X) and not is_on_gpu(X) and dtype_name(X) == "float16":
        X = X.numpy(force=True)  # which `as_array` would convert
    elif (is_tensor(X) and not is_on_gpu(X)) or isinstance(X, np.ma.MaskedArray):
        X = as_array(X)  # under array_api_dispatch, scikit-learn would keep a tensor as one
    if (matrix := Matrix.of(X)) is not None:
        return matrix
    if isinstance(X, np.ndarray):
        check_sides(X.shape)
        if X.dtype.kind in "mM":
            raise ValueError(f"X must hold numbers, but has dtype {X.dtype}. {_DATE_ADVICE}")
        require_memory(8 * X.size, f"Converting X from {X.dtype} to float64")
    try:
        return DenseMatrix(check_array(X, dtype=FLOATS, ensure_all_finite=False, input_name="X"))
    except (TypeError, ValueError) as error:
        _explain_non_numbers(X, error)
        raise


def _unwrap_frame(frame: Any) -> Any:
    """Return a frame's values, unless scikit-learn has to convert them or to refuse them."""
    values = plain_values(frame)
    if values is not None:
        return values
    refuse_dates(frame)
    return unwrap_sparse_frame(frame)


def refuse_dates(frame: Any) -> None:
    """Refuse a frame's dates and durations, which some libraries would hand over as integers."""
    dates = {name: dtype for name, dtype in other_columns(frame).items() if dtype.is_temporal()}
    _refuse_columns(dates, _DATE_ADVICE)


def _explain_non_numbers(X: Any, error: Exception) -> None:
    """Raise a clearer error if converting X failed on a value that is not a number."""
    if "float" not in str(error):
        return
    is_date = re.search(r"not '(datetime|Time|Period)", str(error))
    advice = _DATE_ADVICE if is_date else _TEXT_ADVICE
    if is_frame(X):
        _refuse_columns(other_columns(X), advice)
    raise type(error)(f"X must hold numbers: {error}. {advice}") from error


def _refuse_columns(dtypes: dict[Any, Any], advice: str) -> None:
    if not dtypes:
        return
    found = [f"{name!r} ({type(dtype).__name__})" for name, dtype in dtypes.items()]
    names = ", ".join(found[:_COLUMNS_NAMED])
    if len(found) > _COLUMNS_NAMED:
        names += ", ..."
    raise ValueError(f"X must hold numbers, but these columns do not: {names}. {advice}")
