"""Read an AnnData, in memory or backed, and match its genes to a model's by name.

anndata is never imported: whoever has such an object has the package, and pandas with it.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .aliases import Floats, Integers, Matrix
from .matrix import check_matrix, check_shape, is_anndata, raise_not_finite
from .memory import require_memory
from .moments import column_moments
from .text import listed

_MOST_MISSING = 0.5  # of the weights; with less than half, the means would decide
_BLOCK_VALUES = 1 << 25  # of a backed matrix, counting its zeros, are read at a time
_GLANCE_ROWS = 200  # show the scale of the values
_GLANCE_VALUES = 1 << 17  # and of theirs, so many are enough
_HIGH = 0.99  # a quantile of the non-zeros, which for logs differs by a tenth between protocols
_TELLING_VALUES = 500  # non-zeros; fewer show only a gross difference of scale
_MOST_LOG = 30  # larger values are no logarithms
_LOG_RATIO = 1.4  # just under that of two bases of logarithms, 2 and e
_GROSS_RATIO = 4
_TIED_ROWS = 10
_MOST_RECENTRING = 0.2  # two samples of one tissue, each centred by itself, differ by less


class Scale(NamedTuple):
    """What a matrix's values are like. `high` is the size of its larger non-zeros."""

    is_counts: bool
    is_centred: bool
    high: float
    n_values: int

    @classmethod
    def of(cls, rows: Matrix) -> Self:
        values = rows.data if sparse.issparse(rows) else rows.ravel("K")
        step = 1 + len(values) // _GLANCE_VALUES
        while math.gcd(step, math.prod(rows.shape)) > 1:  # or it would meet only some genes
            step += 1
        values = values[::step]
        values = values[(values != 0) & np.isfinite(values)]
        if not len(values):
            return cls(False, False, 0.0, 0)
        is_centred = bool(values.min() < 0)
        is_counts = not is_centred and bool((values == values.round()).all())
        return cls(is_counts, is_centred, float(np.quantile(np.abs(values), _HIGH)), len(values))

    def is_like(self, trained: "Scale") -> bool:
        if not self.n_values or not trained.n_values:
            return True
        is_telling = self.n_values >= _TELLING_VALUES
        if is_telling and self[:2] != trained[:2]:
            return False
        if self.is_counts and trained.is_counts:  # which grow with depth, but are not 0 or 1
            return not is_telling or self.high > 1 or trained.high < _GROSS_RATIO
        are_logs = not trained.is_centred and trained.high < _MOST_LOG
        limit = _LOG_RATIO if are_logs and is_telling else _GROSS_RATIO
        return 1 / limit < self.high / trained.high < limit

    def __str__(self) -> str:
        kind = "centred values" if self.is_centred else "non-negative fractions"
        return f"{'whole counts' if self.is_counts else kind} of up to about {self.high:.3g}"


