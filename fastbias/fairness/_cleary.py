"""Cleary's test: does one regression line predict every group without systematic error?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .._extras import needs_extra
from ._checks import as_numbers, check_confidence, if_indexed
from ._groups import check_several, encode_groups, listed, split_columns


@dataclass(frozen=True, repr=False)
class ClearyTest:
    """The result of `cleary_test`.

    Attributes
    ----------
    by_group : DataFrame
        Each group's `count` and `mean_residual` from the common line, with its `ci_low`,
        `ci_high` and `p_value`. A positive residual means that the line predicts too low.
    tests : DataFrame
        The F `statistic` and `p_value` for a difference between groups in `slopes`, in
        `intercepts` given common slopes, and in `either`.
    lines : DataFrame
        Each group's own intercept and slopes.
    common_line : Series
        The intercept and slopes fitted to all rows.
    """

    by_group: pd.DataFrame
    tests: pd.DataFrame
    lines: pd.DataFrame
    common_line: pd.Series

    def __repr__(self) -> str:
        return f"{self.by_group.round(4).to_string()}\n\n{self.tests.round(4).to_string()}"


def cleary_test(
    y_true: ArrayLike, scores: Any, *, sensitive_features: Any, confidence: float = 0.95
) -> ClearyTest:
    """Test whether a common regression of an outcome on scores errs steadily for some group.

    Standard errors are robust (HC3), so the groups need not share a variance.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The numeric outcome that the scores are meant to predict, such as college grades.
    scores : column, DataFrame, 2-D array or dict of columns
        One or more test scores, or a model's predictions.
    sensitive_features : column, DataFrame, 2-D array or dict of columns
        Each row's group.
    confidence : float
        The level of the intervals.

    Returns
    -------
    ClearyTest
    """
    with needs_extra("fairness"):
        from statsmodels.regression.linear_model import OLS

    alpha = check_confidence(confidence)
    columns = split_columns(scores, "scores", y_true=y_true)
    groups = encode_groups(sensitive_features, y_true=y_true, scores=if_indexed(scores))
    check_several(groups)
    y = as_numbers(y_true, "y_true")
    if y.min() == y.max():
        raise ValueError("y_true is constant, so there is nothing to predict.")
    raw = np.column_stack([as_numbers(column, "scores") for _, column in columns])
    # Standard units keep the fit well conditioned, whatever the scores' scale.
    mean, sd = raw.mean(axis=0), np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), 1)
    common = np.column_stack([np.ones(len(y)), (raw - mean) / sd])
    fitted = np.array([_determines_line(common[rows]) for rows in groups.rows()])
    if not fitted.all():
        raise ValueError(
            f"Too few rows, or too few distinct scores, to fit a line to "
            f"{listed(groups.index[~fitted].tolist())}. Merge or drop small groups."
        )

    n_groups, width = len(groups), common.shape[1]
    members = (groups.codes[:, None] == np.arange(n_groups)).astype(np.float64)
    separate = (members[:, :, None] * common[:, None, :]).reshape(len(y), -1)
    full = OLS(y, separate).fit(cov_type="HC3", use_t=True)
    parallel = OLS(y, np.hstack([members, common[:, 1:]])).fit(cov_type="HC3", use_t=True)
    neighbours = np.diff(np.eye(n_groups), axis=0)
    tests = {
        "slopes": full.f_test(np.kron(neighbours, np.eye(width)[1:])),
        "intercepts": parallel.f_test(np.pad(neighbours, [(0, 0), (0, width - 1)])),
        "either": full.f_test(np.kron(neighbours, np.eye(width))),
    }
    # A group's mean residual from the common line is a contrast of the separate lines.
    count, projection = members.sum(axis=0), np.linalg.pinv(common)
    contrasts = (members - common @ (projection @ members)).T @ separate / count[:, None]
    residuals = full.t_test(contrasts)
    low, high = residuals.conf_int(alpha).T

    terms = ["intercept"]
    terms += [f"score_{i}" if name is None else name for i, (name, _) in enumerate(columns)]
    to_raw = np.diag(np.r_[1, 1 / sd])
    to_raw[1:, 0] = -mean / sd
    return ClearyTest(
        by_group=pd.DataFrame(
            {
                "count": count.astype(np.int64),
                "mean_residual": residuals.effect,
                "ci_low": low,
                "ci_high": high,
                "p_value": residuals.pvalue,
            },
            index=groups.index,
        ),
        tests=pd.DataFrame(
            [(float(test.fvalue), float(test.pvalue)) for test in tests.values()],
            index=list(tests),
            columns=["statistic", "p_value"],
        ),
        lines=pd.DataFrame(full.params.reshape(-1, width) @ to_raw, groups.index, terms),
        common_line=pd.Series(projection @ y @ to_raw, terms),
    )


def _determines_line(design: NDArray[np.float64]) -> bool:
    """Say whether the rows fix a line even with any one left out, as HC3 requires."""
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return False
    leverage = (np.linalg.qr(design).Q ** 2).sum(axis=1)
    return bool(leverage.max() < 1 - 1e-9)
