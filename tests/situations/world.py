"""Rows whose best classifier is known, and a model of them whose faults can be set."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fastbias._input.frames import as_array

N_COLUMNS = 40
TEST_ROWS = 4000


def dense(X):
    X = X.compute() if hasattr(X, "to_delayed") else X
    return np.asarray(X.todense() if hasattr(X, "todense") else as_array(X), float)


class Centroids(ClassifierMixin, BaseEstimator):
    """The best classifier of round Gaussian classes, but for a `lean` toward the first label.

    `output` is what it scores by, and `backwards` lists `classes_` in reverse.
    """

    def __init__(self, lean=0.0, output="logits", backwards=False):
        self.lean = lean
        self.output = output
        self.backwards = backwards

    def fit(self, X, y, sample_weight=None):
        X, y = dense(X), np.asarray(y)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        self.classes_ = np.unique(y)[:: -1 if self.backwards else 1]
        members = (y == self.classes_[:, None]) * weights
        means = members @ X / members.sum(axis=1, keepdims=True)
        intercepts = -np.square(means).sum(axis=1) / 2
        intercepts[-1 if self.backwards else 0] += self.lean
        self.table_ = np.column_stack([means, intercepts])
        if len(means) == 2:
            margin = self.table_[1:] - self.table_[:1]
            self.coef_, self.intercept_ = margin[:, :-1], margin[:, -1]
        return self

    def logits(self, X):
        return dense(X) @ self.table_[:, :-1].T + self.table_[:, -1]

    def predict(self, X):
        return self.classes_[self.logits(X).argmax(axis=1)]

    @available_if(lambda self: self.output in ("logits", "pairs"))
    def decision_function(self, X):
        logits = self.logits(X)
        if self.output == "pairs":  # one against one, which for three classes has three columns
            first, second = np.triu_indices(logits.shape[1], 1)
            return logits[:, first] - logits[:, second]
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    @available_if(lambda self: self.output in ("probabilities", "raw"))
    def predict_proba(self, X):
        logits = self.logits(X)
        if self.output == "raw":  # as XGBoost's binary:logitraw returns margins
            margins = logits[:, 1] - logits[:, 0] + 0.5
            return np.column_stack([1 - margins, margins])
        return softmax(logits, axis=1)

    def scores(self, X):
        method = "decision_function" if hasattr(self, "decision_function") else "predict_proba"
        return getattr(self, method)(X)


class NoBaseScore(Centroids):
    """Its `intercept_` leaves a constant out, as that of XGBoost's gblinear does."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        self.intercept_ = self.intercept_ + 2 * self.lean
        return self


class Unsteady(Centroids):
    """Each fit has a lean and a scale of its own, as a few epochs of SGD give it."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        random = np.random.default_rng(zlib.crc32(as_array(X).tobytes()))
        self.table_[:, -1] += 2 * self.lean * random.normal(size=len(self.table_))
        self.table_ *= random.uniform(0.3, 1)
        vars(self).pop("coef_", None)
        return self


class Votes(Centroids):
    """Scores are votes and a small confidence, as an SVC's are, which each fit shifts a little."""

    def logits(self, X):
        logits = super().logits(X)
        shifts = np.random.default_rng(zlib.crc32(self.table_.tobytes())).normal(size=len(logits.T))
        return logits.argsort().argsort() + np.tanh((logits + 3 * shifts) / 50)


class Blind(Centroids):
    """It hardly tells the last class from the one before, and never predicts it."""

    def logits(self, X):
        logits = super().logits(X)
        logits[:, -2] = np.maximum(logits[:, -2], logits[:, -1] - 0.5)
        logits[:, -1] = logits[:, -2] - 1
        return logits


class Swapped(Centroids):
    """It was trained with the first two labels the other way round."""

    def fit(self, X, y, sample_weight=None):
        first, second = np.unique(y)[:2]
        return super().fit(X, np.select([y == first, y == second], [second, first], y))


def same(values, *_):
    return values


def delimited(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@dataclass(frozen=True)
class Situation:
    """How a user's rows, model and scores differ from the plain case.

    It applies to the entry points that take all it `concerns`. They must be right, unless it has a
    `refusal`: then they must raise an error that matches, or if it `may_pass`, may be right.
    """

    concerns: str = ""
    n_classes: int = 3
    n_rows: int = 900
    distance: float = 3.0
    lean: float = 3.0
    labels: Callable = np.arange
    model: dict = field(default_factory=dict)
    kind: type = Centroids
    learner: BaseEstimator | None = None  # for a study, in place of the usual one
    knows_names: bool = False  # whether the fitted model has those of its columns
    pick: Callable = lambda codes: np.arange(len(codes))  # the rows that the user has
    copies: int = 1  # of each row, nearly
    stored: Callable = same  # what becomes of the rows' values, so that a narrow type holds them
    as_X: Callable = same
    as_y: Callable = same
    as_scores: Callable = same  # given the scores and their classes
    as_file: Callable = delimited  # the text of a table, given its header and rows
    rounding: float = 1e-12  # by how much that may move a figure
    options: Callable = lambda case: {}
    spared: tuple = ()  # classes that must stay as easy to find as they were
    refusal: str | None = None
    may_pass: bool = False


class Case:
    """A situation's rows: some that the model was trained on, the user's, and some to test on."""

    def __init__(self, situation, seed=0):
        self.situation = situation
        self.random = np.random.default_rng(seed)
        directions = self.random.normal(size=(situation.n_classes, N_COLUMNS))
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        self.centres = situation.distance / np.sqrt(2) * directions / lengths
        self.classes = np.asarray(situation.labels(situation.n_classes))
        rows, codes = self.draw(situation.n_rows)
        picked = np.repeat(situation.pick(codes), situation.copies)
        self.rows, self.labels = rows[picked], self.classes[codes[picked]]
        if situation.copies > 1:
            self.rows += self.random.normal(size=self.rows.shape) / 10
        self.test_rows, codes = self.draw(TEST_ROWS)
        self.test_labels = self.classes[codes]
        self.X, self.y = situation.as_X(self.rows), situation.as_y(self.labels)
        self.options = situation.options(self)

    def draw(self, n_rows):
        codes = self.random.integers(len(self.centres), size=n_rows)
        rows = self.centres[codes] + self.random.normal(size=(n_rows, N_COLUMNS))
        return self.situation.stored(rows), codes

    @property
    def estimator(self):
        return self.situation.kind(self.situation.lean, **self.situation.model)

    @cached_property
    def model(self):
        model = self.estimator.fit(self.centres, self.classes)
        if self.situation.knows_names:
            model.feature_names_in_ = np.array([f"x{j}" for j in range(N_COLUMNS)], dtype=object)
        return model

    @property
    def shares(self):
        return dict.fromkeys(self.classes.tolist(), 1 / len(self.classes))

    def scores(self, rows):
        return self.situation.as_scores(self.model.scores(rows), self.model.classes_)

    def figures(self, labels, predicted, weights=None):
        """Return the size of the bias and the accuracy, by their definitions."""
        excess = (predicted[:, None] == self.classes) * 1.0 - (labels[:, None] == self.classes)
        bias = np.abs(np.average(excess, axis=0, weights=weights)).sum() / 2
        return bias, np.average(predicted == labels, weights=weights)
