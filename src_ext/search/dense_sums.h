/* Prefix sums of dense rows in influence order. Each sum is sequential, so the vectors run across
   a group of eight rows. Position k of a side is the sum of its first k terms.

   A group's table has eight lanes in each line: for every block of 64 positions, the first sum,
   the least and the greatest; after each side's blocks, its whole sum; and in its last line, the
   total size of the row's terms. */
#ifndef BODY
#include "vector.h"

#define BLOCK 64
#define GATHER_COST 3 /* a value from a random column costs as much as transposing this many */
#define UNCACHED_BYTES (8 << 20)
#define LOOKAHEAD 32 /* `columns` is padded by this much, for prefetching */

typedef struct {
    const int32_t *columns;
    const double *weights;
    ptrdiff_t size, first_line;
    double start;
} side_t;

/* Up to eight rows, with strides in values. `buffer` is NULL, or aligned room to transpose them. */
typedef struct {
    const void *x;
    ptrdiff_t rows, width, row_stride, column_stride;
    void *buffer;
} group_t;

/* Tiles of 8 × 8 parts, each `step` positions wide. Tile t starts at starts[s][slots[s][t]]. */
typedef struct {
    ptrdiff_t n, step, n_starts[2];
    const int64_t *starts[2], *slots[2];
} tiles_t;

#define END_LINE(side) ((side).first_line + 3 * ((side).size / BLOCK + 1))
/* A start's lines: its least and greatest sum, then 8 parts for each kind of count. */
#define KINDS(step) ((step) == 1 ? 1 : 3)
#define SLOT_LINES(step) (2 + 8 * KINDS(step))
/* About how many terms a row is walked to fill one slot. */
#define WALK(step) ((step) == 1 ? 20 : (step) == 8 ? BLOCK : 0)

/* SPREAD[m] has bit k of m in its byte k, so one addition counts eight comparisons. */
#define BYTES_1(m) {(m) & 1, (m) >> 1 & 1, (m) >> 2 & 1, (m) >> 3 & 1, \
                    (m) >> 4 & 1, (m) >> 5 & 1, (m) >> 6 & 1, (m) >> 7 & 1}
#define BYTES_4(m) BYTES_1(m), BYTES_1(m + 1), BYTES_1(m + 2), BYTES_1(m + 3)
#define BYTES_16(m) BYTES_4(m), BYTES_4(m + 4), BYTES_4(m + 8), BYTES_4(m + 12)
#define BYTES_64(m) BYTES_16(m), BYTES_16(m + 16), BYTES_16(m + 32), BYTES_16(m + 48)
typedef uint64_t eight_bytes __attribute__((may_alias));
static const uint8_t SPREAD[256][8] __attribute__((aligned(64))) = {
    BYTES_64(0), BYTES_64(64), BYTES_64(128), BYTES_64(192)};

#define BODY "dense_sums.h"
#include "each_target.h"

typedef void (*summarise_op)(const group_t *, const side_t *, double *table);
typedef void (*sums_op)(const group_t *, const side_t *, const double *table,
                        const int64_t *positions, ptrdiff_t n, double *out);
typedef void (*count_op)(const group_t *, const side_t *, const double *table, const tiles_t *,
                         const uint8_t *positive, double *scratch, uint8_t *counts);
static const summarise_op SUMMARISE[][2] = VARIANTS(summarise);
static const sums_op SUMS_AT[][2] = VARIANTS(sums_at);
static const count_op COUNT[][2] = VARIANTS(count);

#else
#include "lanes.h"

typedef struct {
    const REAL *row[8];
    ptrdiff_t stride;
    int adjacent; /* a column's eight values lie side by side */
} NAME(source);

/* Where a walk along one side stands. */
typedef struct {
    PART sum[PARTS];
    ptrdiff_t position;
} NAME(cursor);

TARGET static void NAME(interleave)(const REAL *const *row, ptrdiff_t width, REAL *restrict out) {
    const REAL *restrict a = row[0], *restrict b = row[1], *restrict c = row[2],
               *restrict d = row[3], *restrict e = row[4], *restrict f = row[5],
               *restrict g = row[6], *restrict h = row[7];
    _Pragma("GCC ivdep") for (ptrdiff_t j = 0; j < width; j++) {
        REAL *to = out + 8 * j;
        to[0] = a[j], to[1] = b[j], to[2] = c[j], to[3] = d[j];
        to[4] = e[j], to[5] = f[j], to[6] = g[j], to[7] = h[j];
    }
}

