"""Audit a dozen models, run each remedy's code, and audit again on new rows.

    python -m benchmarks.remedies

The rows are split in three: to train, for the first audit, and for the second. `z` is the second
audit's figure minus the promised one, in standard errors of that difference.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastbias as fb

DATA = Path(os.environ["FASTBIAS_DATA"])


def adult():
    data = pd.read_csv(DATA / "adult.csv.gz").iloc[:15_000]
    columns = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
    return data[columns].to_numpy(float), data["income"].str.startswith(">").to_numpy()


def compas():
    data = pd.read_csv(DATA / "compas_two_years.csv")
    return data[["age", "priors_count"]].to_numpy(float), data["two_year_recid"].to_numpy()


def words(name):
    data = np.load(DATA / "suite" / f"{name}.npz")
    parts = data["data"], data["indices"], data["indptr"]
    return sparse.csr_array(parts, data["shape"]), data["y"]


def cases():
    def scaled(model):
        return make_pipeline(StandardScaler(), model)

    digits = load_digits(return_X_y=True)
    yield "adult, balanced logistic", scaled(LogisticRegression(class_weight="balanced")), adult()
    yield "adult, boosted trees", HistGradientBoostingClassifier(max_iter=30), adult()
    yield "adult, neighbours", scaled(KNeighborsClassifier(25)), adult()
    yield "adult, ridge", RidgeClassifier(), adult()
    yield "COMPAS, logistic", LogisticRegression(), compas()
    yield "COMPAS, naive Bayes", GaussianNB(), compas()
    yield "digits, naive Bayes", GaussianNB(), digits
    yield "digits, soft SVM", SVC(C=0.1), digits
    yield "re0, forest", Forest(60, random_state=0), words("re0")
    yield "wap, extra trees", ExtraTreesClassifier(60, random_state=0), words("wap")
    yield "wap, naive Bayes", MultinomialNB(), words("wap")
    yield "fbis, Bernoulli Bayes", BernoulliNB(), words("fbis")


def follow(model, X, y, seed=0):
    train, first, second = np.array_split(np.random.default_rng(seed).permutation(len(y)), 3)
    before = fb.audit(model.fit(X[train], y[train]), X[first], y[first])
    remedy = before.remedy
    row = {"action": remedy.action, "bias": before.bias, "accuracy": before.accuracy}
    if remedy.code is None:
        return row
    names = {"fb": fb, "np": np, "FrozenEstimator": FrozenEstimator, "model": model}
    fixed = eval(remedy.code, names | {"X": X[first], "y": y[first]})
    after = fb.audit(fixed, X[second], y[second])
    wrong = 2 * (1 - after.accuracy) / len(second)
    return row | {
        "promised bias": remedy.bias,
        "found bias": after.bias,
        "bias z": (after.bias - remedy.bias) / np.sqrt(wrong),
        "promised accuracy": remedy.accuracy,
        "found accuracy": after.accuracy,
        "accuracy z": (after.accuracy - remedy.accuracy) / np.sqrt(wrong * after.accuracy),
    }


if __name__ == "__main__":
    table = pd.DataFrame.from_dict({name: follow(m, *rows) for name, m, rows in cases()}, "index")
    print(table.round(3).to_string())