@dataclass(frozen=True)
class Genes:
    """A model's genes. One that was fitted on a DataFrame knows only their `names`.

    If the values are centred, `zeros` has what a count of 0 became, for each gene that shows it.
    """

    names: NDArray[np.object_]
    means: Floats | None = None
    spreads: Floats | None = None
    scale: tuple[Any, ...] | None = None
    zeros: Floats | None = None

    @classmethod
    def read(cls, cells: Any) -> tuple[Self, Matrix]:
        """Return the genes and the matrix of the cells to train on."""
        matrix = _in_memory(_source(cells))
        means, spreads, _ = column_moments(matrix)
        rows = matrix[_glance(matrix.shape[0])]
        scale = Scale.of(rows)
        names = np.asarray(cells.var_names, dtype=object)
        zeros = _zeros(rows) if scale.is_centred else None
        return cls(names, means, spreads, tuple(scale), zeros), matrix

    def match(self, cells: Any, weights: Callable[[], Floats]) -> "Matched":
        """Line the cells up with these genes. `weights` says how much each matters to the model."""
        places = self._places_in(cells.var_names)
        missing = places < 0
        if missing.any():
            self._allow(missing, weights())
        matched = Matched(_source(cells), places, self.means)
        if self.scale is not None:
            rows = matched.read(_glance(matched.shape[0]))
            if not np.array_equal(places, np.arange(rows.shape[1])):
                rows = rows[:, places[~missing]]
            found, trained = Scale.of(rows), Scale(*self.scale)
            if not found.is_like(trained):
                raise ValueError(
                    f"X holds {found}, but the model was trained on {trained}. Normalise the new "
                    "cells as the training cells were, or copy the right layer to X."
                )
            if self.zeros is not None:
                _check_centred_alike(_zeros(rows), self.zeros[~missing])
        return matched

    def missing_share(self, cells: Any, weights: Floats) -> float:
        """Return the share of the weights that the cells lack."""
        return float(weights[self._places_in(cells.var_names) < 0].sum() / (weights.sum() or 1))

    def _places_in(self, names: Any) -> Integers:
        if np.array_equal(names, self.names):
            return np.arange(len(names))
        ours = type(names)(self.names)
        repeated = ours[ours.duplicated()].union(names[names.duplicated()].intersection(ours))
        if len(repeated):
            raise ValueError(
                f"The genes {listed(repeated.unique())} occur more than once, so they cannot be "
                "matched by name. Call var_names_make_unique() on the training and the new cells."
            )
        first = np.flatnonzero(~names.duplicated())
        places = names[first].get_indexer(ours)
        return np.where(places < 0, -1, first[places]) if len(first) else places

    def _allow(self, missing: NDArray[np.bool_], weights: Floats) -> None:
        """Warn of missing genes, or refuse them."""
        lack = (
            f"X lacks {np.count_nonzero(missing):,} of the model's {len(missing):,} genes, such as "
            f"{listed(self.names[missing][:3])}"
        )
        if self.means is None:
            raise ValueError(f"{lack}. Only a model that was fitted on an AnnData can do without.")
        share = weights[missing].sum() / (weights.sum() or 1)
        if share > _MOST_MISSING or missing.all():
            raise ValueError(
                f"{lack}, which hold {share:.0%} of its weights. Check that var_names are of one "
                "kind, such as symbols or Ensembl ids, or train on the genes that both have."
            )
        if share:
            warnings.warn(
                f"{lack}, which hold {share:.0%} of its weights. Each counts as its training mean.",
                stacklevel=2,
            )


