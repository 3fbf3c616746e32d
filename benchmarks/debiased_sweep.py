"""DebiasedClassifier's accuracy as rows are added, across every switch between its solvers.

Run `python -m benchmarks.debiased_sweep`. A cell is our accuracy / standardised logistic
regression's, in percent, on 4,000 new rows.
"""

import warnings

import numpy as np
from scipy import fft, sparse

from benchmarks.debiased_quality import PEERS, debiased

ROWS = (300, 590, 610, 1190, 1210, 1990, 2010, 4990, 5010, 12_000)
TEST_ROWS = 4000
PROBLEMS = [
    *(("weak", 20, 3), ("weak", 1000, 2), ("weak", 1000, 10), ("weak", 128, 100)),
    *(("few", 1000, 2), ("few", 600, 5), ("skewed", 600, 2), ("skewed", 300, 10)),
    *(("counts", 3000, 2), ("counts", 300, 10), ("counts", 3000, 10)),
    *(("grades", 4, 10), ("grades", 300, 5)),
]


def draw(kind, n_columns, n_classes):
    """The signal is in all columns, in eight, in rotated ones of unequal spread, or in a line."""
    rng, n_rows = np.random.default_rng(0), max(ROWS) + TEST_ROWS
    if kind == "grades":
        X = rng.normal(size=(n_rows, n_columns))
        total = X[:, 0] + X[:, 1] + 0.05 * rng.normal(size=n_rows)
        return X, np.searchsorted(np.quantile(total, np.arange(1, n_classes) / n_classes), total)
    sizes = np.arange(1, n_classes + 1) ** -0.5
    y = rng.choice(n_classes, n_rows, p=sizes / sizes.sum())
    if kind == "counts":
        rates = rng.lognormal(0, 1.3, n_columns) * rng.lognormal(0, 0.45, (n_classes, n_columns))
        rates *= 40 / rates.sum(axis=1, keepdims=True)
        return sparse.csr_array(rng.poisson(rates[y] * rng.lognormal(0, 0.6, (n_rows, 1)))), y
    centres = rng.normal(size=(n_classes, n_columns))
    centres[:, 8:] *= kind != "few"
    centres *= (1.5 if n_classes == 2 else 3) / np.linalg.norm(centres, axis=1, keepdims=True)
    X = rng.normal(size=(n_rows, n_columns)) + centres[y]
    return fft.dct(X * rng.lognormal(size=n_columns), norm="ortho") if kind == "skewed" else X, y


def main():
    warnings.simplefilter("ignore")  # the peer's convergence
    print(f"| columns, classes | {' | '.join(map(str, ROWS))} | worst fall | most behind |")
    for problem in PROBLEMS:
        X, y = draw(*problem)
        test = X[-TEST_ROWS:], y[-TEST_ROWS:]
        ours, theirs = (
            100 * np.array([fit(X[:n], y[:n]).score(*test) for n in ROWS])
            for fit in (debiased, PEERS["logistic"])
        )
        cells = [f"{a:.1f} / {b:.1f}" for a, b in zip(ours, theirs, strict=True)]
        fall, behind = (np.maximum.accumulate(ours) - ours).max(), (theirs - ours).max()
        name = "{}, {:,}, {}".format(*problem)
        print(f"| {name} | {' | '.join(cells)} | {fall:.1f} | {behind:.1f} |", flush=True)


if __name__ == "__main__":
    main()
