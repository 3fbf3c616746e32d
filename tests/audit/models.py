"""Rows and classifiers whose true bias is known."""

from types import SimpleNamespace

import numpy as np
from sklearn.linear_model import LogisticRegression

from fastbias import theory


def gaussians(n, prior, distance, seed=0, n_features=3):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < prior).astype(int)
    X = rng.normal(size=(n, n_features))
    X[:, 0] += distance * y
    return X, y


def optimal(prior, distance, shift=0.0):
    """Return the Bayes-optimal classifier of `gaussians`, with its intercept shifted."""
    coef, intercept = theory.bayes_weights([0, 0, 0], [distance, 0, 0], 1, prior=prior)
    model = LogisticRegression()
    model.coef_, model.intercept_ = coef[None], np.array([intercept + shift])
    model.classes_ = np.array([0, 1])
    return model


def only_predict(model):
    return SimpleNamespace(predict=model.predict)


def logits(n, shares, seed=0, *, distance=2.5, shifts=0.0):
    """Return labels, and the best classifier's logits for them plus `shifts`."""
    rng, k = np.random.default_rng(seed), len(shares)
    y = rng.choice(k, n, p=shares)
    X = rng.normal(size=(n, k))
    X[np.arange(n), y] += distance
    return y, distance * X + np.log(shares) + shifts
