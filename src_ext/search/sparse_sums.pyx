"""Prefix sums and tile counts for sparse rows.

A row's sum on one side is a step function of the position. It is stored as the positions at which
it changes and its values from there on: entries bounds[row, side] to bounds[row, side + 1].
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free


cdef extern from "tally.h" nogil:
    ctypedef void (*tile_op)(const double*, const double*, int, int32_t*) noexcept nogil
    tile_op TALLY_TILE[3][2]

cdef struct Steps:
    const int32_t* positions
    const double* sums
    Py_ssize_t n
    double start

# One row over one tile's span of a side. `seen` and `split` say for which row it is up to date.
cdef struct Window:
    Py_ssize_t seen, split, first
    double low, high
    double parts[24]


def accumulate(
    int32_t[::1] positions,
    double[::1] sums,
    const int64_t[::1] indptr,
    Py_ssize_t n_alpha,
    Py_ssize_t n_beta,
    double intercept,
    int64_t[:, ::1] bounds,
    double[::1] sizes,
):
    """Turn rows of sorted ranks and their terms into steps, in place. Total the terms' sizes."""
    cdef Py_ssize_t row, side, k, stop, first, last
    cdef double total, size
    with nogil:
        for row in range(sizes.shape[0]):
            k, stop, size = indptr[row], indptr[row + 1], 0
            for side in range(2):
                bounds[row, side] = k
                first, last = side * n_alpha, n_alpha + side * n_beta
                total = 0 if side else intercept
                while k < stop and positions[k] < last:
                    size += fabs(sums[k])
                    total += sums[k]
                    positions[k], sums[k] = positions[k] - first + 1, total
                    k += 1
            bounds[row, 2] = k
            for k in range(bounds[row, 2], stop):
                size += fabs(sums[k])
            sizes[row] = size


def sums_at(
    const int32_t[::1] positions,
    const double[::1] sums,
    const int64_t[:, ::1] bounds,
    double intercept,
    int side,
    const int64_t[::1] wanted,
    double[:, ::1] out,
):
    cdef Py_ssize_t row, i
    cdef Steps steps
    with nogil:
        for row in range(bounds.shape[0]):
            steps = steps_of(&positions[0], &sums[0], &bounds[row, 0], side, intercept)
            for i in range(wanted.shape[0]):
                out[row, i] = sum_before(&steps, first_after(&steps, wanted[i]))


def count(
    const int32_t[::1] positions,
    const double[::1] sums,
    const int64_t[:, ::1] bounds,
    double intercept,
    const uint8_t[::1] positive,
    Py_ssize_t step,
    const int64_t[::1] starts,
    const int64_t[:, ::1] slots,
    const int32_t[:, ::1] slot_at,
    const int64_t[::1] offsets,
    const int64_t[::1] members,
    int32_t[::1] counts,
    int isa,
):
    """Add the rows to counts[tile, label, kind, 8, 8], but for those that a tile settles.

    A row can only be unsettled in a tile where it has a step, so the steps lead to the tiles.
    Tile t starts at starts[slots[side, t]]; slot_at[side] maps a span of positions to its slot, or
    to -1; and a slot's tiles are members[offsets[slot]:offsets[slot + 1]].
    """
    cdef Py_ssize_t row, side, k, span, slot, member, t, width = 8 * step
    cdef int shift = width.bit_length() - 1, kinds = 1 if step == 1 else 3
    cdef Steps steps[2]
    cdef Window* a
    cdef Window* b
    cdef Window* windows = <Window*>calloc(starts.shape[0], sizeof(Window))
    cdef Py_ssize_t* counted = <Py_ssize_t*>calloc(slots.shape[1], sizeof(Py_ssize_t))
    try:
        if windows == NULL or counted == NULL:
            raise MemoryError()
        with nogil:
            for row in range(1, bounds.shape[0] + 1):  # from 1, so that zeros are out of date
                for side in range(2):
                    steps[side] = steps_of(
                        &positions[0], &sums[0], &bounds[row - 1, 0], side, intercept
                    )
                for side in range(2):
                    span = -1
                    for k in range(steps[side].n):
                        if <int64_t>steps[side].positions[k] >> shift == span:
                            continue
                        span = <int64_t>steps[side].positions[k] >> shift
                        slot = slot_at[side, span]
                        if slot < 0:
                            continue
                        for member in range(offsets[slot], offsets[slot + 1]):
                            t = members[member]
                            if counted[t] == row:
                                continue
                            counted[t] = row
                            a, b = &windows[slots[0, t]], &windows[slots[1, t]]
                            measure(a, row, &steps[0], starts[slots[0, t]], width)
                            measure(b, row, &steps[1], starts[slots[1, t]], width)
                            if a.low > b.high or a.high <= b.low:
                                continue
                            split(a, row, &steps[0], starts[slots[0, t]], step, 0)
                            split(b, row, &steps[1], starts[slots[1, t]], step, 1)
                            TALLY_TILE[isa][0](
                                a.parts, b.parts, kinds,
                                &counts[(2 * t + (positive[row - 1] != 0)) * 64 * kinds],
                            )
    finally:
        free(windows)
        free(counted)


cdef inline Steps steps_of(
    const int32_t* positions, const double* sums, const int64_t* bounds, int side, double intercept
) noexcept nogil:
    cdef Py_ssize_t first = bounds[side]
    cdef double start = 0 if side else intercept
    return Steps(positions + first, sums + first, bounds[side + 1] - first, start)


cdef inline Py_ssize_t first_after(const Steps* steps, int64_t position) noexcept nogil:
    cdef Py_ssize_t half, first = 0, n = steps.n
    while n > 1:
        half = n >> 1
        first += half * (steps.positions[first + half - 1] <= position)
        n -= half
    return first + 1 if n > 0 and steps.positions[first] <= position else first


cdef inline double sum_before(const Steps* steps, Py_ssize_t k) noexcept nogil:
    return steps.sums[k - 1] if k else steps.start


cdef inline void measure(
    Window* window, Py_ssize_t row, const Steps* steps, int64_t start, int64_t width
) noexcept nogil:
    if window.seen == row:
        return
    cdef Py_ssize_t k = first_after(steps, start)
    cdef double low = sum_before(steps, k), high = low
    window.seen, window.first = row, k
    while k < steps.n and steps.positions[k] < start + width:
        low, high = min(low, steps.sums[k]), max(high, steps.sums[k])
        k += 1
    window.low, window.high = low, high


cdef inline void split(
    Window* window, Py_ssize_t row, const Steps* steps, int64_t start, int64_t step, bint is_beta
) noexcept nogil:
    """Find the first sum of each of the window's 8 parts, and those for its extreme scores."""
    if window.split == row:
        return
    cdef Py_ssize_t part, k = window.first
    cdef double value = sum_before(steps, k), low, high
    window.split = row
    for part in range(8):
        if k < steps.n and steps.positions[k] == start:
            value = steps.sums[k]
            k += 1
        window.parts[part] = low = high = value
        start += step
        while k < steps.n and steps.positions[k] < start:
            value = steps.sums[k]
            low, high = min(low, value), max(high, value)
            k += 1
        window.parts[8 + part] = high if is_beta else low
        window.parts[16 + part] = low if is_beta else high
