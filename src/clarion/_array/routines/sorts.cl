// Values are sorted as their bits. KEY turns those into an unsigned number that has their order,
// with the zeros equal and every NaN last. `flip` is all ones for a descending sort.

//// key
#undef KEY
#define KEY(bits) ((source_t)(($key) ^ flip))
const source_t all = ~(source_t)0, sign = all ^ (source_t)(all >> 1);

//// by_rank
// For short rows: an element's place is the count of those that go before it.
$key
if (id >= count)
    return;
const long first = id - id % length;
const source_t own = KEY(source[id]);
long place = first;
for (long other = first; other < first + length; ++other)
    place += KEY(source[other]) < own || (KEY(source[other]) == own && other < id);
out[place] = source[id];
order[place] = id - first;

//// count_digits
// A radix sort, from the lowest four bits up. Each work-item has a chunk of a row.
$key
if (id >= count)
    return;
const long row = id / chunks, chunk = id % chunks;
int found[16] = {0};
for (long at = chunk * span; at < min(length, (chunk + 1) * span); ++at)
    ++found[KEY(source[row * length + at]) >> shift & 15];
for (int digit = 0; digit < 16; ++digit)
    counts[(row * 16 + digit) * chunks + chunk] = found[digit];

//// distribute
// `ends` is the running sum of the counts, so a chunk fills each of its stretches from the back.
$key
if (id >= count)
    return;
const long row = id / chunks, chunk = id % chunks;
long next[16];
for (int digit = 0; digit < 16; ++digit)
    next[digit] = row * length + ends[(row * 16 + digit) * chunks + chunk];
for (long at = min(length, (chunk + 1) * span) - 1; at >= chunk * span; --at) {
    const source_t value = source[row * length + at];
    const long place = --next[KEY(value) >> shift & 15];
    out[place] = value;
    if ($has_order)
        order[place] = shift ? earlier[row * length + at] : at;
}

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
