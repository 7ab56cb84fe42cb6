// An array of shape (outer, length, inner) is scanned along its middle axis, in `blocks` blocks
// of `span` elements. Each leaves its total, and once those are scanned, they are carried in.

//// by_items
// A work-item walks a block. Neighbours lie side by side if `inner` is large.
if (id >= count)
    return;
const long block = id / inner % blocks, stop = min(length, (block + 1) * span);
const long first = id / inner / blocks * length * inner + id % inner;
out_t a = source[first + block * span * inner];
out[first + block * span * inner] = a;
for (long at = block * span + 1; at < stop; ++at) {
    const out_t b = source[first + at * inner];
    out[first + at * inner] = a = $folded;
}
totals[id] = a;

//// by_groups
// For rows that are contiguous. A group stages a block, so that its accesses are coalesced.
local out_t tile[GROUP * $each], sums[GROUP];
const int item = get_local_id(0);
const long start = get_group_id(0) % blocks * span, first = get_group_id(0) / blocks * length + start;
const int size = min(span, length - start);
for (int at = item; at < GROUP * $each; at += GROUP)
    tile[at] = source[first + min(at, size - 1)];
barrier(CLK_LOCAL_MEM_FENCE);
out_t own[$each];
own[0] = tile[item * $each];
for (int k = 1; k < $each; ++k) {
    const out_t a = own[k - 1], b = tile[item * $each + k];
    own[k] = $folded;
}
out_t sum = sums[item] = own[$each - 1];
for (int gap = 1; gap < GROUP; gap *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const out_t a = sums[max(item - gap, 0)], b = sum, joined = $folded;
    sum = item >= gap ? joined : sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sums[item] = sum;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int k = 0; k < $each; ++k) {
    const out_t a = sums[max(item - 1, 0)], b = own[k], joined = $folded;
    tile[item * $each + k] = item ? joined : b;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int at = item; at < size; at += GROUP)
    out[first + at] = tile[at];
if (item == 0)
    totals[get_group_id(0)] = tile[size - 1];

//// carry
const long block = id / inner % length / span;
if (id < count && block) {
    const out_t a = totals[(id / inner / length * blocks + block - 1) * inner + id % inner], b = out[id];
    out[id] = $folded;
}
