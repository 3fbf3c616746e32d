"""The design matrix of few rows whose columns are spread over Dask's chunks.

Each block is a local `Design`, so the solvers are the same, and a product is one pass.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._utils.aliases import Floats, Integers, Mask, Matrix
from .._utils.design import Design, Singles
from .._utils.lazy import SMALL_BYTES
from .._utils.memory import aligned_zeros
from .._utils.moments import Moments


class SpreadDesign(Design):
    def __init__(self, X: Any, rows: Integers, moments: Moments, n_jobs: int | None) -> None:
        self.X = X if len(rows) == X.shape[0] else X.only(rows)
        self._describe(np.arange(len(rows)), moments, n_jobs)
        self.work = 0  # for this process

    def multiply(self, by_row: Singles, by_column: Singles, transposed: bool) -> None:
        if transposed:
            by_column += self._down(_transposed_product, by_row)
        else:
            by_row[:] = self._across(_product, by_column)

    def correlate(self, vectors: NDArray[Any]) -> Singles:
        return self._down(_correlations, vectors.T).T

    def row_squares(self, variances: Floats) -> Floats:
        return self._across(Design.row_squares, variances)

    def gram(self, factors: Floats) -> Floats:
        def work(_: slice, columns: slice) -> Any:
            scale = (self.scale[columns] * factors[columns]).astype(np.float32)
            return partial(_standardised, mean=self.moments.mean[columns], scale=scale)

        return self.X.gram_of(work)

    def narrow(self, used: Mask) -> tuple[Design, Integers]:
        """Bring the `used` columns here, if they are few."""
        columns, (n, d) = np.flatnonzero(used), self.shape
        if not 0 < len(columns) <= d // 4 or 8 * n * len(columns) > SMALL_BYTES:
            return self, np.arange(d)
        matrix = self.X.take(self.rows, columns)
        design = Design(matrix, self.rows, self.moments.take(columns), self.n_jobs)
        return design.narrow(np.ones(len(columns), dtype=bool))[0], columns

    def _across(self, function: Callable[..., Any], by_column: NDArray[Any]) -> NDArray[Any]:
        return self.X.across(lambda _, columns: self._task(function, columns, by_column[columns]))

    def _down(self, function: Callable[..., Any], by_row: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate(
            self.X.down(lambda rows, columns: self._task(function, columns, by_row[rows]))
        )

    def _task(self, function: Callable[..., Any], columns: slice, argument: Any) -> Any:
        moments = Moments(*(part[columns] for part in self.moments))
        return partial(_on_block, function, moments, argument)


def _on_block(function: Callable[..., Any], moments: Moments, argument: Any, block: Matrix) -> Any:
    return function(Design(block, np.arange(block.shape[0]), moments, 1), argument)


def _product(design: Design, by_column: Singles) -> Singles:
    by_row = aligned_zeros((design.shape[0], by_column.shape[1]), np.float32)
    design.multiply(by_row, _aligned(by_column), False)
    return by_row


def _transposed_product(design: Design, by_row: Singles) -> Singles:
    by_column = aligned_zeros((design.shape[1], by_row.shape[1]), np.float32)
    design.multiply(_aligned(by_row), by_column, True)
    return by_column


def _correlations(design: Design, by_row: NDArray[Any]) -> Singles:
    return design.correlate(by_row.T).T


def _aligned(table: Singles) -> Singles:
    copy = aligned_zeros(table.shape, np.float32)
    copy[:] = table
    return copy


def _standardised(block: Matrix, mean: Floats, scale: Singles) -> Singles:
    values = block.toarray() if sparse.issparse(block) else block
    centred = np.subtract(values, mean, out=np.empty(values.shape, np.float32))
    centred *= scale
    return centred
