"""Solve a linear programme whose groups share a few variables, in time linear in the groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import splu

from .._utils.aliases import Floats

_BLOCK = 250  # groups; HiGHS's time grows with their square


def solve(cost: Floats, A: Any, b: Floats, bounds: Floats, owner: NDArray[np.intp]) -> Floats:
    """Minimise `cost` subject to A x = b and `bounds`.

    `owner` is each variable's group, or −1 if it is shared. The equations cycle through the groups.
    Once the shared variables are known, the groups can be solved a block at a time.
    """
    A, n_groups, shared = sparse.csc_array(A), int(owner.max()) + 1, owner < 0
    if n_groups > _BLOCK and np.isinf(bounds[shared]).all():
        used = ~shared & (bounds[:, 1] > 0)
        order = np.r_[np.flatnonzero(shared), np.flatnonzero(used)]
        values = _shared_values(cost[used] * n_groups, A[:, order], b, bounds[used, 1])
        bounds = bounds.copy()
        bounds[shared] = values[:, None] + [-1e-8, 1e-8]
    x = np.empty(len(cost))
    for block in range(-(-n_groups // _BLOCK)):
        columns = np.flatnonzero(shared | (owner // _BLOCK == block))
        rows = np.flatnonzero(np.arange(len(b)) % n_groups // _BLOCK == block)
        solution = linprog(
            # The solver's tolerances are absolute: at this scale they are below a row in a billion.
            1e4 * cost[columns],
            A_eq=A[:, columns][rows],
            b_eq=b[rows],
            bounds=bounds[columns],
            method="highs-ds",
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not solution.success:
            raise RuntimeError(f"The search for thresholds failed: {solution.message}")
        x[columns] = solution.x
    return x


def _shared_values(cost: Floats, A: Any, b: Floats, upper: Floats) -> Floats:
    """Return A's leading, free variables, by a primal-dual interior point method.

    The rest have a `cost`, and lie between 0 and `upper`. Their Newton system is block diagonal.
    """
    free, capped = A[:, : -len(cost)].toarray(), np.isfinite(upper)
    caps = sparse.eye_array(len(cost), format="csr")[capped]
    A = sparse.block_array(
        [[A[:, -len(cost) :], None], [caps, sparse.eye_array(caps.shape[0])]], format="csr"
    )
    b, cost = np.r_[b, upper[capped]], np.pad(cost, (0, caps.shape[0]))
    free = np.pad(free, [(0, caps.shape[0]), (0, 0)])
    x, z, y, values = np.ones(len(cost)), np.ones(len(cost)), 0 * b, np.zeros(free.shape[1])
    for _ in range(300):
        primal, dual, gap = b - A @ x - free @ values, cost - A.T @ y - z, float(x @ z) / len(x)
        if gap < 1e-8 and abs(primal).max() < 1e-9:
            break
        scale, target = 1 / (z / x + 1e-8), 0.1 * max(gap, 1e-8) / x - z
        normal = A @ sparse.diags_array(scale) @ A.T
        normal += sparse.diags_array(1e-14 * normal.diagonal())  # a straight hull repeats a row
        right = np.c_[primal + A @ (scale * (dual - target)), free]
        solved = splu(normal.tocsc(), "NATURAL", 0, relax=1, panel_size=1).solve(right)
        d_values = np.linalg.lstsq(free.T @ solved[:, 1:], free.T @ (solved[:, 0] + y), rcond=None)[
            0
        ]
        dy = solved[:, 0] - solved[:, 1:] @ d_values
        dx = scale * (A.T @ dy - dual + target)
        dz = target - z / x * dx
        forward, back = (0.99 / max(0.99, (-step / now).max()) for step, now in [(dx, x), (dz, z)])
        x, values, y, z = (
            x + forward * dx,
            values + forward * d_values,
            y + back * dy,
            z + back * dz,
        )
    return values
