//// root
// A parent only ever falls, and stays an ancestor. So a walk ends, and a stale read does no harm.
for (int above; (above = links[$node]) != $node; $node = above)
    ;

//// join
// Merges the trees of each pixel and its neighbours before it. The lower root becomes the parent.
// With RUNS, neighbours along a row are in one tree already, so only the first of a touching pair acts.
enum { RUNS = $has_runs };
volatile global int *const links = parents;
if (id >= count || !is_set[id])
    return;
for (int k = 0; k < neighbours; ++k) {
    int a = id, b = id - steps[k];
    if (!is_set[b] || (RUNS && is_set[a - 1] && is_set[b - 1]))
        continue;
    const int pixel = links[a], other = links[b];
    while (a != b) {
        $root_of_a
        $root_of_b
        const int low = min(a, b), high = max(a, b);
        // If another work-item was first, the parent that it set must be merged too.
        a = low == high ? high : atomic_min(parents + high, low);
        b = low;
        a = a == high ? low : a;
    }
    // Later walks are shorter.
    if (a < pixel)
        atomic_min(parents + pixel, a);
    if (a < other)
        atomic_min(parents + other, a);
}

//// find_roots
volatile global int *const links = parents;
if (id >= count)
    return;
int node = id;
if (is_set[id]) {
    const int first = links[id], second = links[first];
    node = second;
    $root
    // A tree may be as tall as the image, and later pixels share this shortcut.
    if (node != second)
        atomic_min(parents + first, node);
}
roots[id] = node;
