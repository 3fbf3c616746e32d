"""Sum a softmax over rows of scores, and find each row's leading classes, without a copy.

Scores with one column fewer than there are intercepts leave out class 0, which scores 0.
"""

from cython cimport floating
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free


cdef extern from "softmax.h" nogil:
    enum:
        MAX_LANES
    ctypedef struct score_table:
        const char* values
        ptrdiff_t n, k, columns, row_bytes, column_bytes
        double slope
        const double* intercepts
    ctypedef struct sum_request:
        const double* weights
        const ptrdiff_t* codes
        double sharpness, width
        double* confidence
        double* out
        int pairs
    ctypedef void (*sums_op)(const score_table*, const sum_request*, double*) noexcept nogil
    ctypedef ptrdiff_t (*leaders_op)(
        const score_table*, double, ptrdiff_t*, ptrdiff_t*, ptrdiff_t, double*
    ) noexcept nogil
    sums_op SOFTMAX_SUMS[3][2]
    leaders_op LEADERS[3][2]


cdef score_table describe(const floating[:, :] scores, double slope, const double[::1] intercepts):
    return score_table(
        <const char*>&scores[0, 0], scores.shape[0], intercepts.shape[0], scores.shape[1],
        scores.strides[0], scores.strides[1], slope, &intercepts[0],
    )


cdef void* allocate(Py_ssize_t vectors) except NULL:
    cdef void* memory = calloc(vectors + 1, MAX_LANES * sizeof(double))
    if memory == NULL:
        raise MemoryError()
    return memory


cdef inline double* aligned(void* memory) noexcept nogil:
    return <double*>(<char*>memory + (-<uintptr_t>memory) % (MAX_LANES * sizeof(double)))


def add_sums(
    const floating[:, :] scores, double slope, const double[::1] intercepts, double sharpness,
    double width, const double[::1] weights, const Py_ssize_t[::1] codes,
    double[::1] confidence, double[:, ::1] out, int isa,
):
    """Fill the zeroed `out` with weighted sums over p = softmax(sharpness × logits).

    Its first k columns go by class, and the last is for a factor on all the logits:

    row 0     Σ p, then the log loss's derivative by the factor
    row 1     the counts of `codes`, or else of the best classes, then the log loss
    row 2     Σ p(1 − p), then without codes, how many scores `leaders` lists at width / sharpness
    the rest  the Hessian, or if there is room for only one row, its last

    The loss and the factor need codes. A row whose own class scores −∞ is left out. `confidence`
    gets each row's largest p. It, `weights` and `codes` may be None.
    """
    cdef score_table table = describe(scores, slope, intercepts)
    cdef sum_request ask = sum_request(NULL, NULL, sharpness, width, NULL, &out[0, 0], False)
    ask.pairs = out.shape[0] > 4
    if weights is not None:
        ask.weights = &weights[0]
    if codes is not None:
        ask.codes = <const ptrdiff_t*>&codes[0]
    if confidence is not None:
        ask.confidence = &confidence[0]
    cdef void* memory = allocate(6 * table.k + ask.pairs * table.k * (table.k - 1) // 2)
    with nogil:
        SOFTMAX_SUMS[isa][floating is float](&table, &ask, aligned(memory))
    free(memory)


def leaders(
    const floating[:, :] scores, const double[::1] offsets, double width, Py_ssize_t[::1] best,
    Py_ssize_t[::1] places, int isa,
):
    """Set `best` to each row's best class, and list the classes within `width` of it.

    Rows with only one such class are skipped. `places` gets row × k + class, in order. Return how
    many there are: if that is more than `places` holds, the list is incomplete.
    """
    cdef score_table table = describe(scores, 1, offsets)
    cdef void* memory = allocate(table.k)
    cdef Py_ssize_t found, room = places.shape[0]
    cdef ptrdiff_t* listed = <ptrdiff_t*>&places[0] if room else NULL
    with nogil:
        found = LEADERS[isa][floating is float](
            &table, width, <ptrdiff_t*>&best[0], listed, room, aligned(memory)
        )
    free(memory)
    return found
