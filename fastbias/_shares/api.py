"""`fit_offsets`: remove a model's bias, given only its scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from .._utils.aliases import Floats
from .._utils.labels import as_weights, check_aligned
from .._utils.target import Target
from .calibration import as_counts, best_floor, calibrate, log_scores
from .confusion import Confusion
from .inputs import (
    are_probabilities,
    check_scores,
    check_settings,
    check_two_classes,
    column_labels,
)
from .intervals import bias_evidence
from .matching import match_shares
from .offsets import aim, check_shares, reweighted
from .softmax import Scores, by_class, class_count, predict_codes, shaped_for


@dataclass(frozen=True, eq=False)
class Offsets:
    """A number to add to each class's score, as `fit_offsets` returns it.

    Attributes
    ----------
    offsets : ndarray of shape (n_classes,)
        Predict with ``(scores + offsets).argmax(1)``, or if a row has one score, with
        ``scores + offsets[1] > 0``.
    classes : ndarray of shape (n_classes,)
        The label of each column.
    shares : ndarray of shape (n_classes,)
        The shares that were aimed at.
    predicted_shares : ndarray of shape (n_classes,)
        The shares that the offsets give, on the rows that they were fitted to.
    budget_binds : bool
        Whether `max_accuracy_loss` stopped the offsets short.
    reason : str
        What was done, and why.
    """

    offsets: Floats
    classes: NDArray[Any]
    shares: Floats
    predicted_shares: Floats
    budget_binds: bool
    reason: str

    def predict(self, scores: ArrayLike) -> NDArray[Any]:
        """Return each row's label.

        Parameters
        ----------
        scores : array-like of shape (n_samples, n_classes) or (n_samples,)
            Scores of the kind that the offsets were fitted to.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest sum of score and offset.
        """
        if hasattr(scores, "columns") and set(scores.columns) == set(self.classes.tolist()):
            scores = scores[self.classes.tolist()]  # type: ignore[index]
        table = check_scores(scores)
        if class_count(table) != len(self.classes):
            raise ValueError(
                f"scores is for {class_count(table)} classes, and the offsets are for "
                f"{len(self.classes)}."
            )
        return self.classes[predict_codes(table, shaped_for(table, self.offsets))]


def fit_offsets(
    scores: ArrayLike,
    y: ArrayLike | None = None,
    *,
    shares: Any = None,
    sample_weight: ArrayLike | None = None,
    max_accuracy_loss: float | None = 0.005,
    classes: ArrayLike | None = None,
    guard: bool = True,
    n_jobs: int | None = None,
) -> Offsets:
    """Find a number to add to each class's score, so that it is predicted as often as it occurs.

    With labels, the scores are calibrated and then moved toward the shares as far as the budget
    goes. Without labels, `shares` are matched on these rows as nearly as ties allow.

    Parameters
    ----------
    scores : array-like of shape (n_samples, n_classes) or (n_samples,)
        Logits, log probabilities or probabilities, for rows that the model was not trained on.
        −∞ rules a class out. One score a row is the second class's margin, or if all are from
        0 to 1, its probability. A float32 or float64 array or memory map is read in place.
    y : array-like of shape (n_samples,), optional
        The true labels.
    shares : mapping or array-like of shape (n_classes,), optional
        How often each class occurs where the offsets will be used; by default, as in `y`.
        Labelled rows are reweighted to these shares, and unlabelled rows are taken to have them.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight.
    max_accuracy_loss : float or None, default=0.005
        The most expected accuracy to give up. It needs `y`. None matches the shares exactly.
    classes : array-like of shape (n_classes,), optional
        The label of each column. By default, a DataFrame's columns if they are the labels, or
        else the sorted labels, or else 0, 1, 2 and so on.
    guard : bool, default=True
        Leave the model as it is unless its errors on `y` show bias. `shares` overrides this.
    n_jobs : int, optional
        The most threads to use. By default, all.

    Returns
    -------
    Offsets
        The offsets, the shares that they give, and the reason for them.

    Examples
    --------
    >>> import fastbias as fb
    >>> scores = [[3.0, 2.5, 0.0], [3.0, 0.0, 0.0], [3.0, 0.0, 2.0], [3.0, 1.0, 1.0]]
    >>> fb.fit_offsets(scores, shares=[0.5, 0.25, 0.25]).predict(scores).tolist()
    [1, 0, 2, 0]
    """
    if y is None and shares is None:
        raise ValueError("fit_offsets needs y, shares or both.")
    check_settings(max_accuracy_loss, guard, n_jobs)
    table = check_scores(scores)
    labels = column_labels(scores, class_count(table), classes, y, shares)
    wanted = None if shares is None else check_shares(shares, labels)
    if y is not None:
        target = Target.of(y, sample_weight, classes=labels, scores=scores)
        return _from_labels(table, target, wanted, max_accuracy_loss, guard, n_jobs)
    assert wanted is not None
    check_aligned(
        scores=scores, sample_weight=None if np.isscalar(sample_weight) else sample_weight
    )
    weights = None if sample_weight is None else as_weights(sample_weight, len(table))
    offsets = match_shares(table, wanted, weights, start=_own_offsets(table), n_jobs=n_jobs)
    predicted = _predicted_shares(table, offsets, weights, n_jobs)
    gap = np.abs(predicted - wanted).sum() / 2
    reason = "The shares are matched."
    if gap > 5e-4:
        reason = (
            f"The shares cannot be reached: {gap:.1%} of the rows are still in the wrong class, "
            "since rows are whole, tied rows move together, and −∞ rules a class out."
        )
    return Offsets(by_class(offsets), labels, wanted, predicted, False, reason)


def _from_labels(
    scores: Scores,
    target: Target,
    shares: Floats | None,
    budget: float | None,
    guard: bool,
    n_jobs: int | None,
) -> Offsets:
    check_two_classes(target)
    own = _own_offsets(scores)
    confusion = Confusion.of(target, predict_codes(scores, own, n_jobs))
    evident, evidence = bias_evidence(confusion)
    if guard and shares is None and not evident:
        true, predicted = confusion.true_shares, confusion.predicted_shares
        reason = f"{evidence} It is left alone."
        return Offsets(by_class(own), target.classes, true, predicted, False, reason)

    codes, weights = target.codes, as_counts(target.weights)
    tuned, floor = scores, None
    if len(target.classes) == 2 and are_probabilities(scores):
        # A threshold can be found on the log odds, which calibrate better, and carried back.
        pairs = scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
        floor = best_floor(pairs, codes, weights)
        tuned = log_scores(pairs, floor)
    aimed = aim(
        tuned,
        codes,
        weights,
        calibration=calibrate(tuned, codes, weights, n_jobs=n_jobs),
        shares=shares,
        max_accuracy_loss=budget,
        exact=budget is None or budget == 1,
        n_jobs=n_jobs,
    )
    offsets = aimed.offsets
    if floor is not None:
        cut = expit(-offsets) * (1 + 2 * floor) - floor
        offsets = -cut if scores.ndim == 1 else by_class(1 - 2 * cut)
    if shares is not None:
        weights = reweighted(codes, weights, shares)
    predicted = _predicted_shares(scores, offsets, weights, n_jobs)
    reason = f"{evidence} {aimed.summary}" if shares is None else aimed.summary
    binds = aimed.budget_binds
    return Offsets(by_class(offsets), target.classes, aimed.shares, predicted, binds, reason)


def _own_offsets(scores: Scores) -> Floats:
    """Return the offsets at which the model decides as it would by itself."""
    if scores.ndim == 2:
        return np.zeros(scores.shape[1])
    return np.array([-0.5 if are_probabilities(scores) else 0.0])


def _predicted_shares(
    scores: Scores, offsets: Floats, weights: Floats | None, n_jobs: int | None
) -> Floats:
    totals = np.bincount(predict_codes(scores, offsets, n_jobs), weights, class_count(scores))
    return totals / totals.sum()
