"""Whole calls to DebiasedClassifier.fit, beside StandardScaler and LogisticRegression."""

import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import fastbias as fb
from benchmarks.debiased_quality import SUITE, suite_set
from benchmarks.inputs import dataset, measure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# NumPy and SciPy each bring a BLAS, and their two pools of threads can slow each other.
BLAS_THREADS = {"fastbias": None, "logistic": None, "logistic on one BLAS thread": 1}
SETS = [
    "arcene",
    "prostate",
    "pcmac",
    "madelon",
    "noisy 200 100000",
    "noisy 20000 1000",
    "noisy 200000 20",
    *(name for name in SUITE if suite_set(name)[1].max() > 1),
]


@pytest.mark.parametrize("who", BLAS_THREADS)
@pytest.mark.parametrize("name", SETS)
def test_fit(name, who, benchmark):
    X, y = suite_set(name) if name in SUITE else dataset(name)
    if who == "fastbias":
        model = fb.DebiasedClassifier(random_state=0)
    else:
        scaler = StandardScaler(with_mean=not sparse.issparse(X))
        model = make_pipeline(scaler, LogisticRegression())
    with threadpool_limits(BLAS_THREADS[who]):
        measure(benchmark, f"DebiasedClassifier, {name}", lambda: model.fit(X, y))
