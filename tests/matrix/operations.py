"""What every kind of matrix must give, by the definitions."""

from operator import itemgetter

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse


def check_operations(matrix, X):
    """`X` has the matrix's values in float64, and no constant column."""
    (n, d), random = X.shape, np.random.default_rng(1)
    close = {"atol": 1e-9 if matrix.dtype == np.float64 else 1e-3, "rtol": 0}
    for shape in (d,), (d, 1), (d, 2), (d, 5):
        weights = random.normal(size=shape)
        assert_allclose(matrix.matmul(weights), X @ weights, **close)
    assert_allclose(matrix.matmul(sparse.csr_matrix(weights)), X @ weights, **close)
    vector = weights[:, 0].astype(matrix.dtype)
    assert_allclose(matrix.row_dots(vector), X @ vector, **close)
    factors = random.normal(size=(3, n)) * (random.random((3, n)) < 0.7)
    assert_allclose(matrix.rmatmul(factors), factors @ X, **close)
    assert_allclose(matrix.combine_rows(factors), factors @ X, atol=1e-9)
    assert_allclose(matrix.gram(), X @ X.T, **close)
    assert matrix.min() == X.min()
    matrix.check_finite()

    rows, columns = random.integers(n, size=9), np.sort(random.choice(d, 7, replace=False))
    assert_array_equal(matrix.cells(rows, columns), X[rows][:, columns])
    assert_array_equal(matrix.take(np.unique(rows)).local().toarray(), X[np.unique(rows)])
    last = matrix.summarise(np.unique(rows), columns, itemgetter(-1))
    assert_array_equal(last, X[rows.max(), columns])
    assert_array_equal(matrix.compressed(X.size).local().floats().toarray(), X)
    lengths = random.uniform(1, 2, n)
    divided = matrix.compressed(X.size).divided(lengths).local().toarray()
    assert_allclose(divided, np.column_stack([X, np.ones(n)]) / lengths[:, None], **close)
    check_design(matrix, X, np.arange(n) % 5 / 4)


def check_design(matrix, X, weights):
    mean = np.average(X, axis=0, weights=weights)
    sd = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    moments = matrix.moments(weights)
    assert_allclose(moments, [mean, sd, np.average(X != 0, axis=0, weights=weights)], atol=1e-12)

    rows, random = np.flatnonzero(weights), np.random.default_rng(2)
    design, Z = matrix.standardised(rows, moments, None), (X[rows] - mean) / sd
    vectors, factors = random.normal(size=(3, len(rows))), random.uniform(0, 0.1, len(mean))
    vectors -= vectors.mean(axis=1, keepdims=True)
    assert_allclose(design.correlate(vectors), vectors @ Z, atol=1e-4)
    assert_allclose(design.scores(factors[None]), Z @ factors[:, None], atol=1e-4)
    assert_allclose(design.gram(factors), Z * factors**2 @ Z.T, atol=1e-3)
    assert_allclose(design.row_squares(factors), Z**2 @ factors, rtol=1e-5)
    few, columns = design.narrow(np.arange(len(mean)) % 10 == 0)
    assert_allclose(few.correlate(vectors), vectors @ Z[:, columns], atol=1e-4)
