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

//// add_words
// Adds `size` at the word `first` of an integer of `length` words, or subtracts it. A word's old
// value tells whether it carries, so the sum is right in any order.
for (int word = first; word < length && (size.x | size.y); ++word) {
    const uint part = size.x;
    const uint old = !part ? 0 : is_negative ? atomic_sub(words + word, part) : atomic_add(words + word, part);
    size = (ulong2)(size.x >> 32 | size.y << 32, size.y >> 32);
    size.x += is_negative ? old < part : old + part < old;
    size.y += !size.x && (is_negative ? old < part : old + part < old);
}

//// add_integers
if (id >= count || places[id] == LONG_MIN)
    return;
global uint *const words = (global uint *)(target + places[id]);
const int first = 0, length = sizeof(target_t) / 4;
const bool is_negative = (long)values[id] < 0;
ulong2 size = (ulong2)(is_negative ? -(ulong)values[id] : (ulong)values[id], 0);
$add_words

//// add_reals
// Each sum is an integer of 128 bits, in units of two to the power `unit`. The target's own elements
// follow the values as terms. A term that is no whole number of units sets `is_inexact`.
const long place = id < count ? places[id] : id - count;
if (id >= count + span || place == LONG_MIN)
    return;
const values_t value = id < count ? values[id] : target[place];
if (value == 0)
    return;
int exponent;
const ulong digits = isfinite(value) ? ldexp(fabs(frexp(value, &exponent)), $digits) : 0;
const int zeros = popcount((digits - 1) & ~digits);
const long shift = digits ? exponent - $digits + zeros - unit[0] : -1;
if (shift < 0 || shift > 127) {
    atomic_or(is_inexact, 1);
    return;
}
global uint *const words = sums + 4 * place;
const int first = shift / 32, length = 4;
const bool is_negative = value < 0;
ulong2 size = (ulong2)(digits >> zeros << shift % 32, digits >> zeros >> 32 >> (32 - shift % 32));
$add_words

//// round_sums
if (id >= span)
    return;
const uint4 words = vload4(id, sums);
const bool is_negative = words.w >> 31;
ulong low = upsample(words.y, words.x), high = upsample(words.w, words.z);
if (is_negative) {
    high = ~high + !low;
    low = -low;
}
// The leading 64 bits, of which the last stands for all that follow, round as the whole does.
const int dropped = 64 - clz(high);
const ulong leading = dropped ? high << (64 - dropped) | low >> dropped | (low << (64 - dropped) != 0) : low;
const target_t size = ldexp((target_t)leading, (int)unit[0] + dropped);
if (leading || target[id] != 0)
    target[id] = is_negative ? -size : size;
