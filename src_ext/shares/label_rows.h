/* Add one row of n labels to three runs of n totals: true, predicted, and both. These are in C
   because the loops are vectorised only with `restrict`. */
#include <stddef.h>
#include <stdint.h>

static inline void add_bytes(uint8_t *restrict counts, const uint8_t *restrict truth,
                             const uint8_t *restrict predicted, ptrdiff_t n) {
    for (ptrdiff_t k = 0; k < n; k++) counts[k] += truth[k];
    for (ptrdiff_t k = 0; k < n; k++) counts[n + k] += predicted[k];
    for (ptrdiff_t k = 0; k < n; k++) counts[2 * n + k] += truth[k] & predicted[k];
}

static inline void add_weighted(double *restrict totals, const uint8_t *restrict truth,
                                const uint8_t *restrict predicted, double weight, ptrdiff_t n) {
    for (ptrdiff_t k = 0; k < n; k++) totals[k] += weight * truth[k];
    for (ptrdiff_t k = 0; k < n; k++) totals[n + k] += weight * predicted[k];
    for (ptrdiff_t k = 0; k < n; k++) totals[2 * n + k] += weight * (truth[k] & predicted[k]);
}
