"""Look for evidence before pruning, since Eq. 7 damages a model that is already good."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._search import Expert
from .._search.ranking import rank_features


def bias_evidence(bias: float, accuracy: float, n_rows: int) -> tuple[bool, str]:
    """Say whether errors lean one way by over two standard errors, and why in a sentence."""
    excess, errors = round(bias * n_rows), round((1 - accuracy) * n_rows)
    evident = abs(excess) > 2 * math.sqrt(errors)
    counts = (
        f"{(errors + excess) // 2} false positives and {(errors - excess) // 2} false negatives"
    )
    verdict = "more lopsided than chance" if evident else "no evidence of bias"
    return evident, f"The model's {counts} in {n_rows} rows are {verdict}."


def unpruned(expert: Expert, coef: ArrayLike) -> Expert:
    """Return the model that `expert` was cut from, as an Expert."""
    ranking = rank_features(len(expert.coef), coef, expert.intercept, None)
    return replace(
        expert,
        alpha=ranking.n_alpha,
        beta=ranking.n_beta,
        support=np.not_equal(ranking.coef, 0),
        coef=ranking.coef.copy(),
        train_bias=expert.original_bias,
        train_accuracy=expert.original_accuracy,
    )
