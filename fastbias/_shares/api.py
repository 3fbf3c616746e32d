"""`fit_offsets`: remove a model's bias, given only its scores."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.utils import check_scalar

from .._core.aim import BUDGET, reweighted
from .._core.held_out import HeldOut
from .._core.scores import LEAST_FLOOR, ClassScores, Kind, check_scores, kind_of, lie_from_0_to_1
from .._core.softmax import Scores, by_class, class_count, predict_codes, shaped_for
from .._core.tables import (
    classes_named,
    misplaced_classes,
    read_table,
    score_names,
    scored_class,
    single_name,
)
from .._core.tune import Tuning, check_settings, check_shares, tune
from .._core.unlabelled import tune_unlabelled
from .._utils.aliases import Floats
from .._utils.folds import group_codes
from .._utils.labels import as_labels, as_weights, check_aligned
from .._utils.target import Target
from .._utils.text import listed

_TELLING_ROWS = 20  # so many rows of logits never look like probabilities by chance


@dataclass(frozen=True, eq=False)
class Offsets:
    """A number to add to each class's score, as `fit_offsets` returns it.

    Attributes
    ----------
    offsets : ndarray of shape (n_classes,)
        Predict with ``(scores + offsets).argmax(1)``, or if a row has one score, with
        ``scores + offsets[1] > 0``. Probabilities of three or more classes have none, and asking
        raises an error: use `predict` or `log_offsets`.
    log_offsets : ndarray of shape (n_classes,) or None
        For probabilities, predict with ``(np.log(scores + floor) + log_offsets).argmax(1)``.
    floor : float or None
        See `log_offsets`.
    kind : {"logits", "probabilities"}
        What the scores were taken for.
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

    _offsets: Floats | None = field(repr=False)
    classes: NDArray[Any]
    shares: Floats
    predicted_shares: Floats
    budget_binds: bool
    reason: str
    kind: Kind | None = None
    log_offsets: Floats | None = None
    floor: float | None = None
    _names: list[Any] | None = field(default=None, repr=False)
    _were_unlike_probabilities: bool = field(default=False, repr=False)

    @property
    def offsets(self) -> Floats:
        if self._offsets is None:
            raise ValueError(
                "These offsets are for the logarithms of the probabilities. Call predict(scores), "
                "or use (np.log(scores + result.floor) + result.log_offsets).argmax(1)."
            )
        return self._offsets

    def predict(self, scores: ArrayLike) -> NDArray[Any]:
        """Return each row's label.

        Parameters
        ----------
        scores : array-like of shape (n_samples, n_classes) or (n_samples,)
            Scores of the kind that the offsets were fitted to. A frame's columns go by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest sum of score and offset.
        """
        values = check_scores(scores)
        if class_count(values) != len(self.classes):
            raise ValueError(
                f"scores is for {class_count(values)} classes, and the offsets are for "
                f"{len(self.classes)}."
            )
        self._check_kind(values)
        columns = self._sides_of(scores) if values.ndim == 1 else self._columns_of(scores)
        logits = ClassScores(values, columns, self.kind or "logits").in_order(self.classes)
        table = logits.logits(self.floor)
        offsets = self.offsets if self.log_offsets is None else self.log_offsets
        return self.classes[predict_codes(table, shaped_for(table, offsets))]

    def _check_kind(self, values: Scores) -> None:
        if self.kind == "probabilities" and not lie_from_0_to_1(values):
            raise ValueError("The offsets were fitted to probabilities, but these are not.")
        may_tell = (
            self._were_unlike_probabilities and values.ndim == 2 and len(values) >= _TELLING_ROWS
        )
        if may_tell and kind_of(values) == "probabilities":
            raise ValueError("The offsets were fitted to logits, but these are probabilities.")

    def _sides_of(self, scores: Any) -> NDArray[Any]:
        """Return the two classes, with the one that a single column scores second."""
        name = single_name(scores)
        if self._names != [name] and scored_class(name, self.classes) == self.classes[0]:
            return self.classes[::-1]
        return self.classes

    def _columns_of(self, scores: Any) -> NDArray[Any]:
        names = score_names(scores)
        if names is not None and self._names is not None and set(names) == set(self._names):
            places = {name: place for place, name in enumerate(self._names)}
            return self.classes[[places[name] for name in names]]
        named = classes_named(names, self.classes)
        return self.classes if named is None else named

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "offsets" in state:  # pickled by 0.2.0, which added them to scores of any kind
            vars(self)["_offsets"] = vars(self).pop("offsets")


