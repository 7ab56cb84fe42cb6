//// mask_tile
// A group has one tile of a mask, and each work-item EACH neighbouring elements of that.
enum { EACH = $each, TILE = GROUP * EACH };
local int shares[GROUP];
const int item = get_local_id(0);
const long first = get_group_id(0) * (long)TILE;
const int size = min((long)TILE, count - first);
mask += first;
int own = 0, before;
if (size == TILE) {
    for (int k = 0; k < EACH; k += 4) {
        const uint four = *(global const uint *)(mask + item * EACH + k);
        own += popcount((four | (four & 0x7f7f7f7f) + 0x7f7f7f7f) & 0x80808080);
    }
} else {
    for (int at = item * EACH; at < min((item + 1) * EACH, size); ++at)
        own += mask[at] != 0;
}
$prefix
before = item ? before : 0;

//// count_chosen
$tile
if (item == GROUP - 1)
    counts[get_group_id(0)] = before + own;

//// compact
// Moves elements between the chosen places and a dense vector. The places are listed in local
// memory, so that the vector's accesses are coalesced.
$tile
local ushort chosen[TILE + 1];
const long start = get_group_id(0) ? ends[get_group_id(0) - 1] : 0;
const int total = ends[get_group_id(0)] - start;
#pragma unroll 16
for (int k = 0; k < EACH; ++k) {
    const int at = item * EACH + k, is_chosen = at < size && mask[at] != 0;
    // Alone in its group, a work-item may write every place, and so need not branch.
    if (GROUP == 1 || is_chosen)
        chosen[before] = at;
    before += is_chosen;
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 4
for (int n = item; n < total; n += GROUP)
    $move

//// find_bin
// Most edges are evenly spaced, so a guess is tried before a search. The last bin is closed.
if (!(value >= lowest && value <= highest))
    continue;
const source_t guess = (value - lowest) * scale;
int bin = guess < bins ? (int)guess : bins - 1;
if (value < edges[bin] || value >= edges[bin + 1]) {
    bin = 0;
    for (int above = bins; above - bin > 1;) {
        const int middle = bin + (above - bin) / 2;
        if (value < edges[middle])
            above = middle;
        else
            bin = middle;
    }
}

//// tally
// Each group counts one span, into a row of its own. Too many bins for that share one row.
const int item = get_local_id(0), bins = bin_count;
const long stop = min(count, (long)(get_group_id(0) + 1) * span);
$start
#if $local_bins
local int found[$local_bins];
for (int bin = item; bin < bins; bin += GROUP)
    found[bin] = 0;
barrier(CLK_LOCAL_MEM_FENCE);
#else
global int *const found = counts;
#endif
for (long first = get_group_id(0) * span + item; first < stop; first += 8 * GROUP) {
    source_t values[8];
    #pragma unroll
    for (int k = 0; k < 8; ++k)
        values[k] = source[min(first + k * GROUP, stop - 1)];
    #pragma unroll
    for (int k = 0; k < 8; ++k) {
        if (first + k * GROUP >= stop)
            continue;
        const source_t value = values[k];
        $find_bin
        if (GROUP == 1 && $local_bins)
            ++found[bin];
        else
            atomic_inc(found + bin);
    }
}
#if $local_bins
barrier(CLK_LOCAL_MEM_FENCE);
for (int bin = item; bin < bins; bin += GROUP)
    counts[get_group_id(0) * bins + bin] = found[bin];
#endif
