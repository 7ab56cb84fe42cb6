// The words of NumPy's bit generators, and its way of making normal and exponential numbers of them.

//// twist
// Matsumoto and Nishimura's MT19937, before tempering. Each group starts from one of the `starts`, and
// writes the next `span` blocks after those of the group before, up to the block `last`. The first
// block of `words` is left alone. A word depends on the one 227 before it, so a work-item has three.
#undef TWISTED
#define TWISTED(a, b) ((((a) & 0x80000000u) | ((b) & 0x7FFFFFFFu)) >> 1 ^ ((b) & 1) * 0x9908B0DFu)
local uint states[2][624];
const long group = get_group_id(0), blocks = min(span, last - group * span);
words += group * span * 624;
for (int at = get_local_id(0); at < 624; at += GROUP)
    states[0][at] = starts[group * 624 + at];
long block = 1;
do {
    barrier(CLK_LOCAL_MEM_FENCE);
    local const uint *const old = states[~block & 1];
    for (int first = get_local_id(0); first < 227; first += GROUP) {
        uint word = old[first + 397], changes[3];
        #pragma unroll
        for (int k = 0; k < 3; ++k) {
            const int at = min(first + 227 * k, 623);
            const uint next = at < 623 ? old[at + 1] : old[397] ^ TWISTED(old[0], old[1]);
            changes[k] = TWISTED(old[at], next);
        }
        #pragma unroll
        for (int k = 0; k < 3; ++k) {
            const int at = first + 227 * k;
            word ^= changes[k];
            if (at < 624)
                states[block & 1][at] = words[block * 624 + at] = word;
        }
    }
} while (++block <= blocks);

//// jump
// The generator is linear over single bits, so a far word is the exclusive or of some near ones:
// those whose bits are set in `chosen`. Each state that jumps has `span` blocks in `words`, as
// `twist` wrote them.
if (id >= states * 624)
    return;
const long state = id / 624;
words += (state * span + 1) * 624 + id % 624;
uint word = 0;
for (int each = 0; each < 624; ++each, words += 32) {
    const uint bits = chosen[each];
    #pragma unroll
    for (int bit = 0; bit < 32; ++bit)
        word ^= bits >> bit & 1 ? words[bit] : 0;
}
out[id] = word;

//// permute
// O'Neill's PCG64. A work-item jumps to its first word, and then by `items` words at a time.
// A number of 128 bits has its low half in x.
#undef PRODUCT
#undef SUM
#define PRODUCT(a, b) (ulong2)((a).x * (b).x, mul_hi((a).x, (b).x) + (a).x * (b).y + (a).y * (b).x)
#define SUM(a, b) (ulong2)((a).x + (b).x, (a).y + (b).y + ((a).x + (b).x < (a).x))
if (id >= items)
    return;
ulong2 state = (ulong2)(state_low, state_high), step = (ulong2)(step_low, step_high);
ulong2 factor = (ulong2)(0x4385DF649FCCF645ul, 0x2360ED051FC65DA4ul);
// `items` is a power of two, so the doubling ends with the jump by so many words.
for (long bit = 1;; bit *= 2) {
    if (id + 1 & bit) {
        const ulong2 scaled = PRODUCT(state, factor);
        state = SUM(scaled, step);
    }
    if (bit >= items)
        break;
    const ulong2 scaled = PRODUCT(step, factor);
    step = SUM(scaled, step);
    factor = PRODUCT(factor, factor);
}
for (long at = id; at < count; at += items) {
    words[at] = rotate(state.x ^ state.y, 64 - (state.y >> 58));
    const ulong2 scaled = PRODUCT(state, factor);
    state = SUM(scaled, step);
}

//// attempt
// Marsaglia and Tsang's ziggurat, as if an attempt began at every word. It takes the words up to its
// `ends`, and may yield nothing. `layers` has the widths of the 256 layers, and then their heights.
#undef UNIT
#define UNIT(word) ($unit)
if (id >= count)
    return;
const words_t word = words[id] >> $spare_bits, size = word >> (8 + $is_normal) & ((words_t)1 << $size_bits) - 1;
const int layer = word & 255;
const values_t edge = layers[255] * ((words_t)1 << $size_bits);
values_t x = size * layers[layer];
bool is_kept = size < cores[layer], is_negative = $is_normal && word & 256;
long end = id + 1;
if (!is_kept && layer && end < count) {
    const values_t height = (layers[255 + layer] - layers[256 + layer]) * UNIT(words[end]) + layers[256 + layer];
    is_kept = height < exp($is_normal ? -0.5 * x * x : -x);
    ++end;
} else if (!is_kept) {
    is_negative = $is_normal && size & 256;
    for (; !is_kept && !layer && end + $is_normal < count; end += 1 + $is_normal) {
        const values_t beyond = -log1p(-UNIT(words[end])) * ($is_normal ? 1 / edge : 1);
        is_kept = !$is_normal || -2 * log1p(-UNIT(words[end + $is_normal])) > beyond * beyond;
        x = edge + beyond;
    }
    end = is_kept ? end : count;
}
values[id] = is_negative ? -x : x;
ends[id] = end;
yields[id] = is_kept;

//// follow
// Marks the attempts that really are made and yield. One surely is made if none before it can
// `reach` past it. Its work-item follows them from there to the next such.
if (id >= count || (id && reach[id - 1] > id))
    return;
long at = id;
do {
    chosen[at] = yields[at];
    at = ends[at];
} while (at < count && reach[at - 1] > at);
