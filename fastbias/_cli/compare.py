"""python -m fastbias: held-out bias and accuracy, before and after each mitigation."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from .. import datasets
from .._audit import audit
from .._sgd import papers_learner
from .._utils.aliases import Floats
from .protocol import METHODS, Split, real_splits, run_once, synthetic_split

_LABELS = {
    "learner": "before: the paper's learner",
    "parity": "ParityClassifier(guard=False)",
    "l1": "L1Classifier(guard=False)",
    "expert": "ExpertClassifier(guard=False)",
    "guarded": "ExpertClassifier",
    "debiased": "DebiasedClassifier",
    "shift": "baseline: shifted intercept",
    "logistic": "baseline: scaled logistic",
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastbias", description=__doc__)
    parser.add_argument(
        "data",
        nargs="?",
        default="synthetic",
        help=f"a .mat or .npz file with X and y, or one of: {', '.join(datasets.NAMES)} "
        "(default: the paper's synthetic data)",
    )
    parser.add_argument("--runs", type=int, default=20, help="train/test splits (default: 20)")
    parser.add_argument(
        "--html", type=Path, metavar="FILE", help="also write an audit of the paper's learner"
    )
    options = parser.parse_args(arguments)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.html and (options.html.is_dir() or not options.html.parent.is_dir()):
        parser.error(f"--html: cannot write a file at {options.html}")
    if options.html and options.html.suffix.lower() in (".mat", ".npz"):
        parser.error(f"--html takes the report's file name, and {options.html} is a data file")
    try:
        _compare(options.data, options.runs, options.html)
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _compare(data: str, runs: int, html: Path | None) -> None:
    split: Callable[[int], Split]
    if data == "synthetic":
        # Each of the audit's five folds then trains on 100 rows, as each run does.
        X, y = datasets.make_asymmetric(125, 1000, 3, random_state=0)
        split, heading = synthetic_split, "synthetic: 100 training rows, 1,002 features"
    else:
        X, y = datasets.read(data) if Path(data).suffix else datasets.load(data)
        if (smaller := np.count_nonzero(y == 0)) < 4:
            raise ValueError(f"Held-out runs need 4 rows of each class, but one has {smaller}.")
        split = real_splits(X, y)
        heading = f"{data}: {len(y):,} rows, {X.shape[1]:,} features, majority {y.mean():.1%}"
    methods = {name: METHODS[name] for name in _LABELS}
    seeds = tqdm(range(runs), desc="runs", leave=False)
    # NumPy's and SciPy's pools of BLAS threads fight, which would make the baseline look slow.
    with threadpool_limits(1, "blas"):
        figures = np.array([run_once(split(seed), methods, seed) for seed in seeds])
    print(
        f"{heading}\nMeans over {runs} held-out runs. Positive bias favours the majority class.\n"
    )
    print(_table(figures))
    if html:
        audit(papers_learner(0), X, y, cv=min(5, int(np.bincount(y).min()))).to_html(html)
        print(f"\nWrote an audit of the paper's learner to {html}")


def _table(figures: Floats) -> str:
    lines = [f"{'':30}{'bias %':>8}{'|bias| %':>10}{'accuracy %':>12}{'fit ms':>10}"]
    for label, (bias, accuracy, seconds) in zip(
        _LABELS.values(), figures.transpose(1, 2, 0), strict=True
    ):
        lines.append(
            f"{label:30}{bias.mean():+8.1f}{np.abs(bias).mean():10.1f}"
            f"{accuracy.mean():12.1f}{1e3 * np.median(seconds):10.1f}"
        )
    return "\n".join(lines)
