"""The demo: each tool on a problem that it is for, beside the obvious baseline."""

import textwrap
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from .._metrics import bias_amplification
from .._mitigation import ExpertClassifier
from .._sgd import papers_learner
from .._shares.classifier import OffsetClassifier
from .._utils.text import text_table

Figures: TypeAlias = dict[str, tuple[float, float]]  # each method's two, as fractions

_DRAWS = 5
_BATCH_ROWS = 500


def run() -> int:
    print("Bias is how far a model's predicted class shares are from the true ones.")
    print(f"Each figure is a mean over {_DRAWS} draws, on rows that no method was fitted on.")
    _show(
        "1. The paper's experts. A linear model has 20 strong features, and 2,000 weak ones that "
        "all point to one class. It was trained on 200 synthetic rows; 300 more repair it.",
        experts,
    )
    _show(
        "2. Offsets, for any model and any number of classes. A forest sees the top 3 rows of "
        "pixels of ten handwritten digits, of which three are four times as common as the rest.",
        offsets,
    )
    _show(
        f"3. A new batch's shares. That forest meets {_BATCH_ROWS} unlabelled digits, mixed in "
        "other shares. The error is the share of the batch put down to the wrong class.",
        shares,
        "error %",
    )
    print("\nNext: fastbias FILE --label COLUMN, or fastbias --help")
    return 0


def experts(seed: int) -> Figures:
    random = np.random.default_rng(seed)
    y = random.integers(2, size=2500)
    means = np.repeat([[0, 1, 0], [1, 0, 0.1]], [10, 10, 2000], axis=1)
    X = means[y] + random.standard_normal((len(y), means.shape[1]))
    model = FrozenEstimator(papers_learner(seed).fit(X[:200], y[:200]))
    repair = X[200:500], y[200:500]
    models = {
        "the model as trained": model,
        "baseline: move its threshold": OffsetClassifier(model).fit(*repair),
        "ExpertClassifier": ExpertClassifier(model, random_state=seed).fit(*repair),
    }
    return _measure(models, X[500:], y[500:])


def offsets(seed: int) -> Figures:
    X, X_test, y, y_test = _digits(seed)
    model = OffsetClassifier(_forest(seed), random_state=seed).fit(X, y)
    models = {
        "the model as trained": model.estimator_,
        'baseline: class_weight="balanced"': _forest(seed, class_weight="balanced").fit(X, y),
        "OffsetClassifier": model,
    }
    return _measure(models, X_test, y_test)


def shares(seed: int) -> Figures:
    X, X_test, y, y_test = _digits(seed)
    model = OffsetClassifier(_forest(seed), random_state=seed).fit(X, y)
    random = np.random.default_rng(seed)
    weights = (random.dirichlet(np.ones(10)) / np.bincount(y_test))[y_test]
    rows = random.choice(len(y_test), _BATCH_ROWS, p=weights)
    batch, truth = X_test[rows], y_test[rows]
    predicted, estimate = model.estimator_.predict(batch), model.estimate_shares(batch)
    error = np.abs(estimate.shares - np.bincount(truth, minlength=10) / len(truth)).sum() / 2
    return {
        "baseline: count its predictions": (
            bias_amplification(truth, predicted),
            np.mean(predicted == truth),
        ),
        "estimate_shares, then with_shares": (
            error,
            model.with_shares(estimate).score(batch, truth),
        ),
    }


def _digits(seed: int) -> Any:
    X, y = load_digits(return_X_y=True)
    kept = np.random.default_rng(seed).random(len(y)) < np.where(y < 3, 1, 0.25)
    return train_test_split(
        X[kept, :24], y[kept], test_size=0.5, stratify=y[kept], random_state=seed
    )


def _forest(seed: int, **options: Any) -> Any:
    return RandomForestClassifier(50, random_state=seed, **options)


def _measure(models: dict[str, Any], X: Any, y: Any) -> Figures:
    predicted = {name: model.predict(X) for name, model in models.items()}
    return {name: (abs(bias_amplification(y, p)), np.mean(p == y)) for name, p in predicted.items()}


def _show(story: str, problem: Callable[[int], Figures], measure: str = "bias %") -> None:
    print(f"\n{textwrap.fill(story, 80)}\n", flush=True)
    draws = [problem(seed) for seed in range(_DRAWS)]
    rows = [["", measure.rjust(7), "accuracy %"]]
    for name in draws[0]:
        means = 100 * np.mean([draw[name] for draw in draws], axis=0)
        rows.append([name.ljust(34), *(f"{mean:.1f}" for mean in means)])
    print(textwrap.indent(text_table(rows), "   "))
