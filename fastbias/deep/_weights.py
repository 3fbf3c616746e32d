"""A head's weights: read them as a two-class model, prune them and score them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ._batches import to_numpy
from ._head import HeadReader, one_logit_a_class

_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class HeadWeights:
    """`weight` is logits × features. Both it and `bias` have the head's own dtype and device."""

    weight: Tensor
    bias: Tensor | None
    classes: tuple[int, ...]
    logit_dtype: torch.dtype

    @classmethod
    def of(cls, reader: HeadReader, classes: tuple[int, ...]) -> Self:
        head = reader.module
        bias = None if head.bias is None else head.bias.detach()
        return cls(head.weight.detach().flatten(1), bias, classes, reader.dtype)

    def linear_model(self) -> tuple[NDArray[Any], Any]:
        """Return the coef and intercept of the positive class's logit minus the negative's."""
        bias = self.weight.new_zeros(len(self.weight)) if self.bias is None else self.bias
        table = to_numpy(one_logit_a_class(torch.column_stack([self.weight, bias]).T))
        difference = table[:, self.classes[1]] - table[:, self.classes[0]]
        return difference[:-1], difference[-1]

    def pruned(self, support: NDArray[np.bool_]) -> Self:
        """Return weights under which only `support` tells the two classes apart."""
        weight = self.weight.clone()
        dropped = torch.from_numpy(~support).to(weight.device)
        if len(weight) <= 2:
            weight[:, dropped] = 0
        else:
            # Zeros would also throw away what these features say against the other classes.
            pair = weight[list(self.classes)]
            weight[list(self.classes)] = torch.where(dropped, pair.mean(0).to(pair.dtype), pair)
        return replace(self, weight=weight)

    def centred_on(self, original: Self, means: Tensor) -> Self:
        """Return these weights with the bias that gives each logit its mean under `original`."""
        assert self.bias is not None
        removed = original.weight.cpu().double() - self.weight.cpu().double()
        bias = self.bias.cpu().double() + removed @ means
        return replace(self, bias=bias.to(self.bias))

    def predict(self, features: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the class chosen among all, and among the pair, rounding as the head does."""
        pair, chosen = sorted(self.classes), []  # argmax gives a tie to the lower class
        weight = self.weight.to(self.logit_dtype)
        bias = None if self.bias is None else self.bias.to(weight)
        for rows in _chunks(features, len(weight)):
            logits = one_logit_a_class(nn.functional.linear(rows.to(weight), weight, bias))
            chosen.append(torch.stack([logits.argmax(1), logits[:, pair].argmax(1)]).cpu())
        overall, within = torch.cat(chosen, 1).numpy()
        return overall, np.take(pair, within)


def column_means(features: Any) -> Tensor:
    totals = [rows.sum(0, dtype=torch.float64).cpu() for rows in _chunks(features)]
    return torch.stack(totals).sum(0) / len(features)


def _chunks(features: Any, n_logits: int = 0) -> Iterator[Tensor]:
    """Yield a few rows at a time, so that no conversion copies them all."""
    yield from torch.as_tensor(features).split(
        _VALUES_AT_ONCE // (features.shape[1] + n_logits) + 1
    )
