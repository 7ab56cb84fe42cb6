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
// `ends` is the running sum of the tiles' counts. Where those are few it has the counts themselves.
long start = get_group_id(0) && $is_summed ? ends[get_group_id(0) - 1] : 0;
const int total = ends[get_group_id(0)] - start;
#pragma unroll 8
for (int earlier = 0; !$is_summed && earlier < get_group_id(0); ++earlier)
    start += ends[earlier];
// PoCL miscompiles an early return before barriers in a larger group.
if (GROUP == 1 && !total)
    return;
$tile
local ushort chosen[TILE + 1];
if (GROUP == 1) {
    // Masks have long stretches of one value. Elsewhere every place is written, so as not to branch.
    for (int at = 0; at < size; at += 8) {
        global const uint *const words = (global const uint *)(mask + at);
        const ulong eight = at + 8 <= size ? (ulong)words[0] << 32 | words[1] : 1;
        if (eight == 0x0101010101010101) {
            #pragma unroll
            for (int k = 0; k < 8; ++k)
                chosen[before++] = at + k;
        } else if (eight) {
            for (int k = at; k < at + 8 && k < size; ++k) {
                chosen[before] = k;
                before += mask[k] != 0;
            }
        }
    }
} else {
    #pragma unroll 16
    for (int k = 0; k < EACH; ++k) {
        const int at = item * EACH + k;
        if (at < size && mask[at] != 0)
            chosen[before++] = at;
    }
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

//// weigh
// Each team of work-items sums the weights of one span, in their order, into a row of its own.
enum { LANES = GROUP < 32 ? GROUP : 32 };
local totals_t rows[GROUP / LANES][$local_bins];
local int bids[GROUP / LANES][256];
const int lane = get_local_id(0) % LANES, bins = bin_count;
const long team = id / LANES, stop = min(count, (team + 1) * span);
local totals_t *const found = rows[get_local_id(0) / LANES];
$start
for (int bin = lane; bin < bins; bin += LANES)
    found[bin] = 0;
for (int place = lane; place < 256; place += LANES)
    bids[get_local_id(0) / LANES][place] = LANES;
barrier(CLK_LOCAL_MEM_FENCE);
for (long first = team * span; first < stop; first += 8 * LANES) {
    source_t values[8];
    totals_t terms[8];
    #pragma unroll
    for (int k = 0; k < 8; ++k) {
        values[k] = source[min(first + k * LANES + lane, stop - 1)];
        terms[k] = weights[min(first + k * LANES + lane, stop - 1)];
    }
    int places[8];
    #pragma unroll
    for (int k = 0; k < 8; ++k) {
        const source_t value = values[k];
        places[k] = -1;
        $find_bin
        places[k] = first + k * LANES + lane < stop ? bin : -1;
    }
    $add
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int bin = lane; bin < bins; bin += LANES)
    totals[team * bins + bin] = found[bin];

//// add_alone
#pragma unroll
for (int k = 0; k < 8; ++k) {
    if (places[k] >= 0)
        found[places[k]] += terms[k];
}

//// add_in_turns
// The lanes of a warp bid for their bins. The lowest wins, and the others bid again.
#pragma unroll
for (int k = 0; k < 8; ++k) {
    volatile local int *const bid = bids[get_local_id(0) / LANES] + (places[k] & 255);
    uint waiting;
    do {
        if (places[k] >= 0)
            atomic_min(bid, lane);
        asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
        const bool wins = places[k] >= 0 && *bid == lane;
        asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
        if (wins) {
            found[places[k]] += terms[k];
            *bid = LANES;
            places[k] = -1;
        }
        asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
        asm volatile("{ .reg .pred p; setp.ge.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
            : "=r"(waiting) : "r"(places[k]));
    } while (waiting);
}
