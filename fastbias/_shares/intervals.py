"""The sampling error of each class's bias, and the tests for bias."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from .._utils.aliases import Floats
from .confusion import Confusion, divide

LEVEL = 0.95


def adjusted_wald(bias: Any, error_rate: Any, n_rows: Any) -> tuple[Any, Any]:
    """Return Bonett and Price's centre and standard error for a difference of paired shares.

    They add one error of each kind, so that the interval holds up when errors are few.
    """
    centre, rate = bias * n_rows / (n_rows + 2), (error_rate * n_rows + 2) / (n_rows + 2)
    return centre, np.sqrt((rate - centre**2) / (n_rows + 2))


def bias_errors(confusion: Confusion, design_effect: Any = 1.0) -> tuple[Floats, Floats]:
    """Return the centre and the standard error of each class's bias.

    Unequal weights count as fewer rows, the more so if the errors fall on heavy ones. So do rows
    that err together, by the factor `design_effect`.
    """
    total = np.expand_dims(confusion.total, -1)
    errors = confusion.false_positives + confusion.false_negatives
    typical_weight = np.fmax(
        divide(np.expand_dims(confusion.squared_weights, -1), total),
        divide(confusion.squared_errors, errors),
    )
    n_rows = total / typical_weight / design_effect
    return adjusted_wald(confusion.class_bias, divide(errors, total), n_rows)


def is_biased(confusion: Confusion) -> bool:
    """Say whether some class's bias is beyond sampling error, allowing for their number."""
    centre, error = bias_errors(confusion)
    n_tests = 1 if len(centre) == 2 else len(centre)  # two classes have one bias between them
    return bool((np.abs(centre) > -ndtri((1 - LEVEL) / 2 / n_tests) * error).any())


def folds_are_biased(folds: Confusion) -> bool:
    """Say whether two-class folds' errors lean one way, all together or each its own way."""
    deviates = folds.bias * folds.total / np.sqrt(folds.errors.clip(min=1))
    return is_biased(folds.pooled()) or _beyond_chance(deviates, len(deviates))


def bias_evidence(confusion: Confusion, jointly: bool = False) -> tuple[bool, str]:
    """Return `is_biased`, and the reason in a sentence.

    `jointly` also tests the classes together, where each may have too few rows to show its bias.
    """
    evident, k = is_biased(confusion), len(confusion.hits)
    verdict = "more lopsided than chance" if evident else "no evidence of bias"
    errors = f"errors, which make a bias of {confusion.bias:.1%},"
    if k == 2:
        false, missed = confusion.false_positives[1], confusion.false_negatives[1]
        errors = f"{false:.0f} false positives and {missed:.0f} false negatives"
    elif jointly and not evident and _beyond_chance(np.divide(*bias_errors(confusion)), k - 1):
        return True, f"The classes together show a bias of {confusion.bias:.1%}."
    return evident, f"The model's {errors} in {confusion.total:.0f} rows are {verdict}."


def share_evidence(biases: Floats, shares: Floats, n_rows: int) -> tuple[bool, str]:
    """Do the same for unlabelled rows, whose predictions miss known `shares` by `biases`."""
    evident = _beyond_chance(biases / np.sqrt(shares.clip(min=1e-12) / n_rows), len(shares) - 1)
    gap = f"The predictions for {n_rows} rows miss the shares by {np.abs(biases).sum() / 2:.1%}"
    return evident, f"{gap}, which is {'beyond' if evident else 'within'} sampling error."


def _beyond_chance(deviates: Floats, degrees_of_freedom: int) -> bool:
    """Apply the chi-squared test to biases that are given in standard errors."""
    return bool(chdtrc(degrees_of_freedom, np.square(deviates).sum()) < 1 - LEVEL)
