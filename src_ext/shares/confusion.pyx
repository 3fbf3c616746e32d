"""Add up the hits and the errors of each class."""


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
