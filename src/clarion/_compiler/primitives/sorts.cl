// Values are sorted as their bits. KEY turns those into an unsigned number that has their order,
// with the zeros equal. `flip` is all ones for a descending sort. NaN is last either way.

//// key
#undef KEY
#define KEY(bits) ((source_t)($is_nan ? all : ($key) ^ flip))
const source_t all = ~(source_t)0, sign = all ^ (source_t)(all >> 1);

//// by_rank
// For short rows: an element's place is the count of those that go before it.
$key
const long at = start + id;
if (at >= stop)
    return;
const long first = at - at % length;
const source_t own = KEY(source[at]);
long place = first;
for (long other = first; other < first + length; ++other)
    place += KEY(source[other]) < own || (KEY(source[other]) == own && other < at);
out[place] = source[at];
order[place] = at - first;

//// tile
// A radix sort, from the lowest byte up. A group has one tile of a row.
$key
#undef DIGIT
#define DIGIT(bits) ((int)(KEY(bits) >> (int)shift) & 255)
enum { EACH = $each, TILE = GROUP * EACH };
const int item = get_local_id(0);
const long row = (uint)get_group_id(0) / (uint)tiles, tile = get_group_id(0) - row * tiles;
const int size = min((long)TILE, length - tile * TILE);
const long first = row * length + tile * TILE, first_count = row * 256 * tiles + tile;
source += first;

//// count_digits
$tile
local int found[256];
source_t values[EACH];
#pragma unroll
for (int k = 0; k < EACH; ++k)
    values[k] = source[min(item + k * GROUP, size - 1)];
for (int digit = item; digit < 256; digit += GROUP)
    found[digit] = 0;
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    if (item + k * GROUP < size)
        atomic_inc(found + DIGIT(values[k]));
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int digit = item; digit < 256; digit += GROUP)
    counts[first_count + digit * tiles] = found[digit];

//// rank_by_masks
// `peers` has a bit for each work-item of the team that holds the same digit.
atomic_or(&masks[team][digit], 1u << lane);
barrier(CLK_LOCAL_MEM_FENCE);
const uint peers = masks[team][digit];
const int seen = found[team][digit];
barrier(CLK_LOCAL_MEM_FENCE);
masks[team][digit] = 0;
if (!(peers & below))
    found[team][digit] = seen + popcount(peers);
barrier(CLK_LOCAL_MEM_FENCE);

//// rank_by_votes
uint peers = ~0u;
#pragma unroll
for (int bit = 0; bit < 8; ++bit) {
    uint alike;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
        : "=r"(alike) : "r"(digit & 1 << bit));
    peers &= alike;
}
const int seen = found[team][digit];
asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
if (!(peers & below))
    found[team][digit] = seen + popcount(peers);
asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");

//// distribute
// Teams of work-items rank their parts of the tile, which is then put in order in local memory,
// so that each digit's elements are written side by side. `ends` is the running sum of the counts.
$tile
enum { LANES = GROUP < 32 ? GROUP : 32, TEAMS = GROUP / LANES, OWNED = 256 / GROUP };
local $staged staged[TILE];
local ushort found[TEAMS][256];
local int shares[GROUP];
local ends_t moves[256];
$masks
const int team = item / LANES, lane = item % LANES, start = team * LANES * EACH + lane;
const uint below = (1u << lane) - 1;
source_t values[EACH];
int places[EACH];
#pragma unroll
for (int k = 0; k < EACH; ++k)
    values[k] = source[min(start + k * LANES, size - 1)];
for (int digit = lane; digit < 256; digit += LANES) {
    found[team][digit] = 0;
    $clear_masks
}
for (int digit = item; digit < 256; digit += GROUP)
    moves[digit] = first_count + digit * tiles ? ends[first_count + digit * tiles - 1] : 0;
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll $unrolled
for (int k = 0; k < EACH; ++k) {
    // What lies past the end goes last.
    const int digit = start + k * LANES < size ? DIGIT(values[k]) : 255;
    $rank
    places[k] = (seen + popcount(peers & below)) << 8 | digit;
}
barrier(CLK_LOCAL_MEM_FENCE);
int own = 0, before;
for (int digit = item * OWNED; digit < (item + 1) * OWNED; ++digit)
    for (int each = 0; each < TEAMS; ++each)
        own += found[each][digit];
$prefix
before = item ? before : 0;
for (int digit = item * OWNED; digit < (item + 1) * OWNED; ++digit) {
    moves[digit] -= before;
    for (int each = 0; each < TEAMS; ++each) {
        const int count = found[each][digit];
        found[each][digit] = before;
        before += count;
    }
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    places[k] = (places[k] >> 8) + found[team][places[k] & 255];
    staged[places[k]] = values[k];
}
barrier(CLK_LOCAL_MEM_FENCE);
ends_t targets[EACH];
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    const source_t value = staged[item + k * GROUP];
    targets[k] = moves[DIGIT(value)] + item + k * GROUP;
    if ($keeps_values && item + k * GROUP < size)
        out[targets[k]] = value;
}
#if $has_order
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    const int at = min(start + k * LANES, size - 1);
    staged[places[k]] = shift ? earlier[first + at] : tile * TILE + at;
}
barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    if (item + k * GROUP < size)
        order[targets[k]] = staged[item + k * GROUP];
}
#endif

//// search
$key
if (id >= count)
    return;
const source_t wanted = KEY(values[id]);
long low = 0, high = length;
while (low < high) {
    const long middle = low + (high - low) / 2;
    const source_t found = KEY(source[middle]);
    const bool is_before = found < wanted || (is_right && found == wanted);
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
}
out[id] = low;
