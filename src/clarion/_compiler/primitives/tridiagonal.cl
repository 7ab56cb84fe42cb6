// The eigenproblem of a real symmetric tridiagonal matrix of order n, whose norm is about 1 to n.
// `bands` has its diagonal, and then the elements beside that. Every loop is bounded, whatever they hold.

//// start
$arithmetic
#undef KEY
#undef FLIPPED
#undef PRECEDES
// Keys order all numbers, NaN too, so that ranks are always a permutation.
#define FLIPPED(word) ((word) < 0 ? ~(word) | (bits)1 << (8 * sizeof(bits) - 1) : (word))
#define KEY(x) FLIPPED($as_bits(x))
#define PRECEDES(x, i, y, j) (KEY(x) < KEY(y) || (KEY(x) == KEY(y) && (i) < (j)))

//// bisect
// A work-item finds one of the `wanted` largest eigenvalues, bit by bit, from Sturm's counts. With a
// diagonal of zeros, even the smallest have nearly all their digits.
$start
const long which = id / wanted, rank = n - wanted + id % wanted;
if (which >= count)
    return;
bands += which * 2 * n;
bits low = wanted < n ? 0 : KEY((real)-0x1p40f), high = KEY((real)0x1p40f);
while (low + 1 < high) {
    const bits middle = hadd(low, high);
    const real x = $as_real((bits)FLIPPED(middle));
    real carried = 0;
    int below = 0;
    for (int at = 0; at < n; ++at) {
        const real pivot = bands[at] - x - carried, beside = bands[n + at];
        below += pivot < 0;
        carried = beside == 0 ? 0 : beside * (beside / (pivot == 0 ? 0 : pivot));
    }
    low = below <= rank ? middle : low;
    high = below <= rank ? high : middle;
}
const real found = $as_real((bits)FLIPPED(low));
values[id] = fabs(found) < TINY ? 0 : found;

//// leaves
// Divide and conquer starts from blocks of LEAF rows, each torn from its neighbours by a change of
// rank one. A work-item has one row of a block's eigenvectors, and makes all of its QR steps.
// Eigenvalues are sorted, and are NaN if the steps did not converge.
$start
enum { LEAF = $leaf };
const long which = id / padded, place = id % padded, low = place - place % LEAF;
if (which >= count)
    return;
const int row = place % LEAF, size = clamp(n - low, 0L, (long)LEAF);
bands += which * 2 * n;
real d[LEAF], e[LEAF], z[LEAF];
for (int i = 0; i < size; ++i) {
    d[i] = bands[low + i];
    e[i] = bands[n + low + i];
    z[i] = i == row;
}
if (size && low)
    d[0] -= fabs(bands[n + low - 1]);
if (size && low + size < n)
    d[size - 1] -= fabs(e[size - 1]);
int last = row < size ? size - 1 : 0;
for (int turn = 0; last > 0 && turn < 32 * LEAF; ++turn) {
    int top = last;
    while (top > 0 && fabs(e[top - 1]) > EPSILON / 4 * fmax(fabs(d[top - 1]) + fabs(d[top]), EPSILON))
        --top;
    if (top)
        e[top - 1] = 0;
    if (top == last) {
        --last;
        continue;
    }
    // Wilkinson's shift.
    const real gap = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
    real x = d[top] - d[last] + square / (gap + copysign(sqrt(gap * gap + square), gap)), bulge = e[top];
    for (int i = top; i < last; ++i) {
        const real radius = hypot(x, bulge), c = radius == 0 ? 1 : x / radius, s = radius == 0 ? 0 : bulge / radius;
        const real w = s * (d[i + 1] - d[i]) + 2 * c * e[i], left = z[i], right = z[i + 1];
        if (i > top)
            e[i - 1] = radius;
        d[i] += s * w;
        d[i + 1] -= s * w;
        x = e[i] = c * w - e[i];
        if (i + 1 < last) {
            bulge = s * e[i + 1];
            e[i + 1] *= c;
        }
        z[i] = c * left + s * right;
        z[i + 1] = c * right - s * left;
    }
}
for (int i = 0; i < LEAF; ++i) {
    int rank = i < size ? 0 : i;
    for (int j = 0; i < size && j < size; ++j)
        rank += PRECEDES(d[j], j, d[i], i);
    vectors[id * LEAF + rank] = i < size ? z[i] : 0;
    if (i == row)
        values[id - row + rank] = i >= size ? 0 : last ? NAN : d[i];
}

