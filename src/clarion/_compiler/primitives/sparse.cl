//// sum_segments
// out[row, column] is the sum over the row's entries of x[entry, column], or for a product that of
// values[entry] * x[indices[k], column]. LANES work-items share a row, and each has EACH columns.
enum { LANES = $lanes, EACH = $each };
const long cell = first + id / LANES, strips = $strips, row = cell / strips;
const long column = (cell - row * strips) * EACH, stride = $stride;
const int lane = get_local_id(0) % LANES;
out_t sums[EACH];
#pragma unroll
for (int i = 0; i < EACH; ++i)
    sums[i] = 0;
const long end = cell < stop ? starts[row + 1] : 0;
for (long k = cell < stop ? starts[row] + lane : 0; k < end; k += LANES) {
    const long entry = $entry;
    global const x_t *const line = x + $line * stride + column;
    const values_t value = values[$valued];
    #pragma unroll
    for (int i = 0; i < EACH; ++i) {
        const out_t factor = line[EACH == 1 || column + i < stride ? i : 0];
        sums[i] += $term;
    }
}
$merge_lanes
#pragma unroll
for (int i = 0; i < EACH; ++i)
    if (cell < stop && !lane && column + i < stride)
        out[row * stride + column + i] = sums[i];

//// merge_lanes
local out_t parts[GROUP];
const int item = get_local_id(0);
parts[item] = sums[0];
barrier(CLK_LOCAL_MEM_FENCE);
if (!lane)
    for (int other = 1; other < LANES; ++other)
        sums[0] += parts[item + other];

//// sum_short_segments
// The same for one column, with a work-item for each row. The rows of a group have neighbouring
// entries, so its work-items load those side by side, and pass the terms through local memory.
enum { EACH = 4, STAGE = EACH * GROUP };
local out_t terms[STAGE + STAGE / 32];
const int item = get_local_id(0);
const long row = first + id, last = starts[min(row - item + GROUP, stop)];
const long begin = starts[min(row, stop)], end = starts[min(row + 1, stop)];
long next = starts[row - item];
out_t sum = 0;
do {
    #pragma unroll
    for (int turn = 0; turn < EACH; ++turn) {
        const int n = item + turn * GROUP;
        // Past the group's entries, the first of all is a safe one to read.
        const long k = next + n < last ? next + n : 0, entry = $entry;
        const out_t factor = x[$line];
        const values_t value = values[$valued];
        // The gaps spread rows of equal length over the banks.
        terms[n + n / 32] = $term;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int until = clamp(end - next, 0L, (long)STAGE);
    for (int n = clamp(begin - next, 0L, (long)STAGE); n < until; ++n)
        sum += terms[n + n / 32];
    barrier(CLK_LOCAL_MEM_FENCE);
} while ((next += STAGE) < last);
if (row < stop)
    out[row] = sum;
