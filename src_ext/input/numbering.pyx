"""Number the distinct values of a column in order of appearance."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

ctypedef fused word:
    uint8_t
    uint32_t
    uint64_t

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # 2⁶⁴ / φ, which spreads neighbouring keys evenly

# What a slot holds: a value's hash, its first row, and how many values were known once it was.
cdef enum:
    KEY, ROW, COUNT


def number_words(const word[:, ::1] values, uint64_t[:, ::1] slots, Py_ssize_t[::1] codes):
    """Number the rows of `values`, and return the first row of each number.

    `slots` is a hash table of zeros, whose length is a power of two. Return None if half of it
    fills.
    """
    cdef Py_ssize_t row, k, slot, width = values.shape[1], last_slot = slots.shape[0] - 1
    cdef int shift = 64 - last_slot.bit_length()
    cdef uint64_t key
    cdef list firsts = []
    for row in range(values.shape[0]):
        key = values[row, 0] * GOLDEN
        for k in range(1, width):
            key = (key ^ key >> 32 ^ values[row, k]) * GOLDEN
        slot = key >> shift
        while slots[slot, COUNT]:
            # No two values of one word share a key.
            if slots[slot, KEY] == key and (
                width == 1 or are_equal(&values[row, 0], &values[slots[slot, ROW], 0], width)
            ):
                break
            slot = (slot + 1) & last_slot
        if not slots[slot, COUNT]:
            firsts.append(row)
            if 2 * len(firsts) > slots.shape[0]:
                return None
            slots[slot, KEY], slots[slot, ROW], slots[slot, COUNT] = key, row, len(firsts)
        codes[row] = slots[slot, COUNT] - 1
    return firsts


cdef inline bint are_equal(const word* one, const word* other, Py_ssize_t width) noexcept nogil:
    cdef uint64_t differs = 0
    cdef Py_ssize_t k
    for k in range(width):
        differs |= one[k] ^ other[k]
    return not differs


def number_objects(object[object, ndim=1] values, Py_ssize_t[::1] codes):
    """Number Python objects, and return the first row of each."""
    cdef dict numbers = {}
    cdef list firsts = []
    cdef Py_ssize_t row
    for row in range(codes.shape[0]):
        code = numbers.get(values[row])
        if code is None:
            code = len(firsts)
            numbers[values[row]] = code
            firsts.append(row)
        codes[row] = code
    return firsts


def renumber(Py_ssize_t[::1] codes, const Py_ssize_t[::1] numbers):
    """Set codes = numbers[codes], in place."""
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            codes[row] = numbers[codes[row]]
