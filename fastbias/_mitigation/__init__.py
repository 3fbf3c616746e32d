"""The paper's mitigations, as array functions and as estimators."""

from .expert import ExpertClassifier
from .l1 import L1Classifier
from .parity import ParityClassifier

__all__ = ["ExpertClassifier", "L1Classifier", "ParityClassifier"]
