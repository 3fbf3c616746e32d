"""Bias amplification (Eq. 1): of a model, of each class, and as a scorer."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import make_scorer

from ._core.confusion import Confusion, divide
from ._utils.aliases import Floats
from ._utils.labels import check_aligned, distinct_labels, positive_label
from ._utils.target import Target
from ._utils.text import text_table


@dataclass(frozen=True, eq=False, repr=False)
class ClassBias:
    """The result of `class_bias`: arrays with a value for each class.

    Printing it gives the table, and `pandas.DataFrame(vars(result))` a frame. 0 / 0 is NaN.

    Attributes
    ----------
    classes : ndarray
        The labels, sorted.
    true_share, predicted_share : ndarray
        How often each class occurs, and how often it is predicted.
    bias, ratio : ndarray
        The predicted share minus the true share, and divided by it.
    recall, precision : ndarray
        The share of a class's rows that are found, and of its predictions that are right.
    """

    classes: NDArray[Any]
    true_share: Floats
    predicted_share: Floats
    bias: Floats
    ratio: Floats
    recall: Floats
    precision: Floats

    def __repr__(self) -> str:
        forms = ("", ".1%", ".1%", "+z.1%", ".2f", ".1%", ".1%")
        rows = [list(map(format, row, forms)) for row in zip(*vars(self).values(), strict=True)]
        header = ["class", "occurs", "predicted", "bias", "ratio", "recall", "precision"]
        return text_table([header, *rows]).replace("nan%", " n/a")


def class_bias(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> ClassBias:
    """Compare how often each class is predicted with how often it occurs.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The labels and the predictions, of any number of classes.
    sample_weight : array-like of shape (n_samples,), optional
        A non-negative weight for each row.

    Returns
    -------
    ClassBias
        Each class's shares, bias, ratio, recall and precision.

    Examples
    --------
    >>> import fastbias as fb
    >>> fb.class_bias(["cat", "dog", "dog", "owl"], ["dog", "dog", "dog", "owl"])
    class  occurs  predicted    bias  ratio  recall  precision
    cat     25.0%       0.0%  -25.0%   0.00    0.0%        n/a
    dog     50.0%      75.0%  +25.0%   1.50  100.0%      66.7%
    owl     25.0%      25.0%   +0.0%   1.00  100.0%     100.0%
    """
    classes, counts = _count(y_true, y_pred, sample_weight)
    true, predicted = counts.true_shares, counts.predicted_shares
    ratio = divide(predicted, true)
    return ClassBias(
        classes, true, predicted, counts.class_bias, ratio, counts.recall, counts.precision
    )


def bias_amplification(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Measure how much more often a class is predicted than it occurs.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The labels and the predictions, of any number of classes.
    pos_label : label, optional
        The class to measure. With two classes, the default is the second of the sorted labels.
    sample_weight : array-like of shape (n_samples,), optional
        A non-negative weight for each row.

    Returns
    -------
    float
        That class's predicted share minus its true share, from −1 to 1. With more than two
        classes and no `pos_label`, the model's bias: half the sum of the biases' sizes, which
        is the share of the predictions that must change for all the shares to match.

    Examples
    --------
    >>> import fastbias as fb
    >>> fb.bias_amplification([0, 0, 1, 1], [0, 1, 1, 1])
    0.25
    >>> fb.bias_amplification([0, 1, 2, 2], [2, 2, 2, 2])
    0.5
    """
    classes, counts = _count(y_true, y_pred, sample_weight)
    if pos_label is None and len(classes) > 2:
        return float(counts.bias)
    return float(counts.class_bias[classes.tolist().index(positive_label(classes, pos_label))])


def _count(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[NDArray[Any], Confusion]:
    predicted = Target.of(y_pred, name="y_pred")
    target = Target.of(y_true, sample_weight, name="y_true")
    check_aligned(y_true=y_true, y_pred=y_pred)
    classes = distinct_labels(target.classes, predicted.classes)
    return classes, Confusion.of(target.in_order(classes), predicted.in_order(classes).codes)


def absolute_bias(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the size of `bias_amplification`, which `bias_scorer` minimises."""
    return abs(bias_amplification(y_true, y_pred, sample_weight=sample_weight))


absolute_bias.__module__ = "fastbias"  # a pickled scorer names its function
_absolute_bias = absolute_bias  # as 0.1.0 and 0.2.0 pickled it

bias_scorer = make_scorer(absolute_bias, greater_is_better=False)
