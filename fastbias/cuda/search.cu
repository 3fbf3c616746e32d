// The search's sums and counts. fastbias/_search/backend.py defines the sums.
//
// A table holds each row's sums as [kind][line][row], so that the threads of a warp, one a row,
// read and write neighbouring addresses. A line covers a stretch of one side's positions.

constexpr int PARTS = 8;                    // along each side of a tile
constexpr int CHECKPOINT = PARTS * PARTS;   // positions in a line of the checkpoints
constexpr int FIRST = 0, LEAST = 1, GREATEST = 2;  // the kinds: which of a stretch's sums
constexpr int ALPHA = 0, BETA = 1, UNRANKED = 2;   // the sides
constexpr int WARPS = BLOCK / WARP;
constexpr int LOADS_IN_FLIGHT = 16;  // issued before the first is used, to hide their latency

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

// Fill a table. A thread adds one row's terms on one side, in order: a parallel scan would round
// differently. The unranked columns are only checked for NaN.
extern "C" __global__ void prefix_sums(
    const VALUE* __restrict__ by_columns, int64 column_stride, int64 n_rows,
    const int* __restrict__ columns, const double* __restrict__ weights, double intercept,
    const int* __restrict__ side_lines,  // [4]: each side's first line, and the end of the last
    const int* __restrict__ line_terms,  // where each line starts in `columns`, and the last ends
    int64 n_kinds, double* __restrict__ table, int64 table_rows, int* __restrict__ not_finite)
{
    const int64 row = int64(blockIdx.x) * BLOCK + threadIdx.x;
    if (row >= n_rows) return;
    const int side = blockIdx.y;
    const int64 kind_stride = side_lines[UNRANKED] * table_rows;

    double sum = side == ALPHA ? intercept : 0.0;
    for (int line = side_lines[side]; line < side_lines[side + 1]; ++line) {
        const int start = line_terms[line];
        const int stop = line_terms[line + 1];
        const double first = sum;
        double least = sum;
        double greatest = sum;
        const auto add = [&](VALUE value, double weight) {
            least = lesser(least, sum);
            greatest = greater(greatest, sum);
            sum += widen(decode(value)) * weight;
        };

        int term = start;
        for (; stop - term >= LOADS_IN_FLIGHT; term += LOADS_IN_FLIGHT) {
            VALUE values[LOADS_IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < LOADS_IN_FLIGHT; ++k) {
                values[k] = by_columns[columns[term + k] * column_stride + row];
            }
#pragma unroll
            for (int k = 0; k < LOADS_IN_FLIGHT; ++k) add(values[k], weights[term + k]);
        }
        for (; term < stop; ++term) {
            add(by_columns[columns[term] * column_stride + row], weights[term]);
        }
        // A side's last checkpoint reaches past the grid, where the whole sum repeats.
        if (stop - start < CHECKPOINT) add(VALUE{}, 0.0);

        if (side == UNRANKED) break;
        double* entry = table + line * table_rows + row;
        entry[FIRST * kind_stride] = first;
        if (n_kinds > 1) {
            entry[LEAST * kind_stride] = least;
            entry[GREATEST * kind_stride] = greatest;
        }
    }
    if (!isfinite(sum)) *not_finite = 1;
}

// A score is least where its beta sum is greatest.
__device__ inline int opposite(int kind) { return kind == FIRST ? FIRST : LEAST + GREATEST - kind; }

// Return the first, the least or the greatest of `count` sums.
__device__ inline double summarise(int kind, const double* sums, int64 stride, int count) {
    double summary = sums[0];
    if (kind == FIRST) return summary;
    for (int k = 1; k < count; ++k) {
        const double sum = sums[k * stride];
        summary = kind == LEAST ? lesser(summary, sum) : greater(summary, sum);
    }
    return summary;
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
    const double* __restrict__ table, int64 n_rows, const int* __restrict__ side_lines,
    const bool* __restrict__ positive,
    const int* __restrict__ part_lines,  // [n_tiles][side][PARTS]: each part's first line
    int64 n_tiles, int64 lines_per_part, int64 rows_per_warp, int* __restrict__ totals)
{
    // Warps that run together share their rows, which keeps the table in the caches.
    const int64 task = int64(blockIdx.x) * WARPS + threadIdx.x / WARP;
    const int64 tile = task % n_tiles;
    const int64 start = task / n_tiles * rows_per_warp;
    const int64 stop = min(start + rows_per_warp, n_rows);
    const int kind = blockIdx.y;
    const auto part_sum = [&](int side, int part, int kind, int64 row) {
        const int line = part_lines[(tile * 2 + side) * PARTS + part];
        const int count = min(int(lines_per_part), side_lines[side + 1] - line);
        const double* sums = table + (int64(kind) * side_lines[UNRANKED] + line) * n_rows + row;
        return summarise(kind, sums, n_rows, count);
    };

    Tally tally;
    for (int64 first = start; first < stop; first += WARP) {
        const int64 own = first + threadIdx.x % WARP;
        const int64 row = min(own, stop - 1);
        double alpha[PARTS], beta[PARTS];
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            alpha[part] = part_sum(ALPHA, part, kind, row);
            beta[part] = part_sum(BETA, part, opposite(kind), row);
        }
        tally.add(alpha, beta, own < stop, positive[row]);
    }
    tally.flush(totals, tile, kind, gridDim.y);
}