/* A buffer that outgrows the cache is written around it, which saves reading it first. */
TARGET static void NAME(transpose)(const REAL *const *row, ptrdiff_t width, REAL *out) {
    ptrdiff_t done = 0;
#if VECTOR_BYTES > 16
    for (; 8 * width * sizeof(REAL) > UNCACHED_BYTES && done + 32 <= width; done += 32) {
        __m256i piece[8 * sizeof(REAL)];
        const REAL *from[8];
        UNROLL for (int r = 0; r < 8; r++) from[r] = row[r] + done;
        NAME(interleave)(from, 32, (REAL *)piece);
        for (size_t k = 0; k < 8 * sizeof(REAL); k++)
            _mm256_stream_si256((__m256i *)(out + 8 * done) + k, piece[k]);
    }
    if (done) _mm_sfence();
#endif
    const REAL *rest[8];
    UNROLL for (int r = 0; r < 8; r++) rest[r] = row[r] + done;
    NAME(interleave)(rest, width - done, out + 8 * done);
}

/* Prepare to read n_values. Transposing first makes each term one cache line, in place of eight. */
TARGET INLINE NAME(source) NAME(open)(const group_t *group, ptrdiff_t n_values) {
    NAME(source) from = {.stride = group->column_stride};
    for (ptrdiff_t r = 0; r < 8; r++)
        from.row[r] = (const REAL *)group->x + (r < group->rows ? r : 0) * group->row_stride;
    from.adjacent = group->rows == 8 && group->row_stride == 1;
    if (group->buffer && GATHER_COST * n_values > 8 * group->width) {
        NAME(transpose)(from.row, group->width, group->buffer);
        from.row[0] = group->buffer, from.stride = 8, from.adjacent = 1;
    }
    return from;
}

TARGET INLINE void NAME(term)(const NAME(source) *from, const side_t *side, ptrdiff_t k, PART *out) {
    typedef REAL stored VECTOR_OF(REAL, WIDTH * sizeof(REAL));
    const ptrdiff_t at = side->columns[k] * from->stride;
    if (from->adjacent) {
        prefetch_to_l2(from->row[0] + side->columns[k + LOOKAHEAD] * from->stride);
        EACH_PART out[p] =
            __builtin_convertvector(*(const stored *)(from->row[0] + at + p * WIDTH), PART);
    } else {
        EACH_PART {
            PART values = {0};
            UNROLL for (int r = 0; r < WIDTH; r++) values[r] = from->row[p * WIDTH + r][at];
            out[p] = values;
        }
    }
    EACH_PART out[p] *= side->weights[k];
}

/* sides[2] holds the columns of no influence, which only add to the sizes. NaN or infinity
   anywhere in a row makes its size NaN or infinite. */
TARGET static void NAME(summarise)(const group_t *group, const side_t *sides, double *table) {
    const NAME(source) from = NAME(open)(group, 8 * group->width);
    const FLAGS sign_bit = (FLAGS)(-(PART){0});
    PART size[PARTS] = {0};
    for (int s = 0; s < 3; s++) {
        const side_t side = sides[s];
        PART sum[PARTS], low[PARTS], high[PARTS], term[PARTS];
        EACH_PART sum[p] = (PART){0} + side.start;
        for (ptrdiff_t first = 0; first <= side.size; first += BLOCK) {
            const ptrdiff_t last = first + BLOCK < side.size ? first + BLOCK : side.size;
            PART initial[PARTS];
            EACH_PART initial[p] = low[p] = high[p] = sum[p];
            for (ptrdiff_t k = first; k < last; k++) {
                NAME(term)(&from, &side, k, term);
                EACH_PART {
                    low[p] = NAME(least)(low[p], sum[p]);
                    high[p] = NAME(greatest)(high[p], sum[p]);
                    sum[p] += term[p];
                    size[p] += (PART)((FLAGS)term[p] & ~sign_bit);
                }
            }
            if (s == 2) continue;
            double *lines = table + 8 * (side.first_line + first / BLOCK * 3);
            const int ends_here = last < first + BLOCK;
            EACH_PART {
                PART_AT(lines) = initial[p];
                PART_AT(lines + 8) = ends_here ? NAME(least)(low[p], sum[p]) : low[p];
                PART_AT(lines + 16) = ends_here ? NAME(greatest)(high[p], sum[p]) : high[p];
            }
        }
        if (s < 2) EACH_PART PART_AT(table + 8 * END_LINE(side)) = sum[p];
    }
    EACH_PART PART_AT(table + 8 * sides[2].first_line) = size[p];
}

