// Each of `places` is where a run of `run` elements starts, which are `step` apart. Both count
// elements. A place of LONG_MIN is passed over.

//// gather
if (id < count)
    out[id] = source[places[id / run] + id % run * step];

//// scatter
if (id < count && places[id / run] != LONG_MIN)
    target[places[id / run] + id % run * step] = values[id * value_step];

//// enter
if (id < count && places[id] != LONG_MIN)
    winners[places[id] - lowest] = -1;

//// compete
// Of the writes to one place the last must win, as in NumPy.
if (id < count && places[id] != LONG_MIN)
    atomic_max(winners + (places[id] - lowest), (int)id);

//// drop_losers
if (id < count)
    kept[id] = places[id] != LONG_MIN && winners[places[id] - lowest] == id ? places[id] : LONG_MIN;

//// fold_at
// The places are sorted. The first of each stretch folds all of its values in, in their order.
const long first = id / run, place = id < count ? places[first] : LONG_MIN;
if (place == LONG_MIN || (first && places[first - 1] == place))
    return;
target_t a = target[place + id % run * step];
for (long each = first; each < count / run && places[each] == place; ++each) {
    const target_t b = values[order[each] * run + id % run];
    a = $folded;
}
target[place + id % run * step] = a;