//// join
// Two solved blocks of `span` rows are joined, which is the eigenproblem of diag(poles) + rho w w*.
// Each matrix is padded with rows that belong to no block.
$start
const long which = place / padded, own = place % (2 * span), low = place % padded - own;
if (which >= count)
    return;
const int size = clamp(n - low, 0L, 2 * span);
const real torn = size > span ? bands[(which * 2 + 1) * n + low + span - 1] : 0, rho = 2 * fabs(torn);
global real *const poles = reals + which * 6 * padded + low, *const weights = poles + padded;
global real *const offsets = weights + padded, *const exact_weights = offsets + padded;
global real *const cosines = exact_weights + padded, *const sines = cosines + padded;
global int *const sources = integers + which * 6 * padded + low, *const origins = sources + padded;
global int *const order = origins + padded, *const firsts = order + padded;
global int *const seconds = firsts + padded, *const counts = seconds + padded;

//// deflate
// One work-item merges the blocks' eigenvalues. Those whose weights are negligible are final, and go
// to the end. So does one of any two that are close, once a rotation has given the other its weight.
const long place = id * 2 * span;
$join
if (!size)
    return;
values += place;
vectors += (place + span - 1) * span;
const int middle = min(size, (int)span);
const real largest = fmax(fmax(fabs(values[0]), fabs(values[middle - 1])), fmax(fabs(values[min(middle, size - 1)]), fabs(values[size - 1])));
const real tolerance = 2 * EPSILON * fmax(fmax(largest, rho), (real)0.125f);
int kept = 0, end = size, rotations = 0, left = 0, right = middle, held = -1;
real held_pole = 0, held_weight = 0;
for (int each = 0; each < size; ++each) {
    const bool is_left = right == size || (left < middle && values[left] <= values[right]);
    const int source = is_left ? left++ : right++;
    // The last row of the first block's vectors is followed by the first row of the second's.
    real pole = values[source], weight = vectors[source] * (is_left || torn > 0 ? 1 : -1) * sqrt((real)0.5f);
    if (rho * fabs(weight) <= tolerance) {
        poles[--end] = pole;
        sources[end] = source;
        continue;
    }
    if (held >= 0) {
        const real radius = sqrt(weight * weight + held_weight * held_weight), gap = pole - held_pole;
        const real c = weight / radius, s = held_weight / radius;
        const bool is_close = fabs(gap * c * s) <= tolerance;
        const int to = is_close ? --end : kept++;
        poles[to] = is_close ? held_pole + s * s * gap : held_pole;
        weights[to] = held_weight;
        sources[to] = held;
        if (is_close) {
            firsts[rotations] = held;
            seconds[rotations] = source;
            cosines[rotations] = c;
            sines[rotations++] = s;
            pole -= s * s * gap;
            weight = radius;
        }
    }
    held = source;
    held_pole = pole;
    held_weight = weight;
}
if (held >= 0) {
    poles[kept] = held_pole;
    weights[kept] = held_weight;
    sources[kept++] = held;
}
counts[0] = kept;
counts[1] = rotations;

//// find_roots
// A work-item finds the root of 1 / rho + sum(w * w / (poles - x)) that follows its pole, as an offset
// from the nearer pole, so that its distance from every pole is exact. A step solves a model that
// has only the two poles beside the root, or else bisects.
const long place = id;
$join
if (own >= size)
    return;
