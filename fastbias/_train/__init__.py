"""Train binary linear models by SGD on a validated X, many at once."""

from .batch import train
from .fit import Job, Weights
from .settings import Settings

__all__ = ["Job", "Settings", "Weights", "train"]
