"""Read a user's file as features and labels."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._input.matrix import as_matrix
from .._input.target import Target
from .._runtime.aliases import DenseOrSparse
from .._runtime.arguments import check_choice
from .._runtime.text import listed
from ._cells import fold
from ._features import features, missing_cells
from ._formats import open_table
from ._join import annotations_for, sample_keys
from ._labels import group_names, is_labelled, labels
from ._table import TRANSPOSE, Table

_UNLABELLED = "Leave such rows out with drop_unlabelled=True (--drop-unlabelled)"


def read(
    path: str | os.PathLike[str],
    *,
    label: str | int | os.PathLike[str] | None = None,
    transpose: bool = False,
    as_frame: bool = False,
    annotations: str | os.PathLike[str] | None = None,
    drop: str | Sequence[str | int] = (),
    keep: str | Sequence[str | int] = (),
    header: bool | None = None,
    one_hot: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    match_case: bool | None = None,
    missing: str | None = None,
    drop_unlabelled: bool = False,
    layer: str | None = None,
) -> tuple[Any, Any]:
    """Return X and y from a table or a saved matrix.

    Parameters
    ----------
    path : str or path-like
        A CSV, TSV, xlsx, Parquet, JSON, GCT, LIBSVM, ARFF, h5ad, .mtx, .mat or .npz file.
        Text may be compressed, as .gz, .bz2, .xz or .zip.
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
        Columns that are not features, besides the identifiers. With `transpose`, these may be the
        file's own columns, which are then not samples.
    keep : str or list, default=()
        Columns that are features, although they look like identifiers.
    header : bool, optional
        Whether the first row holds names, where the rows below leave it in doubt.
    one_hot : bool, default=False
        Whether to make a feature of each value in a column of text, which is otherwise refused.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers leave it in doubt.
    encoding : str, optional
        The encoding of text that is not UTF-8, UTF-16 or Windows-1252.
    match_case : bool, optional
        Whether labels that differ only in letter case are different classes. By default they are
        in an ARFF or h5ad file; elsewhere "Ill" is "ill", and "AaBb" beside "aabb" is refused.
    missing : {"drop_samples", "drop_features", "keep"}, optional
        What to do about missing values, which are otherwise refused. "keep" leaves NaN,
        for an imputer in your pipeline.
    drop_unlabelled : bool, default=False
        Whether to leave out the samples that have no label, which are otherwise refused.
    layer : str, optional
        The layer of an h5ad file to read in place of its X, or ".raw".

    Returns
    -------
    X : ndarray, sparse matrix or DataFrame of shape (n_samples, n_features)
        A matrix that was saved as sparse or as float32 stays so.
    y : ndarray or Series of shape (n_samples,)
        Without `as_frame`, 1 for the more frequent of two classes, or in a tie, for the second.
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
        keep=[keep] if isinstance(keep, str | int) else keep,
        header=header,
        one_hot=one_hot,
        decimal=decimal,
        encoding=encoding,
        match_case=match_case,
        missing=missing,
        drop_unlabelled=drop_unlabelled,
        layer=layer,
        with_samples=as_frame,
    )
    return data.as_frame() if as_frame else (data.X, class_numbers(data.target))


@dataclass(frozen=True)
class Dataset:
    """What a file holds. `left_out` names the columns that identify samples, or say nothing."""

    X: DenseOrSparse
    target: Target
    features: list[str]  # without a header, their positions in the file
    has_header: bool
    samples: NDArray[Any] | None
    groups: NDArray[Any] | None
    left_out: list[str]

    def as_frame(self) -> tuple[Any, Any]:
        if sparse.issparse(self.X):
            # Some versions of pandas leave NaN where the matrix has no entry.
            frame = pd.DataFrame.sparse.from_spmatrix(self.X).fillna(0)
        else:
            frame = pd.DataFrame(self.X, copy=False)
        frame.columns = _unique(self.features) if self.has_header else frame.columns
        frame.index = frame.index if self.samples is None else self.samples
        return frame, pd.Series(self.target.labels, frame.index)