const int kept = counts[0], next = min((int)own + 1, kept - 1);
int origin = own;
real offset = 0;
if (own < kept) {
    const bool is_last = own == next;
    real lower = 0, upper = is_last ? 2 * rho : poles[next] - poles[own], direction = 1;
    offset = upper / 2;
    for (int turn = 0; turn < 256; ++turn) {
        real sums[2] = {0, 0}, slopes[2] = {0, 0};
        const real base = poles[origin];
        // The nearest poles come last, since their terms are the largest.
        for (int i = 0; i <= own; ++i) {
            const real ratio = weights[i] / (poles[i] - base - offset);
            sums[0] += ratio * weights[i];
            slopes[0] += ratio * ratio;
        }
        for (int i = kept - 1; i > own; --i) {
            const real ratio = weights[i] / (poles[i] - base - offset);
            sums[1] += ratio * weights[i];
            slopes[1] += ratio * ratio;
        }
        const real value = 1 / rho + sums[0] + sums[1];
        if (!(fabs(value) > EPSILON * (1 / rho - sums[0] + sums[1])))
            break;
        if (!turn && value < 0 && !is_last) {
            origin = next;
            direction = -1;
            offset = -offset;
        }
        // The bounds are on the distance from the origin.
        if (value * direction < 0)
            lower = fabs(offset);
        else
            upper = fabs(offset);
        const real below = poles[own] - poles[origin] - offset, above = poles[next] - poles[origin] - offset;
        const real c = value - slopes[0] * below - slopes[1] * above, b = below * above * value;
        const real a = (below + above) * value - below * above * (slopes[0] + slopes[1]);
        const real root = sqrt(fabs(a * a - 4 * b * c));
        const real change = is_last ? below * value / c : a <= 0 ? (a - root) / (2 * c) : 2 * b / (a + root);
        if (upper - lower <= 2 * EPSILON * upper || fabs(change) <= EPSILON * fabs(offset))
            break;
        const real distance = (offset + change) * direction;
        const bool is_trusted = lower < distance && distance < upper && (turn < 16 || turn % 2);
        offset = direction * (is_trusted ? distance : lower == 0 ? upper / 256 : upper > 4 * lower ? sqrt(lower) * sqrt(upper) : (lower + upper) / 2);
    }
}
origins[own] = origin;
offsets[own] = offset;

//// rank_roots
// Sorts the eigenvalues, and finds the weights of which the computed roots are the exact ones. With
// those the eigenvectors are orthogonal, as Gu and Eisenstat (1994) showed.
const long place = id;
$join
if (own >= size)
    return;
const int kept = counts[0];
const real pole = poles[own], value = poles[origins[own]] + offsets[own];
real product = 1;
int rank = 0;
for (int j = 0; j < size; ++j) {
    const real base = poles[origins[j]], offset = offsets[j], other = base + offset;
    rank += PRECEDES(other, j, value, own);
    if (j < kept && own < kept)
        product *= (base - pole + offset) / (j == own ? rho : poles[j] - pole);
}
values[place - own + rank] = value;
order[rank] = own;
if (own < kept)
    exact_weights[own] = copysign(sqrt(fabs(product)), weights[own]);

//// mix
// A work-item writes one eigenvector, in terms of the blocks' own, as a column of `out`.
const long place = id;
$join
if (own >= columns)
    return;
out += (place - own) * columns + own;
const int kept = size ? counts[0] : 0, j = own < size ? order[own] : -1;
const bool is_root = 0 <= j && j < kept;
const real base = is_root ? poles[origins[j]] : 0, offset = is_root ? offsets[j] : 0;
// The sum is compensated, since its error would be that of every element.
real squares = 0, lost = 0;
for (int i = 0; is_root && i < kept; ++i) {
    const real element = exact_weights[i] / (poles[i] - base - offset), term = element * element - lost;
    const real sum = squares + term;
    lost = sum - squares - term;
    squares = sum;
}
const real scale = is_root ? 1 / sqrt(squares) : 0;
for (int i = 0; i < 2 * span; ++i)
    out[(i < size ? sources[i] : i) * columns] = is_root && i < kept ? exact_weights[i] / (poles[i] - base - offset) * scale : (real)(i == j);
for (int turn = j < 0 ? 0 : counts[1]; turn--;) {
    global real *const first = out + firsts[turn] * columns, *const second = out + seconds[turn] * columns;
    const real x = *first, y = *second;
    *first = cosines[turn] * x + sines[turn] * y;
    *second = cosines[turn] * y - sines[turn] * x;
}
