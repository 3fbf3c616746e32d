"""The changes that can be made to a head: shift, expert, parity and refit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from .._debiased import DebiasedClassifier
from .._mitigation.parity import parity
from .._search import search_expert
from .._shares.api import fit_offsets
from .._utils.aliases import Floats, Integers, Mask
from .._utils.target import Target
from ._batches import is_on_cuda, release_cached_memory, to_numpy
from ._tasks import Task
from ._weights import Change, HeadWeights, products


@dataclass(frozen=True)
class Sample:
    """A task, with the head and the features and logits of all the rows."""

    task: Task
    head: HeadWeights
    all_features: Any
    all_logits: NDArray[Any]
    random_state: Any

    def take(self, places: Integers) -> Self:
        return replace(self, task=self.task.take(places))

    @property
    def target(self) -> Target:
        assert self.task.target is not None
        return self.task.target

    @property
    def features(self) -> Any:
        whole = len(self.task.rows) == len(self.all_features)
        return self.all_features if whole else self.all_features[self.task.rows]

    @property
    def host_features(self) -> NDArray[Any]:
        return to_numpy(torch.as_tensor(self.features))

    def scores(self, change: Change | None = None) -> NDArray[Any]:
        """Return a column for each class, after `change` if there is one."""
        scores = self.task.scores(self.all_logits)
        if change is None:
            return scores
        scores = scores.astype(np.float64)
        moved = scores[:, -len(change.offsets) :]
        moved += change.offsets
        if change.weight is not None:
            moved += products(self.features, change.weight)
        return scores


def task_offsets(task: Task, logits: NDArray[Any]) -> Floats:
    """Return what to add to the task's logits, for each class to be predicted as it occurs."""
    scores, target = task.scores(logits), task.target
    if target is None:
        offsets = fit_offsets(scores, shares=task.shares).offsets
    else:
        seen, codes, shares = _seen_classes(target)
        offsets = np.zeros(len(seen))
        offsets[seen] = fit_offsets(scores[:, seen], codes, shares=shares, guard=False).offsets
        offsets[seen] -= offsets[seen].mean()
        offsets += _unseen_offsets(scores + offsets, seen)
    if len(task.columns) == 1:
        return offsets[1:] - offsets[0]
    # Raising one of a pair would take rows from other classes, which `data` may not show.
    return offsets - (offsets.mean() if len(offsets) == logits.shape[1] else offsets.max())


def _seen_classes(target: Target) -> tuple[Mask, Integers, Floats | None]:
    """Return the classes that have rows, the codes among those, and the shares asked of them."""
    seen = target.sizes > 0
    shares = None if target.weights is None else target.shares[seen]
    return seen, (seen.cumsum() - 1)[target.codes], shares


def _unseen_offsets(scores: NDArray[Any], seen: Mask) -> Floats:
    """Lower each class that has no rows until it takes only one: it is rare, not impossible."""
    offsets = np.zeros(len(seen))
    if not seen.all():
        gaps = scores[:, seen].max(axis=1, keepdims=True) - scores[:, ~seen]
        offsets[~seen] = np.partition(gaps, 1, axis=0)[:2].mean(axis=0).clip(max=0)
    return offsets


def _shift(sample: Sample) -> Change:
    return Change(task_offsets(sample.task, sample.all_logits))


def _refit(sample: Sample) -> Change:
    seen, codes, shares = _seen_classes(sample.target)
    model = DebiasedClassifier(shares=shares, random_state=sample.random_state)
    model.fit(sample.host_features, codes)
    new = np.column_stack([model.coef_, model.intercept_])
    old = np.column_stack(sample.head.linear_model(sample.task.columns))
    if len(old) == 1:
        return Change(new[:, -1] - old[:, -1], new[:, :-1] - old[:, :-1])
    step = np.zeros_like(old)
    step[seen] = (np.vstack([0 * new, new]) if len(new) == 1 else new) - old[seen]
    step[seen] -= step[seen].mean(axis=0)  # so that they keep their level among the other logits
    change = Change(step[:, -1], step[:, :-1])
    return change._replace(offsets=change.offsets + _unseen_offsets(sample.scores(change), seen))


def _expert(sample: Sample) -> Change:
    features = sample.features
    if is_on_cuda(features):
        release_cached_memory()
    coef, intercept = margin(sample.head, sample.task.columns)
    return _pruning(
        sample, search_expert(features, sample.target.positive, coef, intercept).support
    )


def _parity(sample: Sample) -> Change:
    means = to_numpy(torch.as_tensor(sample.features).mean(0)).astype(np.float64)
    support, _ = parity(margin(sample.head, sample.task.columns)[0], means)
    step = _pruning(sample, support).weight
    assert step is not None
    return Change(step @ means, step)


def _pruning(sample: Sample, support: Mask) -> Change:
    """Return the change after which only `support` tells the two classes apart."""
    weight, _ = sample.head.linear_model(sample.task.columns)
    # Zeros would also throw away what a pair's features say against the other classes.
    level = weight.mean(axis=0) if 1 < len(weight) < len(sample.head.weight) else 0
    return Change(np.zeros(len(weight)), np.where(support, 0, level - weight))


def margin(head: HeadWeights, columns: list[int]) -> tuple[NDArray[Any], Any]:
    """Return the coef and intercept of one logit, or of the second of two minus the first."""
    table = np.column_stack(head.linear_model(columns))
    row = table[0] if len(table) == 1 else table[1] - table[0]
    row = row.astype(np.float64 if head.weight.dtype == torch.float64 else np.float32)
    return row[:-1], row[-1]


REPAIRS: dict[str, Callable[[Sample], Change]] = {
    "shift": _shift,
    "expert": _expert,
    "refit": _refit,
    "parity": _parity,
}
