// The search's sums and counts. fastbias/_search/backend.py defines the sums.
//
// `columns` and `weights` list the terms of each side in turn, padded with weights of 0 to whole
// blocks. A table holds each row's sums as [kind][line][row], so that the threads of a warp, one a
// row, read and write neighbouring addresses. In the table of checkpoints, a fine line for every
// PARTS terms comes first. Then each side has a coarse line for every block, and one for its total.

constexpr int PARTS = 8;                    // along each side of a tile
constexpr int CHECKPOINT = PARTS * PARTS;   // terms in a block
constexpr int FIRST = 0, LEAST = 1, GREATEST = 2;  // the kinds: which of a stretch's sums
constexpr int ALPHA = 0, BETA = 1, UNRANKED = 2;   // the sides
constexpr int WARPS = BLOCK / WARP;

// Copy X to column-major order. A block turns a square in shared memory, so that both its reads
// and its writes are contiguous.
extern "C" __global__ void transpose(
    const VALUE* __restrict__ X, int64 row_stride, int64 column_stride,
    int64 n_rows, int64 n_columns, VALUE* __restrict__ by_columns)
{
    __shared__ VALUE square[SQUARE][SQUARE + 1];  // the odd width spreads a column over the banks
    constexpr int LINES_AT_ONCE = BLOCK / SQUARE;
    const int64 n_across = (n_columns + SQUARE - 1) / SQUARE;
    const int64 top = blockIdx.x / n_across * SQUARE;
    const int64 left = blockIdx.x % n_across * SQUARE;
    const int along = threadIdx.x % SQUARE;
    const int first = threadIdx.x / SQUARE;

    // Past the edge of X this reads the edge again, since a branch would make each load wait.
    const VALUE* column = X + min(left + along, n_columns - 1) * column_stride;
#pragma unroll
    for (int k = 0; k < SQUARE; k += LINES_AT_ONCE) {
        square[first + k][along] = column[min(top + first + k, n_rows - 1) * row_stride];
    }
    __syncthreads();
    if (top + along >= n_rows) return;
#pragma unroll
    for (int k = 0; k < SQUARE; k += LINES_AT_ONCE) {
        if (left + first + k < n_columns) {
            by_columns[(left + first + k) * n_rows + top + along] = square[along][first + k];
        }
    }
}

__device__ inline double lesser(double a, double b) { return a < b ? a : b; }
__device__ inline double greater(double a, double b) { return a > b ? a : b; }

// The first, the least and the greatest sum over some positions.
struct Stretch {
    double first, least, greatest;

    __device__ explicit Stretch(double sum) : first(sum), least(sum), greatest(sum) {}

    __device__ void cover(const Stretch& other) {
        least = lesser(least, other.least);
        greatest = greater(greatest, other.greatest);
    }

    __device__ void store(double* entry, int64 kind_stride) const {
        entry[FIRST * kind_stride] = first;
        entry[LEAST * kind_stride] = least;
        entry[GREATEST * kind_stride] = greatest;
    }
};

static_assert(LOADS_IN_FLIGHT % PARTS == 0 && CHECKPOINT % LOADS_IN_FLIGHT == 0, "whole lines");

// A thread adds one row's terms on one side, in order: a parallel scan would round differently.
// The unranked columns are only checked for NaN.
extern "C" __global__ void make_checkpoints(
    const VALUE* __restrict__ by_columns, int64 column_stride,
    const int* __restrict__ columns, const double* __restrict__ weights,
    double* __restrict__ table, int64 kind_stride, int64 line_stride, int64 n_rows,
    const int* __restrict__ side_terms,  // [4]: each side's first term, and the end of the last
    double intercept, int* __restrict__ not_finite)
{
    const int64 row = int64(blockIdx.x) * BLOCK + threadIdx.x;
    if (row >= n_rows) return;
    const int side = blockIdx.y;
    const int stop = side_terms[side + 1];
    const int first_coarse_line = side_terms[UNRANKED] / PARTS + side;
    const auto keep = [&](const Stretch& stretch, int line) {
        if (side != UNRANKED) stretch.store(table + line * line_stride + row, kind_stride);
    };

    double sum = side == ALPHA ? intercept : 0.0;
    for (int block = side_terms[side]; block < stop; block += CHECKPOINT) {
        Stretch coarse(sum);
        // Without this loop, even of one turn, the compiler moves each load down to its use.
#pragma unroll 1
        for (int term = block; term < block + CHECKPOINT; term += LOADS_IN_FLIGHT) {
            VALUE values[LOADS_IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < LOADS_IN_FLIGHT; ++k) {
                values[k] = by_columns[columns[term + k] * column_stride + row];
            }
#pragma unroll
            for (int part = 0; part < LOADS_IN_FLIGHT; part += PARTS) {
                Stretch fine(sum);
#pragma unroll
                for (int k = part; k < part + PARTS; ++k) {
                    if (k > part) fine.cover(Stretch(sum));
                    sum += widen(decode(values[k])) * weights[term + k];
                }
                keep(fine, (term + part) / PARTS);
                coarse.cover(fine);
            }
        }
        keep(coarse, first_coarse_line + block / CHECKPOINT);
    }
    keep(Stretch(sum), first_coarse_line + stop / CHECKPOINT);
    if (!isfinite(sum)) *not_finite = 1;
}

