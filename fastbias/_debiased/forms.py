"""Two ways to multiply by K = X V Xᵀ, where the diagonal V holds the weights' prior variances.

Both act on arrays with a lane for each of eight models, and take dense or sparse X.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cpu import instruction_set
from .._kernels import standardised
from .._kernels.logistic import N_LANES, Descent, Multiplier
from .._matrix import Matrix
from .._memory import aligned_zeros
from .._parallel import check_cancelled
from .._products import Floats
from .columns import Columns
from .folds import Team


def multiplier(X: Matrix) -> Multiplier:
    return Multiplier(X, check_cancelled, instruction_set())


class FeatureForm:
    """Two passes over X for each product. `variances` has a column for each lane, or one for all."""

    def __init__(self, X: Matrix, variances: Floats) -> None:
        self.X, self.by_column = multiplier(X), aligned_zeros((X.shape[1], N_LANES))
        self.variances = np.broadcast_to(variances, self.by_column.shape)

    def descent(self, team: Team, state: list[Floats]) -> Descent:
        return Descent(self.X, self.variances, self.by_column, team.signs, team.n_training, state)

    def weights(self, shares: Floats, readout: Floats) -> Floats:
        """Return the mixtures of the lanes' weights, V Xᵀ shares, that the rows of `readout` give."""
        self.X.to_columns(shares, self.by_column)
        self.by_column *= self.variances
        return np.einsum("ml,jl->mj", readout, self.by_column)


class GramForm:
    """K itself, made once for all folds and penalties, from standardised X rounded to integers.

    The weights come from the same integers: `shares` can be huge where they cancel in Xᵀ shares,
    and would magnify any difference.
    """

    def __init__(self, X: Matrix, columns: Columns, spread: Floats) -> None:
        """`spread` is the prior sd of each standardised column's weight."""
        n, isa = X.shape[0], instruction_set()
        self.X = X if isinstance(X, np.ndarray) else X.tocsc()
        # No value lies more than √n standard deviations from its column's mean.
        self.unit = spread.max() * (math.sqrt(n) + 1) / standardised.LARGEST_VALUE
        self.centre, self.scale = columns.mean, columns.scale * spread / self.unit
        padded = n + -n % standardised.ROW_MULTIPLE
        panel = aligned_zeros((padded, standardised.PANEL_PITCH), np.int16)
        gram = np.zeros((padded, padded))
        for strip, values in self._panels():
            standardised.add_gram(values, self.centre[strip], self.scale[strip], panel, gram, isa)
        lower = gram[:n, :n]
        lower *= self.unit**2
        self.gram = multiplier(np.where(np.tri(n, dtype=bool), lower, lower.T))

    def descent(self, team: Team, state: list[Floats]) -> Descent:
        return Descent(self.gram, None, None, team.signs, team.n_training, state)

    def weights(self, shares: Floats, readout: Floats) -> Floats:
        """Return what `FeatureForm.weights` does."""
        out, isa = np.zeros((len(readout), self.X.shape[1])), instruction_set()
        mixtures = np.einsum("ml,il->mi", readout, shares, order="C")
        for strip, values in self._panels():
            centre, scale = self.centre[strip], self.scale[strip]
            for mixture, total in zip(mixtures, out[:, strip], strict=True):
                standardised.add_rows(values, centre, scale, mixture, total, isa)
        return out * (self.scale * self.unit**2)

    def _panels(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        for start in range(0, self.X.shape[1], standardised.PANEL_WIDTH):
            check_cancelled()
            strip = slice(start, start + standardised.PANEL_WIDTH)
            values = self.X[:, strip]
            yield strip, values if isinstance(values, np.ndarray) else values.toarray(order="C")
