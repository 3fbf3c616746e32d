"""Audit a network as a linear model over the features that enter its head."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._audit import Remedy, Report
from .._audit import audit as audit_classifier
from .._base import LinearClassifier
from ._batches import Forward, check_model, to_numpy
from ._features import collect
from ._head import HeadReader, check_classes, rows_of_pair
from ._weights import HeadWeights


class NetworkHead(LinearClassifier):
    """A head's score for two of its classes, as a fitted scikit-learn classifier."""

    def fit(self, weights: HeadWeights) -> "NetworkHead":
        coef, intercept = weights.linear_model()
        self.coef_, self.intercept_ = coef[None], np.atleast_1d(intercept)
        self.classes_, self.n_features_in_ = np.array(weights.classes), len(coef)
        return self


def audit(
    model: nn.Module,
    data: Iterable[Any],
    *,
    head: str | nn.Module | None = None,
    classes: Sequence[int] | None = None,
    forward: Forward | None = None,
    progress: bool = True,
) -> Report:
    """Return `fastbias.audit`'s report on the model's head and the features that enter it.

    `data` should hold rows that the model was not trained on. A head with more than two logits
    needs `classes=(negative, positive)`, and only those classes' rows count. Features on a GPU are
    copied to the host. `data`, `head` and `forward` are as in `features`.
    """
    check_model(model)
    reader = HeadReader(model, head, forward)

    def check_first(rows: Tensor) -> None:
        check_classes(classes, len(reader.module.weight))

    features, y, _ = collect(model, data, reader, progress, check_first)
    pair = check_classes(classes, len(reader.module.weight))
    in_pair = rows_of_pair(y, pair)
    if not in_pair.all():
        features, y = features[in_pair], y[in_pair]
    classifier = NetworkHead().fit(HeadWeights.of(reader, tuple(sorted(pair))))
    report = audit_classifier(classifier, to_numpy(torch.as_tensor(features)), y, pos_label=pair[1])
    remedy = report.remedy
    if report.verdict == "avoidable":
        remedy = Remedy("prune", "Prune its head with fastbias.deep.debias")
    return replace(report, model=type(model).__name__, remedy=replace(remedy, code=None))
