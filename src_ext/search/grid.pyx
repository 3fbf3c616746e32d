"""Work on the α/β grid that does not depend on how X is stored."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport llabs


cdef extern from "tally.h" nogil:
    ctypedef void (*cells_op)(
        const double*, ptrdiff_t, const double*, ptrdiff_t, int32_t*
    ) noexcept nogil
    cells_op TALLY_CELLS[3][2]

cdef enum:  # a tile's fields, as in fastbias/_search/driver.py
    BIAS
    ERRORS
    SIZE
    ALPHA
    FALSE_POSITIVES
    TRUE_POSITIVES

cdef enum:
    CORNER
    LEAST
    GREATEST


def count_cells(
    const double[:, ::1] alpha_sums,
    const double[:, ::1] beta_sums,
    const uint8_t[::1] positive,
    int32_t[:, :, ::1] counts,
    int isa,
):
    """Add each row's positive predictions to counts[label, alpha, beta]."""
    cdef Py_ssize_t row, first = 0, n_alphas = counts.shape[1], n_betas = counts.shape[2]
    # Take the counts a band at a time, small enough for the L1 cache.
    cdef Py_ssize_t band = max(4096 // n_betas, 1)
    with nogil:
        while first < n_alphas:
            for row in range(positive.shape[0]):
                TALLY_CELLS[isa][0](
                    &alpha_sums[row, first], min(band, n_alphas - first), &beta_sums[row, 0],
                    n_betas, &counts[positive[row] != 0, first, 0],
                )
            first += band


def any_near_tie(
    const double[:, ::1] alpha_sums,
    const double[:, ::1] beta_sums,
    const int64_t[::1] alphas,
    const int64_t[::1] betas,
    const double[::1] slack,
):
    """Say whether any score is within its row's slack of zero, but the origin's, which is exact."""
    cdef Py_ssize_t row, i, j
    cdef bint near = False
    with nogil:
        for row in range(slack.shape[0]):
            for i in range(alphas.shape[0]):
                for j in range(betas.shape[0]):
                    if fabs(alpha_sums[row, i] - beta_sums[row, j]) < slack[row]:
                        near |= alphas[i] != 0 or betas[j] != 0
    return near


def sift(
    const int64_t[:, ::1] tiles,
    const int32_t[:, :, :, :, :] counts,
    int64_t step,
    int64_t n_alpha,
    int64_t n_beta,
    int64_t n_positive,
    int64_t max_errors,
    int64_t[::1] best_key,
    int64_t[:, ::1] survivors,
):
    """Improve `best_key` with the corners of the tiles' parts, and list those that might beat it.

    A part's key bounds (|bias|, errors, α + β, α) from below over its feasible cells. Returns how
    many survive.
    """
    cdef Py_ssize_t stage, t, i, j, n = 0
    cdef int64_t alpha, beta, fp, tp, fp_low, fn_low, fp_high, fn_high, bias, errors, twice
    cdef int64_t settled_fp, settled_tp
    cdef int64_t* best = &best_key[0]
    with nogil:
        for stage in range(1 if step == 1 else 2):
            for t in range(tiles.shape[0]):
                if not is_open(&tiles[t, 0], best):
                    continue
                # The rows that were left out are the same in every part as at the tile's corner.
                settled_fp = tiles[t, FALSE_POSITIVES] - counts[t, 0, CORNER, 0, 0]
                settled_tp = tiles[t, TRUE_POSITIVES] - counts[t, 1, CORNER, 0, 0]
                for i in range(8):
                    alpha = tiles[t, ALPHA] + i * step
                    for j in range(8):
                        beta = tiles[t, SIZE] - tiles[t, ALPHA] + j * step
                        if alpha > n_alpha or beta > n_beta:
                            break
                        fp = settled_fp + counts[t, 0, CORNER, i, j]
                        tp = settled_tp + counts[t, 1, CORNER, i, j]
                        if stage == 0:
                            bias, errors = llabs(fp + tp - n_positive), fp + n_positive - tp
                            if errors <= max_errors and beats(
                                bias, errors, alpha + beta, alpha, best
                            ):
                                best[BIAS], best[ERRORS] = bias, errors
                                best[SIZE], best[ALPHA] = alpha + beta, alpha
                            continue
                        fp_low = settled_fp + counts[t, 0, LEAST, i, j]
                        fp_high = settled_fp + counts[t, 0, GREATEST, i, j]
                        fn_low = n_positive - settled_tp - counts[t, 1, GREATEST, i, j]
                        fn_high = n_positive - settled_tp - counts[t, 1, LEAST, i, j]
                        # Bias is FP − FN, so errors + |bias| = 2 max(FP, FN).
                        twice = 2 * max(fp_low, fn_low)
                        bias = max(0, fp_low - fn_high, fn_low - fp_high, twice - max_errors)
                        errors = max(fp_low + fn_low, twice - bias)
                        if errors <= max_errors and beats(bias, errors, alpha + beta, alpha, best):
                            survivors[n, BIAS], survivors[n, ERRORS] = bias, errors
                            survivors[n, SIZE], survivors[n, ALPHA] = alpha + beta, alpha
                            survivors[n, FALSE_POSITIVES], survivors[n, TRUE_POSITIVES] = fp, tp
                            n += 1
    return n


def still_open(const int64_t[:, ::1] tiles, int64_t[::1] best, uint8_t[::1] out):
    """Mark the tiles whose keys beat `best`."""
    cdef Py_ssize_t t
    for t in range(tiles.shape[0]):
        out[t] = is_open(&tiles[t, 0], &best[0])


cdef inline bint is_open(const int64_t* tile, const int64_t* best) noexcept nogil:
    return beats(tile[BIAS], tile[ERRORS], tile[SIZE], tile[ALPHA], best)


cdef inline bint beats(
    int64_t bias, int64_t errors, int64_t size, int64_t alpha, const int64_t* best
) noexcept nogil:
    if bias != best[BIAS]:
        return bias < best[BIAS]
    if errors != best[ERRORS]:
        return errors < best[ERRORS]
    if size != best[SIZE]:
        return size < best[SIZE]
    return alpha < best[ALPHA]
