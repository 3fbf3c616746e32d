/* Count a group's positive predictions in tiles of the grid, from the sums of dense_sums.h. */
#ifndef BODY
#include "dense_sums.h"

#define BATCH 1024 /* tiles */

/* Tiles of 8 × 8 parts, each `step` positions wide. Tile t starts at starts[s][slots[s][t]]. */
typedef struct {
    ptrdiff_t n, step, n_starts[2];
    const int64_t *starts[2], *slots[2];
} tiles_t;

/* A slot is one side of a tile: a line for its range, then 8 parts for each kind of count. */
#define KINDS(step) ((step) == 1 ? 1 : 3)
#define SLOT_LINES(step) (1 + 8 * KINDS(step))
/* About how many terms a row is walked to fill one slot. */
#define WALK(step) ((step) == 1 ? 20 : (step) == 8 ? BLOCK : 0)

/* Counts are [tile][label][kind][β part][α part]. Moving them through the cache is much of the
   cost, so they gather in the bytes of `recent`, until a tile has had 255 rows of one label. */
typedef struct {
    int32_t *counts;
    uint8_t *recent, *n_recent;
} tally_t;

/* Eight rows' least and greatest sums. Rounding them to floats keeps their order, ties aside. */
typedef float eight_floats VECTOR_OF(float, 32);
typedef struct {
    eight_floats low, high;
} range_t;

#define BODY "dense_tiles.h"
#include "each_target.h"

typedef void (*count_op)(const group_t *, const side_t *, const double *table, const tiles_t *,
                         const uint8_t *positive, double *scratch, const tally_t *);
static const count_op COUNT[][2] = VARIANTS(count);

#else

TARGET INLINE range_t NAME(range)(const PART *low, const PART *high) {
    typedef float narrow VECTOR_OF(float, VECTOR_BYTES / 2);
    range_t range;
    EACH_PART {
        ((narrow *)&range.low)[p] = __builtin_convertvector(low[p], narrow);
        ((narrow *)&range.high)[p] = __builtin_convertvector(high[p], narrow);
    }
    return range;
}

/* Fill the slots of one side. The β side is negated, so there the greatest sum gives the least
   score; and each row's parts are stored side by side, to be compared at once. A row that is not
   needed gets a range of NaN, which never counts as unsettled. */
TARGET INLINE void NAME(fill)(const NAME(source) *all, const side_t side, const double *table,
                              const int64_t *starts, ptrdiff_t n, ptrdiff_t step, int is_beta,
                              const uint8_t *needed, range_t *ranges, double *slot) {
    const ptrdiff_t last_block = side.size / BLOCK;
    const int kinds = KINDS(step);
    NAME(source) from = *all;
    NAME(cursor) at = {.position = -1};
    for (ptrdiff_t i = 0; i < n; i++, slot += 64 * kinds) {
        if (!needed[i]) {
            ranges[i].low = (eight_floats){0} + NAN;
            continue;
        }
        /* Rows that are not needed read a row that is, which costs no further cache miss. */
        if (!from.adjacent) {
            UNROLL for (int r = 0; r < 8; r++)
                from.row[r] = all->row[needed[i] >> r & 1 ? r : __builtin_ctz(needed[i])];
            if (i && needed[i] != needed[i - 1]) at.position = -1;
        }
        double beta_parts[3 * 64], *parts = is_beta ? beta_parts : slot;
        PART all_low[PARTS], all_high[PARTS], low[PARTS], high[PARTS];
        EACH_PART all_low[p] = (PART){0} + INFINITY, all_high[p] = -all_low[p];
        for (int part = 0; part < 8; part++) {
            const ptrdiff_t first = starts[i] + part * step;
            if (part && step < BLOCK) NAME(advance)(&from, &side, &at);
            else NAME(seek)(&from, &side, table, &at, first);
            EACH_PART PART_AT(parts + 8 * part) = low[p] = high[p] = at.sum[p];
            if (step < BLOCK) {
                for (int k = 1; k < step; k++) {
                    NAME(advance)(&from, &side, &at);
                    EACH_PART {
                        low[p] = NAME(least)(low[p], at.sum[p]);
                        high[p] = NAME(greatest)(high[p], at.sum[p]);
                    }
                }
            } else {
                for (ptrdiff_t b = first / BLOCK; b < (first + step) / BLOCK && b <= last_block; b++)
                    EACH_PART {
                        const double *lines = table + 8 * (side.first_line + 3 * b);
                        low[p] = NAME(least)(low[p], PART_AT(lines + 8));
                        high[p] = NAME(greatest)(high[p], PART_AT(lines + 16));
                    }
            }
            EACH_PART {
                all_low[p] = NAME(least)(all_low[p], low[p]);
                all_high[p] = NAME(greatest)(all_high[p], high[p]);
                if (kinds == 1) continue;
                PART_AT(parts + 64 + 8 * part) = is_beta ? high[p] : low[p];
                PART_AT(parts + 128 + 8 * part) = is_beta ? low[p] : high[p];
            }
        }
        ranges[i] = NAME(range)(all_low, all_high);
        for (unsigned spare = needed[i] ^ 255; spare; spare &= spare - 1)
            ranges[i].low[__builtin_ctz(spare)] = NAN;
        for (int kind = 0; is_beta && kind < kinds; kind++)
            UNROLL for (int r = 0; r < 8; r++)
                UNROLL for (int part = 0; part < 8; part++)
                    slot[8 * (r * kinds + kind) + part] = parts[64 * kind + 8 * part + r];
    }
}

