"""What the rest of the package may ask of X, whatever kind of matrix it is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from .._runtime.aliases import Floats, Integers
from .._runtime.threads import spans
from .moments import Moments

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
SCORE_OVERFLOW = "The scores overflow: the values of X or the weights are too large. Scale X."
MAX_SIDE = 2**31 - 1
COMPARED_COLUMNS = (64, 1024)  # tell the rows of a wide matrix apart: a tenth, within these limits
SMALL_BYTES = 256 << 20  # the most of a matrix elsewhere that comes to this process unasked
MOST_WIDE_ROWS = 25_000  # whose products with each other, 5 GB, still fit this process
_RUN = 4  # neighbouring columns, which are read together


class Matrix(ABC):
    """A matrix of real numbers, which stays where and how it is stored.

    Results come back as NumPy arrays. A kind needs only `takes`, `shape`, `dtype` and `gather`:
    the other operations then work on a local copy, until it overrides them.

    The values are not checked in advance: NaN or infinity shows in the first product, whose caller
    then uses `raise_not_finite`.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]  # of its arithmetic, and of a model's weights: float64 or float32
    is_sparse: Any = False
    is_local: ClassVar[bool] = False  # whether compiled kernels can read it
    known_gram: Floats | None = None  # X Xᵀ, once training has needed it

    _kinds: ClassVar[list[Any]] = []
    _copy: "LocalMatrix | None" = None

    def __init_subclass__(cls) -> None:
        if "takes" in vars(cls):
            Matrix._kinds.append(cls)

    @staticmethod
    def takes(X: Any) -> bool:
        """Say whether this kind can be made from X, by calling the class."""
        return False

    @staticmethod
    def of(X: Any) -> "Matrix | None":
        """Return X as the kind that takes it, if any does."""
        if isinstance(X, Matrix):
            return X
        return next((kind(X) for kind in Matrix._kinds if kind.takes(X)), None)

    @property
    def n_stored(self) -> int:
        """How many values one pass reads."""
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        """Its size in `dtype`, so that no choice of a method depends on how it is stored."""
        return self.n_stored * (self.dtype.itemsize + 4 * self.is_sparse)

    @property
    def header(self) -> Any:
        """A table with this one's columns, and no values."""
        return np.empty((0, self.shape[1]))

    @abstractmethod
    def gather(self, rows: Integers | None, columns: Integers | None = None) -> "LocalMatrix":
        """Return any rows of some sorted columns, in this process. None stands for all."""

    def local(
        self, job: str = "This call", advice: str = "Give it a sample of the rows."
    ) -> "LocalMatrix":
        """Return the whole matrix in this process. A kind may refuse the `job`, with `advice`."""
        if self._copy is None:
            self._copy = self.gather(None)
        return self._copy

    def take(self, rows: Integers | None, columns: Integers | None = None) -> "Matrix":
        """Return some sorted rows and columns, which need not come to this process."""
        return self.gather(rows, columns)

    def cells(self, rows: Integers, columns: Integers) -> NDArray[Any]:
        """Return `gather` as an array."""
        return self.gather(rows, columns).toarray()

    def summarise(
        self, rows: Integers, columns: Integers, summary: Callable[[NDArray[Any]], Floats]
    ) -> Floats:
        """Return a number for each column, from its `cells` in some sorted rows."""
        return summary(self.cells(rows, columns))

    def comparable(self) -> "LocalMatrix | None":
        """Return enough of every row to find duplicates by, or None if that would cost too much."""
        n_rows, n_columns = self.shape
        if n_rows > n_columns:
            return self.local()
        most = int(np.clip(n_columns // 10, *COMPARED_COLUMNS))
        return self.gather(None, sampled_columns(n_columns, most))

    def by_rows(self) -> Self:
        """Return the matrix with each row contiguous, as training needs it."""
        return self

    def matmul(self, weights: Any) -> NDArray[Any]:
        """Return X `weights`, for a vector, or a dense or sparse matrix."""
        return self.local().matmul(weights)

    def row_dots(self, vector: NDArray[Any]) -> NDArray[Any]:
        """Return X `vector`, for one in `dtype`. A dense matrix rounds that as SGD does."""
        return self.matmul(vector)

    def rmatmul(self, factors: Floats) -> NDArray[Any]:
        """Return `factors` X, for a matrix with a column for each row of X."""
        return self.combine_rows(factors)

    def combine_rows(self, factors: Floats, n_jobs: int | None = None) -> Floats:
        """Do the same in float64. A dense matrix adds its rows in order, whatever the threads."""
        return self.local().combine_rows(factors, n_jobs)

    def gram(self, n_jobs: int | None = None) -> Floats:
        """Return X Xᵀ in float64, to the precision of `dtype`."""
        return self.local().gram(n_jobs)

    def moments(self, weights: Floats | None = None, n_jobs: int | None = None) -> Moments:
        return self.local().moments(weights, n_jobs)

    def standardised(self, rows: Integers, moments: Moments, n_jobs: int | None) -> Any:
        """Return the `Design` of some sorted rows."""
        return self.local().standardised(rows, moments, n_jobs)

    def min(self) -> float:
        return self.local().min()

    def compressed(self, n_values: int) -> "Matrix":
        """Return a sparse matrix of the same values, of which about `n_values` are not zero."""
        return self.local().compressed(n_values)

    def divided(self, lengths: Floats) -> "Matrix":
        """Return the rows over their lengths, sparse, with a last column of 1 / length."""
        return self.local().divided(lengths)

    def check_finite(self, first_column: int = 0) -> None:
        """Refuse NaN and infinity. This matrix may be a block of another, from `first_column`."""
        self.local().check_finite(first_column)

    def raise_not_finite(self, overflow_message: str = SCORE_OVERFLOW) -> NoReturn:
        """Name the cause of a result that is not finite: X itself, or else an overflow."""
        self.check_finite()
        raise ValueError(overflow_message)


class LocalMatrix(Matrix):
    """A matrix in this process's memory, or mapped into it. It overrides every operation.

    `values` is a NumPy or a CSR array of any real dtype, and `stored` the array of its numbers.
    """

    is_local = True

    def __init__(self, values: Any, stored: NDArray[Any]) -> None:
        self.values = values
        self.stored = stored
        self.shape = values.shape
        self.is_narrow = values.dtype not in FLOATS  # kernels then read it as float64
        self.dtype = FLOATS[0] if self.is_narrow else values.dtype

    @property
    def n_stored(self) -> int:
        return self.stored.size

    def local(self, job: str = "", advice: str = "") -> Self:
        return self

    def comparable(self) -> Self:
        return self

    def rmatmul(self, factors: Floats) -> NDArray[Any]:
        if self.is_narrow:
            return self.combine_rows(factors)
        return factors.astype(self.dtype, copy=False) @ self.values

    def glimpses(self) -> Iterator["LocalMatrix"]:
        """Yield a few of the columns, and then more, if those cost little to read."""
        yield from ()

    @abstractmethod
    def run(self, rows: slice) -> Self:
        """Return consecutive rows."""

    @abstractmethod
    def toarray(self) -> NDArray[Any]:
        """Return the values as a dense array."""

    @abstractmethod
    def floats(self) -> Any:
        """Return `values` in `dtype`, for another library. That may be a copy."""

    @abstractmethod
    def row_keys(self, direction: Floats) -> Floats:
        """Project the rows on a direction, so that equal rows round alike."""

    @abstractmethod
    def _column_of(self, span: slice, place: tuple[Any, ...]) -> int:
        """Return the column of the value at a `place` in `stored[span]`."""

    def check_finite(self, first_column: int = 0) -> None:
        if not self.stored.size or self.stored.dtype.kind != "f":
            return
        for span in spans(len(self.stored), self.stored.size, 1):
            finite = np.isfinite(self.stored[span])
            if not finite.all():
                first = np.unravel_index(finite.argmin(), finite.shape)
                column = first_column + self._column_of(span, first)
                cause = "NaN" if np.isnan(self.stored[span][first]) else "infinity"
                raise ValueError(
                    f"Input X contains {cause}, in column {column} (counting from 0). Drop those "
                    "rows, or replace the values, with SimpleImputer for instance."
                )


def is_readable(dtype: np.dtype[Any]) -> bool:
    """Say whether the kernels can read a real dtype as it is stored."""
    return dtype.isnative and dtype.char != "g"


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be 2-D, with at least 1 sample and 1 feature, got {shape}.")
    check_sides(shape)


def check_sides(shape: tuple[int, ...]) -> None:
    if any(side > MAX_SIDE for side in shape):
        raise ValueError(f"X may have at most {MAX_SIDE:,} rows and columns, got shape {shape}.")


def sampled_columns(n_columns: int, most: int) -> Integers:
    """Return at most so many columns, in evenly spaced runs."""
    if n_columns <= most:
        return np.arange(n_columns)
    starts = np.linspace(0, n_columns - _RUN, most // _RUN, dtype=np.intp)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def local_matrix(values: Any) -> LocalMatrix:
    """Return a NumPy or a sparse array of real numbers as a matrix."""
    matrix = Matrix.of(values)
    if matrix is None:
        kind = f"{type(values).__name__} of {getattr(values, 'dtype', 'objects')}"
        raise ValueError(f"X must be a matrix of real numbers, but a part of it is a {kind}.")
    return matrix.local()
