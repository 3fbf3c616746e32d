"""The small dense algebra of a calibration, given the sums of `softmax.add_sums`.

A point is k intercepts and then a slope. A step adds to each intercept and, by its last entry,
scales all the logits: in those terms the problem is well conditioned whatever the scores' units.

Two weak priors keep the fit finite when classes are separable or absent, and the slope positive
when the scores say nothing: a Cauchy on each intercept, and a log-logistic on slope × spread.
Their tails are heavy, so that neither can overrule the labels.
"""

from libc.math cimport log, sqrt

cdef double INTERCEPT_SCALE = 4  # in logits


def start(const double[:, ::1] sums, double flat_slope, double[::1] point):
    """Set a first point from the sums at a slope near 0, and return the scores' spread."""
    cdef Py_ssize_t j, k = point.shape[0] - 1
    cdef const double[::1] moments = sums[sums.shape[0] - 1]
    cdef double total = 0, centre = 0, spread = 1, variance = moments[k]
    for j in range(k):
        point[j] = moments[j] / (sums[0, j] + 1e-300)  # the class's mean logit
        variance -= point[j] * moments[j]
        total += sums[1, j]
    if variance > 1e-12 * moments[k] > 0:
        spread = sqrt(variance / total) / flat_slope
    point[k] = 1 / spread
    for j in range(k):
        point[j] = log(sums[1, j] + 0.5) - point[j] * point[k] / flat_slope
        centre += point[j] / k
    for j in range(k):
        point[j] -= centre
    return spread


def objective(const double[:, ::1] sums, const double[::1] point, double spread):
    """Return the summed log loss, less the log of the priors."""
    cdef Py_ssize_t j, k = point.shape[0] - 1
    cdef double size = point[k] * spread, total = sums[1, k] + 2 * log(1 + size) - log(size)
    for j in range(k):
        total += log(INTERCEPT_SCALE ** 2 + point[j] ** 2)
    return total


def newton_step(double[:, ::1] sums, const double[::1] point, double spread, double[::1] step):
    """Set `step`, and return the fall in the objective that it promises. `sums` is used up."""
    cdef Py_ssize_t j, k = point.shape[0] - 1, last = sums.shape[0] - 1
    cdef double precision, pull, size = point[k] * spread, gain = 0, common = 0, precisions = 0
    cdef double* descent = &sums[0, 0]
    cdef double* diagonal = &sums[2, 0]
    cdef double* cross = &sums[last, 0]
    descent[k] = -descent[k] - (size - 1) / (size + 1)
    cross[k] += 0.5
    for j in range(k):
        precision = 2 / (INTERCEPT_SCALE ** 2 + point[j] ** 2)
        pull = precision * point[j]
        descent[j] = sums[1, j] - descent[j] - pull
        descent[k] -= pull * point[j]
        diagonal[j] += precision
        cross[j] += pull
        cross[k] += pull * point[j]
        common += descent[j]
        precisions += precision
    if last > 3:
        for j in range(k):
            sums[3 + j, j] = diagonal[j]
        solve(sums[3:], descent, &step[0])
    else:
        solve_arrow(diagonal, cross, descent, k, &step[0])
        # Adding to every intercept changes only the prior, which a diagonal cannot know.
        for j in range(k):
            step[j] += common / precisions
    for j in range(k + 1):
        gain += step[j] * descent[j] / 2
    if step[k] < -0.75:  # the slope must stay positive
        for j in range(k + 1):
            step[j] *= -0.75 / step[k]
    return gain


cdef void solve(double[:, ::1] A, const double* b, double* x) noexcept:
    """Solve by Cholesky's method, in A's lower triangle. A LAPACK call would take longer."""
    cdef Py_ssize_t i, j, m, n = A.shape[0]
    cdef double total
    for i in range(n):
        x[i] = b[i]
        for j in range(i + 1):
            total = A[i, j]
            for m in range(j):
                total -= A[i, m] * A[j, m]
            if j < i:
                A[i, j] = total / A[j, j]
                x[i] -= A[i, j] * x[j]
            else:
                A[i, i] = sqrt(max(total, 1e-14 * A[i, i]))
        x[i] /= A[i, i]
    for i in reversed(range(n)):
        for j in range(i + 1, n):
            x[i] -= A[j, i] * x[j]
        x[i] /= A[i, i]


cdef void solve_arrow(
    const double* diagonal, const double* last, const double* b, Py_ssize_t k, double* x
) noexcept:
    """Solve with a matrix that is diagonal but for its last row and column."""
    cdef Py_ssize_t j
    cdef double corner = last[k], rest = b[k]
    for j in range(k):
        corner -= last[j] ** 2 / diagonal[j]
        rest -= last[j] * b[j] / diagonal[j]
    x[k] = rest / max(corner, last[k] / 20)
    for j in range(k):
        x[j] = (b[j] - x[k] * last[j]) / diagonal[j]
