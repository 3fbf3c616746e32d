"""The error in a new batch's class shares, beside QuaPy's methods on logistic regression.

Run `python -m benchmarks.batch_shares`, with QuaPy installed and the sets in $FASTBIAS_DATA. Half
of each set trains. Batches of 500 rows are drawn from the other half, with replacement, at shares
from a flat Dirichlet. The error is half the L1 distance from the batch's own shares, in percent.
"""

import warnings

import numpy as np
import pandas as pd
from quapy.method.aggregative import EMQ, PACC, KDEyML
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split

import fastbias as fb
from benchmarks.offsets_quality import DATA, WORD_COUNTS

BATCHES, BATCH_ROWS = 10, 500


def sets():
    for name in WORD_COUNTS:
        yield name, fb.datasets.read(DATA / f"suite/{name}.npz")
    yield "pbmc", fb.datasets.read(DATA / "files/10x_pbmc68k_reduced.h5ad", label="bulk_labels")
    for name in ("pcmac", "madelon", "arcene"):
        yield name, fb.datasets.load(name)


def peers(X, y):
    """Fit QuaPy's methods with their defaults, but on one model and one set of five folds."""
    model = LogisticRegression().fit(X, y)
    held_out = cross_val_predict(model, X, y, cv=5, method="predict_proba")
    fitted = {"EMQ": EMQ(model, fit_classifier=False).fit(X, y)}
    for name, method in (("PACC", PACC), ("KDEy", KDEyML)):
        fitted[name] = method(model, fit_classifier=False, val_split=None)
        fitted[name].aggregation_fit(held_out, y)
    return fitted


def run(X, y, seed=0):
    X, pool, y, labels = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    model, others = fb.DebiasedClassifier(random_state=seed).fit(X, y), peers(X, y)
    rng, sizes = np.random.default_rng(seed), np.bincount(labels)
    for _ in range(BATCHES):
        chances = (rng.dirichlet(np.ones(len(sizes))) / sizes)[labels]
        rows = rng.choice(len(labels), BATCH_ROWS, p=chances)
        batch, truth = pool[rows], labels[rows]
        predicted, found = model.predict(batch), model.estimate_shares(batch)
        shares, counted = (
            np.bincount(c, minlength=len(sizes)) / len(c) for c in (truth, predicted)
        )
        estimates = {"count": counted, "fastbias": found.shares}
        estimates |= {name: peer.predict(batch) for name, peer in others.items()}
        yield {name: 50 * np.abs(each - shares).sum() for name, each in estimates.items()} | {
            "covered": 100 * np.mean((found.low <= shares) & (shares <= found.high)),
            "alarms": 100 * (not found.fits_mixture),
            "accuracy": 100 * np.mean(predicted == truth),
            "with_shares": 100 * model.with_shares(found).score(batch, truth),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' convergence; our alarms are counted
    table = pd.DataFrame({name: pd.DataFrame(run(*data)).mean() for name, data in sets()}).T
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())
