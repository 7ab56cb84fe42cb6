// An array of shape (outer, length, inner) is scanned along its middle axis, in `blocks` blocks
// of `span` elements. One kernel finds each block's total. Once those are scanned, another scans
// each block from the total before it. So the order is fixed, and no group waits for another.

//// totals_by_items
// A work-item walks a block. Neighbours lie side by side if `inner` is large.
if (id >= count)
    return;
const long block = id / inner % blocks, stop = min(length, (block + 1) * span);
source += id / inner / blocks * length * inner + id % inner;
out_t a = source[block * span * inner];
#pragma unroll 4
for (long at = block * span + 1; at < stop; ++at) {
    const out_t b = source[at * inner];
    a = $folded;
}
out[id] = a;

//// by_items
if (id >= count)
    return;
const long block = id / inner % blocks, stop = min(length, (block + 1) * span);
const long first = id / inner / blocks * length * inner + id % inner;
out_t a = source[first + block * span * inner];
if (block) {
    const out_t b = a;
    a = totals[id - inner];
    a = $folded;
}
out[first + block * span * inner] = a;
#pragma unroll 4
for (long at = block * span + 1; at < stop; ++at) {
    const out_t b = source[first + at * inner];
    out[first + at * inner] = a = $folded;
}

//// prefix
// Gives each work-item the fold of those before it, sixteen at a time. The first has none.
{
    enum { SEGMENTS = (GROUP + 15) / 16 };
    shares[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SEGMENTS) {
        $number a = shares[16 * item];
        for (int k = 1; k < min(16, (int)GROUP); ++k) {
            const $number b = shares[16 * item + k];
            shares[16 * item + k] = a = $folded;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int previous = max(item - 1, 0);
    $number a = shares[min(previous, 15)];
    for (int segment = 1; segment <= previous / 16; ++segment) {
        const $number b = shares[min(previous, 16 * segment + 15)];
        a = $folded;
    }
    before = a;
}

//// totals_by_groups
// For rows that are contiguous. The total of a row's last block is never used, and may be wrong.
local out_t shares[GROUP];
const int item = get_local_id(0);
const long start = get_group_id(0) % blocks * span;
const int size = min(span, length - start);
source += get_group_id(0) / blocks * length + start;
out_t loaded[$each], before;
#pragma unroll
for (int k = 0; k < $each; ++k)
    loaded[k] = source[min(item + k * GROUP, size - 1)];
out_t own = loaded[0];
#pragma unroll
for (int k = 1; k < $each; ++k) {
    const out_t a = own, b = loaded[k];
    own = $folded;
}
$prefix
if (item == GROUP - 1) {
    const out_t a = before, b = own, joined = $folded;
    out[get_group_id(0)] = item ? joined : own;
}

//// by_groups
// A group stages a block, so that its accesses are coalesced.
local out_t tile[GROUP * $each], shares[GROUP];
const int item = get_local_id(0);
const long start = get_group_id(0) % blocks * span, first = get_group_id(0) / blocks * length + start;
const int size = min(span, length - start);
source += first;
out += first;
out_t running[$each], before;
#pragma unroll
for (int k = 0; k < $each; ++k)
    running[k] = source[min(item + k * GROUP, size - 1)];
if (item == 0 && start) {
    const out_t a = totals[get_group_id(0) - 1], b = running[0];
    running[0] = $folded;
}
#pragma unroll
for (int k = 0; k < $each; ++k)
    tile[item + k * GROUP] = running[k];
barrier(CLK_LOCAL_MEM_FENCE);
running[0] = tile[item * $each];
#pragma unroll
for (int k = 1; k < $each; ++k) {
    const out_t a = running[k - 1], b = tile[item * $each + k];
    running[k] = $folded;
}
const out_t own = running[$each - 1];
$prefix
#pragma unroll
for (int k = 0; k < $each; ++k) {
    const out_t a = before, b = running[k], joined = $folded;
    tile[item * $each + k] = item ? joined : b;
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int k = 0; k < $each; ++k) {
    if (item + k * GROUP < size)
        out[item + k * GROUP] = tile[item + k * GROUP];
}

//// by_slabs
// For short lines that lie close together. A group stages `span` slabs of shape (length, inner),
// so that its accesses are coalesced, and then each work-item walks a line.
local out_t tile[$room];
const int item = get_local_id(0), step = inner, slab = length * inner, pitch = slab | 1;
const long first = get_group_id(0) * span;
const int slabs = min(span, count - first);
source += first * slab;
out += first * slab;
#pragma unroll 4
for (int at = item; at < slabs * slab; at += GROUP)
    tile[at / slab * pitch + at % slab] = source[at];
barrier(CLK_LOCAL_MEM_FENCE);
for (int line = item; line < slabs * step; line += GROUP) {
    local out_t *const values = tile + line / step * pitch + line % step;
    out_t a = values[0];
    #pragma unroll 8
    for (int at = step; at < slab; at += step) {
        const out_t b = values[at];
        values[at] = a = $folded;
    }
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
for (int at = item; at < slabs * slab; at += GROUP)
    out[at] = tile[at / slab * pitch + at % slab];
