// Each of `places` is where a run of `run` elements starts, which are `step` apart. Both count
// elements. A place of LONG_MIN is passed over.

//// compete
// Of the writes to one place the last must win, as in NumPy.
if (id < count && places[id] != LONG_MIN)
    atomic_max(winners + (places[id] - lowest), (int)id);

//// fold_in_turn
// On a CPU, one work-item is faster than a sort.
for (long each = 0, at = 0; at < count; ++each, at += run) {
    for (long k = 0; k < run && places[each] != LONG_MIN; ++k) {
        const target_t a = target[places[each] + k * step], b = values[at + k];
        target[places[each] + k * step] = $folded;
    }
}

//// fold_by_index
// The same for a dense vector of `span` elements, at indices that may count from its end.
const long valid = *is_bad ? 0 : count;
for (long at = 0; at < valid; ++at) {
    const long index = indices[at], place = index < 0 ? index + span : index;
    const target_t a = target[place], b = values[at];
    target[place] = $folded;
}

//// fold_sorted
// The keys are the sorted places, counted from `lowest`. One of `span` is passed over. Among the
// keys from `start` to `stop`, the first of each stretch folds all of its values in, in order.
const long first = start + id / run, key = first < stop ? keys[first] : span;
if (key == span || (first > start && keys[first - 1] == key))
    return;
target += lowest + key + id % run * step;
target_t a = *target;
for (long each = first; each < stop && keys[each] == key; ++each) {
    const target_t b = values[order[each] * run + id % run];
    a = $folded;
}
*target = a;

//// add_integers
// A word's old value tells whether it carries into the next, so the sum is right in any order.
if (id >= count || places[id] == LONG_MIN)
    return;
global uint *const words = (global uint *)(target + places[id]);
const uint low = values[id], old = atomic_add(words, low);
const uint high = ((ulong)values[id] >> 32) + (old + low < old);
if (sizeof(target_t) == 8 && high)
    atomic_add(words + 1, high);

//// add_reals
// Each sum is an integer in units of two to the power `unit`. It has 2 * `pairs` digits of `width`
// bits. Each digit has a word of 64 bits, whose spare bits collect its carries, so no addition waits
// for another. Two neighbouring work-items share a term, and add to neighbouring words.
// The target's own elements follow the values as terms. A negative place counts from the end.
enum { FRACTION = $fraction_bits, SIGN = 8 * sizeof(values_t) - 1, EACH = $each };
const int lane = id & 1, digit_bits = width;
long found[EACH];
ulong terms[EACH];
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    const long term = id / 2 + k * (long)(get_global_size(0) / 2);
    const long place = term < count ? places[term] : term - count;
    const bool is_used = term < count ? place != LONG_MIN && !($is_refused) : place < span;
    found[k] = !is_used ? -1 : place < 0 ? place + span : place;
    terms[k] = $as_bits(*(term < count ? values + term : target + min(term - count, span - 1)));
}
#pragma unroll
for (int k = 0; k < EACH; ++k) {
    const int exponent = (terms[k] & (1UL << SIGN) - 1) >> FRACTION;
    const ulong mantissa = (terms[k] & (1UL << FRACTION) - 1) | (ulong)(exponent != 0) << FRACTION;
    const int lowest = max(exponent, 1) - $bias - FRACTION - (int)unit;
    #pragma unroll
    for (int pair = 0; pair < $pairs; ++pair) {
        const int shift = (2 * pair + lane) * digit_bits - lowest;
        if (found[k] < 0 || shift <= -digit_bits || shift > FRACTION)
            continue;
        const long digit = (shift < 0 ? mantissa << -shift : mantissa >> shift) & (1UL << digit_bits) - 1;
        if (digit)
            atom_add(sums + 2 * (pair * span + found[k]) + lane, terms[k] >> SIGN ? -digit : digit);
    }
}

//// round_sums
#undef WORD
#define WORD(k) sums[2 * ((k) / 2 * span + id) + (k) % 2]
if (id >= span)
    return;
long carry = 0;
for (int k = 0; k < 2 * pairs; ++k)
    carry = (WORD(k) + carry) >> width;
const bool is_negative = carry < 0;
// Going up through the digits of the magnitude, keep those from the highest that is not zero.
// The last of these 64 bits stands for all that follow, so they round as the whole does.
ulong leading = 0;
int top = 0;
carry = 0;
for (int k = 0; k <= 2 * pairs; ++k) {
    carry += k == 2 * pairs ? 0 : is_negative ? -WORD(k) : WORD(k);
    const ulong digit = k == 2 * pairs ? carry : carry & (1UL << width) - 1;
    carry >>= width;
    if (digit) {
        const int new_top = k * width + 64 - clz(digit), shift = new_top - top;
        const ulong kept = shift < 64 ? leading >> shift : 0;
        leading = digit << clz(digit) | kept | (shift < 64 ? kept << shift != leading : leading != 0);
        top = new_top;
    }
}
const target_t size = ldexp((target_t)leading, (int)unit + top - 64);
target[id] = is_negative ? -size : size;
