"""Column moments, and products with Z = round((X − centre) × scale)."""

from cython cimport floating
from libc.stdint cimport int16_t, int32_t, int64_t


cdef extern from "standardised.h" nogil:
    enum:
        PANEL
        PITCH
        LARGEST
        TILE
    ctypedef struct tallies:
        const double* origin
        double* count
        double* sum
        double* squares
        const ptrdiff_t* cells
        double* cell_sums
        ptrdiff_t cell_pitch
    ctypedef void (*tally_op)(const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, tallies) noexcept nogil
    ctypedef void (*round_op)(
        const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double*, const double*, int16_t*
    ) noexcept nogil
    ctypedef void (*multiply_op)(const int16_t*, ptrdiff_t, double*) noexcept nogil
    ctypedef void (*add_op)(
        const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double*, const double*, const double*,
        double*
    ) noexcept nogil
    tally_op TALLY[3][2]
    round_op ROUND[3][2]
    multiply_op MULTIPLY[3][2]
    add_op ADD_ROUNDED[3][2]

ctypedef fused index:
    int32_t
    int64_t

PANEL_WIDTH = PANEL
PANEL_PITCH = PITCH
LARGEST_VALUE = LARGEST
ROW_MULTIPLE = TILE


def tally_dense(
    const floating[:, :] X,
    const double[::1] origin,
    const ptrdiff_t[::1] cells,
    double[:, :] sums,
    int isa,
):
    """Add to the rows of `sums`, which are contiguous.

    The first three count each column's non-zeros, and sum their x − origin and its square.
    Row i of X is also added to row 3 + cells[i].
    """
    cdef tallies into = tallies(
        &origin[0], &sums[0, 0], &sums[1, 0], &sums[2, 0], &cells[0], &sums[3, 0],
        sums.strides[0] // <Py_ssize_t>sizeof(double),
    )
    with nogil:
        TALLY[isa][floating is float](
            &X[0, 0], X.strides[0] // <Py_ssize_t>sizeof(floating), X.shape[0], X.shape[1], into
        )


def tally_sparse(
    const floating[::1] data,
    const index[::1] indices,
    const index[::1] indptr,
    const double[::1] origin,
    const ptrdiff_t[::1] cells,
    double[:, ::1] sums,
):
    """As `tally_dense`, for the CSR rows that `indptr` bounds."""
    cdef Py_ssize_t i, j, k
    cdef double distance
    with nogil:
        for i in range(cells.shape[0]):
            for k in range(indptr[i], indptr[i + 1]):
                if data[k] != 0:
                    j = indices[k]
                    distance = data[k] - origin[j]
                    sums[0, j] += 1
                    sums[1, j] += distance
                    sums[2, j] += distance * distance
                    sums[3 + cells[i], j] += data[k]


def add_gram(
    const floating[:, :] X,
    const double[::1] centre,
    const double[::1] scale,
    int16_t[:, ::1] panel,
    double[:, ::1] gram,
    int isa,
):
    """Add Z Zᵀ to the lower triangle of `gram`. X has at most PANEL_WIDTH columns.

    No value of Z may pass LARGEST_VALUE. `panel` is zeroed scratch, with as many rows as `gram`.
    """
    with nogil:
        ROUND[isa][floating is float](
            &X[0, 0], X.strides[0] // <Py_ssize_t>sizeof(floating), X.shape[0], X.shape[1],
            &centre[0], &scale[0], &panel[0, 0],
        )
        MULTIPLY[isa][0](&panel[0, 0], gram.shape[0], &gram[0, 0])


def add_rows(
    const floating[:, :] X,
    const double[::1] centre,
    const double[::1] scale,
    const double[::1] shares,
    double[::1] out,
    int isa,
):
    """Add Zᵀ shares to `out`."""
    with nogil:
        ADD_ROUNDED[isa][floating is float](
            &X[0, 0], X.strides[0] // <Py_ssize_t>sizeof(floating), X.shape[0], X.shape[1],
            &centre[0], &scale[0], &shares[0], &out[0],
        )