// Fill a table of one kind with the sums before some terms, each from its last checkpoint.
extern "C" __global__ void sums_at(
    const VALUE* __restrict__ X, int64 row_stride, int64 column_stride,
    const int* __restrict__ columns, const double* __restrict__ weights,
    const double* __restrict__ checkpoints, int64 kind_stride, int64 line_stride, int64 n_rows,
    const int* __restrict__ ends, int64 n_ends, double* __restrict__ table)
{
    // Blocks that run together share their rows, which keeps those in the cache.
    const int64 line = blockIdx.x % n_ends;
    const int64 row = blockIdx.x / n_ends * BLOCK + threadIdx.x;
    if (row >= n_rows) return;
    const int end = ends[line];
    double sum = checkpoints[FIRST * kind_stride + end / PARTS * line_stride + row];
    for (int term = end - end % PARTS; term < end; ++term) {
        sum += widen(decode(X[row * row_stride + columns[term] * column_stride])) * weights[term];
    }
    table[line * n_rows + row] = sum;
}

// A score is least where its beta sum is greatest.
__device__ inline int opposite(int kind) { return kind == FIRST ? FIRST : LEAST + GREATEST - kind; }

// Find the first, the least or the greatest sum of each part. One that ends where it starts is
// still read from that line.
__device__ inline void summarise(
    int kind, const double* row_sums, int64 line_stride, const int* lines, double (&sums)[PARTS])
{
#pragma unroll
    for (int part = 0; part < PARTS; ++part) sums[part] = row_sums[lines[part] * line_stride];
    // No part is longer than the first. Taking the parts in turn keeps eight loads in flight.
    const int longest = kind == FIRST ? 1 : lines[1] - lines[0];
    for (int k = 1; k < longest; ++k) {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const int line = lines[part] + k < lines[part + 1] ? lines[part] + k : lines[part];
            const double sum = row_sums[line * line_stride];
            sums[part] = kind == LEAST ? lesser(sums[part], sum) : greater(sums[part], sum);
        }
    }
}

// A warp's counts for the 64 parts of one tile. Each thread brings a row, and keeps two parts.
struct Tally {
    int counts[2][2] = {};  // [label][half of the tile]

    __device__ void add(
        const double (&alpha)[PARTS], const double (&beta)[PARTS], bool has_row, bool positive)
    {
        const int lane = threadIdx.x % WARP;
        const unsigned negatives = __ballot_sync(WHOLE_WARP, has_row && !positive);
        const unsigned positives = __ballot_sync(WHOLE_WARP, has_row && positive);
        unsigned predicted[2] = {};
#pragma unroll
        for (int part = 0; part < PARTS * PARTS; ++part) {
            const bool above = alpha[part / PARTS] > beta[part % PARTS];
            const unsigned votes = __ballot_sync(WHOLE_WARP, above);
            if (lane == part % WARP) predicted[part / WARP] = votes;
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            counts[0][half] += __popc(predicted[half] & negatives);
            counts[1][half] += __popc(predicted[half] & positives);
        }
    }

    // `totals` is [tile][label][kind][PARTS][PARTS].
    __device__ void flush(int* totals, int64 tile, int kind, int64 n_kinds) const {
#pragma unroll
        for (int label = 0; label < 2; ++label) {
            int* parts = totals + ((tile * 2 + label) * n_kinds + kind) * PARTS * PARTS;
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const int count = counts[label][half];
                if (count) atomicAdd(parts + half * WARP + threadIdx.x % WARP, count);
            }
        }
    }
};