@dataclass(frozen=True)
class Matched:
    """Cells that act as a matrix of a model's genes, with no copy.

    `places` has each gene's column in `source`, or −1 if it is missing and counts as its mean.
    """

    source: Any
    places: Integers
    means: Floats | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], len(self.places)

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.source, np.ndarray) or sparse.issparse(self.source)

    @property
    def in_memory(self) -> Matrix | None:
        """The source, unless it is backed."""
        return self.source if self.is_in_memory else None

    def read(self, rows: Integers | slice) -> Matrix:
        """Return some rows, with the source's own columns."""
        if self.is_in_memory or isinstance(rows, slice):
            return check_matrix(_computed(self.source[rows]))
        ordered, back = np.unique(rows, return_inverse=True)  # as HDF5 needs them
        return check_matrix(_computed(self.source[ordered]))[back]

    def __matmul__(self, weights: Any) -> NDArray[Any]:
        """Move the weights to the source's columns, and fold the means into a constant."""
        weights = weights.toarray() if sparse.issparse(weights) else weights
        present = self.places >= 0
        moved = np.zeros((self.source.shape[1], *weights.shape[1:]), weights.dtype)
        moved[self.places[present]] = weights[present]
        n_rows, width = self.source.shape
        step = n_rows if self.is_in_memory else max(_BLOCK_VALUES // width, 1)
        parts = []
        for start in range(0, n_rows, step):
            block = self.source if self.is_in_memory else self.read(slice(start, start + step))
            parts.append(block @ moved)
            if not np.isfinite(parts[-1]).all():
                raise_not_finite(block)
        products = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.means is not None and not present.all():
            products += self.means[~present] @ weights[~present]
        return products

    def take(self, rows: Integers, genes: Integers) -> NDArray[Any]:
        """Return a few genes of some rows, as an array."""
        step = max(_BLOCK_VALUES // self.source.shape[1], 1)
        blocks = [
            self._columns(self.read(rows[start : start + step]), genes)
            for start in range(0, len(rows), step)
        ]
        return np.vstack([each.toarray() if sparse.issparse(each) else each for each in blocks])

    def filled(self, genes: Integers | None = None) -> Matrix:
        """Return the matrix of all the genes, or of some."""
        genes = np.arange(len(self.places)) if genes is None else genes
        matrix = _in_memory(self.source)
        is_same = np.array_equal(self.places[genes], np.arange(matrix.shape[1]))
        return matrix if is_same else self._columns(matrix, genes)

    def _columns(self, matrix: Matrix, genes: Integers) -> Matrix:
        places = self.places[genes]
        missing = places < 0
        if not missing.any():
            return check_matrix(matrix[:, places], by_rows=True)
        assert self.means is not None
        means = self.means[genes[missing]]
        require_memory(32 * matrix.shape[0] * len(means), "Filling in the missing genes")
        means = np.broadcast_to(means, (matrix.shape[0], len(means)))
        parts = [matrix[:, places[~missing]], means.astype(matrix.dtype)]
        joined = sparse.hstack(parts, "csr") if sparse.issparse(matrix) else np.hstack(parts)
        return check_matrix(joined[:, np.argsort(np.argsort(missing, kind="stable"))], by_rows=True)


def _zeros(rows: Matrix) -> Floats:
    """Return each column's least value if many rows have it, as they have a centred 0, else NaN."""
    values = rows.toarray() if sparse.issparse(rows) else rows
    least = values.min(axis=0).astype(np.float64)
    return np.where(np.count_nonzero(values == least, axis=0) >= _TIED_ROWS, least, np.nan)


def _check_centred_alike(zeros: Floats, trained: Floats) -> None:
    known = np.isfinite(zeros) & (trained < 0)
    if known.any() and np.median(np.abs(zeros[known] / trained[known] - 1)) > _MOST_RECENTRING:
        raise ValueError(
            "X was centred on other means than the training cells were, which erases what sets "
            "its cells apart. Scale both by the training cells' means and deviations, or pass "
            "both as logs that are not centred."
        )


def obs_column(X: Any, column: Any) -> Any:
    """Return the column of an AnnData's `obs` that a string names, or anything else as it is."""
    if not isinstance(column, str):
        return column
    if not is_anndata(X):
        raise TypeError(f"{column!r} could name a column of obs, but X is no AnnData. Pass values.")
    if column not in X.obs:
        raise ValueError(f"obs has no column {column!r}. It has {listed(X.obs.columns)}.")
    return X.obs[column]


def _source(cells: Any) -> Any:
    """Return X where it lies, unless its rows cannot be read there one block at a time."""
    check_shape(cells.shape)
    source = cells.X
    if source is None:
        raise ValueError("This AnnData has no X. Copy a layer to it.")
    if isinstance(source, np.ndarray):
        return check_matrix(np.asarray(source))  # a view's own type would write through to it
    is_by_columns = getattr(source, "format", None) == "csc"
    return _in_memory(source) if sparse.issparse(source) or is_by_columns else source


def _in_memory(source: Any) -> Matrix:
    if hasattr(source, "to_memory"):  # sparse, and backed
        source = source.to_memory()
    elif not isinstance(source, np.ndarray) and not sparse.issparse(source):
        require_memory(source.size * source.dtype.itemsize, "Reading X")
        source = _computed(source[:])
    return check_matrix(source)


def _computed(block: Any) -> Any:
    return block.compute() if hasattr(block, "compute") else block


def _glance(n_rows: int) -> Integers:
    return np.arange(0, n_rows, 1 + n_rows // _GLANCE_ROWS)
