"""Open a file with its format's usual library, and never unpickle its contents."""

import bz2
import gzip
import lzma
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from scipy import sparse
from scipy.io import mmread
from sklearn.datasets import load_svmlight_file

from .._utils.extras import needs_extra
from .._utils.labels import check_aligned
from .._utils.matrix import check_matrix
from .._utils.memory import require_memory
from .._utils.text import listed
from ._arff import read_arff
from ._cells import Cells, tidy
from ._columns import of_columns
from ._delimited import read_cells
from ._matlab import read_mat, read_mat_in_child
from ._table import Table

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_SPARSE_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "format", "shape"}
_LIBSVM = re.compile(rb"^[-+]?[\d.]+[ \t]+(qid:\d+[ \t]+)?\d+:[-+.\deE]+\s", re.MULTILINE)


def open_table(
    path: Path,
    wanted: str | int | None = None,
    *,
    transpose: bool = False,
    encoding: str | None = None,
    drop: Sequence[str | int] = (),
    intact: bool = False,
) -> Table:
    """Read any format. `wanted` is a column; `intact` says that a checksum has been verified."""
    suffix = Path(path.stem if path.suffix.lower() in _COMPRESSED else path).suffix.lower()
    if path.exists() and not path.is_file():  # it is opened twice
        raise ValueError("It is a folder or a pipe, not a file.")
    with _open(path) as file, _explained(suffix):
        is_libsvm = _LIBSVM.search(file.read(1 << 16))
    if suffix in (".mat", ".npz", ".mtx"):
        return _of_variables(_variables(path, suffix, intact), transpose)
    if suffix not in (".h5ad", ".arff") and not is_libsvm:
        name = wanted if isinstance(wanted, str) and not transpose else None
        cells = open_cells(path, name, encoding)
        if transpose:
            return of_columns(cells, wanted, drop)
        table = Table.of_cells(cells, wanted)
        table.check_header(wanted)
        return table
    if transpose:
        raise ValueError("This format has its samples in rows, so it cannot be transposed.")
    if suffix == ".h5ad":
        return _h5ad(path)
    if suffix == ".arff":
        with _open_text(path, encoding) as file, _explained(suffix):
            return read_arff(file)
    with _open(path) as file, _explained("LIBSVM"):
        X, y = load_svmlight_file(file)
    # Built again, it has 32-bit indices if they fit, as scikit-learn's forests need.
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    return Table(check_matrix(X), annotations={"y": y})


def open_cells(path: Path, wanted: str | None, encoding: str | None, **options: Any) -> Cells:
    """Read a delimited file, a spreadsheet or a Parquet file."""
    if path.suffix.lower() in (".xlsx", ".parquet"):
        return read_cells(StringIO(_as_text(path)), wanted, separators="\t")
    with _open_text(path, encoding) as file:
        return read_cells(file, wanted, **options)


def _as_text(path: Path) -> str:
    """Return a spreadsheet or a Parquet file as TSV, whose layout is then found as in any other."""
    is_sheet = path.suffix.lower() == ".xlsx"
    with needs_extra("files"):
        import pandas as pd

        import_module("openpyxl" if is_sheet else "pyarrow")
    with path.open("rb") as file, _explained(path.suffix):
        if not is_sheet:
            frame = pd.read_parquet(file)
            has_names = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
            return str(frame.to_csv(sep="\t", index=has_names))
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=str, na_filter=False)
    filled = {name: sheet for name, sheet in sheets.items() if sheet.size}
    if len(filled) > 1:
        raise ValueError(
            f"It has several sheets: {listed(filled)}. Save the one to read by itself."
        )
    return "".join(sheet.to_csv(sep="\t", header=False, index=False) for sheet in filled.values())


def _open(path: Path) -> Any:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    if path.suffix.lower() != ".zip":
        return openers.get(path.suffix.lower(), open)(path, "rb")
    with path.open("rb"), _explained(".zip"):  # a missing file is not a damaged one
        archive = ZipFile(path)
    with archive:
        names = [name for name in archive.namelist() if not re.match(r"__MACOSX/|.*/$", name)]
        if len(names) != 1:
            raise ValueError(f"It must hold one file, but has {listed(names)}.")
        return archive.open(names[0])


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[TextIOWrapper]:
    # A cell of about 7 bytes takes about 90 as a str.
    require_memory(
        path.stat().st_size * (30 if path.suffix.lower() in _COMPRESSED else 12), "The table"
    )
    try:
        with _open(path) as file:
            wide = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
            with TextIOWrapper(file, encoding or ("utf-16" if wide else "utf-8-sig")) as text:
                yield text
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"It is not a table of {encoding or 'UTF-8'} text. Save a spreadsheet as CSV or xlsx. "
            f'For text saved on Windows, try encoding="cp1252" (--encoding). ({error})'
        ) from error
    except (EOFError, BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"It is truncated or damaged ({error}).") from error


