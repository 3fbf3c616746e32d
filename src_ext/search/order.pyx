"""Integer keys that sort features by side, then by falling size, then by column."""

from cython cimport floating
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy


def make_keys(const floating[::1] scores, int column_bits, uint64_t[::1] keys):
    """Pack two bits for the side, the size's leading bits and the column. Count each side."""
    cdef Py_ssize_t j, n_alpha = 0, n_beta = 0
    cdef uint64_t bits = 0, side, smallness
    cdef double score
    with nogil:
        for j in range(scores.shape[0]):
            score = scores[j]
            memcpy(&bits, &score, 8)
            side = (score < 0) + 2 * (score == 0)
            smallness = ~(bits << 1) >> 2  # a float's bits rise with its size
            keys[j] = side << 62 | smallness >> column_bits << column_bits | j
            n_alpha += side == 0
            n_beta += side == 1
    return n_alpha, n_beta


def read_keys(const uint64_t[::1] keys, int column_bits, int32_t[::1] columns, uint8_t[::1] unsure):
    """Unpack sorted keys. Mark the neighbours whose leading bits did not tell them apart."""
    cdef Py_ssize_t k, n = keys.shape[0]
    cdef uint64_t column_mask = (<uint64_t>1 << column_bits) - 1
    cdef bint like_last = False, like_next
    with nogil:
        for k in range(n):
            like_next = k + 1 < n and keys[k] ^ keys[k + 1] <= column_mask
            columns[k], unsure[k] = keys[k] & column_mask, like_last | like_next
            like_last = like_next


def gather(const floating[::1] values, const int32_t[::1] columns, double[::1] out):
    """Set out = values[columns], without the temporaries that NumPy would make."""
    cdef Py_ssize_t k
    with nogil:
        for k in range(columns.shape[0]):
            out[k] = values[columns[k]]
