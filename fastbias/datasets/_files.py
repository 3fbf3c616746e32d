"""Read a user's file as features and labels."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._utils.aliases import Matrix
from .._utils.extras import needs_extra
from .._utils.matrix import check_finite, check_matrix
from .._utils.target import Target
from .._utils.text import listed
from ._cells import fold, group_names, labels
from ._formats import open_table
from ._join import annotations_for
from ._table import TRANSPOSE


def read(
    path: str | os.PathLike[str],
    *,
    label: str | int | os.PathLike[str] | None = None,
    transpose: bool = False,
    as_frame: bool = False,
    annotations: str | os.PathLike[str] | None = None,
    drop: str | Sequence[str | int] = (),
    one_hot: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    match_case: bool | None = None,
) -> tuple[Any, Any]:
    """Return X and y from a table or a saved matrix.

    Parameters
    ----------
    path : str or path-like
        A CSV, TSV, xlsx, Parquet, GCT, LIBSVM, ARFF, h5ad, .mtx, .mat or .npz file. Text may be
        compressed, as .gz, .bz2, .xz or .zip.
    label : str, int or path-like, optional
        The labels' column or variable, by name or by position from 0, or a file of labels. By
        default, the one named y, label, labels, class or target, or the format's own.
    transpose : bool, default=False
        Whether the file has its samples in columns. A header that repeats is then the labels.
    as_frame : bool, default=False
        Whether to return a DataFrame and a Series, with the file's own names and labels.
    annotations : str or path-like, optional
        A second table, with a row for each sample, that has the column `label`. Its rows are
        matched by the samples' names, or with a warning in order, if either file has none.
    drop : str or list, default=()
        Columns that are not features. A column of sample names never is. With `transpose`, these
        may be the file's own columns, which are then not samples.
    one_hot : bool, default=False
        Whether to make a feature of each value in a column of text, which is otherwise refused.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it in doubt.
    encoding : str, optional
        The encoding of text that is neither UTF-8 nor UTF-16.
    match_case : bool, optional
        Whether labels that differ only in letter case are different classes. By default they are
        in an ARFF or h5ad file; elsewhere "Ill" is "ill", and "AaBb" beside "aabb" is refused.

    Returns
    -------
    X : ndarray, sparse matrix or DataFrame of shape (n_samples, n_features)
        It stays sparse or float32 if it was saved so.
    y : ndarray or Series of shape (n_samples,)
        Without `as_frame`, 1 for the larger of two classes, or for the second if they are equal.
        More classes are numbered from 0, in the sorted order of their labels.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastbias import datasets
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "cells.csv")
    ...     _ = file.write_text("cell;type;CD4\\nc1;T;2,5\\nc2;B;0,1\\nc3;T;3\\n")
    ...     X, y = datasets.read(file, label="type")
    >>> X.tolist(), y.tolist()
    ([[2.5], [0.1], [3.0]], [1, 0, 1])
    """
    data = read_dataset(
        Path(path),
        label=label,
        transpose=transpose,
        annotations=annotations,
        drop=[drop] if isinstance(drop, str | int) else drop,
        one_hot=one_hot,
        decimal=decimal,
        encoding=encoding,
        match_case=match_case,
    )
    return data.as_frame() if as_frame else (data.X, class_numbers(data.target))


@dataclass(frozen=True)
class Dataset:
    """What a file holds. `left_out` names the columns that identify samples, or say nothing."""

    X: Matrix
    target: Target
    features: list[str] | None = None
    samples: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    left_out: Sequence[str] = ()

    def as_frame(self) -> tuple[Any, Any]:
        with needs_extra("files"):
            import pandas as pd
        if sparse.issparse(self.X):
            # Some versions of pandas leave NaN where the matrix has no entry.
            frame = pd.DataFrame.sparse.from_spmatrix(self.X).fillna(0)
        else:
            frame = pd.DataFrame(self.X, copy=False)
        frame.columns = frame.columns if self.features is None else self.features
        frame.index = frame.index if self.samples is None else self.samples
        return frame, pd.Series(self.target.labels, frame.index)


def read_dataset(
    path: Path,
    *,
    label: Any = None,
    groups: str | None = None,
    annotations: Any = None,
    drop: Sequence[str | int] = (),
    one_hot: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    match_case: bool | None = None,
    **options: bool,
) -> Dataset:
    """Do `read`, and also take a column of `groups`. The `options` are those of `open_table`."""
    with naming(path):
        table = open_table(path, label, encoding=encoding, drop=drop, **options)
        names = map(fold, [*table.annotations, *table.columns])
        if isinstance(label, os.PathLike) or (
            isinstance(label, str) and fold(label) not in names and os.path.isfile(label)
        ):
            annotations, label = label, None
    if annotations is not None:
        with naming(annotations):
            extra = annotations_for(table, Path(annotations), label, encoding)
            label = extra.default_label() if label is None else label
            table.annotations |= dict(zip(extra.columns, extra.values.T, strict=True))
    with naming(path):
        samples = next((names for _, names in table.names_of_samples()), None)
        for column in drop:
            if fold(str(column)) not in table.dropped:
                table.take(column)
        label = table.default_label() if label is None else label
        if match_case is None and table.is_declared and annotations is None:
            match_case = True
        found = labels(table.take(label)[:, None], [str(label)], decimal, match_case)
        target = Target.of(found[:, 0])
        if len(target.classes) < 2:
            raise ValueError(f"Column {label!r} has only one class: {listed(target.classes)}.")
        if len(target.classes) == len(target) > 3:
            raise ValueError(f"Column {label!r} has another label in every row. {TRANSPOSE}")
        units = None if groups is None else group_names(table.take(groups), groups)
        X, features, left_out = table.features(decimal, one_hot)
        X = check_matrix(X, by_rows=True)
        check_finite(X)
    return Dataset(X, target, _unique(features) if table.names else None, samples, units, left_out)


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name before any complaint about its contents."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from error


def class_numbers(target: Target) -> NDArray[np.int64]:
    """Return the codes, but with two classes, 1 for the larger."""
    swap = len(target.classes) == 2 and target.sizes[0] > target.sizes[1]
    return (1 - target.codes if swap else target.codes).astype(np.int64)


def _unique(names: list[str]) -> list[str]:
    """Number the repeats of a name, as pandas does."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique
