/* Count a group's positive predictions in tiles of the grid. The table settles most rows in most
   tiles. For the rest, each row in turn compares the slots of dense_slots.h. */
#ifndef BODY
#include "dense_slots.h"

#define QUEUE 1024 /* tallies that are listed before they are made */
#define LEAD 32    /* of those, how many ahead to fetch the counts */

/* Counts are [tile][label][kind][β part][α part]. Moving them through the cache is much of the
   cost, so they gather in the bytes of `recent`, until a tile has had 255 rows of one label. */
typedef struct {
    int32_t *counts;
    uint8_t *recent, *n_recent;
} tally_t;

typedef struct {
    int32_t a, b, at; /* where the two sides' sums are among the slots, and 2 × tile + label */
} entry_t;

#define BODY "dense_tiles.h"
#include "each_target.h"

typedef void (*count_op)(const group_t *, const side_t *, double *table, const tiles_t *,
                         const uint8_t *positive, const scratch_t *, const tally_t *);
static const count_op COUNT[][2] = VARIANTS(count);

#else

/* Bit k is set if the prediction may vary between entry k of these ranges of α and β sums. */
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

/* Add a row's 8 × 8 predictions to 64 bytes: a lane for each β part, a byte for each α part. */
TARGET INLINE void NAME(tally)(const double *a, const double *b, uint8_t *recent) {
    EACH_PART {
#if VECTOR_BYTES == 32 /* merging the comparisons takes a third fewer instructions */
        __m256i is[8], *total = (__m256i *)recent + p;
        UNROLL for (int i = 0; i < 8; i++) is[i] = (__m256i)(a[i] > PART_AT(b));
        UNROLL for (int i = 0; i < 4; i++) is[i] = _mm256_blend_epi32(is[i], is[i + 4], 0xaa);
        UNROLL for (int i = 0; i < 2; i++) is[i] = _mm256_blend_epi16(is[i], is[i + 2], 0xaa);
        *total = _mm256_sub_epi8(*total, _mm256_blendv_epi8(is[0], is[1], _mm256_set1_epi16(-256)));
#else
        typedef uint64_t bytes VECTOR_OF(uint64_t, VECTOR_BYTES);
        bytes total = ((bytes *)recent)[p];
        UNROLL for (int i = 0; i < 8; i++)
            total += (bytes)(a[i] > PART_AT(b)) & (uint64_t)1 << 8 * i;
        ((bytes *)recent)[p] = total;
#endif
    }
}

TARGET INLINE void NAME(tally_all)(int cells, entry_t *queue, ptrdiff_t n, const double *slots,
                                   tally_t to, ahead_t *ahead) {
    const ptrdiff_t size = cells ? 64 : 192;
    const ptrdiff_t lead = cells && n > LEAD ? LEAD : 0;
    for (ptrdiff_t k = 0; k < lead; k++) queue[n + k].at = 0;
    for (ptrdiff_t k = 0; k < n; k++) {
        __builtin_prefetch(to.recent + queue[k + lead].at * size);
        fetch_line(ahead);
        const double *a = slots + queue[k].a, *b = slots + queue[k].b;
        const ptrdiff_t at = queue[k].at;
        uint8_t *recent = to.recent + at * size;
        NAME(tally)(a, b, recent);
        if (!cells) { /* The β side is negated, so its greatest sum gives the least score. */
            NAME(tally)(a + 8, b + 16, recent + 64);
            NAME(tally)(a + 16, b + 8, recent + 128);
        }
        if (++to.n_recent[at] == 255) {
            for (int cell = 0; cell < size; cell++) to.counts[at * size + cell] += recent[cell];
            memset(recent, to.n_recent[at] = 0, size);
        }
    }
}

/* Bit 8 i + j is set if a row's prediction may vary within part (i, j) of a block. */
TARGET INLINE uint64_t NAME(unsettled_parts)(const range_t *alpha, const range_t *beta) {
    const eight_floats zero = {0};
    uint64_t bits = 0;
    UNROLL for (int i = 0; i < 8; i++) {
        const range_t one = {alpha->low[i] - zero, alpha->high[i] - zero};
        bits |= (uint64_t)NAME(unsettled)(&one, beta) << 8 * i;
    }
    return bits;
}

/* Say whether any listed score is within `slack` of zero. Each first cell is left out: it was
   checked in the round before, or is the origin, where a tie is common and exact. */
TARGET static int NAME(any_near_tie)(const entry_t *queue, ptrdiff_t n, const double *slots,
                                     double slack) {
    FLAGS near = {0};
    for (ptrdiff_t k = 0; k < n; k++) {
        const double *a = slots + queue[k].a, *b = slots + queue[k].b;
        for (int j = 1; j < 8; j++) near[0] |= fabs(a[0] - b[j]) <= slack;
        UNROLL for (int i = 1; i < 8; i++)
            EACH_PART near |= (FLAGS)(NAME(magnitude)(a[i] - PART_AT(b)) <= slack);
    }
    for (int lane = 1; lane < WIDTH; lane++) near[0] |= near[lane];
    return near[0] != 0;
}

/* Count row r in its unsettled tiles. The tallies are listed first, so that their counts can be
   fetched in time. With a `slack`, count nothing, but say whether any could be wrong. */
