"""Read a data set from a MATLAB or NumPy file, and never unpickle its contents."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._utils.aliases import Matrix
from .._utils.labels import as_labels, check_aligned
from .._utils.matrix import check_finite, check_matrix
from .._utils.target import Target
from ._matlab import read_mat, read_mat_in_child

_NAMES = ("X", "x", "Y", "y")


def read(path: str | os.PathLike[str]) -> tuple[Matrix, NDArray[np.int64]]:
    """Return X and y from a .mat or .npz file that holds `X` and `y` (or `Y`).

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    X : ndarray or sparse matrix of shape (n_samples, n_features)
        It stays sparse or float32 if it was saved so.
    y : ndarray of shape (n_samples,)
        1 for the larger of the two classes, or for the second if they are equal.
    """
    return read_file(Path(path), intact=False)


def read_file(path: Path, *, intact: bool) -> tuple[Matrix, NDArray[np.int64]]:
    """Do `read`, sooner if a checksum has shown the file to be `intact`."""
    arrays = _arrays(path, intact)
    X, y = arrays.get("X", arrays.get("x")), arrays.get("y", arrays.get("Y"))
    if X is None or y is None:
        raise ValueError(f"{path} must hold arrays named X and y (or Y), but has {list(arrays)}.")
    try:
        y = _labels(y)
        check_aligned(X=X, y=y)  # first, since a damaged sparse X may claim billions of rows
        X = check_matrix(X, by_rows=True)
        check_finite(X)
        return X, majority_as_one(y)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


def majority_as_one(y: NDArray[Any]) -> NDArray[np.int64]:
    second = Target.of(y, binary=True).positive
    return (second if 2 * second.sum() >= len(second) else ~second).astype(np.int64)


def _arrays(path: Path, intact: bool) -> dict[str, Any]:
    """Return the file's variables by name, with None for those that are not needed."""
    suffix = path.suffix.lower()
    if suffix not in (".mat", ".npz"):
        raise ValueError(f"{path} is not a .mat or .npz file.")
    with path.open("rb") as file:
        try:
            if suffix == ".npz":
                archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
                return {name: archive[name] if name in _NAMES else None for name in archive}
            return (read_mat if intact else read_mat_in_child)(path, _NAMES)
        except NotImplementedError as error:
            raise ValueError(
                f"{path} is a MATLAB 7.3 (HDF5) file, or is compressed in an unknown way. "
                "In MATLAB, save it again with the option '-v7'."
            ) from error
        # The readers raise a dozen kinds of error on damaged input.
        except Exception as error:
            raise ValueError(
                f"Cannot read {path}: it is truncated or damaged, holds pickled objects, "
                f"or is not a {suffix} file ({error})."
            ) from error


def _labels(y: Any) -> NDArray[Any]:
    y = np.squeeze(check_matrix(y).toarray() if sparse.issparse(y) else y)
    if y.dtype == object:  # a MATLAB cell array
        y = np.array([np.asarray(cell).item() for cell in y.ravel()]).reshape(y.shape)
    return as_labels(np.atleast_1d(y))
