"""Run a network over a loader's batches, and leave it as it was found."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset
from tqdm.auto import tqdm

from .._utils.labels import as_labels

Forward: TypeAlias = Callable[[nn.Module, Any], Any]

_LABEL_KEYS = ("labels", "label")
_OTHER_BATCHES = "For other batches, pass forward=lambda model, batch: (logits, labels)."


def check_model(model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}.")
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("A TorchScript model hides its layers. Pass the module it was made from.")


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Put the model in evaluation mode, and undo everything afterwards."""
    with ExitStack() as undo:
        # train() sets a module's children too, so each is restored after every parent it has.
        for _, module in reversed(list(model.named_modules(remove_duplicate=False))):
            undo.callback(module.train, module.training)
        for module in model.modules():
            # Counters and quantisation observers change their buffers even in evaluation mode.
            for name, buffer in list(module.named_buffers(recurse=False)):
                undo.callback(setattr, module, name, buffer)
                setattr(module, name, buffer.clone())
        # Compiled code would skip our hooks. Nothing is compiled unless this slow import was made.
        if "torch._dynamo" in sys.modules:
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        model.eval()
        yield


def stream(model: nn.Module, data: Iterable[Any], title: str, progress: bool) -> Iterator[Any]:
    """Yield each batch on the model's device, under a progress bar."""
    check_scalar(progress, "progress", (bool, np.bool_))
    one_batch = isinstance(data, Tensor | np.ndarray | Mapping) or (
        isinstance(data, tuple) and any(isinstance(item, Tensor | np.ndarray) for item in data)
    )
    if one_batch or (isinstance(data, Dataset) and not isinstance(data, IterableDataset)):
        raise TypeError(
            f"data must yield batches, got a {type(data).__name__}. "
            "Pass a DataLoader, or a list such as [(x, y)]."
        )
    device = next(model.parameters(), torch.empty(0)).device
    empty = True
    with tqdm(data, desc=title, unit="batch", leave=False, delay=1, disable=not progress) as bar:
        for batch in bar:
            empty = False
            yield copied(batch, device)
    if empty:
        raise ValueError("data is empty: it yielded no batches.")


def copied(item: Any, device: torch.device | None = None) -> Any:
    """Copy the tensors in `item`, since a first layer may work in place."""
    if isinstance(item, Tensor):
        return item.detach().to(device, copy=True)
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        return torch.from_numpy(item.copy()).to(device)
    if isinstance(item, Mapping):
        return {key: copied(value, device) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(copied(value, device) for value in item)
    if hasattr(item, "_make"):  # a named tuple
        return item._make(copied(value, device) for value in item)
    return item


def run_batch(model: nn.Module, batch: Any, forward: Forward | None) -> tuple[Tensor, Any]:
    """Return the model's logits, and the batch's labels or None."""
    if forward is None:
        inputs, labels = _split(batch)
        if isinstance(labels, int) or getattr(labels, "ndim", None) == 0:
            raise TypeError("data must yield batches, not single rows. Wrap it in a DataLoader.")
        output = model(**inputs) if isinstance(inputs, Mapping) else model(inputs)
    else:
        output = forward(model, batch)
        output, labels = output if isinstance(output, tuple) else (output, _split(batch)[1])
    return _as_logits(output), labels


def _split(batch: Any) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        inputs = {key: value for key, value in batch.items() if key not in _LABEL_KEYS}
        return inputs, next((batch[key] for key in _LABEL_KEYS if key in batch), None)
    if not isinstance(batch, list | tuple):
        return batch, None
    if len(batch) not in (1, 2):
        raise ValueError(f"A batch has {len(batch)} items, not (x, y). {_OTHER_BATCHES}")
    return batch[0], batch[1] if len(batch) == 2 else None


def _as_logits(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        logits = output.get("logits")
    elif isinstance(output, list | tuple):
        logits = output[0]
    else:
        logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or not logits.is_floating_point():
        raise ValueError(
            f"Found no logits in the model's output, a {type(output).__name__}. "
            "Pass a classifier, or forward=lambda model, batch: logits."
        )
    if logits.shape[2:].numel() != 1:
        raise ValueError(f"Expected logits of shape (rows, classes), got {tuple(logits.shape)}.")
    if not logits.numel():
        raise ValueError("A batch has no rows.")
    if not logits.isfinite().all():
        raise ValueError("The model's output contains NaN or infinity.")
    return logits


def to_numpy(values: Tensor) -> np.ndarray:
    """Return floats on the host, in float32 or wider: NumPy has no bfloat16."""
    return values.cpu().to(torch.promote_types(values.dtype, torch.float32)).numpy()


def check_labels(labels: Any, logits: Tensor) -> np.ndarray:
    """Return a batch's labels as indices of the classes that `logits` scores."""
    if labels is None:
        raise ValueError(
            f'A batch has no labels: expected (x, y), or a mapping with "labels". {_OTHER_BATCHES}'
        )
    if isinstance(labels, Tensor):
        labels = to_numpy(labels) if labels.is_floating_point() else labels.cpu()
    n_rows, n_logits = logits.shape
    n_classes = max(n_logits, 2)
    if np.shape(labels) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"Expected one class index for each of {n_rows} rows, "
            f"got labels of shape {tuple(np.shape(labels))}."
        )
    indices = as_labels(np.asarray(labels).ravel(), "labels")
    outside = indices[~np.isin(indices, np.arange(n_classes))]
    if outside.size:
        raise ValueError(
            f"The label {outside.tolist()[0]!r} is outside the head's range: with {n_logits} "
            f"logit(s), labels run from 0 to {n_classes - 1}."
        )
    return indices.astype(np.int64)