static_assert(BLOCK == 2 * CHECKPOINT, "count_from_rows has a thread for each term of two lines");

// Count tiles that lie between checkpoints. A block takes SPAN rows, and a family: the tiles that
// start from the same two checkpoints. Those settle most rows, and only the rest are read from X.
extern "C" __global__ void count_from_rows(
    const VALUE* __restrict__ X, int64 row_stride, int64 column_stride, int64 n_rows,
    const int* __restrict__ columns, const double* __restrict__ weights,
    const int* __restrict__ side_lines, const int* __restrict__ line_terms,
    const double* __restrict__ checkpoints, const bool* __restrict__ positive,
    const int* __restrict__ corners,   // [n_tiles][side]
    const int* __restrict__ families,  // [n_families + 1]: each one's first tile
    int64 n_families, int64 step, int64 n_kinds, int* __restrict__ totals)
{
    __shared__ int unsettled[SPAN];
    __shared__ int n_unsettled;
    __shared__ double sums[2][CHECKPOINT][WARP + 1];  // [side][position][row of the batch]
    const int64 family = blockIdx.x % n_families;
    const int64 start = blockIdx.x / n_families * SPAN;
    const int first_tile = families[family];
    const int lane = threadIdx.x % WARP;
    const int warp = threadIdx.x / WARP;
    const auto line_of = [&](int side) {
        return side_lines[side] + corners[2 * first_tile + side] / CHECKPOINT;
    };
    const auto checkpoint = [&](int side, int kind, int64 row) {
        return checkpoints[(int64(kind) * side_lines[UNRANKED] + line_of(side)) * n_rows + row];
    };

    if (threadIdx.x == 0) n_unsettled = 0;
    __syncthreads();
    for (int64 row = start + threadIdx.x; row < min(start + SPAN, n_rows); row += BLOCK) {
        const bool always = checkpoint(ALPHA, LEAST, row) > checkpoint(BETA, GREATEST, row);
        const bool ever = checkpoint(ALPHA, GREATEST, row) > checkpoint(BETA, LEAST, row);
        if (ever != always) unsettled[atomicAdd(&n_unsettled, 1)] = row;
    }
    __syncthreads();

    // This thread's term. Past the grid it has no weight.
    const int side = threadIdx.x / CHECKPOINT;
    const int position = threadIdx.x % CHECKPOINT;
    const int term = line_terms[line_of(side)] + position;
    const bool in_grid = term < line_terms[line_of(side) + 1];
    const VALUE* column = X + (in_grid ? columns[term] : 0) * column_stride;
    const double weight = in_grid ? weights[term] : 0.0;

    for (int batch = 0; batch < n_unsettled; batch += WARP) {
        const int last = n_unsettled - 1;
        VALUE values[WARP];
#pragma unroll
        for (int k = 0; k < WARP; ++k) {
            values[k] = column[unsettled[min(batch + k, last)] * row_stride];
        }
#pragma unroll
        for (int k = 0; k < WARP; ++k) sums[side][position][k] = widen(decode(values[k])) * weight;
        __syncthreads();

        // One warp for each side turns the terms into the sums before them.
        const int64 row = unsettled[min(batch + lane, last)];
        if (warp <= BETA) {
            double sum = checkpoint(warp, FIRST, row);
#pragma unroll 16
            for (int k = 0; k < CHECKPOINT; ++k) {
                const double product = sums[warp][k][lane];
                sums[warp][k][lane] = sum;
                sum += product;
            }
        }
        __syncthreads();

        const int n_tasks = (families[family + 1] - first_tile) * n_kinds;
        for (int task = warp; task < n_tasks; task += WARPS) {
            const int tile = first_tile + task / int(n_kinds);
            const int kind = task % int(n_kinds);
            const auto part_sum = [&](int side, int part, int kind) {
                const int first = corners[2 * tile + side] % CHECKPOINT + part * step;
                return summarise(kind, &sums[side][first][lane], WARP + 1, step);
            };
            double alpha[PARTS], beta[PARTS];
#pragma unroll
            for (int part = 0; part < PARTS; ++part) {
                alpha[part] = part_sum(ALPHA, part, kind);
                beta[part] = part_sum(BETA, part, opposite(kind));
            }
            Tally tally;
            tally.add(alpha, beta, batch + lane <= last, positive[row]);
            tally.flush(totals, tile, kind, n_kinds);
        }
        __syncthreads();
    }
}
