"""The two forms of a fit's weights: one value a feature, or one coefficient a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.sgd import Stepper
from .._utils.aliases import Floats, Integers, Matrix
from .._utils.memory import aligned_zeros
from .jobs import Job
from .products import combine_rows, row_dots


class FeatureForm:
    """The ordinary form. A step costs a pass over the row."""

    def __init__(self, X: Matrix, job: Job) -> None:
        self.X, d = X, X.shape[1]
        self.w = aligned_zeros((d,), X.dtype)
        self.w[:] = job.start.coef
        self.average = np.zeros(d if job.settings.average else 0, X.dtype)
        if job.start.average_coef is not None:
            self.average[:] = job.start.average_coef
        self.l1_applied = np.zeros(d if job.settings.l1_fraction else 0, X.dtype)

    def step(self, stepper: Stepper, rows: Integers) -> int:
        X, vectors = self.X, (self.w, self.average, self.l1_applied)
        if isinstance(X, np.ndarray):
            return stepper.dense(X, rows, *vectors)
        return stepper.sparse(X.data, X.indices, X.indptr, rows, *vectors)

    def dots(self, rows: Integers) -> Floats:
        return row_dots(self.X[rows], self.w)

    def finish(
        self, stepper: Stepper, n_jobs: int | None, row_sums: Floats | None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        stepper.apply_scale(self.w, self.average)
        return self.w, self.average


class GramForm:
    """Without L1, steps only rescale the weights and add rows, so they need only X Xᵀ.

    Vectors are coefficients of the rows, then of the w and the average that the form started from.
    """

    def __init__(self, start: FeatureForm, gram: Floats) -> None:
        self.start, self.gram = start, gram
        n = len(gram)
        self.all_dots = aligned_zeros((n,))
        if start.w.any():
            self.all_dots[:] = row_dots(start.X, start.w)
        self.w = np.zeros(n + 2)
        self.w[n] = 1
        self.average = np.zeros(n + 2 if start.average.size else 0)
        self.average[n + 1 :] = 1

    def step(self, stepper: Stepper, rows: Integers) -> int:
        return stepper.gram(self.gram, rows, self.all_dots, self.w, self.average)

    def dots(self, rows: Integers) -> Floats:
        return self.all_dots[rows]

    def row_factors(self, stepper: Stepper) -> Floats:
        stepper.apply_scale(self.w, self.average)
        return np.array([dual[:-2] for dual in (self.w, self.average) if dual.size])

    def finish(
        self, stepper: Stepper, n_jobs: int | None, row_sums: Floats | None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        start = self.start
        factors = self.row_factors(stepper)

        def expand(place: int, dual: Floats) -> NDArray[Any]:
            if row_sums is None:
                vector = combine_rows(start.X, factors[place], n_jobs)
            else:
                vector = row_sums[place]
            for factor, origin in zip(dual[-2:], (start.w, start.average), strict=True):
                if origin.any():
                    vector += factor * origin
            return vector.astype(start.X.dtype, copy=False)

        return expand(0, self.w), expand(1, self.average) if self.average.size else start.average
