"""Train a linear classifier that has no avoidable bias."""

from .estimator import DebiasedClassifier

__all__ = ["DebiasedClassifier"]