@contextmanager
def _explained(kind: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError, UnicodeError):
        raise
    except Exception as error:  # the readers raise a dozen kinds of error on damaged input
        raise ValueError(f"It is truncated or damaged, or not a {kind} file ({error}).") from error


def _h5ad(path: Path) -> Table:
    with needs_extra("files"):
        import anndata
    with _explained(".h5ad"), warnings.catch_warnings(action="ignore"):  # of older layouts
        data = anndata.read_h5ad(path)
    if data.X is None:
        raise ValueError("It has no matrix X. Copy a layer to .X, and save it again.")
    annotations = {
        str(name): np.asarray(column.astype(object).where(column.notna(), ""), dtype=str)
        for name, column in data.obs.items()
    }
    samples = np.array(data.obs_names)
    return Table(check_matrix(data.X), list(data.var_names), annotations, samples, is_declared=True)


def _variables(path: Path, suffix: str, intact: bool) -> dict[str, Any]:
    """Return a .mat, .mtx or .npz file's arrays by name. Those of pickled objects are None."""
    with _open(path) as file, _explained(suffix):
        if suffix == ".mtx":
            # SciPy is changing which sparse class this returns, and either will do.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return {"X": mmread(file)}
        if suffix == ".mat":
            if file.read(10) == b"MATLAB 7.3":
                raise ValueError("MATLAB 7.3 saves HDF5: save it again with the option '-v7'")
            return (read_mat if intact else read_mat_in_child)(path)
        archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        arrays: dict[str, Any] = {}
        for name in archive:
            try:
                arrays[name] = archive[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                arrays[name] = None
        if {"data", "format", "shape"} <= arrays.keys():  # from scipy.sparse.save_npz
            file.seek(0)
            rest = {name: arrays[name] for name in arrays.keys() - _SPARSE_PARTS}
            return rest | {"X": sparse.load_npz(file)}
        if {"data", "indices", "indptr", "shape"} <= arrays.keys():
            parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
            arrays["X"] = sparse.csr_matrix(parts, shape=tuple(arrays.pop("shape")))
        return arrays


def _of_variables(variables: dict[str, Any], transpose: bool) -> Table:
    """Find the matrix. Vectors as long as it annotate its rows, or name its columns."""
    shapes = {name: np.shape(value) for name, value in variables.items()}
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    matrices = sorted(variables.keys() & {"X", "x"})[:1] or matrices
    label = max(variables.keys() & {"Y", "y"}, default=None)
    if pickled := [name for name in (*matrices, label) if name and variables[name] is None]:
        raise ValueError(f"{pickled[0]} holds pickled objects. Save it as numbers or as str.")
    if len(matrices) != 1:
        raise ValueError(f"It must hold one matrix, or one named X, but has {listed(variables)}.")
    X = variables.pop(matrices[0])
    X = X.T if transpose else X
    vectors = {
        name: _vector(value)
        for name, value in variables.items()
        if shapes[name] and np.prod(shapes[name]) == max(shapes[name]) <= sum(X.shape)
    }
    annotations = {name: v for name, v in vectors.items() if v.shape == X.shape[:1]}
    if not annotations or (label and label not in annotations):
        for name, vector in vectors.items():
            if name == label or (vector.shape == X.shape[1:] and vector.dtype.kind != "U"):
                check_aligned(X=X, y=vector)  # first, since a damaged sparse X may claim any size
        if label:
            raise ValueError(f"{label} has shape {shapes[label]}, not one label for each row of X.")
    words = [v for name, v in vectors.items() if v.dtype.kind == "U" and name not in annotations]
    names = [[tidy(word) for word in v] for v in words if v.shape == X.shape[1:]]
    label = label or (next(iter(annotations)) if len(annotations) == 1 else None)
    return Table(check_matrix(X), names[0] if len(names) == 1 else None, annotations, label=label)


def _vector(value: Any) -> Any:
    value = np.ravel(check_matrix(value).toarray() if sparse.issparse(value) else value)
    if value.dtype == object:  # a MATLAB cell array
        return np.array([str(np.ravel(cell)[0]) if np.size(cell) == 1 else "" for cell in value])
    return np.char.decode(value) if value.dtype.kind == "S" else value
