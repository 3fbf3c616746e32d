"""Find the affine layer that gives a network's logits, and read the features that enter it."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ._batches import Forward, run_batch

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class HeadPass(NamedTuple):
    """One call of an affine layer, as rows × positions × width."""

    inputs: Tensor
    outputs: Tensor


def find_layer(model: nn.Module, layer: Any, argument: str) -> tuple[str, nn.Module]:
    """Return the name and the module that `layer`, which is either one, stands for."""
    modules = dict(model.named_modules(remove_duplicate=False))
    for name, module in modules.items():
        if module is layer or name == layer:
            return name, module
    shown = f"a {type(layer).__name__}" if isinstance(layer, nn.Module) else repr(layer)
    names = [name for name in modules if name]
    raise ValueError(
        f"{argument} is {shown}, which is not among the model's layers: {_few(names)}."
    )


def _few(names: list[str]) -> str:
    return ", ".join(["..."] * (len(names) > 12) + [repr(name) for name in names[-12:]]) or "none"


def _is_pointwise(module: nn.Module) -> bool:
    """Say whether the module is a Linear layer, or a 1 × 1 convolution that acts as one."""
    if isinstance(module, _CONVOLUTIONS):
        return module.groups == 1 and set(module.kernel_size) == {1}
    return isinstance(module, nn.Linear)


class HeadReader:
    """Runs batches through a model. After the first, `name` and `module` are its head's."""

    name: str
    module: Any
    dtype: torch.dtype  # of its logits, which under autocast is not that of its weights

    def __init__(self, model: nn.Module, head: Any, forward: Forward | None) -> None:
        self._model, self._forward, self._named = model, forward, head is not None
        layers = {name: module for name, module in model.named_modules() if _is_pointwise(module)}
        self._advice = f"The candidates are: {_few(list(layers))}."
        if self._named:
            name, module = find_layer(model, head, "head")
            if not _is_pointwise(module):
                kind = type(module).__name__
                raise ValueError(f"head {name!r} is a {kind}, not an affine layer. {self._advice}")
            layers = {name: module}
        self._layers = layers

    def read(self, batch: Any) -> tuple[Tensor, Tensor, Any]:
        """Return a batch's features, logits and labels, checking that the head gave the logits."""
        passes: dict[str, list[HeadPass | None]] = {name: [] for name in self._layers}
        with ExitStack() as hooks:
            for name, module in self._layers.items():
                hook = self._recorder(name, passes[name])
                hooks.enter_context(module.register_forward_hook(hook, with_kwargs=True))
            output, labels = run_batch(self._model, batch, self._forward)
        for name, calls in reversed(passes.items()):
            if len(calls) == 1 and calls[0] and (picked := self._pick(calls[0], output)):
                self.name, self.module = name, self._layers[name]
                self._layers, self.dtype = {name: self.module}, picked[1].dtype
                return *picked, labels
        raise ValueError(
            f"The model's output is not that of {'the head given' if self._named else 'a head'}: "
            f"an affine layer that runs once and gives the logits. {self._advice} "
            "If only a sigmoid, softmax or log-softmax follows one of them, name it with head=. "
            "If the output holds the logits elsewhere, pick them out with forward=."
        )

    def _recorder(self, name: str, calls: list[HeadPass | None]) -> Any:
        # Hugging Face's decoders score every token, then keep the last one that is not padding.
        per_token = name == "score" and "ForSequenceClassification" in type(self._model).__name__

        def record(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
            inputs = args[0] if args else next(iter(kwargs.values()))
            calls.append(_as_head_pass(module, inputs, output, per_token))

        return record

    def _pick(self, call: HeadPass, output: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return each row's features and logits, if `output` comes from this call."""
        n_rows, _, n_logits = call.outputs.shape
        if output.numel() != n_rows * n_logits:
            return None
        output = output.reshape(n_rows, 1, n_logits)
        same = (call.outputs == output).all(2)
        if same.any(1).all():
            rows, positions = torch.arange(n_rows, device=output.device), same.int().argmax(1)
            return call.inputs[rows, positions], call.outputs[rows, positions]
        if self._named and _is_probability_of(output, call.outputs):
            return call.inputs[:, 0], call.outputs[:, 0]
        return None


def _as_head_pass(module: Any, inputs: Tensor, output: Any, per_token: bool) -> HeadPass | None:
    """Return the call, unless it scores several positions a row or is not plain x Wᵀ + b."""
    if not isinstance(output, Tensor) or output.is_nested or output.ndim < 2:
        return None
    n_logits, width = module.weight.shape[:2]
    n_rows = len(output)
    positions = output.shape[1] if per_token and output.ndim == 3 else 1
    if (output.numel(), inputs.numel()) != (
        n_rows * positions * n_logits,
        n_rows * positions * width,
    ):
        return None
    # A subclass or a hook may normalise, rescale or add to the result.
    plain: Any = next(kind for kind in (nn.Linear, *_CONVOLUTIONS) if isinstance(module, kind))
    if not torch.allclose(plain.forward(module, inputs).to(output.dtype), output):
        return None
    # The clone outlives an in-place layer that follows.
    outputs = output.clone().reshape(n_rows, positions, n_logits)
    return HeadPass(inputs.reshape(n_rows, positions, width), outputs)


def _is_probability_of(output: Tensor, logits: Tensor) -> bool:
    slack = 8 * torch.finfo(logits.dtype).eps
    forms = [logits.sigmoid(), logits.softmax(2), logits.log_softmax(2)]
    return logits.shape == output.shape and any(
        torch.allclose(form.to(output.dtype), output, rtol=slack, atol=slack) for form in forms
    )


def check_classes(classes: Any, n_logits: int, *, allow_one: bool = False) -> tuple[int, ...]:
    """Return `classes` as (negative, positive), or with `allow_one` as (class,) if it is one."""
    if classes is None:
        if n_logits > 2:
            raise ValueError(
                f"The head has {n_logits} logits, and this takes two classes: "
                "pass classes=(negative, positive)."
            )
        return 0, 1
    n_classes = max(n_logits, 2)
    chosen = np.atleast_1d(classes)
    if (
        chosen.dtype.kind not in "iu"
        or chosen.shape not in ([(1,), (2,)] if allow_one else [(2,)])
        or len(set(chosen)) < len(chosen)
        or not all(0 <= index < n_classes for index in chosen)
    ):
        raise ValueError(
            f"classes must be {'one index, or ' if allow_one else ''}(negative, positive): two "
            f"different indices from 0 to {n_classes - 1}. Got {classes!r}."
        )
    return tuple(chosen.tolist())


def rows_of_pair(y: NDArray[np.int64], pair: tuple[int, ...]) -> NDArray[np.bool_]:
    for label in pair:
        if label not in y:
            raise ValueError(f"This takes two classes, but data has no rows of class {label}.")
    return np.isin(y, pair)


def one_logit_a_class(logits: Tensor) -> Tensor:
    """Write a single logit z as the equivalent pair (0, z)."""
    return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
