"""The sampling error of each class's bias, and the one test for bias."""

from typing import Any

import numpy as np
from scipy.special import ndtri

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


def bias_evidence(confusion: Confusion) -> tuple[bool, str]:
    """Return `is_biased`, and the reason in a sentence."""
    evident = is_biased(confusion)
    verdict = "more lopsided than chance" if evident else "no evidence of bias"
    errors = f"errors, which make a bias of {confusion.bias:.1%},"
    if len(confusion.hits) == 2:
        false, missed = confusion.false_positives[1], confusion.false_negatives[1]
        errors = f"{false:.0f} false positives and {missed:.0f} false negatives"
    return evident, f"The model's {errors} in {confusion.total:.0f} rows are {verdict}."