/* Move to a position, from its block's checkpoint unless the cursor is nearer. Positions past the
   side's end repeat its last sum. */
TARGET INLINE void NAME(seek)(const NAME(source) *from, const side_t *side, const double *table,
                              NAME(cursor) *at, ptrdiff_t position) {
    if (position >= side->size) {
        EACH_PART at->sum[p] = PART_AT(table + 8 * END_LINE(*side));
        at->position = side->size;
        return;
    }
    const ptrdiff_t block = (size_t)position / BLOCK;
    if (at->position > position || at->position < block * BLOCK) {
        EACH_PART at->sum[p] = PART_AT(table + 8 * (side->first_line + 3 * block));
        at->position = block * BLOCK;
    }
    for (; at->position < position; at->position++) {
        PART term[PARTS];
        NAME(term)(from, side, at->position, term);
        EACH_PART at->sum[p] += term[p];
    }
}

/* out[r][i] is row r's sum at positions[i]. */
TARGET static void NAME(sums_at)(const group_t *group, const side_t *side, const double *table,
                                 const int64_t *positions, ptrdiff_t n, double *out) {
    const NAME(source) from = NAME(open)(group, 8 * n * BLOCK / 2);
    NAME(cursor) at = {.position = -1};
    for (ptrdiff_t i = 0; i < n; i++) {
        double lanes[8];
        NAME(seek)(&from, side, table, &at, positions[i]);
        EACH_PART PART_AT(lanes) = at.sum[p];
        for (ptrdiff_t r = 0; r < group->rows; r++) out[r * n + i] = lanes[r];
    }
}

/* Fill the slots of one side. The β side is negated, so there the greatest sum gives the least
   score; and each row's parts are stored side by side, to be compared at once. A row that is not
   needed gets a range of NaN, which never counts as unsettled. */
