// The GPU schedule. A work-item takes a chunk of a line at a time, and issues all of the chunk's
// loads before it computes. A packed chunk is neighbouring elements, moved by one aligned vector
// access. Otherwise its elements lie far apart, so that neighbouring work-items touch neighbouring
// addresses whatever the alignment.

//// locate
const index line = (uindex)chunk / (uindex)args.chunks_per_line;
const index column = chunk - line * args.chunks_per_line;
$indices

//// locate_stack
// The chunk runs down the lines, so its `column` counts bands of those.
const index band = (uindex)chunk / (uindex)$length, $i = chunk - band * $length;
const index plane = (uindex)band / (uindex)args.bands, column = band - plane * args.bands;
$indices

//// each
#pragma unroll
for (int j = 0; j < $chunk; ++j) {
    const index $i = $element;
    $body
}

//// each_clamped
#pragma unroll
for (int j = 0; j < $chunk; ++j) {
    const index $i = min($element, $length - 1);
    $body
}

//// each_valid
#pragma unroll
for (int j = 0; j < $chunk; ++j) {
    const index $i = $element;
    if ($i < $length) {
        $body
    }
}

//// whole
{
    const index $i = column * $chunk;
    $whole
}

//// whole_or_tail
if ((column + 1) * $chunk <= $length) {
    const index $i = column * $chunk;
    $whole
} else {
    $tail
}

//// map
const index chunk = get_global_id(0);
if (chunk >= args.chunks)
    return;
$registers
$locate
$fetch
$compute

//// transpose
// Operands that are contiguous down the columns pass through local memory, a square at a time.
$squares
const index across = ($columns + 31) / 32, down = ($rows + 31) / 32;
const index square = get_group_id(0), band = (uindex)square / (uindex)across;
const index plane = (uindex)band / (uindex)down;
const index top = (band - plane * down) * 32, left = (square - band * across) * 32;
const index x = get_local_id(0) % 32, y = get_local_id(0) / 32;
$indices
$registers
#pragma unroll
for (int j = 0; j < $chunk; ++j) {
    {
        const index $row = min(top + x, $rows - 1);
        const index $column = min(left + y + j * $pace, $columns - 1);
        $stage
    }
    const index $row = min(top + y + j * $pace, $rows - 1), $column = min(left + x, $columns - 1);
    $fetch
}
barrier($fences);
#pragma unroll
for (int j = 0; j < $chunk; ++j) {
    const index $row = top + y + j * $pace, $column = left + x;
    if ($row < $rows && $column < $columns) {
        $compute
    }
}

//// reduce
// A work-group has several rows, and each row has `lanes` of its work-items.
$trees
const index item = get_local_id(0), lanes = args.lanes;
const index lane = (item >> args.lane_shift) & (lanes - 1);
const index group = (uindex)get_group_id(0) % (uindex)args.row_groups;
const index split = (uindex)get_group_id(0) / (uindex)args.row_groups;
const index my_row = group * args.group_rows + ((item >> args.row_shift) & (args.group_rows - 1));
const bool has_row = my_row < $rows;
const index row = has_row ? my_row : 0;
const index first_chunk = split * args.split_chunks + lane;
const index stop_chunk = has_row ? min((split + 1) * args.split_chunks, args.chunks) : 0;
$indices
$passes
if (has_row && lane == 0) {
    $stores
}

//// fetch_batch
#pragma unroll
for (int k = 0; k < $depth; ++k) {
    const index chunk = start + k * lanes < stop_chunk ? start + k * lanes : start;
    $locate
    $fetch
}

//// batch_or_tail
// One test for the whole batch, so that nothing stands between its loads.
if (start + ($depth - 1) * lanes < args.chunks - 1) {
    $whole
} else {
    $tail
}

//// pass
$registers
{
    index start = first_chunk;
    $repeat (start < stop_chunk) {
        $fetch
        #pragma unroll
        for (int k = 0; k < $depth; ++k) {
            const index chunk = start + k * lanes;
            if (chunk < stop_chunk) {
                $locate
                $compute
            }
        }
        start += $depth * lanes;
    }
}

//// tree
$publish
barrier(CLK_LOCAL_MEM_FENCE);
// Eight at a time, since the barriers cost more than the merges.
for (index left = lanes; left > 1; left >>= 3) {
    const index gap = max(left >> 3, (index)1);
    if (lane < gap) {
        #pragma unroll
        for (int k = 1; k < 8; ++k) {
            if (k < left) {
                const index partner = item + (k * gap << args.lane_shift);
                $merge
            }
        }
        $publish
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
$share

//// before_row_stores
// A row's results may replace what its other work-items read.
barrier(CLK_GLOBAL_MEM_FENCE);

//// fence
#ifndef GLOBAL_FENCE
#ifdef __NV_CL_C_VERSION
// NVIDIA's mem_fence orders memory within a work-group only.
#define GLOBAL_FENCE() asm volatile("membar.gl;" ::: "memory")
#else
#define GLOBAL_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#endif

//// merge_buffers
global long *partials,
volatile global uint *arrivals,

//// partial_array
volatile global $type *const $name = (global $type *)(partials + $number * args.splits * $rows) + row;

//// merge_splits
// No group waits for another, and the order of the merge does not depend on which comes last.
$arrays
if (has_row && lane == 0) {
    $publish
    GLOBAL_FENCE();
}
barrier(CLK_GLOBAL_MEM_FENCE);
if (item == 0) {
    is_last = atomic_inc(arrivals + group) == args.splits - 1;
    if (is_last) {
        arrivals[group] = 0;
        GLOBAL_FENCE();
    }
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (!is_last)
    return;
{
    $restart
    for (index first = lane; first < args.splits; first += 16 * lanes) {
        $start
        #pragma unroll
        for (int k = 0; k < 16; ++k) {
            const int is_valid = first + k * lanes < args.splits;
            const index place = (is_valid ? first + k * lanes : first) * $rows;
            $step
        }
        $fold
    }
    $tree
}

//// bounded_waits
#ifndef GIVE_UP
// A wait takes microseconds. After some ten seconds the launch fails, rather than hang.
#ifdef __NV_CL_C_VERSION
#define MOST_POLLS (1ul << 25)
#define GIVE_UP() asm volatile("trap;")
#else
#define MOST_POLLS (1ul << 35)
#define GIVE_UP() __builtin_trap()
#endif
#endif
