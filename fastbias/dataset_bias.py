"""Two tests of how far data sets for one task differ (Torralba and Efros, 2011)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.stats import binom
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import ConfusionMatrixDisplay, check_scoring, confusion_matrix
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import check_array, check_random_state, check_scalar

from ._extras import needs_extra
from ._labels import as_labels, check_aligned
from ._sgd import SGDClassifier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "GeneralizationTable",
    "NamingResult",
    "cross_dataset_generalization",
    "name_that_dataset",
]


@dataclass(frozen=True, eq=False)
class NamingResult:
    """The outcome of `name_that_dataset`. Printing it gives a summary.

    Attributes
    ----------
    names : list of str
        The data sets, in the order of the confusion matrix.
    accuracy, chance : float
        The share of held-out rows named correctly, and the share that guessing would get.
    p_value : float
        An upper bound on the probability of doing as well if the rows were independent draws
        from one source: the least of the folds' binomial p-values, times the number of folds.
    confusion : ndarray of shape (n_datasets, n_datasets)
        The count of rows by true data set (rows) and predicted data set (columns).
    train_sizes, learning_curve : ndarray
        Training rows per data set, and the held-out accuracy with that many.
    """

    names: list[str]
    accuracy: float
    chance: float
    p_value: float
    confusion: NDArray[np.int64]
    train_sizes: NDArray[np.int64]
    learning_curve: NDArray[np.float64]

    def __str__(self) -> str:
        rows = [[name, *row] for name, row in zip(self.names, self.confusion.tolist(), strict=True)]
        return (
            f"accuracy {self.accuracy:.1%}, chance {self.chance:.1%}, p = {self.p_value:.2g}\n"
            + _table([["true \\ predicted", *self.names], *rows])
        )

    def plot(self) -> "Figure":
        """Return a figure of the learning curve and confusion matrix. Needs the `plot` extra."""
        with needs_extra("plot"):
            import matplotlib.pyplot as plt

        side = max(3.5, 0.5 * len(self.names))
        figure, (curve, matrix) = plt.subplots(
            1, 2, figsize=(2.4 * side, side), layout="constrained"
        )
        curve.semilogx(self.train_sizes, self.learning_curve, marker="o", label="held-out accuracy")
        curve.axhline(self.chance, color="gray", linestyle="--", label="chance")
        curve.set(xlabel="training rows per data set", ylabel="accuracy", ylim=(0, 1.02))
        curve.set_xticks(self.train_sizes, [f"{size:,}" for size in self.train_sizes])
        curve.minorticks_off()
        curve.legend()
        ConfusionMatrixDisplay(self.confusion).plot(
            ax=matrix, cmap="Blues", colorbar=False, values_format="d", im_kw={"vmin": 0}
        )
        ticks = range(len(self.names))
        matrix.set_xticks(ticks, self.names, parse_math=False, rotation=30, ha="right")
        matrix.set_yticks(ticks, self.names, parse_math=False)
        matrix.set(xlabel="predicted", ylabel="true")
        return figure


def name_that_dataset(
    datasets: Mapping[str, Any],
    *,
    estimator: Any = None,
    cv: int = 5,
    curve_points: int = 5,
    random_state: int | np.random.RandomState | None = 0,
) -> NamingResult:
    """Train a classifier to tell which data set a row came from.

    Each data set is sampled down to the size of the smallest, so that size gives nothing away
    and chance is 1 / n_datasets.

    Parameters
    ----------
    datasets : mapping of name to X
        Two or more feature matrices, dense or sparse, with the same columns.
    estimator : classifier, optional
        Cloned for each fit. By default, logistic SGD on standardised features.
    cv : int
        The number of folds.
    curve_points : int
        The most points on the learning curve. Each halves the training rows of the next.
    random_state : int, numpy.random.RandomState or None
        Seeds the sampling, the folds and the default estimator.

    Returns
    -------
    NamingResult
    """
    _check_arguments(datasets, cv, "X")
    check_scalar(curve_points, "curve_points", Integral, min_val=1)
    matrices = _feature_matrices(datasets, cv, allow_nan=estimator is not None)
    rng = check_random_state(random_state)
    estimator = _default_estimator(matrices, rng) if estimator is None else estimator

    n_sets, n_rows = len(matrices), min(X.shape[0] for X in matrices)
    samples = [X[rng.permutation(X.shape[0])[:n_rows]] for X in matrices]
    X = sparse.vstack(samples, format="csr") if sparse.issparse(samples[0]) else np.vstack(samples)
    del samples
    y = np.repeat(np.arange(n_sets), n_rows)
    # Each row of this grid holds one row of every data set, so any slice of it is balanced.
    folds = np.array_split(np.arange(len(y)).reshape(n_sets, n_rows).T, cv)

    largest = n_rows - len(folds[0])
    sizes = sorted({max(1, largest >> halvings) for halvings in range(curve_points)})
    predicted = np.empty((len(sizes), len(y)), dtype=np.int64)
    for index, fold in enumerate(folds):
        others, test = np.vstack(folds[index + 1 :] + folds[:index]), fold.ravel()
        for point, size in enumerate(sizes):
            train = others[:size].ravel()
            predicted[point, test] = clone(estimator).fit(X[train], y[train]).predict(X[test])

    correct = predicted == y
    # Folds share training rows, so one binomial test over all of them would cry wolf.
    fold_p_values = [binom.sf(correct[-1, fold].sum() - 1, fold.size, 1 / n_sets) for fold in folds]
    return NamingResult(
        names=list(datasets),
        accuracy=float(correct[-1].mean()),
        chance=1 / n_sets,
        p_value=min(1.0, float(cv * min(fold_p_values))),
        confusion=confusion_matrix(y, predicted[-1]),
        train_sizes=np.array(sizes),
        learning_curve=correct.mean(axis=1),
    )


class GeneralizationTable:
    """Scores by training and test data set, with their summaries. Printing it gives the table.

    Parameters
    ----------
    names : sequence of str
        The data sets.
    scores : array of shape (n_datasets, n_datasets)
        `scores[i, j]` is for training on data set i and testing on j. Higher is better.

    Attributes
    ----------
    self_score : ndarray
        For each training set, the score on its own held-out rows: the diagonal.
    mean_others : ndarray
        For each training set, the mean score on the other data sets.
    percent_drop : ndarray
        100 × (self_score − mean_others) / |self_score|. Negative where the others are easier.
    mean_from_others : ndarray
        For each test set, the mean score of the models trained on the others.
    """

    def __init__(self, names: Sequence[str], scores: ArrayLike) -> None:
        self.names = list(names)
        self.scores = np.array(scores, dtype=np.float64)
        n_sets = len(self.names)
        if n_sets < 2 or self.scores.shape != (n_sets, n_sets):
            raise ValueError(
                "scores must have a row and a column for each of two or more names, "
                f"but has shape {self.scores.shape} for {n_sets}."
            )
        others = ~np.eye(n_sets, dtype=bool)
        self.self_score = self.scores.diagonal().copy()
        self.mean_others = self.scores.mean(axis=1, where=others)
        self.mean_from_others = self.scores.mean(axis=0, where=others)
        self.percent_drop = _percent_drop(self.self_score, self.mean_others)

    def __repr__(self) -> str:
        body = np.column_stack([self.scores, self.self_score, self.mean_others])
        foot = [*self.mean_from_others, self.self_score.mean(), self.mean_others.mean()]
        rows = [
            [name, *(f"{score:#.3g}" for score in row), f"{_percent_drop(*row[-2:]):z.0f}%"]
            for name, row in zip([*self.names, "mean others"], [*body, foot], strict=True)
        ]
        return _table([["train \\ test", *self.names, "self", "mean others", "drop"], *rows])


def _percent_drop(own: Any, others: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return 100 * (own - others) / np.abs(own)


def cross_dataset_generalization(
    datasets: Mapping[str, tuple[Any, ArrayLike]],
    *,
    estimator: Any = None,
    scoring: Any = "balanced_accuracy",
    cv: int = 5,
    random_state: int | np.random.RandomState | None = 0,
) -> GeneralizationTable:
    """Train on each data set and test on every one.

    Each fold's model is scored on its held-out rows and on the whole of every other data set,
    so a row of the table compares the same models, always on rows that they did not see.

    Parameters
    ----------
    datasets : mapping of name to (X, y)
        Two or more data sets, dense or sparse, with the same columns and the same classes.
    estimator : classifier, optional
        Cloned for each fit. By default, logistic SGD on standardised features.
    scoring : str or callable
        A scikit-learn scorer. The default does not depend on a test set's class shares;
        Torralba and Efros use "average_precision".
    cv : int
        The number of stratified folds.
    random_state : int, numpy.random.RandomState or None
        Seeds the folds and the default estimator.

    Returns
    -------
    GeneralizationTable
    """
    _check_arguments(datasets, cv, "(X, y)")
    labels = _labels(datasets, cv)
    features = {name: X for name, (X, _) in datasets.items()}
    matrices = _feature_matrices(features, cv, allow_nan=estimator is not None)
    rng = check_random_state(random_state)
    estimator = _default_estimator(matrices, rng) if estimator is None else estimator
    if isinstance(scoring, list | tuple | set | dict):
        raise TypeError(f"scoring must be one scorer, got {scoring!r}.")
    scorer = check_scoring(estimator, scoring)

    checked = list(zip(matrices, labels, strict=True))
    scores = np.zeros((len(checked), len(checked)))
    for source, (X, y) in enumerate(checked):
        for train, test in StratifiedKFold(cv, shuffle=True, random_state=rng).split(X, y):
            model = clone(estimator).fit(X[train], y[train])
            test_sets = [*checked[:source], (X[test], y[test]), *checked[source + 1 :]]
            scores[source] += [scorer(model, *test_set) for test_set in test_sets]
    return GeneralizationTable(list(datasets), scores / cv)


def _default_estimator(matrices: list[Any], rng: np.random.RandomState) -> Any:
    # SGD's own default penalty takes steps too long to settle on small or noisy data.
    sgd = SGDClassifier(
        loss="log_loss",
        alpha=0.01,
        max_iter=50,
        tol=None,
        class_weight="balanced",
        random_state=rng.randint(2**31 - 1),
    )
    if not sparse.issparse(matrices[0]):
        return make_pipeline(StandardScaler(), sgd)
    # An uncentred column such as a year swamps the rest. Only a column that is mostly non-zero can
    # have a mean above its standard deviation, and centring those leaves the matrix sparse.
    centre = make_pipeline(FunctionTransformer(lambda X: X.toarray()), StandardScaler())
    scaler = make_column_transformer(
        (centre, lambda X: np.flatnonzero((X != 0).sum(axis=0) > X.shape[0] / 2)),
        remainder=StandardScaler(with_mean=False),
        sparse_threshold=1,
    )
    return make_pipeline(scaler, sgd)


def _check_arguments(datasets: Any, cv: int, entry: str) -> None:
    if not isinstance(datasets, Mapping):
        raise TypeError(f"datasets must be a dict of name: {entry}, got {type(datasets).__name__}.")
    if len(datasets) < 2:
        raise ValueError(f"This compares two or more data sets, but got {len(datasets)}.")
    check_scalar(cv, "cv", Integral, min_val=2)


def _feature_matrices(datasets: Mapping[str, Any], cv: int, *, allow_nan: bool) -> list[Any]:
    """Return matrices with the same columns: all CSR if any is sparse, else all dense."""
    matrices = {}
    for name, X in datasets.items():
        if isinstance(X, tuple):
            raise TypeError(f"Data set {name!r} must be a feature matrix alone, not a tuple.")
        try:
            matrices[name] = check_array(X, accept_sparse="csr", ensure_all_finite=not allow_nan)
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
        if (n_rows := matrices[name].shape[0]) < cv:
            raise ValueError(f"Data set {name!r} has {n_rows} rows, too few for cv={cv}.")
    _check_same("numbers of columns", {name: X.shape[1] for name, X in matrices.items()})
    _check_same(
        "columns", {name: list(X.columns) for name, X in datasets.items() if hasattr(X, "columns")}
    )
    if any(map(sparse.issparse, matrices.values())):
        # Going through COO sums duplicate entries, in a copy.
        return [sparse.coo_array(X).tocsr() for X in matrices.values()]
    return list(matrices.values())


def _labels(datasets: Mapping[str, Any], cv: int) -> list[NDArray[Any]]:
    """Return each data set's labels, which must hold the same classes, each in every fold."""
    labels, classes = [], {}
    for name, entry in datasets.items():
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise TypeError(f"Data set {name!r} must be a pair (X, y).")
        labels.append(as_labels(entry[1], f"y of {name!r}"))
        check_aligned(**{f"X of {name!r}": entry[0], f"y of {name!r}": entry[1]})
        distinct, counts = np.unique(labels[-1], return_counts=True)
        classes[name] = distinct.tolist()
        if len(distinct) < 2:
            raise ValueError(f"Data set {name!r} has only one class: {classes[name]}.")
        if counts.min() < cv:
            raise ValueError(
                f"Data set {name!r} has {counts.min()} rows of class "
                f"{classes[name][counts.argmin()]!r}, too few for cv={cv}."
            )
    _check_same("classes", classes)
    return labels


def _check_same(what: str, values: Mapping[str, Any]) -> None:
    for (first, expected), (second, found) in pairwise(values.items()):
        if found != expected:
            raise ValueError(
                f"The data sets' {what} differ: {first!r} has {expected}, {second!r} has {found}."
            )


def _table(rows: list[list[Any]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    line = f"{{!s:<{widths[0]}}}" + "".join(f"  {{!s:>{width}}}" for width in widths[1:])
    return "\n".join(line.format(*row) for row in rows)
