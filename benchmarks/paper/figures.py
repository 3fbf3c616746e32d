"""Figures 1 to 3, and the pictures of one expert."""

import os
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from scipy.special import ndtr
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import fastbias as fb
from fastbias import theory
from fastbias._cli.protocol import METHODS, scaled_logistic, synthetic_split

from .protocol import map_runs

RUNS = range(100)
SIZES = (100, 500, 1000)
WEAK_COUNTS = (0, 16, 32, 64, 128, 256, 512, 1024)
learner = METHODS["learner"]


def figure_1():
    """Proposition 1, against classifiers on real data and against simulation."""
    figure, (real, curves) = _panels(2, width=5)
    names = []
    for row, (name, (X, y)) in enumerate(_small_sets().items()):
        y = np.asarray(y if y.mean() >= 0.5 else ~y, dtype=int)
        folds = StratifiedKFold(shuffle=True, random_state=0)
        bayes, logistic = (
            fb.bias_amplification(y, cross_val_predict(model, X, y, cv=folds))
            for model in (GaussianNB(), scaled_logistic(centre=True))
        )
        distance = theory.mahalanobis_distance(X, y)
        marks = real.plot(bayes, row, "oC0", logistic, row, "sC1")
        marks += real.plot(theory.bayes_bias(y.mean(), distance), row, "xk")
        names.append(f"{name}\np* = {y.mean():.2f}, D = {distance:.1f}")
    real.axvline(0, color="0.6", linewidth=0.8)
    real.set_yticks(range(len(names)), names, fontsize="small")
    real.legend(marks, ["naive Bayes", "logistic regression", "Proposition 1"], fontsize="small")
    real.xaxis.set_major_formatter(PercentFormatter(1, 0))
    real.set(title="(a) real data, out of fold", xlabel="bias")

    rng, priors = np.random.default_rng(0), np.linspace(0.5, 1, 201)
    for k, distance in enumerate((0.1, 0.25, 0.5, 1, 2, 4)):
        curves.plot(priors, theory.bayes_bias(priors, distance), f"C{k}", label=f"D = {distance}")
        for prior in np.arange(0.55, 1, 0.1):
            y = rng.random(200_000) < prior
            (w,), b = theory.bayes_weights([0], [distance], 1, prior=prior)
            predicted = w * rng.normal(distance * y) + b > 0
            curves.plot(prior, fb.bias_amplification(y, predicted), f".C{k}")
    _finish(curves, "(b) Proposition 1 (dots: simulated)", "prior p*", "Bayes-optimal bias")
    return figure


