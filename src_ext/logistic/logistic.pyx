"""Logistic regression for eight folds at once. Arrays have a column for each fold: its lane."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, exp, fabs, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset


cdef extern from "logistic.h" nogil:
    enum:
        LANES
    ctypedef struct slopes:
        double residual[LANES]
        double residual_u[LANES]
        double curvature[LANES]
        double curvature_u[LANES]
        double curvature_uu[LANES]
    ctypedef void (*dense_op)(
        const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, double*, double*, int
    ) noexcept nogil
    ctypedef void (*sparse_op)(
        const void*, const void*, int, ptrdiff_t, double*, double*, int
    ) noexcept nogil
    ctypedef void (*slopes_op)(
        const double*, const double*, const double*, const double*, const float*, ptrdiff_t,
        double*, slopes*
    ) noexcept nogil
    dense_op DENSE_PRODUCT[3][2]
    sparse_op SPARSE_PRODUCT[3][2]
    slopes_op MEASURE_SLOPES[3][2]

# Long work calls `poll`, which may raise, so that Ctrl-C is never kept waiting.
cdef enum:
    POLL_VALUES = 4000000
    POLL_ROWS = 100000

N_LANES = LANES
cdef double ZEROS[LANES]


cdef const char* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef const char* start = <const char*>view.buf
    PyBuffer_Release(&view)
    return start


cdef class Multiplier:
    """Products with X: an array with contiguous rows, or a CSR matrix."""

    cdef object X, poll
    cdef const char* values
    cdef const char* indices
    cdef const char* indptr
    cdef Py_ssize_t n, d, pitch, value_bytes, index_bytes, unpolled
    cdef int isa

    def __init__(self, X, poll, int isa):
        self.X, self.poll, self.isa = X, poll, isa
        self.n, self.d = X.shape
        self.value_bytes = X.dtype.itemsize
        if hasattr(X, "indptr"):
            self.values, self.index_bytes = address(X.data), X.indices.itemsize
            self.indices, self.indptr = address(X.indices), address(X.indptr)
        else:
            self.values, self.pitch = address(X), X.strides[0] // X.itemsize

    def to_columns(self, double[:, ::1] by_row, double[:, ::1] by_column):
        """Set by_column = Xᵀ by_row."""
        with nogil:
            self.multiply(&by_row[0, 0], &by_column[0, 0], True)

    cdef int multiply(self, double* by_row, double* by_column, bint transposed) except -1 nogil:
        """Set by_row = X by_column, or if `transposed`, by_column = Xᵀ by_row."""
        cdef Py_ssize_t i = 0, rows, start, count
        cdef bint single = self.value_bytes == 4
        if transposed:
            memset(by_column, 0, self.d * LANES * sizeof(double))
        while i < self.n:
            if self.index_bytes:
                rows, start = 1, self.row_start(i)
                count = self.row_start(i + 1) - start
                SPARSE_PRODUCT[self.isa][single](
                    self.values + start * self.value_bytes, self.indices + start * self.index_bytes,
                    self.index_bytes == 8, count, by_row + i * LANES, by_column, transposed,
                )
            else:
                rows = min(self.n - i, 8 + 8 * (4096 // self.d))
                count = rows * self.d
                DENSE_PRODUCT[self.isa][single](
                    self.values + i * self.pitch * self.value_bytes, self.pitch, rows, self.d,
                    by_row + i * LANES, by_column, transposed,
                )
            i += rows
            self.unpolled += count + rows
            if self.unpolled > POLL_VALUES:
                self.unpolled = 0
                with gil:
                    self.poll()
        return 0

    cdef inline Py_ssize_t row_start(self, Py_ssize_t i) noexcept nogil:
        if self.index_bytes == 8:
            return (<const int64_t*>self.indptr)[i]
        return (<const int32_t*>self.indptr)[i]


cdef class Descent:
    """Conjugate gradients on log loss + penalty × aᵀKa / 2, where scores = Ka + an intercept.

    K is X diag(variances) Xᵀ, or X itself if `variances` is None. A vector's image is K times it.
    Each lane of a sums to zero, so X need not be centred.
    """

    cdef Multiplier X
    cdef const float[:, ::1] signs
    cdef const double[:, :] variances
    cdef double[:, ::1] by_column
    cdef double[:, ::1] a, scores, gradient, gradient_image, direction, direction_image
    cdef double n_training[LANES]
    cdef double gradient_squares[LANES]
    cdef double overlap[LANES]  # the gradient · the last one's image
    cdef double last_size[LANES]  # the last gradient · its image
    cdef double penalty
    cdef double gain  # of the last step, in the lane that gained most
    cdef Py_ssize_t n

    def __init__(self, X, variances, by_column, signs, const double[:] n_training, state):
        """`signs` holds the labels as ±1, or 0 if held out. `by_column` is scratch.

        `state` holds a, the scores, and four arrays of zeros.
        """
        self.X, self.variances, self.by_column, self.signs = X, variances, by_column, signs
        self.a, self.scores, self.gradient, self.gradient_image = state[:4]
        self.direction, self.direction_image = state[4:]
        self.n = self.X.n
        for k in range(LANES):
            self.n_training[k], self.last_size[k] = n_training[k], INFINITY

    def run(self, double penalty, int max_iterations, double tolerance):
        """Descend until two steps in a row gain no more than `tolerance` in any lane."""
        cdef int idle = 0
        self.penalty = penalty
        with nogil:
            for _ in range(max_iterations):
                self.find_gradient()
                self.find_image()
                self.turn()
                self.advance()
                idle = idle + 1 if self.gain <= tolerance else 0
                if idle == 2:
                    break

    cdef int find_gradient(self) except -1 nogil:
        cdef Py_ssize_t i, k, at
        cdef double penalty = self.penalty
        cdef double mean[LANES]
        cdef double squares[LANES]
        cdef double overlap[LANES]
        cdef double* g = &self.gradient[0, 0]
        cdef const double* a = &self.a[0, 0]
        cdef const double* image = &self.gradient_image[0, 0]
        cdef const float* signs = &self.signs[0, 0]
        cdef slopes unused
        for k in range(LANES):
            mean[k] = squares[k] = overlap[k] = 0
        self.measure(ZEROS, ZEROS, g, &unused)
        for i in range(self.n):
            for k in range(LANES):
                at = i * LANES + k
                g[at] -= penalty * a[at]
                mean[k] += g[at]
        for k in range(LANES):
            mean[k] /= self.n_training[k]
        for i in range(self.n):
            for k in range(LANES):
                at = i * LANES + k
                g[at] -= mean[k] * fabs(signs[at])
                squares[k] += g[at] * g[at]
                overlap[k] += g[at] * image[at]
        for k in range(LANES):
            self.gradient_squares[k], self.overlap[k] = squares[k], overlap[k]
        return self.pause()

    cdef int find_image(self) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double mean[LANES]
        cdef double* image = &self.gradient_image[0, 0]
        if self.variances is None:
            return self.X.multiply(image, &self.gradient[0, 0], False)
        self.X.multiply(&self.gradient[0, 0], &self.by_column[0, 0], True)
        for i in range(self.X.d):
            for k in range(LANES):
                self.by_column[i, k] *= self.variances[i, k]
        self.X.multiply(image, &self.by_column[0, 0], False)
        # Columns far from zero add a large constant to the image, which would only cost digits.
        self.total(image, mean)
        for k in range(LANES):
            mean[k] /= self.n
        for i in range(self.n):
            for k in range(LANES):
                image[i * LANES + k] -= mean[k]
        return 0

    cdef int turn(self) except -1 nogil:
        """Mix the gradient into the direction, by the Polak–Ribière rule."""
        cdef Py_ssize_t i, k
        cdef double size[LANES]
        cdef double kept[LANES]
        cdef const double* g = &self.gradient[0, 0]
        cdef const double* image = &self.gradient_image[0, 0]
        cdef double* p = &self.direction[0, 0]
        cdef double* u = &self.direction_image[0, 0]
        self.dot(g, image, size)
        for k in range(LANES):
            kept[k] = max((size[k] - self.overlap[k]) / self.last_size[k], 0.0)
            self.last_size[k] = size[k]
            if not size[k] > 1e-13 * self.gradient_squares[k]:  # only rounding error is left
                kept[k], self.last_size[k] = 0, INFINITY
        for i in range(self.n):
            for k in range(LANES):
                p[i * LANES + k] = g[i * LANES + k] + kept[k] * p[i * LANES + k]
            for k in range(LANES):
                u[i * LANES + k] = image[i * LANES + k] + kept[k] * u[i * LANES + k]
        return self.pause()

    cdef int advance(self) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double length[LANES]
        cdef double shift[LANES]
        cdef double* a = &self.a[0, 0]
        cdef double* scores = &self.scores[0, 0]
        cdef const double* p = &self.direction[0, 0]
        cdef const double* u = &self.direction_image[0, 0]
        self.search_line(length, shift)
        for i in range(self.n):
            for k in range(LANES):
                a[i * LANES + k] += length[k] * p[i * LANES + k]
            for k in range(LANES):
                scores[i * LANES + k] += length[k] * u[i * LANES + k] + shift[k]
        return self.pause()

    cdef int search_line(self, double* length, double* shift) except -1 nogil:
        """Find how far to go, by Newton's method inside a bracket, and how the intercept moves."""
        cdef double low[LANES]
        cdef double high[LANES]
        cdef double centre[LANES]
        cdef double first_fall[LANES]
        cdef double a_u[LANES]
        cdef double p_u[LANES]
        cdef double fall, bend
        cdef slopes at
        cdef int k, trial
        cdef bint moved, spent
        self.dot(&self.a[0, 0], &self.direction_image[0, 0], a_u)
        self.dot(&self.direction[0, 0], &self.direction_image[0, 0], p_u)
        for k in range(LANES):
            length[k], shift[k], low[k], high[k] = 0, 0, -INFINITY, INFINITY
        for trial in range(40):
            self.measure(length, shift, NULL, &at)
            moved = False
            for k in range(LANES):
                if trial == 0:
                    centre[k] = at.curvature_u[k] / at.curvature[k]
                fall = at.residual_u[k] - centre[k] * at.residual[k]
                fall -= self.penalty * (a_u[k] + length[k] * p_u[k])
                bend = at.curvature_uu[k] + self.penalty * p_u[k]
                bend += centre[k] * (centre[k] * at.curvature[k] - 2 * at.curvature_u[k])
                if trial == 0:
                    first_fall[k] = fall
                spent = self.last_size[k] == INFINITY or not bend > 0
                if spent or fabs(fall) <= 0.01 * fabs(first_fall[k]):
                    continue
                if fall > 0:
                    low[k] = length[k]
                else:
                    high[k] = length[k]
                length[k] += fall / bend
                if not low[k] <= length[k] <= high[k]:
                    length[k] = (low[k] + high[k]) / 2
                shift[k], moved = -length[k] * centre[k], True
            if not moved:
                break
        self.gain = 0
        for k in range(LANES):
            self.gain = max(self.gain, first_fall[k] * length[k] / 2)
            shift[k] += min(max(at.residual[k] / at.curvature[k], -1.0), 1.0)
        return 0

    cdef int measure(
        self, const double* length, const double* shift, double* residuals, slopes* out
    ) except -1 nogil:
        MEASURE_SLOPES[self.X.isa][0](
            &self.scores[0, 0], &self.direction_image[0, 0], length, shift, &self.signs[0, 0],
            self.n, residuals, out,
        )
        return self.pause()

    cdef int dot(self, const double* x, const double* y, double* out) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double total[LANES]
        memset(total, 0, sizeof(total))
        for i in range(self.n):
            for k in range(LANES):
                total[k] += x[i * LANES + k] * y[i * LANES + k]
        memcpy(out, total, sizeof(total))
        return self.pause()

    cdef int total(self, const double* x, double* out) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double total[LANES]
        memset(total, 0, sizeof(total))
        for i in range(self.n):
            for k in range(LANES):
                total[k] += x[i * LANES + k]
        memcpy(out, total, sizeof(total))
        return self.pause()

    cdef int pause(self) except -1 nogil:
        if self.n > POLL_ROWS:
            with gil:
                self.X.poll()
        return 0


