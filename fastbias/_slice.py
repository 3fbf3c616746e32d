"""Cut a fitted model into the paper's slice g∘f: transformers, then a linear classifier."""

from collections.abc import Sequence
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def split_model(model: Any) -> tuple[list[Any], Any]:
    """Return the transformers that a fitted model applies, and the estimator that they feed."""
    if isinstance(model, FrozenEstimator):
        return split_model(model.estimator)
    if isinstance(model, Pipeline):
        *front, last = (step for _, step in model.steps)
        inner, head = split_model(last)
        # Samplers, in imbalanced-learn's pipelines, act only during fit.
        return [step for step in front if hasattr(step, "transform")] + inner, head
    if hasattr(model, "best_estimator_"):
        return split_model(model.best_estimator_)
    return list(getattr(model, "transformers_", [])), model


def apply_transformers(transformers: Sequence[Any], X: Any) -> Any:
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def transformed_names(transformers: Sequence[Any], names: Any) -> Any:
    """Return the names of the features that come out, given those that go in, or None."""
    for transformer in transformers:
        names = transformer.get_feature_names_out(names)
    return names