def _small_sets():
    sets = {}
    for name, load, is_positive in (
        ("breast cancer", datasets.load_breast_cancer, lambda y: y == 1),
        ("wine, cultivar 1", datasets.load_wine, lambda y: y == 1),
        ("iris, versicolor", datasets.load_iris, lambda y: y == 1),
        ("diabetes, top quarter", datasets.load_diabetes, lambda y: y > np.quantile(y, 0.75)),
    ):
        X, y = load(return_X_y=True)
        sets[name] = X, is_positive(y)
    folder = Path(os.environ.get("FASTBIAS_DATA", ""))
    counts = ["age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]
    for name, file, columns, target in (
        ("Adult", "adult.csv.gz", ["age", "education_num", "hours_per_week"], "income"),
        ("COMPAS", "compas_two_years.csv", counts, "two_year_recid"),
    ):
        if (folder / file).exists():
            *features, y = np.genfromtxt(
                folder / file,
                dtype=None,
                delimiter=",",
                names=True,
                usecols=[*columns, target],
                encoding="utf-8",
                unpack=True,
            )
            sets[name] = np.column_stack(features), y == y[0]
    return sets


def figure_2():
    """How the paper's learner's bias and weights vary with the weak features and the rows."""
    figure, (count, spread, excess) = _panels(3, width=3.7)
    variances = (1, 3, 10, 30, 100, 300, 1000, 10_000)
    for n in SIZES:
        _curve(count, WEAK_COUNTS, lambda k, s, n=n: _bias(learner, n, k, 10, s), f"N = {n}")
        _curve(spread, variances, lambda v, s, n=n: _bias(learner, n, 256, v, s), f"N = {n}")
    for v in (3, 10, 30):
        sizes = (50, 100, 200, 500, 1000, 2000)
        _curve(excess, sizes, lambda n, s, v=v: _overestimate(n, v, s), f"variance {v}")
    spread.set_xscale("log")
    excess.set(xscale="log", ylim=(0, 1.25 * excess.get_ylim()[1]))
    _finish(count, "(a) weak features of variance 10", "weak features", "mean bias")
    _finish(spread, "(b) 256 weak features", "their variance", "mean bias")
    _finish(excess, "(c) 256 weak features", "training rows N", "mean |weight| − optimal", False)
    return figure


def figure_3():
    """The same bias under other losses and other optimisers."""
    figure, axes = _panels(2, width=5)
    learners = {
        "logistic, SGD": learner,
        "SVM, SGD": lambda seed: learner(seed).set_params(loss="hinge"),
        "logistic, L-BFGS": lambda seed: LogisticRegression(max_iter=1000),
        "SVM, SMO": lambda seed: SVC(kernel="linear"),
    }
    for ax, v in zip(axes, (10, 100), strict=True):
        for name, make in learners.items():
            style = "x--" if "SVM" in name else ".-"
            _curve(ax, WEAK_COUNTS, lambda k, s, m=make, v=v: _bias(m, 100, k, v, s), name, style)
        _finish(ax, f"N = 100, weak features of variance {v}", "weak features", "mean bias")
    return figure


def _fit(make, n_rows, n_weak, variance, seed):
    X, y = fb.datasets.make_asymmetric(n_rows, n_weak, np.sqrt(variance), random_state=seed)
    model = make(seed).fit(X, y)
    return model.coef_[0], model.intercept_[0]


def _bias(make, n_rows, n_weak, variance, seed):
    """Return a fit's exact bias on the distribution, where each class's scores are Gaussian."""
    w, b = _fit(make, n_rows, n_weak, variance, seed)
    spread = np.sqrt(w[:2] @ w[:2] + variance * w[2:] @ w[2:])
    return ndtr(np.array([b + w[1], b + w.sum() - w[1]]) / spread).mean() - 0.5


def _overestimate(n_rows, variance, seed):
    w, _ = _fit(learner, n_rows, 256, variance, seed)
    (optimal,), _ = theory.bayes_weights([0], [1], variance)
    return np.abs(w[2:]).mean() - optimal


def _curve(ax, xs, measure, label, style=".-"):
    """Draw the mean over runs, in a band of two standard errors."""
    values = np.array(map_runs(lambda seed: [measure(x, seed) for x in xs], RUNS))
    mean, reach = values.mean(axis=0), 2 * values.std(axis=0, ddof=1) / np.sqrt(len(RUNS))
    (line,) = ax.plot(xs, mean, style, label=label)
    ax.fill_between(xs, mean - reach, mean + reach, color=line.get_color(), alpha=0.2, linewidth=0)


def _panels(n, width):
    return plt.subplots(1, n, figsize=(n * width, 3.7), layout="constrained")


def _finish(ax, title, xlabel, ylabel, percent=True):
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    if percent:
        ax.yaxis.set_major_formatter(lambda y, _: f"{100 * y:zg}%")
    ax.grid(color="0.92")
    ax.legend(fontsize="small")


def expert_pictures(split):
    """Draw the first run's expert: its surface on the training rows, and its weights."""
    X, _, y, _ = split(0)
    expert = METHODS["expert"](0).fit(X, y)
    return {
        "surface": fb.plot.bias_surface(expert, X, y).figure,
        "spectrum": fb.plot.influence_spectrum(expert).figure,
    }


def synthetic_scores():
    """Draw the first synthetic run's test scores: the paper's learner, then DebiasedClassifier."""
    X, X_test, y, y_test = synthetic_split(0)
    before, after = (METHODS[name](0).fit(X, y) for name in ("learner", "debiased"))
    return fb.plot.scores(after, X_test, y_test, before=before)
