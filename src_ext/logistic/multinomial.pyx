"""The softmax, log loss and residuals of several multinomial models, in one pass over logits."""

from libc.stdint cimport int32_t


cdef extern from "multinomial.h" nogil:
    enum:
        TOGETHER
    ctypedef struct logit_block:
        float* logits
        ptrdiff_t n_lines, n_rows, pitch
        const float* intercepts
        const float* weights
        const int32_t* codes
        float* sums
        float* curvatures
    ctypedef double (*residuals_op)(logit_block) noexcept nogil
    residuals_op RESIDUALS[3][2]

ROW_MULTIPLE = TOGETHER
PARTIAL_SUMS = 16


def residuals(
    float[:, ::1] logits,
    const float[:, ::1] intercepts,
    const int32_t[::1] codes,
    const float[:, ::1] weights,
    float[:, :, ::1] sums,
    int isa,
):
    """Replace `logits` by weight × (probability − label), and return the summed loss.

    `logits` is (models × lines, rows), `intercepts` (models, lines) and `weights` (models, rows).
    The rows are padded to a ROW_MULTIPLE. `sums` is (2, models × lines, PARTIAL_SUMS): each line's
    residuals and curvatures are added to it.
    """
    cdef Py_ssize_t model, line, n_lines = intercepts.shape[1]
    cdef double loss = 0
    cdef logit_block block
    block.n_lines = n_lines
    block.n_rows = block.pitch = logits.shape[1]
    block.codes = &codes[0]
    with nogil:
        for model in range(intercepts.shape[0]):
            line = model * n_lines
            block.logits = &logits[line, 0]
            block.intercepts = &intercepts[model, 0]
            block.weights = &weights[model, 0]
            block.sums = &sums[0, line, 0]
            block.curvatures = &sums[1, line, 0]
            loss += RESIDUALS[isa][1](block)
    return loss
