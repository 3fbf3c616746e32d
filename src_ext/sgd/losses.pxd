# The losses of a score against a label of ±1, and their derivatives in the score.

from libc.math cimport exp, fabs, log1p


cdef enum:  # in the order of LOSSES in fastbias/_sgd/settings.py
    HINGE
    PERCEPTRON
    SQUARED_HINGE
    LOG_LOSS
    MODIFIED_HUBER
    SQUARED_ERROR
    HUBER
    EPSILON_INSENSITIVE
    SQUARED_EPSILON_INSENSITIVE


cdef inline double loss_value(int loss, double score, double label, double epsilon) noexcept nogil:
    cdef double margin = score * label, miss = fabs(score - label)
    if loss == HINGE:
        return max(1 - margin, 0.0)
    if loss == PERCEPTRON:
        return max(-margin, 0.0)
    if loss == LOG_LOSS:
        # Past 37, exp(-37) is lost in any sum that the stopping rule could notice.
        if fabs(margin) > 37:
            return max(-margin, 0.0)
        return max(-margin, 0.0) + log1p(exp(-fabs(margin)))
    if loss == MODIFIED_HUBER and margin < -1:
        return -4 * margin
    if loss == SQUARED_HINGE or loss == MODIFIED_HUBER:
        return (1 - margin) * (1 - margin) if margin < 1 else 0
    if loss == HUBER and miss > epsilon:
        return epsilon * (miss - 0.5 * epsilon)
    if loss == SQUARED_ERROR or loss == HUBER:
        return 0.5 * miss * miss
    miss = max(miss - epsilon, 0.0)
    return miss if loss == EPSILON_INSENSITIVE else miss * miss


cdef inline double loss_slope(int loss, double score, double label, double epsilon) noexcept nogil:
    cdef double margin = score * label, miss = score - label, odds
    if loss == HINGE:
        return -label if margin <= 1 else 0
    if loss == PERCEPTRON:
        return -label if margin <= 0 else 0
    if loss == LOG_LOSS:
        # Past 746 exp() underflows to zero, and takes a slow path to say so.
        if fabs(margin) > 746:
            return -label if margin < 0 else 0
        # Below -37, 1 + exp(-score) no longer differs from exp(-score).
        if score <= -37:
            return exp(score) - (label > 0)
        odds = exp(-score)
        # This is -odds or 1, with no branch on the label, which the CPU cannot predict.
        return (1 - label - odds * (1 + label)) * 0.5 / (1 + odds)
    if loss == MODIFIED_HUBER and margin < -1:
        return -4 * label
    if loss == SQUARED_HINGE or loss == MODIFIED_HUBER:
        return -2 * label * (1 - margin) if margin < 1 else 0
    if loss == SQUARED_ERROR:
        return miss
    if loss == HUBER:
        return min(max(miss, -epsilon), epsilon)
    if fabs(miss) <= epsilon:
        return 0
    if loss == EPSILON_INSENSITIVE:
        return 1 if miss > 0 else -1
    return 2 * (miss - epsilon if miss > 0 else miss + epsilon)