/* Bit r is set if row r's prediction may vary between these ranges of α and β sums. */
TARGET INLINE unsigned NAME(unsettled)(const range_t *a, const range_t *b) {
#if VECTOR_BYTES > 16
    return _mm256_movemask_ps((__m256)((a->high >= b->low) & (a->low <= b->high)));
#else
    typedef float half VECTOR_OF(float, 16);
    typedef int32_t flags VECTOR_OF(int32_t, 16);
    const half *x = (const half *)a, *y = (const half *)b;
    const flags bits = ((x[2] >= y[0]) & (x[0] <= y[2]) & (flags){1, 2, 4, 8}) |
                       ((x[3] >= y[1]) & (x[1] <= y[3]) & (flags){16, 32, 64, 128});
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

TARGET INLINE range_t NAME(block_range)(const side_t *side, const double *table, size_t position) {
    const PART *low = (const PART *)(table + 8 * (side->first_line + position / BLOCK * 3 + 1));
    return NAME(range)(low, low + PARTS);
}

/* Mark the rows that each slot needs, and return about how many values of X they will read. The
   table settles most rows, which spares reading them, unless every slot serves many tiles. */
TARGET INLINE ptrdiff_t NAME(mark)(const side_t *sides, const double *table, const tiles_t *tiles,
                                   unsigned present, uint8_t *needed) {
    const ptrdiff_t n_slots = tiles->n_starts[0] + tiles->n_starts[1];
    const int worthwhile = tiles->step < BLOCK && tiles->n < 8 * n_slots;
    memset(needed, worthwhile ? 0 : present, n_slots);
    if (tiles->step >= BLOCK) return 0;
    for (ptrdiff_t t = 0; worthwhile && t < tiles->n; t++) {
        const ptrdiff_t a = tiles->slots[0][t], b = tiles->slots[1][t];
        const range_t alpha = NAME(block_range)(sides, table, tiles->starts[0][a]);
        const range_t beta = NAME(block_range)(sides + 1, table, tiles->starts[1][b]);
        const unsigned open = NAME(unsettled)(&alpha, &beta);
        needed[a] |= open & present;
        needed[tiles->n_starts[0] + b] |= open & present;
    }
    ptrdiff_t n_rows = 0;
    for (ptrdiff_t i = 0; i < n_slots; i++) n_rows += __builtin_popcount(needed[i]);
    return n_rows * WALK(tiles->step);
}

/* Add a row's 8 × 8 predictions to 64 bytes: a lane for each β part, a byte for each α part. */
TARGET INLINE void NAME(tally)(const double *a, const double *b, uint8_t *recent) {
    typedef uint64_t bytes VECTOR_OF(uint64_t, VECTOR_BYTES);
    EACH_PART {
        bytes total = ((bytes *)recent)[p];
        UNROLL for (int i = 0; i < 8; i++)
            total += (bytes)(a[8 * i] > PART_AT(b)) & (uint64_t)1 << 8 * i;
        ((bytes *)recent)[p] = total;
    }
}

/* Count the rows that a batch of tiles does not settle. They are listed first, with few branches,
   because which they are is too random for the branch predictor. */
TARGET INLINE void NAME(count_batch)(const tiles_t *tiles, ptrdiff_t first, int kinds,
                                     const range_t *ranges, const double *parts,
                                     const uint8_t *positive, tally_t to) {
    const ptrdiff_t size = 64 * kinds, n_alphas = tiles->n_starts[0];
    const size_t left = tiles->n - first, n = left < BATCH ? left : BATCH;
    const int64_t *a_slots = tiles->slots[0] + first, *b_slots = tiles->slots[1] + first;
    uint8_t open[BATCH + 8];
    uint16_t found[8 * BATCH + 8]; /* 8 × tile + row */
    ptrdiff_t n_found = 0;
    for (size_t t = 0; t < n; t++)
        open[t] = NAME(unsettled)(ranges + a_slots[t], ranges + n_alphas + b_slots[t]);
    memset(open + n, 0, 8);
    for (size_t t = 0; t < n; t += 8) {
        uint64_t bits;
        memcpy(&bits, open + t, 8);
        uint16_t *next = found + n_found;
        n_found += __builtin_popcountll(bits);
        do {
            UNROLL for (int k = 0; k < 8; k++, bits &= bits - 1)
                *next++ = 8 * t + __builtin_ctzll(bits | 1ULL << 63);
        } while (bits);
    }
    for (ptrdiff_t k = 0; k < n_found; k++) {
        const unsigned t = found[k] / 8, r = found[k] % 8;
        const unsigned ahead = found[k + 16 < n_found ? k + 16 : k];
        __builtin_prefetch(to.recent + (2 * (first + ahead / 8) + positive[ahead % 8]) * size);
        const ptrdiff_t at = 2 * (first + t) + positive[r];
        const double *a = parts + a_slots[t] * size + r;
        const double *b = parts + (n_alphas + b_slots[t]) * size + 8 * kinds * r;
        uint8_t *recent = to.recent + at * size;
        for (int kind = 0; kind < kinds; kind++)
            NAME(tally)(a + 64 * kind, b + 8 * kind, recent + 64 * kind);
        if (++to.n_recent[at] == 255) {
            for (int cell = 0; cell < size; cell++) to.counts[at * size + cell] += recent[cell];
            memset(recent, to.n_recent[at] = 0, size);
        }
    }
}

TARGET INLINE void NAME(count_with)(ptrdiff_t step, const group_t *group, const side_t *sides,
                                    const double *table, const tiles_t *tiles,
                                    const uint8_t *positive, double *scratch, const tally_t *to) {
    const ptrdiff_t n_slots = tiles->n_starts[0] + tiles->n_starts[1];
    const unsigned present = (1u << group->rows) - 1;
    range_t *ranges = (range_t *)scratch;
    double *parts = scratch + 8 * n_slots;
    uint8_t *needed = (uint8_t *)(scratch + 8 * SLOT_LINES(step) * n_slots);
    const NAME(source) from = NAME(open)(group, NAME(mark)(sides, table, tiles, present, needed));
    for (ptrdiff_t s = 0, first = 0; s < 2; first += tiles->n_starts[s++])
        NAME(fill)(&from, sides[s], table, tiles->starts[s], tiles->n_starts[s], step, s,
                   needed + first, ranges + first, parts + 64 * KINDS(step) * first);
    for (ptrdiff_t first = 0; first < tiles->n; first += BATCH)
        NAME(count_batch)(tiles, first, KINDS(step), ranges, parts, positive, *to);
}

/* Add the group to the counts, but for the rows that a tile settles. */
TARGET static void NAME(count)(const group_t *group, const side_t *sides, const double *table,
                               const tiles_t *tiles, const uint8_t *positive, double *scratch,
                               const tally_t *to) {
    if (tiles->step == 1) NAME(count_with)(1, group, sides, table, tiles, positive, scratch, to);
    else NAME(count_with)(tiles->step, group, sides, table, tiles, positive, scratch, to);
}

#endif
