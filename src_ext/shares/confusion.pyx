"""Add up the hits and the errors of each class, or of each of many labels."""

from libc.stdint cimport UINT8_MAX, uint8_t


cdef extern from "label_rows.h" nogil:
    void add_bytes(uint8_t*, const uint8_t*, const uint8_t*, ptrdiff_t)
    void add_weighted(double*, const uint8_t*, const uint8_t*, double, ptrdiff_t)


def add_up(
    const Py_ssize_t[::1] truth,
    const Py_ssize_t[::1] predicted,
    const Py_ssize_t[::1] parts,
    const double[::1] weights,
    double[:, :, ::1] sums,
):
    """Add each row to `sums`: [part, class, hits | misses | false positives].

    `parts` and `weights` may be None. Return False if a code is out of range.
    """
    cdef Py_ssize_t row = 0, part = 0, n_rows = truth.shape[0]
    cdef size_t n_parts = sums.shape[0], n_classes = sums.shape[1]
    cdef size_t true, guess
    cdef double weight = 1
    cdef bint wrong, has_parts = parts is not None, has_weights = weights is not None
    with nogil:
        while row < n_rows:
            true, guess = truth[row], predicted[row]
            if has_parts:
                part = parts[row]
            if has_weights:
                weight = weights[row]
            if true >= n_classes or guess >= n_classes or <size_t>part >= n_parts:
                break
            # A branch here would be mispredicted at every error.
            wrong = true != guess
            sums[part, true, wrong] += weight
            sums[part, guess, 2] += weight * wrong
            row += 1
    return row == n_rows


def add_labels(
    const uint8_t[:, ::1] truth,
    const uint8_t[:, ::1] predicted,
    const Py_ssize_t[::1] parts,
    const double[::1] weights,
    uint8_t[:, :, ::1] recent,
    Py_ssize_t[::1] n_recent,
    double[:, :, ::1] sums,
):
    """Add rows of labels, 0 or 1, to `sums`: [part, true | predicted | both, label].

    `weights` may be None. Rows are then counted in the bytes of `recent`, sixteen labels an
    instruction, and the answer is `sums` + `recent`.
    """
    cdef Py_ssize_t row, part, k, n_labels = truth.shape[1]
    cdef bint has_weights = weights is not None
    cdef uint8_t* counts
    cdef double* totals
    with nogil:
        for row in range(truth.shape[0]):
            part = parts[row]
            counts, totals = &recent[part, 0, 0], &sums[part, 0, 0]
            if has_weights:
                add_weighted(totals, &truth[row, 0], &predicted[row, 0], weights[row], n_labels)
                continue
            add_bytes(counts, &truth[row, 0], &predicted[row, 0], n_labels)
            n_recent[part] += 1
            if n_recent[part] == UINT8_MAX:
                n_recent[part] = 0
                for k in range(3 * n_labels):
                    totals[k] += counts[k]
                    counts[k] = 0
