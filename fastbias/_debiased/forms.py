"""Two ways to multiply by K = X V Xᵀ, where the diagonal V holds the weights' prior variances.

Both take dense or sparse X. A model's weights are V Xᵀ shares, with a share for each row, and
arrays have a lane for each of eight models.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels import standardised
from .._kernels.logistic import N_LANES, Descent, Multiplier
from .._utils.aliases import Floats, Matrix
from .._utils.cpu import instruction_set
from .._utils.memory import aligned_empty, aligned_zeros
from .._utils.threads import check_cancelled, share_out, thread_count
from .columns import Columns
from .teams import Team


def _multiplier(X: Matrix) -> Multiplier:
    return Multiplier(X, check_cancelled, instruction_set())


class FeatureForm:
    """Two passes over X a product. `variances` has a column for each lane, or one for all."""

    def __init__(self, X: Matrix, variances: Floats) -> None:
        self.X, self.variances = X, variances

    def descent(self, team: Team, state: list[Floats]) -> Descent:
        scratch = aligned_empty((self.X.shape[1], N_LANES))
        variances = np.broadcast_to(self.variances, scratch.shape)
        return Descent(_multiplier(self.X), variances, scratch, team.signs, team.n_training, state)

    def weights(self, shares: Floats, readout: Floats) -> Floats:
        """Return the mixtures of the lanes' weights that the rows of `readout` ask for."""
        by_lane = aligned_empty((self.X.shape[1], N_LANES))
        _multiplier(self.X).to_columns(shares, by_lane)
        by_lane *= self.variances
        return np.einsum("ml,jl->mj", readout, by_lane)


class GramForm:
    """K itself, made once for all folds and penalties, from standardised X rounded to integers.

    The weights come from the same integers: shares can be huge where they cancel in Xᵀ shares,
    and would magnify any difference.
    """

    def __init__(self, X: Matrix, columns: Columns, spread: Floats, n_jobs: int | None) -> None:
        """`spread` is the prior standard deviation of each standardised column's weight."""
        n, d = X.shape
        self.X = X if isinstance(X, np.ndarray) else X.tocsc()
        # No value lies more than √n standard deviations from its column's mean.
        self.unit = spread.max() * (math.sqrt(n) + 1) / standardised.LARGEST_VALUE
        self.centre, self.scale = columns.mean, columns.scale * (spread / self.unit)
        width = standardised.PANEL_WIDTH
        self.strips = [slice(start, start + width) for start in range(0, d, width)]
        # The sums are exact, so it does not matter which thread takes which strip.
        lower, *others = share_out(self._sum_products, self.strips, gram_threads(X, n_jobs))
        while others:
            lower += others.pop()
        self.gram = np.where(np.tri(n, dtype=bool), lower, lower.T)
        self.gram *= self.unit**2

    def descent(self, team: Team, state: list[Floats]) -> Descent:
        return Descent(_multiplier(self.gram), None, None, team.signs, team.n_training, state)

    def weights(self, shares: Floats, readout: Floats) -> Floats:
        """Return the mixtures of the lanes' weights that the rows of `readout` ask for."""
        out, isa = np.zeros((len(readout), self.X.shape[1])), instruction_set()
        mixtures = np.einsum("ml,il->mi", readout, shares, order="C")
        for strip in self.strips:
            check_cancelled()
            panel = self._panel(strip)
            for mixture, total in zip(mixtures, out[:, strip], strict=True):
                standardised.add_rows(*panel, mixture, total, isa)
        return out * (self.scale * self.unit**2)

    def _sum_products(self, strips: Iterable[slice]) -> Floats:
        n, isa = self.X.shape[0], instruction_set()
        padded = n + -n % standardised.ROW_MULTIPLE
        scratch = aligned_zeros((padded, standardised.PANEL_PITCH), np.int16)
        lower = aligned_zeros((padded, padded))
        for strip in strips:
            standardised.add_gram(*self._panel(strip), scratch, lower, isa)
        return lower[:n, :n]

    def _panel(self, strip: slice) -> tuple[NDArray[Any], Floats, Floats]:
        values = self.X[:, strip]
        dense = values if isinstance(values, np.ndarray) else values.toarray(order="C")
        return dense, self.centre[strip], self.scale[strip]


def gram_threads(X: Matrix, n_jobs: int | None) -> int:
    n, d = X.shape
    # Each thread has its own sums. Together they stay under half of a float32 X.
    return min(thread_count(n_jobs, n * d * (1 + n / 100)), max(d // (4 * n), 1))
