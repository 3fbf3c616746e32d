"""Match a sensitive feature to the rows that a loader yields."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, SequentialSampler


class GroupReader:
    """Reads `sensitive_features`: values in the order of the rows, or their key in each batch."""

    def __init__(self, sensitive_features: Any, data: Any) -> None:
        self._given = sensitive_features
        self._in_batches = isinstance(sensitive_features, str | int)
        self._batches: list[Any] = []
        if sensitive_features is not None and not self._in_batches and _may_shuffle(data):
            raise ValueError(
                "data does not yield its rows in order, so they would not match "
                "sensitive_features. Turn shuffling off, or put the feature in the batches and "
                "pass its key or index."
            )

    def take(self, batch: Any) -> Any:
        """Keep the batch's sensitive feature, if it has one, and return the rest of it."""
        if not self._in_batches:
            return batch
        key = self._given
        rest: Any
        if isinstance(batch, Mapping) and key in batch:
            rest = {name: value for name, value in batch.items() if name != key}
        elif isinstance(batch, list | tuple) and key in range(-len(batch), len(batch)):
            rest = [item for index, item in enumerate(batch) if index != key % len(batch)]
        else:
            raise ValueError(f"sensitive_features is {key!r}, which a batch does not have.")
        self._batches.append(_on_host(batch[key]))
        return rest

    def finish(self, n_rows: int) -> Any:
        """Return the feature of every row, or None."""
        if self._given is None:
            return None
        values = np.concatenate(self._batches) if self._in_batches else _on_host(self._given)
        columns = values.values() if isinstance(values, Mapping) else [values]
        if wrong := {len(column) for column in columns} - {n_rows}:
            raise ValueError(f"sensitive_features has {wrong.pop()} rows, but data has {n_rows}.")
        return values


def _on_host(values: Any) -> Any:
    return values.cpu().numpy() if isinstance(values, Tensor) else values


def _may_shuffle(data: Any) -> bool:
    if not isinstance(data, DataLoader) or isinstance(data.dataset, IterableDataset):
        return False
    sampler = data.sampler if data.batch_sampler is None else data.batch_sampler
    sampler = sampler.sampler if isinstance(sampler, BatchSampler) else sampler
    return not isinstance(sampler, SequentialSampler | range)
