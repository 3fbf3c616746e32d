"""DebiasedClassifier's time and memory at ten times the rows, columns or classes, and on an atlas.

Run `python -m benchmarks.debiased_growth`. Memory is the peak allocated beside X. With the
argument `million`, it trains on a 3 GB memory map instead, which it writes to a temporary folder.
"""

import sys
import tempfile
import time
import tracemalloc

import numpy as np
from scipy import sparse

import fastbias as fb


def dense(n, d, k):
    rng = np.random.default_rng(0)
    y = rng.integers(k, size=n)
    centres = rng.standard_normal((k, d), np.float32) * np.float32(2 / d**0.5)
    return rng.standard_normal((n, d), np.float32) + centres[y], y


def mapped(n, d, k, block=10_000):
    rng = np.random.default_rng(0)
    y, centres = rng.integers(k, size=n), rng.standard_normal((k, d), np.float32) * np.float32(0.15)
    with tempfile.TemporaryFile() as file:
        X = np.memmap(file, np.float32, "w+", shape=(n, d))
    for start in range(0, n, block):
        own = centres[y[start : start + block]]
        X[start : start + block] = own + rng.standard_normal(own.shape, np.float32)
    return X, y


def cells(n, d, k, reads=500):
    """Draw each cell's reads from its type's rates, which differ a little from gene to gene."""
    rng = np.random.default_rng(0)
    y, rates = rng.integers(k, size=n), rng.lognormal(0, 1, d) * rng.lognormal(0, 0.15, (k, d))
    pools = np.int32([rng.choice(d, 100_000, p=own / own.sum()) for own in rates])
    genes = np.concatenate([np.sort(rng.choice(pools[label], reads)) for label in y])
    starts = np.arange(n + 1, dtype=np.int32) * reads
    X = sparse.csr_array((np.ones(n * reads, np.float32), genes, starts), (n, d))
    X.sum_duplicates()
    return X, y


SHAPES = {
    dense: [(2000, 200, 3), (20_000, 200, 3), (2000, 2000, 3), (2000, 200, 30)],
    cells: [(2000, 5000, 3), (20_000, 5000, 3), (2000, 50_000, 3), (2000, 5000, 30)],
}


def report(make, shape):
    X, y = make(*shape)
    started = time.perf_counter()
    model = fb.DebiasedClassifier(random_state=0).fit(X, y)
    seconds = time.perf_counter() - started
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sizes = " × ".join(f"{size:,}" for size in shape)
    figures = f"{seconds:.2f} s | {peak / 1e6:,.0f} MB | {model.oof_accuracy_:.1%}"
    print(f"| {make.__name__}, {sizes} | {figures} |", flush=True)


if __name__ == "__main__":
    print("| rows × columns × classes | time | memory | held-out accuracy |\n|---|--:|--:|--:|")
    if sys.argv[1:] == ["million"]:
        sys.exit(report(mapped, (1_000_000, 768, 1000)))
    for make, shapes in SHAPES.items():
        for shape in shapes:
            report(make, shape)
    report(cells, (100_000, 20_000, 30))
