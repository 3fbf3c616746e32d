"""How often a subset of scores sums to at least, and at most, what a given subset does."""

from math import comb

import numpy as np
from numpy.typing import NDArray

# Subset sums held for each half of the scores: every split of up to 40 words fits.
_MAX_SUMS = 2**20
_SAMPLE_BLOCK = 2**16
# Sums that differ only in the order of their terms must tie. Scores are within ±2.
_TIE_PER_TERM = 1e-14


def countable(n_scores: int, size: int) -> bool:
    """Say whether `exact_tails` fits in memory for subsets of `size`."""
    half = (n_scores + 1) // 2
    n_sums = 0
    for taken in range(size + 1):
        n_sums += comb(half, taken)
        if n_sums > _MAX_SUMS:
            return False
    return True


def exact_tails(scores: NDArray[np.float64], size: int, observed: float) -> tuple[float, float]:
    """Return the shares of all subsets of `size` whose sum is ≥ and ≤ `observed`.

    A subset is some scores from the left half and the rest from the right. Searching the sorted
    sums of one half for those of the other counts 2ⁿ subsets in about 2^(n/2) steps.
    """
    tie = _TIE_PER_TERM * size
    left, right = (_sorted_subset_sums(half, size) for half in np.array_split(scores, 2))
    total = comb(len(scores), size)
    below = at_most = 0
    for left_sums, right_sums in zip(left, reversed(right), strict=True):
        needed = observed - left_sums
        below += int(np.searchsorted(right_sums, needed - tie, side="left").sum())
        at_most += int(np.searchsorted(right_sums, needed + tie, side="right").sum())
    return (total - below) / total, at_most / total


def _sorted_subset_sums(scores: NDArray[np.float64], size: int) -> list[NDArray[np.float64]]:
    """Return the sums of all subsets of 0, 1, ..., `size` scores."""
    sums = [np.zeros(1)]
    for taken in range(1, size + 1):
        # Subsets are in order of their last score, so those that end before `last` come first.
        extended = [sums[-1][: comb(last, taken - 1)] + score for last, score in enumerate(scores)]
        sums.append(np.concatenate(extended))
    return [np.sort(same_size) for same_size in sums]


def sampled_tails(
    scores: NDArray[np.float64], size: int, observed: float, n_draws: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Estimate `exact_tails` from random subsets. The observed one counts too, so neither is 0."""
    tie = _TIE_PER_TERM * size
    # Sorted, so that a seed gives one result whatever the order of the words.
    scores = np.sort(scores)
    draws_per_block = max(1, _SAMPLE_BLOCK // len(scores))
    at_least = at_most = 1
    for start in range(0, n_draws, draws_per_block):
        shape = (min(draws_per_block, n_draws - start), len(scores))
        sums = rng.permuted(np.broadcast_to(scores, shape), axis=1)[:, :size].sum(axis=1)
        at_least += int(np.count_nonzero(sums >= observed - tie))
        at_most += int(np.count_nonzero(sums <= observed + tie))
    return at_least / (n_draws + 1), at_most / (n_draws + 1)
