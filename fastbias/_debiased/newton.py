"""Multinomial logistic regression by Newton's method, for data with very many rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils.aliases import Floats, Integers
from .._utils.design import Singles
from .._utils.threads import check_cancelled, map_threads, thread_count
from .averaging import Average
from .training import Training

_BLOCK = 100_000  # values that are worked on at a time
_SAMPLE_ROWS = 100  # for each weight, in the sample that gives the starting point
_TOLERANCE = 1e-4  # nats a row that the last step may still gain
_LAST_MOVE = 0.25  # in logits; the error that such a step leaves is of the second order
_MAX_PASSES = 50


class Newton:
    """There is a row of weights for each class after the first, intercept last.

    The sums are kept by fold, so one Newton step from the full fit gives each fold's model.
    """

    def __init__(self, training: Training) -> None:
        self.training = training
        self.shape = (training.n_classes - 1, training.design.shape[1] + 1)
        # A penalty of about one row, or enough to outweigh float32's rounding of the Hessian.
        variances = np.append(training.variances * training.design.n_varying, 100)
        penalty = max(1, 1e-6 * len(training.codes)) / np.where(variances > 0, variances, 1)
        self.penalty = np.tile(penalty, self.shape[0])
        # A rare column is large where it is not zero.
        self.reach = np.append(np.maximum(training.design.moments.density, 1e-9) ** -0.5, 1)
        counts = np.bincount(training.codes, training.weights)
        self.prior_logits = np.log(counts[1:] / counts[0])

    def fit(self) -> Average:
        folds, coef = self.training.splits.tests, np.zeros(self.shape)
        coef[:, -1] = self.prior_logits
        stride = len(self.training.codes) // (_SAMPLE_ROWS * coef.size)
        if stride > 2:
            coef = self._minimise(coef, [self.training.held_out[::stride]])[0]
        coef, fold_coefs = self._minimise(coef, folds)
        scores = np.hstack(self._map(self._scores, list(zip(fold_coefs, folds, strict=True))))
        if len(coef) > 1:
            scores, coef = (np.vstack([0 * part[0], part]) for part in (scores, coef))
            coef -= coef.mean(axis=0)
        # A loss of 0 says that no other fit need be tried.
        return Average(0.0, scores, coef[:, :-1], coef[:, -1])

    def _minimise(self, coef: Floats, folds: list[Integers]) -> tuple[Floats, Floats]:
        """Return the fit to the rows of `folds`, and the fit without each fold."""
        step, least, ridge = np.zeros(self.shape), np.inf, np.diag(self.penalty)
        for _ in range(_MAX_PASSES):
            trial = coef + step
            sums = self._map(self._sums, [(trial, rows) for rows in folds])
            pull = self.penalty * trial.ravel()
            loss = sum(part[0] for part in sums) + pull @ trial.ravel() / 2
            if not loss <= least:
                step /= 2
                continue
            coef, least = trial, float(loss)
            descents, hessians = (np.array([part[k] for part in sums]) for k in (1, 2))
            descent, hessian = descents.sum(axis=0) - pull, hessians.sum(axis=0) + ridge
            step = np.linalg.solve(hessian, descent).reshape(self.shape)
            gain, move = descent @ step.ravel() / 2, np.linalg.norm(step * self.reach)
            if gain < _TOLERANCE * sum(map(len, folds)) or move < _LAST_MOVE:
                break
        without = np.linalg.solve(hessian - hessians, (descent - descents)[..., np.newaxis])
        return coef + step, coef + without.reshape(-1, *self.shape)

    def _map(self, function: Any, tasks: list[tuple[Floats, Integers]]) -> list[Any]:
        work = sum(len(rows) * coef.size for coef, rows in tasks)
        n_threads = thread_count(self.training.n_jobs, work)
        return map_threads(lambda task: function(*task), tasks, n_threads)

    def _blocks(self, rows: Integers) -> Iterator[tuple[Integers, Singles]]:
        """Yield some of the rows at a time, with their values and a last column of ones."""
        size = max(_BLOCK // len(self.penalty), 1024)
        scratch = np.ones((min(size, len(rows)), self.shape[1]), np.float32)
        for start in range(0, len(rows), size):
            check_cancelled()
            some = rows[start : start + size]
            self.training.design.block(some, slice(None)).read(scratch[: len(some), :-1])
            yield some, scratch[: len(some)]

    def _scores(self, coef: Floats, rows: Integers) -> Singles:
        return np.hstack([coef.astype(np.float32) @ block.T for _, block in self._blocks(rows)])

    def _sums(self, coef: Floats, rows: Integers) -> tuple[float, Floats, Floats]:
        """Return the log loss, its negative gradient and its Hessian."""
        (k, d), classes = self.shape, np.arange(1, self.shape[0] + 1)[:, np.newaxis]
        loss, descent, hessian = 0.0, np.zeros((k, d)), np.zeros((k, d, k, d))
        for some, block in self._blocks(rows):
            weights = self.training.weights[some].astype(np.float32)
            is_class, logits = self.training.codes[some] == classes, coef.astype("f4") @ block.T
            top = np.maximum(logits.max(axis=0), 0)
            odds = np.exp(np.maximum(logits - top, -30))
            total = odds.sum(axis=0) + np.exp(-np.minimum(top, 30))
            loss += float(weights @ (np.log(total) + top - (logits * is_class).sum(axis=0)))
            p = odds / total
            descent += (weights * (is_class - p)) @ block
            for a in range(k):
                curvatures = weights * p[a] * ((classes[a:] == a + 1) - p[a:])
                for b, curvature in enumerate(curvatures, a):
                    hessian[a, :, b] += (block * curvature[:, np.newaxis]).T @ block
                    hessian[b, :, a] = hessian[a, :, b]
        return loss, descent.ravel(), hessian.reshape(k * d, k * d)
