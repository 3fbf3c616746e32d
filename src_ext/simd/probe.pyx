"""Look at the CPU, and at a compressed sparse matrix's indices."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "vector.h":
    int widest "widest_instruction_set"()

ctypedef fused index:
    int32_t
    int64_t


def widest_instruction_set():
    """Return 0 for the baseline, 1 for AVX2 and 2 for AVX-512."""
    return widest()


def scan_indices(const index[::1] indices, const index[::1] indptr, int64_t size):
    """Say whether all indices lie in [0, size), and whether they rise strictly in each row.

    `indptr` must not fall, and must stay within `indices`.
    """
    cdef Py_ssize_t row, j, start, stop
    cdef bint inside = True, rising = True
    cdef int falls
    with nogil:
        for row in range(indptr.shape[0] - 1):
            start, stop = indptr[row], indptr[row + 1]
            if start == stop:
                continue
            falls = 0
            for j in range(start + 1, stop):
                falls |= indices[j] <= indices[j - 1]
            inside &= indices[start] >= 0 and indices[stop - 1] < size
            if falls:
                rising = False
                for j in range(start, stop):
                    inside &= 0 <= indices[j] < size
    return inside, rising