// Count tiles whose parts are whole lines of a table. A warp takes a tile, a kind and some rows.
extern "C" __global__ void count_from_table(
    const double* __restrict__ table, int64 kind_stride, int64 line_stride, int64 n_rows,
    const bool* __restrict__ positive,
    const int* __restrict__ part_lines,  // [n_tiles][side][PARTS + 1]: the edges of its parts
    int64 n_tiles, int64 rows_per_warp, int* __restrict__ totals)
{
    // Warps that run together share their rows, which keeps the table in the caches.
    const int64 task = int64(blockIdx.x) * WARPS + threadIdx.x / WARP;
    const int64 tile = task % n_tiles;
    const int64 start = task / n_tiles * rows_per_warp;
    const int64 stop = min(start + rows_per_warp, n_rows);
    const int kind = blockIdx.y;
    const int* lines = part_lines + tile * 2 * (PARTS + 1);

    Tally tally;
    for (int64 first = start; first < stop; first += WARP) {
        const int64 own = first + threadIdx.x % WARP;
        const int64 row = min(own, stop - 1);
        double alpha[PARTS], beta[PARTS];
        const int beta_kind = opposite(kind);
        summarise(kind, table + kind * kind_stride + row, line_stride, lines, alpha);
        summarise(
            beta_kind, table + beta_kind * kind_stride + row, line_stride, lines + PARTS + 1, beta);
        tally.add(alpha, beta, own < stop, positive[row]);
    }
    tally.flush(totals, tile, kind, gridDim.y);
}

// Count tiles of single cells. A block takes a tile and SPAN rows. The checkpoints settle most of
// them, and only the rest are read from X.
extern "C" __global__ void count_from_rows(
    const VALUE* __restrict__ X, int64 row_stride, int64 column_stride,
    const int* __restrict__ columns, const double* __restrict__ weights,
    const double* __restrict__ checkpoints, int64 kind_stride, int64 line_stride, int64 n_rows,
    const bool* __restrict__ positive,
    const int* __restrict__ tile_lines,  // [n_tiles][side]
    int64 n_tiles, int* __restrict__ totals)
{
    constexpr int TESTS_IN_FLIGHT = 4;
    __shared__ int unsettled[SPAN];
    __shared__ int n_unsettled;
    const int64 tile = blockIdx.x % n_tiles;
    const int64 start = blockIdx.x / n_tiles * SPAN;
    const int64 stop = min(start + SPAN, n_rows);
    const int lines[2] = {tile_lines[2 * tile + ALPHA], tile_lines[2 * tile + BETA]};
    const auto checkpoint = [&](int side, int kind, int64 row) {
        return checkpoints[kind * kind_stride + lines[side] * line_stride + row];
    };

    if (threadIdx.x == 0) n_unsettled = 0;
    __syncthreads();
    for (int64 first = start + threadIdx.x; first < stop; first += TESTS_IN_FLIGHT * BLOCK) {
        bool varies[TESTS_IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < TESTS_IN_FLIGHT; ++k) {
            const int64 row = min(first + k * BLOCK, stop - 1);
            const bool always = checkpoint(ALPHA, LEAST, row) > checkpoint(BETA, GREATEST, row);
            const bool ever = checkpoint(ALPHA, GREATEST, row) > checkpoint(BETA, LEAST, row);
            varies[k] = ever != always;
        }
#pragma unroll
        for (int k = 0; k < TESTS_IN_FLIGHT; ++k) {
            const int64 row = first + k * BLOCK;
            if (varies[k] && row < stop) unsettled[atomicAdd(&n_unsettled, 1)] = row;
        }
    }
    __syncthreads();

    const auto walk = [&](int side, int64 row, double (&sums)[PARTS]) {
        sums[0] = checkpoint(side, FIRST, row);
#pragma unroll
        for (int k = 1; k < PARTS; ++k) {
            const int term = lines[side] * PARTS + k - 1;
            const VALUE value = X[row * row_stride + columns[term] * column_stride];
            sums[k] = sums[k - 1] + widen(decode(value)) * weights[term];
        }
    };
    Tally tally;
    for (int first = threadIdx.x / WARP * WARP; first < n_unsettled; first += BLOCK) {
        const int own = first + threadIdx.x % WARP;
        const int64 row = unsettled[min(own, n_unsettled - 1)];
        double alpha[PARTS], beta[PARTS];
        walk(ALPHA, row, alpha);
        walk(BETA, row, beta);
        tally.add(alpha, beta, own < n_unsettled, positive[row]);
    }
    tally.flush(totals, tile, FIRST, 1);
}
