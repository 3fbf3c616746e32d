"""Collect the features that enter a network's head."""

from collections.abc import Callable, Iterable
from operator import length_hint
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._utils.memory import require_memory
from ._batches import Forward, check_labels, check_model, copied, evaluating, stream, to_numpy
from ._head import HeadReader


def features(
    model: nn.Module,
    data: Iterable[Any],
    *,
    head: str | nn.Module | None = None,
    forward: Forward | None = None,
    progress: bool = True,
) -> tuple[Any, NDArray[np.int64]]:
    """Return `(F, y)`: the rows that enter the model's head, and their labels, from one pass.

    `data` yields batches: `(x, y)`, or mappings with "labels". `head` is the affine layer that
    gives the logits, or its name; by default it is found on the first batch.
    `forward(model, batch)` returns `logits` or `(logits, labels)`, for other batches and outputs.

    F is a NumPy array of float32 or float64. For a model on a CUDA device it is a tensor that
    stays there, in the dtype the model computes in. y is a NumPy array.
    """
    check_model(model)
    return collect(model, data, HeadReader(model, head, forward), progress)[:2]


def collect(
    model: nn.Module,
    data: Iterable[Any],
    reader: HeadReader,
    progress: bool,
    check_first: Callable[[Tensor], None] = lambda rows: None,
) -> tuple[Any, NDArray[np.int64], Any]:
    """Return the features, the labels and the first batch.

    `check_first` sees that batch's features, so that it can refuse before the rest run.
    """
    rows = _Rows(length_hint(data))
    labels: list[NDArray[np.int64]] = []
    with evaluating(model), torch.no_grad():
        for batch in stream(model, data, "features", progress):
            if not labels:
                first_batch = copied(batch)
            batch_rows, logits, batch_labels = reader.read(batch)
            if not labels:
                check_first(batch_rows)
            labels.append(check_labels(batch_labels, logits))
            rows.append(batch_rows)
    return rows.finish(), np.concatenate(labels), first_batch


class _Rows:
    """A matrix filled batch by batch. Joining a list of batches would need twice the memory."""

    def __init__(self, n_batches: int) -> None:
        self._n_batches, self._filled = n_batches, 0
        self._store: Any = None

    def append(self, batch: Tensor) -> None:
        rows: Any = batch if batch.is_cuda else to_numpy(batch)
        if self._store is None:
            shape = (max(self._n_batches, 1) * len(rows), rows.shape[1])
            if batch.is_cuda:
                self._store = batch.new_empty(shape)
            else:
                require_memory(self._n_batches * rows.nbytes, "Keeping the features")
                self._store = np.empty(shape, rows.dtype)
        end = self._filled + len(rows)
        if end > len(self._store):
            self._resize(end + end // 16)
        self._store[self._filled : end] = rows
        self._filled = end

    def finish(self) -> Any:
        self._resize(self._filled)
        return self._store

    def _resize(self, n_rows: int) -> None:
        shape = (n_rows, self._store.shape[1])
        if isinstance(self._store, Tensor):
            self._store.resize_(shape)
        else:
            self._store.resize(shape, refcheck=False)
