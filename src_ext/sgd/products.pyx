"""Products with a dense X whose rounding depends on neither the CPU nor the threads."""

from cython cimport floating
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset


cdef extern from "gram.h" nogil:
    enum:
        PANEL_BYTES
        PITCH_BYTES
        GRAM_BYTES
        TILE
    ctypedef void (*multiply_op)(const void*, ptrdiff_t, ptrdiff_t, double*) noexcept nogil
    multiply_op MULTIPLY[3][2]

cdef extern from "row_ops.h" nogil:
    ctypedef double (*dot_op)(const void*, const void*, ptrdiff_t) noexcept nogil
    dot_op DOT[3][2]
    void prefetch "__builtin_prefetch"(const void*)

PANEL_PITCH = PITCH_BYTES
ROW_MULTIPLE = TILE


def add_gram(const floating[:, :] X, uint8_t[:, ::1] panel, double[:, ::1] gram, int isa):
    """Add X Xᵀ to the lower triangle of `gram`. `panel` is zeroed scratch, with as many rows."""
    cdef Py_ssize_t i, line, n_bytes, start = 0, n = X.shape[0], size = sizeof(floating)
    with nogil:
        while start < X.shape[1]:
            n_bytes = min(<Py_ssize_t>PANEL_BYTES, size * (X.shape[1] - start))
            for i in range(n):
                # Pieces this short end before the hardware's prefetcher has caught on.
                for line in range(n_bytes // 64):
                    prefetch(<const char*>&X[min(i + 1, n - 1), start] + 64 * line)
                memcpy(&panel[i, 0], &X[i, start], n_bytes)
                memset(&panel[i, n_bytes], 0, GRAM_BYTES)
            MULTIPLY[isa][floating is float](&panel[0, 0], gram.shape[0], n_bytes, &gram[0, 0])
            start += n_bytes // size


def row_dots(const floating[:, :] X, const floating[::1] w, double[::1] out, int isa):
    """Set out = X w."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            out[i] = DOT[isa][floating is float](&w[0], &X[i, 0], X.shape[1])


def add_rows(const floating[:, :] X, const double[::1] shares, double[::1] out):
    """Add Xᵀ shares to `out`, row by row."""
    cdef Py_ssize_t i, j
    cdef double share
    cdef double* total = &out[0]
    cdef const floating* x
    with nogil:
        for i in range(X.shape[0]):
            share, x = shares[i], &X[i, 0]
            if share != 0:
                for j in range(X.shape[1]):
                    total[j] += share * x[j]