TARGET INLINE int NAME(count_row)(int cells, const tiles_t *tiles, const scratch_t *room,
                                  ptrdiff_t n_open, int r, int label, double slack, tally_t to,
                                  ahead_t *ahead) {
    const ptrdiff_t first_slot = tiles->step < BLOCK ? 0 : r * N_SLOTS(tiles);
    const double *slots = room->slots + first_slot * SLOT_SIZE(0);
    entry_t queue[QUEUE + 64 + LEAD];
    ptrdiff_t n = 0, n_queued = 0;
    for (ptrdiff_t k = 0; k < n_open; k++)
        room->row_tiles[n] = room->open_tiles[k], n += room->open_rows[k] >> r & 1;
    for (ptrdiff_t k = 0; k < n; k++) {
        const int32_t t = room->row_tiles[k], a = tiles->slots[0][t] * SLOT_SIZE(cells);
        const int32_t b = (tiles->n_starts[0] + tiles->slots[1][t]) * SLOT_SIZE(cells);
        if (cells) {
            const uint64_t parts = tiles->parts[t];
            const int32_t first = 2 * tiles->firsts[t] + label;
            uint64_t bits = parts & NAME(unsettled_parts)((const range_t *)(slots + a + BLOCK),
                                                          (const range_t *)(slots + b + BLOCK));
            for (; bits; bits &= bits - 1) {
                const int part = __builtin_ctzll(bits);
                const int at = first + 2 * __builtin_popcountll(parts & ~bits & (bits - 1));
                queue[n_queued++] = (entry_t){a + part / 8 * 8, b + part % 8 * 8, at};
            }
        } else {
            queue[n_queued++] = (entry_t){a, b, 2 * t + label};
        }
        if (n_queued < QUEUE && k < n - 1) continue;
        if (!slack) NAME(tally_all)(cells, queue, n_queued, slots, to, ahead);
        else if (NAME(any_near_tie)(queue, n_queued, slots, slack)) return 1;
        n_queued = 0;
    }
    return 0;
}

/* List the tiles that leave any row unsettled, and mark the slots that those rows need. Lists are
   made without branches, which would be too random to predict. */
TARGET INLINE ptrdiff_t NAME(find_open)(int cells, const side_t *sides, const double *table,
                                        const tiles_t *tiles, const scratch_t *room) {
    const ptrdiff_t n_alphas = tiles->n_starts[0];
    for (ptrdiff_t i = 0; i < N_SLOTS(tiles); i++) {
        const side_t *side = sides + SIDE_OF(tiles, i);
        const ptrdiff_t start = START_OF(tiles, i);
        const PART *low = LINE(table, BLOCK_LINE(*side, start) + LEAST);
        if (cells || tiles->step < BLOCK) {
            room->ranges[i] = NAME(range)(low, low + PARTS);
        } else {
            room->ranges[i] =
                NAME(merge_blocks)(side, table, start, tiles->step, room->slots + i * SLOT_SIZE(0),
                                   N_SLOTS(tiles) * SLOT_SIZE(0));
        }
    }
    ptrdiff_t n_open = 0;
    for (ptrdiff_t t = 0; t < tiles->n; t++) {
        const unsigned rows = NAME(unsettled)(room->ranges + tiles->slots[0][t],
                                              room->ranges + n_alphas + tiles->slots[1][t]);
        room->open_tiles[n_open] = t, room->open_rows[n_open] = rows;
        n_open += rows != 0;
    }
    memset(room->needed, 0, N_SLOTS(tiles));
    for (ptrdiff_t k = 0; k < n_open; k++) {
        room->needed[tiles->slots[0][room->open_tiles[k]]] |= room->open_rows[k];
        room->needed[n_alphas + tiles->slots[1][room->open_tiles[k]]] |= room->open_rows[k];
    }
    return n_open;
}

/* Add the rows from `first` on to the counts, but not where a tile settles them. Return the first
   row that is left, because its table is an estimate and it has a score too near zero. */
TARGET INLINE int NAME(count_with)(int cells, const group_t *group, int first, const side_t *sides,
                                   double *table, const tiles_t tiles, const uint8_t *positive,
                                   const scratch_t room, tally_t to) {
    const double *slack = table + 8 * SLACK_LINE(sides);
    ptrdiff_t n_open = NAME(find_open)(cells, sides, table, &tiles, &room);
    int is_estimate = 0;
    for (int r = 0; r < 8; r++) is_estimate |= slack[r] != 0;
    if (n_open && is_estimate && tiles.step == BLOCK) {
        NAME(tighten)(group, sides, table, &tiles, &room);
        n_open = NAME(find_open)(cells, sides, table, &tiles, &room);
    }
    ahead_t ahead = {0};
    for (int r = first; r < group->rows && n_open; r++) {
        if (tiles.step < BLOCK)
            NAME(walk_row)(cells, group, r, sides, table, &tiles, &room, &ahead);
        if (slack[r] && NAME(count_row)(cells, &tiles, &room, n_open, r, 0, slack[r], to, &ahead))
            return r;
        NAME(count_row)(cells, &tiles, &room, n_open, r, positive[r], 0, to, &ahead);
    }
    return group->rows;
}

TARGET static void NAME(count)(const group_t *group, const side_t *sides, double *table,
                               const tiles_t *tiles, const uint8_t *positive, const scratch_t *room,
                               const tally_t *to) {
    for (int done = 0; done < group->rows;) {
        done = tiles->parts
                   ? NAME(count_with)(1, group, done, sides, table, *tiles, positive, *room, *to)
                   : NAME(count_with)(0, group, done, sides, table, *tiles, positive, *room, *to);
        if (done < group->rows) NAME(summarise)(group, 1, sides, table); /* it leaves no slack */
    }
}

#endif