def fit_offsets(
    scores: ArrayLike,
    y: ArrayLike | None = None,
    *,
    shares: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_accuracy_loss: float | None = BUDGET,
    classes: ArrayLike | None = None,
    kind: Kind | None = None,
    guard: bool = True,
    exact: bool = False,
    n_jobs: int | None = None,
) -> Offsets:
    """Find a number to add to each class's score, so that it is predicted as often as it occurs.

    With labels, the scores are calibrated and then moved toward the shares as far as the budget
    goes. Without labels, `shares` are matched to within the sampling error of these rows.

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
    groups : array-like of shape (n_samples,), optional
        Rows with one value, such as a patient's, count for less as evidence. It needs `y`.
    max_accuracy_loss : float or None, default=0.005
        The most expected accuracy to give up. It needs `y`. None matches the shares exactly.
    classes : array-like of shape (n_classes,), optional
        The label of each column. By default, the labels that a frame's columns are named after,
        or else the sorted labels, or else 0, 1, 2 and so on.
    kind : {"logits", "probabilities"}, optional
        What the scores are, where their values leave that in doubt.
    guard : bool, default=True
        Leave the model as it is unless it shows a bias. With `y`, `shares` overrides this.
    exact : bool, default=False
        Meet the shares on these very rows, as for a quota, with neither guard nor budget.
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
    >>> fb.fit_offsets(scores, shares=[0.5, 0.25, 0.25], exact=True).predict(scores).tolist()
    [1, 0, 2, 0]
    """
    if y is None and shares is None:
        raise ValueError("fit_offsets needs y, shares or both.")
    check_settings(max_accuracy_loss, guard, n_jobs)
    check_scalar(exact, "exact", (bool, np.bool_))
    _check_uses(y, groups, max_accuracy_loss, exact)
    if exact:
        max_accuracy_loss = None
    # With no budget, the match is exact. Without labels there is then nothing left to guard.
    guard = guard and not exact and (y is not None or max_accuracy_loss == BUDGET)
    exact = max_accuracy_loss in (None, 1)
    target = None if y is None else Target.of(y, sample_weight)
    by_row = None if np.isscalar(sample_weight) else sample_weight
    check_aligned(scores=scores, y=y, sample_weight=by_row, groups=groups)
    if target is not None and len(target.classes) < 2:
        raise ValueError("Offsets need rows of two or more classes, but y has only one class.")
    named = None
    if hasattr(shares, "keys") and y is None:
        named = as_labels(list(shares.keys()), "shares")
    table = read_table(scores, target, classes=classes, kind=kind, known=named)

    if target is None:
        weights = None if sample_weight is None else as_weights(sample_weight, len(table))
        wanted = check_shares(shares, table.classes)
        tuning = tune_unlabelled(table, wanted, weights, guard=guard, exact=exact, n_jobs=n_jobs)
    else:
        target = target.in_order(table.classes)
        asked = None if shares is None else check_shares(shares, table.classes, target)
        units = None if groups is None else group_codes(groups, len(target))
        held_out = HeldOut.of(target, table, units=units)
        if classes is None:
            _check_placed(held_out)
        tuning = tune(held_out, asked, max_accuracy_loss, guard=guard, exact=exact, n_jobs=n_jobs)
        wanted, weights = target.shares, target.weights
        if asked is not None:
            wanted, weights = asked, reweighted(target.codes, weights, asked)
    result = _as_offsets(tuning, table, wanted, weights, n_jobs)
    unlike = not table.are_probabilities and kind_of(table.values) == "logits"
    names = score_names(scores) if table.values.ndim == 2 else [single_name(scores)]
    return replace(result, _names=names, _were_unlike_probabilities=unlike)


def _check_uses(y: Any, groups: Any, max_accuracy_loss: float | None, exact: bool) -> None:
    """Refuse an argument that would have no effect."""
    if y is None and groups is not None:
        raise ValueError("groups needs y: without labels, no errors can be seen to go together.")
    if max_accuracy_loss in (BUDGET, None, 1):
        return
    if y is None:
        raise ValueError("max_accuracy_loss needs y: without labels, the accuracy is unknown.")
    if exact:
        raise ValueError("exact=True meets the shares at any price. Leave max_accuracy_loss out.")


def _check_placed(held_out: HeldOut) -> None:
    if len(misplaced := misplaced_classes(held_out.target, held_out.predicted)):
        raise ValueError(
            f"The scores do worse than guessing for {listed(misplaced)}, when their columns are "
            f"taken to be for {listed(held_out.classes)}. Pass classes= with the label of each "
            "column; one score a row is for the second."
        )


def _as_offsets(
    tuning: Tuning, scores: ClassScores, shares: Floats, weights: Floats | None, n_jobs: int | None
) -> Offsets:
    """Describe a tuning of these scores."""
    aim = tuning.aim
    floor = tuning.floor or LEAST_FLOOR
    if aim is None:
        added = np.zeros(len(scores.classes))
        predicted = scores.decide(n_jobs)
    else:
        added = by_class(aim.offsets)
        predicted = predict_codes(scores.logits(floor), aim.offsets, n_jobs)
    predicted_shares = Target(scores.classes, predicted, weights).shares
    binds = aim is not None and aim.budget_binds
    result = Offsets(
        added, scores.classes, shares, predicted_shares, binds, tuning.reason, scores.kind
    )
    if not scores.are_probabilities:
        return result
    direct = None
    if len(added) == 2:  # a threshold on the log odds is one on the probability too
        cut = expit(-added[1:]) * (1 + 2 * floor) - floor
        direct = by_class(-cut if scores.values.ndim == 1 else 1 - 2 * cut)
    return replace(result, _offsets=direct, log_offsets=added, floor=floor)