def read_dataset(
    path: Path,
    *,
    label: Any = None,
    groups: str | None = None,
    annotations: Any = None,
    keep: Sequence[str | int] = (),
    one_hot: bool = False,
    encoding: str | None = None,
    match_case: bool | None = None,
    missing: str | None = None,
    drop_unlabelled: bool = False,
    with_samples: bool = False,
    **options: Any,
) -> Dataset:
    """Do `read`, and also take a column of `groups`. The `options` are those of `open_table`."""
    check_choice("missing", missing, [None, "drop_samples", "drop_features", "keep"])
    check_choice("decimal", options.get("decimal"), [None, ".", ","])
    with naming(path):
        as_text = [] if groups is None else [groups]
        table = open_table(path, label, encoding=encoding, as_text=as_text, **options)
        table.kept.update(place for place in map(table.find, keep) if isinstance(place, int))
    if _is_file(label, table):
        annotations, label = label, None
    if annotations is not None:
        with naming(annotations):
            extra = annotations_for(
                table, Path(annotations), label, encoding, may_lack=drop_unlabelled
            )
            label = extra.default_label() if label is None else label
            table.annotations |= {name: extra.column(j) for j, name in enumerate(extra.names)}
    elif match_case is None and table.is_declared:
        match_case = True
    with naming(path, is_transposed=options.get("transpose", False)):
        keys = sample_keys(table) if with_samples else []
        label = table.default_label() if label is None else label
        column = table.take(label)
        is_kept = is_labelled(column) if drop_unlabelled else np.ones(len(column), dtype=bool)
        found = labels(column[is_kept, None], [str(label)], table.notation, match_case, _UNLABELLED)
        target = _target(found[:, 0], label)
        clusters = None if groups is None else table.take(groups)
        X, names, left_out = features(table, one_hot)
        X = as_matrix(X).local().by_rows().floats()
        if not sparse.issparse(X):
            with suppress(ValueError):  # memory that is not NumPy's may need the copy below
                X.setflags(write=True)  # pandas 3 marks its views read-only, but the frame is ours
            X = np.require(X, requirements="W")

        rows, columns = missing_cells(X, names, is_kept)
        if len(rows) and missing is None:
            raise ValueError(
                f"Column {names[columns[0]]!r} has a missing value (NaN) in row {rows[0] + 1:,} "
                "of the data. Pass missing='drop_samples' or 'drop_features' (--missing), or in "
                "Python, 'keep'."
            )
        if len(rows) and missing == "drop_features":
            whole = np.setdiff1d(np.arange(len(names)), columns)
            left_out += [names[j] for j in np.unique(columns)]
            X, names = X[:, whole], [names[j] for j in whole]
        elif len(rows) and missing == "drop_samples":
            is_whole = ~np.isin(np.arange(len(is_kept)), rows)
            found = found[is_whole[is_kept]]
            is_kept &= is_whole
        if not len(found) or not names:
            raise ValueError(f"Each has a missing value, so missing={missing!r} leaves nothing.")
        if not is_kept.all():
            X, target = X[is_kept], _target(found[:, 0], label)
        clusters = None if clusters is None else group_names(clusters[is_kept], str(groups))
    samples = keys[0].values[is_kept] if keys else None
    return Dataset(X, target, names, bool(table.header), samples, clusters, left_out)


def _is_file(label: Any, table: Table) -> bool:
    if not isinstance(label, str) or not os.path.isfile(label):
        return isinstance(label, os.PathLike)
    return fold(label) not in map(fold, [*table.annotations, *table.names])


def _target(found: NDArray[Any], label: Any) -> Target:
    target = Target.of(found)
    if len(target.classes) < 2:
        raise ValueError(f"Column {label!r} has only one class: {listed(target.classes)}.")
    if len(target.classes) == len(target) > 3:
        raise ValueError(f"Column {label!r} has another label in every row. {TRANSPOSE}")
    return target


@contextmanager
def naming(path: str | os.PathLike[str], *, is_transposed: bool = False) -> Iterator[None]:
    """Put the file's name before any complaint about its contents."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if is_transposed:
            complaint = str(error).replace(f" {TRANSPOSE}", "")
            raise ValueError(f"{path}, once transposed: {complaint}") from error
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
