"""Remove a network's bias amplification by pruning the inputs of its head."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar
from torch import Tensor, nn

from .._mitigation.parity import parity
from .._search import Expert, search_expert
from .._shares.confusion import Confusion
from .._shares.intervals import bias_evidence
from .._utils.arguments import check_choice
from .._utils.target import Target
from ._batches import Forward, check_model
from ._copy import check_editable, edited_copy
from ._features import collect
from ._head import HeadReader, check_classes, rows_of_pair
from ._weights import HeadWeights, column_means


@dataclass(frozen=True, eq=False)
class NetworkExpert(Expert):
    """The `Expert` that a new head computes: the positive class's logit minus the negative's.

    Its bias and accuracy count the rows of those two classes. `overall_accuracy` and
    `original_overall_accuracy` count every row and every class. `pruned` says whether the head
    changed, and `reason` says why or why not.
    """

    overall_accuracy: float
    original_overall_accuracy: float
    pruned: bool
    reason: str


class _Figures(NamedTuple):
    bias: float
    accuracy: float
    overall_accuracy: float


def debias(
    model: nn.Module,
    data: Iterable[Any],
    *,
    head: str | nn.Module | None = None,
    classes: Sequence[int] | None = None,
    method: str = "expert",
    guard: bool = True,
    forward: Forward | None = None,
    progress: bool = True,
) -> tuple[nn.Module, NetworkExpert]:
    """Return `(new_model, expert)`: a copy of `model` with a pruned head, and what was kept.

    `method` is "expert" (Eq. 7 on the rows of `data`) or "parity". With `guard`, the head changes
    only if its errors on `data` lean one way by more than chance, and only if the change makes
    neither bias nor accuracy worse there.
    A model that fits its training rows perfectly shows its bias only on others.

    A head with more than two logits needs `classes=(negative, positive)`. Only those two classes'
    weights change: on each dropped feature both become their mean. That can move rows to or from
    the other classes, which `expert.overall_accuracy` counts.

    `data`, `head` and `forward` are as in `features`. `model` is left as it was.
    """
    check_model(model)
    check_choice("method", method, ("expert", "parity"))
    check_scalar(guard, "guard", (bool, np.bool_))
    reader = HeadReader(model, head, forward)

    def check_first(rows: Tensor) -> None:
        check_classes(classes, len(reader.module.weight))
        check_editable(model, reader.name)
        if method == "parity" and reader.module.bias is None:
            raise ValueError(f"Parity moves the intercept, but head {reader.name!r} has no bias.")
        if method == "expert" and rows.is_cuda:
            import_module("..cuda", __package__)  # a missing CuPy should not cost a whole pass

    features, y, first_batch = collect(model, data, reader, progress, check_first)
    original = HeadWeights.of(reader, check_classes(classes, len(reader.module.weight)))
    in_pair = rows_of_pair(y, original.classes)

    before = _measure(original, features, y, in_pair)
    within = original.predict(features)[1][in_pair] == original.classes[1]
    pair = Target.of(y[in_pair], classes=original.classes)
    evident, reason = bias_evidence(Confusion.of(pair, within))
    weights, after = original, before
    if evident or not guard:
        candidate = _prune(original, features, y, in_pair, method)
        figures = _measure(candidate, features, y, in_pair)
        if objection := _objection(before, figures, method, guard):
            reason += f" Pruning would {objection}, so the head is unchanged."
        elif candidate is original:
            reason += " Pruning has nothing to offer, so the head is unchanged."
        else:
            weights, after = candidate, figures

    coef, intercept = weights.linear_model()
    expert = NetworkExpert(
        alpha=int((coef > 0).sum()),
        beta=int((coef < 0).sum()),
        support=coef != 0,
        coef=coef,
        intercept=float(intercept),
        train_bias=after.bias,
        train_accuracy=after.accuracy,
        original_bias=before.bias,
        original_accuracy=before.accuracy,
        overall_accuracy=after.overall_accuracy,
        original_overall_accuracy=before.overall_accuracy,
        pruned=weights is not original,
        reason=reason,
    )
    return edited_copy(model, reader.name, weights, first_batch, forward), expert


def _prune(
    original: HeadWeights, features: Any, y: NDArray[Any], in_pair: NDArray[np.bool_], method: str
) -> HeadWeights:
    """Return the pruned weights, or `original` itself if every feature stays."""
    coef, intercept = original.linear_model()
    if not in_pair.all():
        features, y = features[in_pair], y[in_pair]
    if method == "parity":
        means = column_means(features)
        support, _ = parity(coef, means.numpy())
        pruned = original.pruned(support).centred_on(original, means)
    else:
        support = search_expert(features, y == original.classes[1], coef, intercept).support
        pruned = original.pruned(support)
    return pruned if coef[~support].any() else original


def _measure(
    weights: HeadWeights, features: Any, y: NDArray[Any], in_pair: NDArray[np.bool_]
) -> _Figures:
    overall, within = weights.predict(features)
    predicted, truth = (labels[in_pair] == weights.classes[1] for labels in (within, y))
    excess = predicted.astype(np.int8) - truth
    return _Figures(*(float(rows.mean()) for rows in (excess, excess == 0, overall == y)))


def _objection(before: _Figures, after: _Figures, method: str, guard: bool) -> str | None:
    # Even unguarded, an expert must keep Eq. 7's promise once the head has rounded its logits.
    if guard or method == "expert":
        if abs(after.bias) > abs(before.bias):
            return f"move the bias from {before.bias:.2%} to {after.bias:.2%}"
        if after.accuracy < before.accuracy:
            return f"lower the accuracy from {before.accuracy:.2%} to {after.accuracy:.2%}"
    if guard and after.overall_accuracy < before.overall_accuracy:
        change = f"from {before.overall_accuracy:.2%} to {after.overall_accuracy:.2%}"
        return f"lower the accuracy over all classes {change}"
    return None
