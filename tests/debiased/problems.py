import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastbias as fb

# Each choice of solvers and of held-out rows: rows, columns, and the rate of non-zeros.
SHAPES = {
    "wide": (43, 2101, 0.5),
    "square": (301, 101, 0.5),
    "mostly zeros": (101, 1001, 0.03),
    "tall": (403, 9, 0.5),
    "very tall": (2003, 9, 0.5),
}


def fit(X, y, groups=None, sample_weight=None, **params):
    return fb.DebiasedClassifier(random_state=0, **params).fit(X, y, groups, sample_weight)


def logistic(X, y):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)


def gaussians(n, shift, prior=0.6, seed=100):
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < prior).astype(int)
    return rng.normal(size=(n, len(shift))) + np.outer(y - 0.5, shift), y


def counts(n, d, rate, n_classes=2, seed=100):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % (n_classes + 1) % n_classes
    rates = rate * np.exp(rng.normal(size=(n_classes, d)) / 2)
    return rng.poisson(rates[y]).astype(np.float64), y
