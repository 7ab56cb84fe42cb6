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