TARGET INLINE void NAME(fill)(const NAME(source) *all, const side_t *of, const double *table,
                              const tiles_t *tiles, int is_beta, const uint8_t *needed,
                              double *slot) {
    const side_t side = *of;
    const ptrdiff_t step = tiles->step, last_block = side.size / BLOCK;
    const int kinds = KINDS(step);
    NAME(cursor) at = {.position = -1};
    for (ptrdiff_t i = 0; i < tiles->n_starts[is_beta]; i++, slot += 8 * SLOT_LINES(step)) {
        if (!needed[i]) {
            for (int k = 0; k < 16; k++) slot[k] = NAN;
            continue;
        }
        /* Rows that are not needed read a row that is, which costs no further cache miss. */
        NAME(source) rows = *all, *from = &rows;
        if (!rows.adjacent) {
            UNROLL for (int r = 0; r < 8; r++)
                rows.row[r] = all->row[needed[i] >> r & 1 ? r : __builtin_ctz(needed[i])];
            if (i && needed[i] != needed[i - 1]) at.position = -1;
        }
        double beta_parts[3 * 64], *parts = is_beta ? beta_parts : slot + 16;
        PART all_low[PARTS], all_high[PARTS], low[PARTS], high[PARTS];
        EACH_PART all_low[p] = (PART){0} + INFINITY, all_high[p] = -all_low[p];
        for (int part = 0; part < 8; part++) {
            const ptrdiff_t first = tiles->starts[is_beta][i] + part * step;
            NAME(seek)(from, &side, table, &at, first);
            EACH_PART PART_AT(parts + 8 * part) = low[p] = high[p] = at.sum[p];
            if (step < BLOCK) {
                for (ptrdiff_t k = first + 1; k < first + step && k <= side.size; k++) {
                    PART term[PARTS];
                    NAME(term)(from, &side, at.position++, term);
                    EACH_PART {
                        at.sum[p] += term[p];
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
        EACH_PART PART_AT(slot) = all_low[p], PART_AT(slot + 8) = all_high[p];
        for (unsigned spare = needed[i] ^ 255; spare; spare &= spare - 1)
            slot[__builtin_ctz(spare)] = slot[8 + __builtin_ctz(spare)] = NAN;
        for (int kind = 0; is_beta && kind < kinds; kind++)
            for (int r = 0; r < 8; r++)
                UNROLL for (int part = 0; part < 8; part++)
                    slot[16 + 8 * (r * kinds + kind) + part] = parts[64 * kind + 8 * part + r];
    }
}

/* Bit r says whether row r's prediction may vary, given two lines of least and greatest sums. */
TARGET INLINE unsigned NAME(unsettled)(const double *a, const double *b) {
    const PART *a_range = (const PART *)a, *b_range = (const PART *)b;
    return NAME(exceeds)(a_range + PARTS, b_range) & ~NAME(exceeds)(a_range, b_range + PARTS);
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
        const size_t a_line = sides[0].first_line + 3 * ((size_t)tiles->starts[0][a] / BLOCK);
        const size_t b_line = sides[1].first_line + 3 * ((size_t)tiles->starts[1][b] / BLOCK);
        const unsigned open = NAME(unsettled)(table + 8 * a_line + 8, table + 8 * b_line + 8);
        needed[a] |= open & present;
        needed[tiles->n_starts[0] + b] |= open & present;
    }
    ptrdiff_t n_rows = 0;
    for (ptrdiff_t i = 0; i < n_slots; i++) n_rows += __builtin_popcount(needed[i]);
    return n_rows * WALK(tiles->step);
}

TARGET INLINE void NAME(tally)(const double *a, const double *b, int kinds, eight_bytes *counts) {
    for (int kind = 0; kind < kinds; kind++, a += 64, b += 8, counts += 8) {
        PART bar[PARTS], value[PARTS];
        EACH_PART bar[p] = PART_AT(b);
        UNROLL for (int i = 0; i < 8; i++) {
            EACH_PART value[p] = a[8 * i] - (PART){0};
            counts[i] += *(const eight_bytes *)SPREAD[NAME(exceeds)(value, bar)];
        }
    }
}

/* Add the group to counts[tile][label][kind][8][8], but for the rows that a tile settles. The
   counts are bytes because moving them through the cache is most of the cost. */
TARGET static void NAME(count)(const group_t *group, const side_t *sides, const double *table,
                               const tiles_t *tiles, const uint8_t *positive, double *scratch,
                               uint8_t *counts) {
    const ptrdiff_t pitch = 8 * SLOT_LINES(tiles->step), n = tiles->n;
    const int kinds = KINDS(tiles->step);
    const int64_t *a_slots = tiles->slots[0], *b_slots = tiles->slots[1];
    const unsigned present = (1u << group->rows) - 1;
    double *beta_scratch = scratch + tiles->n_starts[0] * pitch;
    uint8_t *needed = (uint8_t *)(beta_scratch + tiles->n_starts[1] * pitch);
    const NAME(source) from = NAME(open)(group, NAME(mark)(sides, table, tiles, present, needed));
    NAME(fill)(&from, sides, table, tiles, 0, needed, scratch);
    NAME(fill)(&from, sides + 1, table, tiles, 1, needed + tiles->n_starts[0], beta_scratch);
    /* List the unsettled pairs without branching, a batch at a time: which tiles have any is
       too random for the branch predictor. */
    for (ptrdiff_t first = 0; first < n; first += 256) {
        unsigned found[256], n_found = 0;
        for (ptrdiff_t t = first; t < first + 256 && t < n; t++) {
            const double *a = scratch + a_slots[t] * pitch, *b = beta_scratch + b_slots[t] * pitch;
            const unsigned open = NAME(unsettled)(a, b);
            found[n_found] = (unsigned)(t - first) << 8 | open;
            n_found += open != 0;
        }
        for (unsigned i = 0; i < n_found; i++) {
            const ptrdiff_t t = first + (found[i] >> 8);
            const double *a = scratch + a_slots[t] * pitch, *b = beta_scratch + b_slots[t] * pitch;
            for (unsigned open = found[i] & 255; open; open &= open - 1) {
                const int r = __builtin_ctz(open);
                NAME(tally)(a + 16 + r, b + 16 + 8 * kinds * r, kinds,
                            (eight_bytes *)counts + (2 * t + (positive[r] != 0)) * 8 * kinds);
            }
        }
    }
}

#endif
