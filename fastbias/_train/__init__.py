"""Train binary linear models by SGD on a validated X, many at once."""

from .batch import train
from .jobs import Job, Weights, draw_seeds_and_validation, starting_weights
from .settings import Settings

__all__ = ["Job", "Settings", "Weights", "draw_seeds_and_validation", "starting_weights", "train"]
