"""Number the distinct values of a column in order of appearance."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

ctypedef fused word:
    uint8_t
    uint32_t
    uint64_t

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15ULL  # 2⁶⁴ / φ, which spreads neighbouring keys evenly


def number_words(const word[:, ::1] values, Py_ssize_t[::1] slots, Py_ssize_t[::1] codes):
    """Number the rows of `values`. Return False if they would fill half of the hash table.

    `slots` is that table: a power of two of −1s, which become the first row of each value.
    """
    cdef Py_ssize_t row, k, slot, first, n_found = 0
    cdef Py_ssize_t width = values.shape[1], last_slot = slots.shape[0] - 1
    cdef int shift = 64 - last_slot.bit_length()
    cdef uint64_t key, differs
    with nogil:
        for row in range(values.shape[0]):
            key = values[row, 0] * GOLDEN
            for k in range(1, width):
                key = (key ^ key >> 32 ^ values[row, k]) * GOLDEN
            slot = key >> shift
            first = slots[slot]
            while first >= 0:
                differs = values[first, 0] ^ values[row, 0]
                for k in range(1, width):
                    differs |= values[first, k] ^ values[row, k]
                if not differs:
                    break
                slot = (slot + 1) & last_slot
                first = slots[slot]
            if first >= 0:
                codes[row] = codes[first]
                continue
            slots[slot] = row
            codes[row] = n_found
            n_found += 1
            if 2 * n_found > slots.shape[0]:
                break
    return 2 * n_found <= slots.shape[0]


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
