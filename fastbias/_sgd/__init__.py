"""Linear models trained by SGD: the estimator, and the trainer that runs many fits at once."""

from .estimator import SGDClassifier, papers_learner

__all__ = ["SGDClassifier", "papers_learner"]
