"""Conjugate gradients for 8 or 16 logistic regressions. Arrays have a column for each."""

from libc.string cimport memset


cdef extern from "descent.h" nogil:
    ctypedef struct descent:
        ptrdiff_t n, d, lanes
        const float* signs
        float* scores
        float* by_row
        const float* spread
        float* theta
        float* gradient
        float* direction
        float* by_column
        float* intercept
        float gain
    ctypedef void (*step_op)(descent*, float) noexcept nogil
    step_op RESIDUALS[3][2]
    step_op TURN[3][2]
    step_op ADVANCE[3][2]


cdef class Descent:
    """One step is `residuals`, a product with Zᵀ, `turn`, a product with Z, and `advance`."""

    cdef object owners
    cdef descent state
    cdef int isa

    def __init__(
        self, float[:, :, ::1] rows, float[:, :, ::1] columns, float[::1] intercept, int isa
    ):
        """`rows` holds the signed row weights, the scores, and the products' side for the rows.

        `columns` holds the weights' prior standard deviations, the weights divided by those, two
        arrays of zeros, and the products' side for the columns.
        """
        self.owners, self.state.lanes = (rows, columns, intercept), rows.shape[2]
        self.isa = min(isa, self.state.lanes // 8)
        self.state.n, self.state.d = rows.shape[1], columns.shape[1]
        self.state.signs, self.state.scores = &rows[0, 0, 0], &rows[1, 0, 0]
        self.state.by_row, self.state.by_column = &rows[2, 0, 0], &columns[4, 0, 0]
        self.state.spread, self.state.theta = &columns[0, 0, 0], &columns[1, 0, 0]
        self.state.gradient, self.state.direction = &columns[2, 0, 0], &columns[3, 0, 0]
        self.state.intercept = &intercept[0]

    def residuals(self):
        """Write the residuals to the rows' side, and clear the columns' side."""
        with nogil:
            RESIDUALS[self.isa][1](&self.state, 0)
            memset(self.state.by_column, 0, self.state.d * self.state.lanes * sizeof(float))

    def turn(self, float penalty):
        """Replace Zᵀ residuals by the direction in which the weights will move."""
        with nogil:
            TURN[self.isa][1](&self.state, penalty)

    def advance(self, float penalty):
        """Move to the lowest point in that direction, given its product with Z.

        Return the most that any model's objective fell by.
        """
        with nogil:
            ADVANCE[self.isa][1](&self.state, penalty)
        return self.state.gain
