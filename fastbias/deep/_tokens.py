"""Read a language model as a classifier, from the logits of its label words."""

from collections.abc import Iterable, Mapping
from inspect import signature
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from ._batches import Forward, as_tensor, call_forward, split_batch


def label_word_forward(label_tokens: Any, forward: Forward | None) -> Forward:
    """Return a forward function that gives these tokens' logits as the next token."""
    given = label_tokens.tolist() if hasattr(label_tokens, "tolist") else label_tokens
    tokens = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(t, Integral) for t in tokens) or len(set(tokens)) < max(len(tokens), 2):
        raise ValueError(
            "label_tokens must hold one token id for each class, two or more and all different. "
            f"For a word of several tokens, give its first. Got {label_tokens!r}."
        )

    def run(model: nn.Module, batch: Any) -> tuple[Tensor, Any]:
        logits, labels = call_forward(model, batch, forward or _next_token)
        if logits.ndim == 3 and logits.shape[1] == 1:  # as logits_to_keep=1 leaves them
            logits = logits[:, 0]
        if logits.ndim != 2:
            raise ValueError(
                "With label_tokens, forward must pick each row's position and return logits of "
                f"shape (rows, vocabulary). Got {tuple(logits.shape)}."
            )
        if min(tokens) < 0 or max(tokens) >= logits.shape[1]:
            raise ValueError(
                f"label_tokens must lie from 0 to {logits.shape[1] - 1}, got {tokens}."
            )
        return logits[:, tokens], labels

    return run


def _next_token(model: nn.Module, batch: Any) -> tuple[Tensor, Any]:
    inputs, labels = split_batch(batch)
    language_model: Any = next((m for m in model.modules() if hasattr(m, "can_generate")), None)
    if language_model is not None:
        if not language_model.can_generate():
            raise ValueError(
                f"A {type(language_model).__name__} does not predict the next token. Pass "
                "forward=lambda model, batch: logits, with each row's logits at its mask token."
            )
        inputs = dict(inputs) if isinstance(inputs, Mapping) else {"input_ids": inputs}
    mask = None
    if isinstance(inputs, Mapping):
        inputs = _padded_on_the_right(inputs, decoder=False)
        mask = inputs.get("attention_mask")
    if language_model is not None and language_model.config.is_encoder_decoder:
        inputs = _padded_on_the_right(inputs, decoder=True)
        mask = inputs.get("decoder_attention_mask")
        if "decoder_input_ids" not in inputs:
            start = language_model.generation_config.decoder_start_token_id
            inputs["decoder_input_ids"] = torch.full_like(inputs["input_ids"][:, :1], start)

    # Counted from the end, since prompt tuning puts positions of its own in front.
    last = torch.tensor([-1]) if mask is None else -1 - mask.long().flip(1).argmax(1)
    if language_model is not None:
        inputs.pop("logits_to_keep", None)
    if model is language_model and "logits_to_keep" in signature(model.forward).parameters:
        # Every position's logits over a whole vocabulary would take most of the memory.
        needed, last = last.cpu().unique(return_inverse=True)
        inputs["logits_to_keep"] = needed
    logits = as_tensor(model(**inputs) if isinstance(inputs, Mapping) else model(inputs))
    if logits.ndim != 3:
        return logits, labels
    return logits[torch.arange(len(logits)), last.cpu()], labels


def _padded_on_the_right(inputs: Mapping[str, Any], *, decoder: bool) -> dict[str, Any]:
    """Move the padding of one side's inputs, since on the left it shifts the tokens' positions."""
    moved = dict(inputs)
    mask = inputs.get("decoder_attention_mask" if decoder else "attention_mask")
    if not isinstance(mask, Tensor) or mask.ndim != 2:
        return moved
    rows = torch.arange(len(mask), device=mask.device)[:, None]
    order = mask.long().argsort(dim=1, descending=True, stable=True)
    for name, values in inputs.items():
        by_token = isinstance(values, Tensor) and values.shape[:2] == mask.shape
        if by_token and name.startswith("decoder_") == decoder:
            moved[name] = values[rows, order]
    return moved
