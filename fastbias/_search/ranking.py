"""A linear model with its features in order of influence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._memory import require_memory


@dataclass(frozen=True)
class Ranking:
    """`columns` lists the α side's features, strongest first, then the β side's, then the rest.

    `coef` and `intercept` keep the caller's precision, since that decides how `predict` rounds.
    """

    coef: NDArray[Any]
    intercept: Any
    columns: NDArray[np.int32]
    n_alpha: int
    n_beta: int

    def weights(self) -> NDArray[np.float64]:
        """Return the weights of `columns`, negated on the β side.

        A row is then predicted positive where its α sum exceeds its β sum.
        """
        weights = self.coef.take(self.columns).astype(np.float64, copy=False)
        weights[self.n_alpha : self.n_alpha + self.n_beta] *= -1
        return weights

    def support(self, alpha: int, beta: int) -> NDArray[np.bool_]:
        support = np.zeros(len(self.coef), dtype=bool)
        support[self.columns[:alpha]] = True
        support[self.columns[self.n_alpha : self.n_alpha + beta]] = True
        return support

    def pruned(self, cell: tuple[int, int] | None) -> NDArray[Any]:
        """Return Eq. 6's weights for a cell, or with None the original's."""
        return self.coef if cell is None else np.where(self.support(*cell), self.coef, 0)

    def original_cell(self) -> tuple[int, int] | None:
        """Return the cell that is the original model, unless a weight has no influence."""
        unranked = self.coef[self.columns[self.n_alpha + self.n_beta :]]
        return None if unranked.any() else (self.n_alpha, self.n_beta)


def rank_features(
    n_features: int, coef: ArrayLike, intercept: Any, influence: ArrayLike | None
) -> Ranking:
    """Validate a model and rank its features by |influence|, equal values by column."""
    require_memory(48 * n_features, "Ranking the features")
    weights = _per_feature("coef", coef, n_features)
    scores = weights if influence is None else _per_feature("influence", influence, n_features)
    offset = np.asarray(intercept)
    if offset.size != 1 or offset.dtype.kind not in "biuf":
        raise ValueError(f"intercept must be one number, got {intercept!r}.")
    if not np.isfinite(offset).all():
        raise ValueError("Input intercept contains NaN or infinity.")
    typed = hasattr(intercept, "dtype") and offset.dtype.kind == "f"
    order = _falling_order(scores)
    n_alpha, n_beta = int(np.count_nonzero(scores > 0)), int(np.count_nonzero(scores < 0))
    columns = np.concatenate(
        [order[:n_alpha], order[n_features - n_beta :], order[n_alpha : n_features - n_beta]],
        dtype=np.int32,
        casting="same_kind",
    )
    return Ranking(
        weights, offset.flat[0] if typed else float(offset.item()), columns, n_alpha, n_beta
    )


def _per_feature(name: str, values: Any, n_features: int) -> NDArray[Any]:
    array = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    if array.shape not in ((n_features,), (1, n_features)):
        raise ValueError(
            f"{name} has shape {array.shape}, but X has {n_features} features: "
            f"expected ({n_features},) or (1, {n_features}), for a model of two classes."
        )
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    array = array.reshape(-1).astype(
        np.float32 if array.dtype == np.float32 else np.float64, copy=False
    )
    if not np.isfinite(array).all():
        raise ValueError(f"Input {name} contains NaN or infinity.")
    return array


def _falling_order(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Order the positive scores from the largest, then the zeros, then the negative likewise."""
    # A float's bits rise with its size, and as integers the negative ones come first.
    keys = np.add(scores, 0.0, dtype=np.float64).view(np.int64)  # −0.0 + 0.0 is 0.0
    np.invert(keys, out=keys)
    # Sorting values is several times quicker than argsort, so the column rides in the low bits.
    low_bits = (1 << len(keys).bit_length()) - 1
    order = keys & ~low_bits
    order |= np.arange(len(keys), dtype=np.int32)
    order.sort()
    # Only neighbours that differ in nothing but those bits can be out of order.
    close = np.flatnonzero((order[1:] ^ order[:-1]).view(np.uint64) <= low_bits)
    order &= low_bits
    if (keys[order[close]] > keys[order[close + 1]]).any():
        runs = np.union1d(close, close + 1)
        order[runs] = order[runs][np.argsort(keys[order[runs]], kind="stable")]
    return order
