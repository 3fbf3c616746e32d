"""Plain NumPy versions of the search, and seeded problems to compare it on."""

import numpy as np


def sides(influence):
    values = np.asarray(influence).tolist()
    order = sorted(range(len(values)), key=lambda j: (-abs(values[j]), j))
    return [j for j in order if values[j] > 0], [j for j in order if values[j] < 0]


def brute_grid(X, y, coef, intercept, influence=None):
    """Return the bias and the errors of every cell, in rows. y is 0 or 1."""
    terms = np.asarray(X, dtype=float) * np.asarray(coef, dtype=float)
    up, down = sides(coef if influence is None else influence)
    P = np.cumsum(np.column_stack([np.full(len(y), float(intercept)), terms[:, up]]), axis=1)
    N = np.cumsum(np.column_stack([np.zeros(len(y)), terms[:, down]]), axis=1)
    wrong = np.zeros((2, len(up) + 1, len(down) + 1), dtype=np.int32)
    for p, n, label in zip(P, N, np.asarray(y, dtype=int), strict=True):
        wrong[label] += (p[:, None] + n > 0) != bool(label)
    return wrong[0] - wrong[1], wrong[0] + wrong[1]


def figures(scores, y):
    """Return the bias and the errors of these scores, in rows."""
    excess = (scores > 0).astype(int) - y
    return int(excess.sum()), int(np.abs(excess).sum())


def brute_expert(X, y, coef, intercept, influence=None, allowance=0, product=None):
    """Return Eq. 7's (alpha, beta, weights).

    `product(w)` is X @ w, rounded as `predict` would round it where X is kept.
    """
    dense, product = X.toarray() if hasattr(X, "toarray") else X, product or X.__matmul__
    bias, errors = brute_grid(dense, y, coef, intercept, influence)
    up, down = sides(coef if influence is None else influence)
    before = figures(product(coef) + intercept, y)
    in_grid = not np.delete(coef, up + down).any()
    start = (bias[-1, -1], errors[-1, -1]) if in_grid else before
    a, b = np.nonzero(errors <= start[1] + allowance)
    keys = np.array([np.abs(bias[a, b]), errors[a, b], a + b, a])
    for field in range(4):
        keys = keys[:, keys[field] == keys[field].min(initial=2**62)]
    if keys.size and tuple(keys[:2, 0]) <= (abs(start[0]), start[1]):
        size, alpha = keys[2:, 0].tolist()
        pruned = np.zeros_like(coef)
        kept = up[:alpha] + down[: size - alpha]
        pruned[kept] = coef[kept]
        after = figures(product(pruned) + intercept, y)
        if after[1] <= before[1] + allowance and abs(after[0]) <= abs(before[0]):
            return alpha, size - alpha, pruned
    return len(up), len(down), coef


def random_problem(seed, dtype=np.float64):
    """Return (X, y, coef, intercept). The kinds cover ties, rounding, cancellation and one side."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2, 7, 8, 9, 33, 70]))
    d = int(rng.choice([1, 2, 9, 17, 64, 130, 260]))
    kind = seed % 6
    y = rng.permutation(np.arange(n) < max(1, round(n * rng.uniform(0.2, 0.6)))).astype(int)
    X, coef, intercept = rng.normal(size=(n, d)), rng.normal(size=d), rng.normal()
    if kind == 0:
        X += np.outer(y, coef) * 0.2
    elif kind == 1:  # sums of tenths round across zero
        X, coef = rng.integers(0, 2, (n, d)), rng.integers(-5, 6, d) / 10
        intercept = int(rng.integers(-3, 4)) / 10
    elif kind == 2:  # exact ties
        X, coef, intercept = rng.integers(-2, 3, (n, d)), rng.integers(-2, 3, d), 0.0
    elif kind == 3:
        X *= rng.random((n, d)) < 0.08
    elif kind == 4:  # nothing settles
        X, coef = np.repeat(X, 2, axis=1)[:, :d], np.repeat(coef, 2)[:d]
        X[:, 1::2] *= -1
        intercept = 0.0
    else:
        coef = np.abs(coef) * rng.choice([-1, 1])
    return X.astype(dtype), y, coef.astype(dtype), float(intercept)


def gaussians(n_rows, n_features, prior, gap, *, seed):
    """Return standard normal columns, `gap` higher in class 1, which has the share `prior`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) < prior * n_rows).astype(int)
    return rng.normal(size=(n_rows, n_features)) + gap * y[:, None], y
