"""DebiasedClassifier beside logistic regression, on problems that the paper's table lacks.

Run `python -m benchmarks.debiased_quality`. Adult and COMPAS need their files in $FASTBIAS_DATA.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

import fastbias as fb
from benchmarks.paper.protocol import EIGHT_SETS, SEEDS, held_out
from fastbias._cli.protocol import METHODS, real_splits

COMPARED = {name: METHODS[name] for name in ("logistic", "debiased")}


def gaussians(n, shift, seed, prior=0.6, change=lambda X, rng: X):
    """Return n training and 2,000 test rows of two classes whose means differ by `shift`."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n + 2000) < prior).astype(int)
    X = change(rng.standard_normal((len(y), len(shift))) + np.outer(y - 0.5, shift), rng)
    return X[:n], X[n:], y[:n], y[n:]


def add_factors(X, rng):
    return X + rng.standard_normal((len(X), 8)) @ rng.standard_normal((8, X.shape[1])) / 2


def copy_first(X, rng):
    return np.column_stack([X, X[:, :1].repeat(2000, axis=1)])


def problems():
    """Yield each problem's name, and a function from a seed to its split."""
    few, weak = np.r_[np.full(5, 1.2), np.zeros(1995)], np.full(2000, 0.11)
    yield "5 strong features of 2,000; 120 rows", partial(gaussians, 120, few)
    yield "2,000 weak features; 120 rows", partial(gaussians, 120, weak)
    yield "the same under 8 shared factors", partial(gaussians, 120, weak, change=add_factors)
    twenty = np.full(20, 0.6)
    yield "1 of 20 columns copied 2,000 times", partial(gaussians, 300, twenty, change=copy_first)
    for prior, distance in ((0.75, 0.5), (0.75, 1), (0.95, 1), (0.75, 0)):
        split = partial(gaussians, 1000, np.full(10, distance / 10**0.5), prior=prior)
        yield f"prior {prior}, distance {distance}", split
    for name, minority in (("breast_cancer", 0), ("wine", 1), ("digits", 8)):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield f"{name}, class {minority} against the rest", real_splits(X, 1 * (y != minority))
    folder = Path(os.environ.get("FASTBIAS_DATA", "."))
    if (path := folder / "adult.csv.gz").exists():
        table = pd.read_csv(path).drop(columns="split")
        yield "Adult", table_splits(table, table.pop("income").str.startswith("<"))
    if (path := folder / "compas_two_years.csv").exists():
        table = pd.read_csv(path)
        features = table.filter(regex="^(sex|age|race|c_charge_degree|.*_count)$")
        yield "COMPAS", table_splits(features, table["two_year_recid"] == 0)


def table_splits(features, majority):
    X = np.ascontiguousarray(pd.get_dummies(features), dtype=float)
    return real_splits(X, majority.to_numpy(int))


def cell(runs):
    return f"{np.abs(runs.bias).mean():.1f} / {runs.accuracy.mean():.1f}"


def pruning_row(name):
    split, models = real_splits(*fb.datasets.load(name)), {}

    def pruned(seed):
        return models.setdefault(seed, fb.DebiasedClassifier(prune=True, random_state=seed))

    runs = held_out(split, {"pruned": pruned})["pruned"]
    shares = np.array([models[seed].selection_frequency_ for seed in SEEDS])
    kept, always = ((shares >= least).sum(axis=1).mean() for least in (0.1, 1))
    return f"| {name} | {cell(runs)} | {shares.shape[1]:,} | {kept:,.0f} | {always:,.0f} |"


if __name__ == "__main__":
    print("| problem | logistic | DebiasedClassifier |\n|---|---|---|")
    for name, split in problems():
        cells = map(cell, held_out(split, COMPARED).values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n| set | pruned | features | kept | kept by every fold |\n|---|---|---|---|---|")
    for name in EIGHT_SETS:
        print(pruning_row(name), flush=True)