def platt(const double[::1] scores, const uint8_t[::1] positive, poll):
    """Return the slope (at least 0) and offset that make `scores` logits, and their log loss.

    Then come the loss's fall and curvature in the slope, and the score about which the slope turns.
    Platt's smoothed targets keep the slope finite when the scores separate the classes.
    """
    cdef Py_ssize_t i, n = scores.shape[0], ones = 0
    cdef double targets[2]
    cdef double slope = 0, offset, slope_step = 0, offset_step = 0, best = INFINITY
    cdef double x, logit, odds, miss, weight, loss, product, r, rx, h, hx, hxx
    cdef double fall = 0, spread = 0, centre = 0
    with nogil:
        for i in range(n):
            ones += positive[i]
        targets[0], targets[1] = 1.0 / (n - ones + 2), (ones + 1.0) / (ones + 2)
        r = (ones * targets[1] + (n - ones) * targets[0]) / n
        offset = log(r / (1 - r))
        for _ in range(100):
            if n > POLL_ROWS:
                with gil:
                    poll()
            loss = r = rx = h = hx = hxx = 0
            product = 1
            for i in range(n):
                x = scores[i]
                logit = (slope + slope_step) * x + offset + offset_step
                odds = exp(-fabs(logit))
                loss += max(logit, 0.0) - targets[positive[i]] * logit
                product *= 1 + odds  # at most 2, so 512 rows can share one logarithm
                if i % 512 == 511 or i == n - 1:
                    loss, product = loss + log(product), 1
                miss = targets[positive[i]] - (1 if logit > 0 else odds) / (1 + odds)
                weight = odds / ((1 + odds) * (1 + odds))
                r, rx = r + miss, rx + miss * x
                h, hx, hxx = h + weight, hx + weight * x, hxx + weight * x * x
            if not loss <= best:
                slope_step, offset_step = slope_step / 2, offset_step / 2
                continue
            slope, offset, best = slope + slope_step, offset + offset_step, loss
            centre = hx / h
            fall, spread = rx - r * centre, hxx - hx * centre
            if not spread > 1e-18 * n or (slope == 0 and fall <= 0):
                break
            slope_step = max(fall / spread, -slope / 2)
            offset_step = r / h - slope_step * centre
            if fall * fall / spread + r * r / h < 1e-8 * n:
                break
    return slope, offset, best, fall, spread, centre
