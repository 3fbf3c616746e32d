"""Whole calls to DebiasedClassifier.fit, beside logistic regression or, for words, a linear SVM."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import fastbias as fb
from benchmarks.debiased_quality import PEERS, SUITE, TALL, WORD_COUNTS, suite_set, tall_set
from benchmarks.inputs import dataset, measure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# NumPy and SciPy each bring a BLAS, and their two pools of threads can slow each other.
BLAS_THREADS = {"fastbias": None, "peer": None, "peer on one BLAS thread": 1}
SETS = [
    "arcene",
    "prostate",
    "pcmac",
    "madelon",
    "noisy 200 100000",
    "noisy 20000 1000",
    "noisy 200000 20",
    *TALL,
    *(name for name in SUITE if suite_set(name)[1].max() > 1),
]


@pytest.mark.parametrize("who", BLAS_THREADS)
@pytest.mark.parametrize("name", SETS)
def test_fit(name, who, benchmark):
    if name in TALL:
        X, _, y, _ = tall_set(name)
    else:
        X, y = suite_set(name) if name in SUITE else dataset(name)
    if who == "fastbias":
        fit = fb.DebiasedClassifier(random_state=0).fit
    elif name in (*WORD_COUNTS, "pcmac"):
        fit = PEERS["TF-IDF, linear SVM"]
    else:
        fit = make_pipeline(StandardScaler(), LogisticRegression()).fit
    with threadpool_limits(BLAS_THREADS[who]):
        measure(benchmark, f"DebiasedClassifier, {name}", lambda: fit(X, y))
