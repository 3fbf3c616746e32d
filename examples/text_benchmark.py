"""Call the backend a thousand times from joblib workers, on sparse text."""

import time

import numpy as np
from joblib import Parallel, delayed
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

import fastbias as fb

# Made-up messages, in which many words lean slightly toward spam.
rng = np.random.default_rng(0)
words = np.array([f"word{k}" for k in range(3000)])
labels = rng.choice(["ham", "spam"], 600)
odds = {"ham": rng.gamma(0.5, size=3000)}
odds["spam"] = odds["ham"] * rng.lognormal(0, 0.5, 3000)
lengths = {"ham": 30, "spam": 60}
texts = [
    " ".join(rng.choice(words, rng.poisson(lengths[label]), p=odds[label] / odds[label].sum()))
    for label in labels
]
X = CountVectorizer().fit_transform(texts)


def run(seed):
    X_train, X_test, y_train, y_test = train_test_split(X, labels, random_state=seed)
    model = fb.SGDClassifier("log_loss", max_iter=5, tol=None, random_state=seed)
    model.fit(X_train[:200], y_train[:200])
    # Search on rows that the model has not fitted, and measure on rows that neither has seen.
    expert = fb.search_expert(X_train[200:], y_train[200:], model.coef_, model.intercept_)
    pruned = model.classes_[(X_test @ expert.coef + expert.intercept > 0).astype(int)]
    return [fb.bias_amplification(y_test, p) for p in (model.predict(X_test), pruned)]


if __name__ == "__main__":
    started = time.perf_counter()
    before, after = np.abs(Parallel(n_jobs=2)(delayed(run)(seed) for seed in range(1000))).mean(0)
    print(f"1,000 fits and searches took {time.perf_counter() - started:.1f} s")
    print(f"Mean absolute bias on test rows: {before:.1%} before, {after:.1%} after")
