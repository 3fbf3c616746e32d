"""ROC hulls, and the best mixture of their vertices under a fairness constraint (Hardt et al.)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import isotonic_regression, linprog

Floats = NDArray[np.float64]

# A hull is a record array with a row for each vertex: a rule, and the weight of the negative and
# of the positive rows that it selects. The rule is score > threshold, or if flipped its opposite.
VERTEX = np.dtype([("threshold", "f8"), ("flipped", "?"), ("fp", "f8"), ("tp", "f8")])
Hull = NDArray[Any]

# The metrics that each constraint equalises.
CONSTRAINTS = {
    "demographic_parity": ["selection_rate"],
    "selection_rate_parity": ["selection_rate"],
    "equal_opportunity": ["true_positive_rate"],
    "true_positive_rate_parity": ["true_positive_rate"],
    "false_negative_rate_parity": ["true_positive_rate"],
    "false_positive_rate_parity": ["false_positive_rate"],
    "true_negative_rate_parity": ["false_positive_rate"],
    "equalized_odds": ["true_positive_rate", "false_positive_rate"],
    "no_bias_amplification": ["bias_amplification"],
}


def roc_hull(scores: Floats, labels: NDArray[np.bool_], weights: Floats, *, flip: bool) -> Hull:
    """Return the vertices of the upper ROC hull, from selecting no row to selecting all.

    With `flip`, the hull of the reversed scores follows. Every weight must be positive.
    """
    distinct, level = np.unique(scores, return_inverse=True)
    positives = np.bincount(level, weights * labels)
    negatives = np.bincount(level, weights * ~labels)
    # Halfway between neighbours, unless that rounds up to the higher one.
    halfway = distinct[:-1] / 2 + distinct[1:] / 2
    cuts = np.r_[-np.inf, np.where(halfway < distinct[1:], halfway, distinct[:-1]), np.inf]
    hulls = []
    for flipped in (False, True) if flip else (False,):
        order = slice(None, None, 1 if flipped else -1)
        totals = (positives + negatives)[order]
        # The blocks of an isotonic fit to the labels are the edges of the hull.
        ends = isotonic_regression(positives[order] / totals, weights=totals, increasing=False)
        hull = np.empty(len(ends.blocks), dtype=VERTEX)
        hull["threshold"], hull["flipped"] = cuts[order][ends.blocks], flipped
        hull["fp"] = np.r_[0, np.cumsum(negatives[order])][ends.blocks]
        hull["tp"] = np.r_[0, np.cumsum(positives[order])][ends.blocks]
        hulls.append(hull)
    return np.concatenate(hulls)


def _metric(name: str, hull: Hull) -> Floats:
    negatives, positives = hull["fp"][-1], hull["tp"][-1]
    if name == "true_positive_rate":
        return hull["tp"] / positives
    if name == "false_positive_rate":
        return hull["fp"] / negatives
    excess = hull["fp"] + hull["tp"] - (positives if name == "bias_amplification" else 0)
    return excess / (negatives + positives)


def _gains(objective: str, hulls: list[Hull]) -> Floats:
    """Return what each vertex adds to the objective over all rows, less a constant."""
    vertices = np.concatenate(hulls)
    fp, tp = vertices["fp"], vertices["tp"]
    negatives, positives = (sum(hull[count][-1] for hull in hulls) for count in ("fp", "tp"))
    return {
        "accuracy_score": (tp - fp) / (negatives + positives),
        "balanced_accuracy_score": (tp / positives - fp / negatives) / 2,
        "selection_rate": (tp + fp) / (negatives + positives),
        "true_positive_rate": tp / positives,
        "true_negative_rate": -fp / negatives,
    }[objective]


def best_mixtures(hulls: list[Hull], constraints: str, objective: str, tol: float) -> list[Floats]:
    """Return, for each group, the probability of using each vertex of its hull.

    Every metric is linear in those probabilities, so the optimum solves a linear programme.
    Further variables give each metric a common level, and each group a slack of up to `tol`.
    """
    metrics, n_groups = CONSTRAINTS[constraints], len(hulls)
    sizes = [len(hull) for hull in hulls]
    owner = np.repeat(np.arange(n_groups), sizes)

    def by_group(values: Floats) -> sparse.coo_array:
        return sparse.coo_array((values, (owner, np.arange(len(owner)))))

    values = [by_group(np.concatenate([_metric(name, hull) for hull in hulls])) for name in metrics]
    levels = sparse.kron(sparse.eye_array(len(metrics)), np.ones((n_groups, 1)))
    slacks = sparse.eye_array(len(metrics) * n_groups)
    equations = sparse.block_array(
        [[sparse.vstack(values), -levels, -slacks], [by_group(np.ones(len(owner))), None, None]]
    )
    anchored = constraints == "no_bias_amplification"
    level, slack = ((0, 0), (-tol, tol)) if anchored else ((None, None), (0, tol))
    cost = np.zeros(equations.shape[1])
    # The solver's tolerances are absolute: at this scale they are far below one row in a billion.
    cost[: len(owner)] = -1e4 * _gains(objective, hulls)
    solution = linprog(
        cost,
        A_eq=equations,
        b_eq=np.repeat([0, 1], [slacks.shape[0], n_groups]),
        bounds=[(0, None)] * len(owner) + [level] * len(metrics) + [slack] * slacks.shape[0],
        method="highs-ds",
        options={"primal_feasibility_tolerance": 1e-10},
    )
    if not solution.success:
        raise RuntimeError(f"The search for thresholds failed: {solution.message}")
    shares = np.where(solution.x > 1e-13, solution.x, 0)[: len(owner)]
    return [share / share.sum() for share in np.split(shares, np.cumsum(sizes)[:-1])]
