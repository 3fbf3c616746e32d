"""The sums behind each column's mean and variance, with the same bits for dense and sparse X."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t


cdef extern from "moments.h" nogil:
    ctypedef struct column_sums:
        const double* origin
        double* present
        double* sum
        double* squares
    ctypedef void (*add_op)(
        const void*, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double*, column_sums
    ) noexcept nogil
    add_op ADD_ROWS[3][2]

ctypedef fused index:
    int32_t
    int64_t


def add_dense(
    const floating[:, :] X,
    const double[::1] weights,
    const double[::1] origin,
    double[:, :] sums,
    int isa,
):
    """Add to `sums` the non-zeros' weight, weighted x − origin, and weighted square of that.

    The rows of X and of `sums` are contiguous.
    """
    cdef column_sums into = column_sums(&origin[0], &sums[0, 0], &sums[1, 0], &sums[2, 0])
    cdef Py_ssize_t pitch = X.strides[0] // <Py_ssize_t>sizeof(floating)
    with nogil:
        ADD_ROWS[isa][floating is float](&X[0, 0], pitch, X.shape[0], X.shape[1], &weights[0], into)


def add_sparse(
    const floating[::1] data,
    const index[::1] indices,
    const index[::1] indptr,
    const double[::1] weights,
    const double[::1] origin,
    double[:, ::1] sums,
):
    """As `add_dense`, for the CSR rows that `indptr` bounds."""
    cdef Py_ssize_t i, j, k
    cdef double distance, weighted
    with nogil:
        for i in range(weights.shape[0]):
            for k in range(indptr[i], indptr[i + 1]):
                if data[k] != 0:
                    j = indices[k]
                    distance = data[k] - origin[j]
                    weighted = weights[i] * distance
                    sums[0, j] += weights[i]
                    sums[1, j] += weighted
                    sums[2, j] += weighted * distance
