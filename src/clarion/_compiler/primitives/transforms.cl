// An array of shape (outer, length, inner) is transformed along its middle axis, in Stockham's
// order: a pass joins POINTS transforms of length `done` into one, and leaves its results in order.
// The inverse is the same between two conjugations.
// Values are scaled down before they are summed, so that no sum overflows unless a result does.
// A pass multiplies by `before` as it loads, by `shrink` in all over its stages, and by `after` as
// it stores. `shrink` is spread out, since all of it at once would make small values underflow.

//// common
#undef TIMES
#undef TURN
#undef FRACTION
#undef LOADED
#undef STORED
#undef SHRUNK
#define TIMES(a, b) (out_t)(fma((a).x, (b).x, -(a).y * (b).y), fma((a).x, (b).y, (a).y * (b).x))
#define TURN(half_turns) (out_t)(cospi(half_turns), -sinpi(half_turns))
// In half turns. A division is slower than a product, but rounds only once.
#define FRACTION(part, whole) ($has_odd_factor ? (real)(2 * (part)) / (real)(whole) : (real)(part) * ((real)2 / (real)(whole)))
#define LOADED(place, factor) ($loaded * (out_t)(before * (factor), before * (factor) * sign))
#define STORED(value) ((value) * (out_t)(after, after * sign))
// How much of `shrink` is due once so many points, rounded up to a power of two, are joined.
#define SHRUNK(points) fmax((real)1 / (points), shrink)
typedef $real real;
typedef $index index;
enum { POINTS = $points };
const real before = $as_real(($bits)before_bits), after = $as_real(($bits)after_bits);
const real shrink = $as_real(($bits)shrink_bits);
const index apart = length / POINTS, across = inner, joined = done;

//// locate
// A line is the POINTS elements that are joined.
const index flat = min(number, (index)lines - 1), outside = flat / across, row = outside / apart;
const index position = outside - row * apart, turn = position % joined;
const index origin = row * (index)length * across + (flat - outside * across);
const index from = origin + position * across, to = origin + ((position - turn) * POINTS + turn) * across;

//// pass
// A group has LINES lines, and each work-item some of their elements, in registers. A pass is made
// of stages of the same form, with an exchange through local memory between them.
$common
enum { LINES = $at_once, PITCH = (POINTS + POINTS / 16) | 1 };
#undef SLOT
#define SLOT(point) (line * PITCH + (point) + (point) / 16)
$exchange
const int item = get_local_id(0);
$stages

//// stage
{
    // Work-items beyond the last set repeat it, and store nothing.
    enum { RADIX = $radix, DONE = $done, SETS = POINTS / RADIX, TURNS = (LINES * SETS + GROUP - 1) / GROUP };
    enum { BEFORE = $before, AFTER = $after, IS_FULL = LINES * SETS % GROUP == 0 };
    const out_t roots[] = {$roots};
    out_t held[TURNS * RADIX];
    #pragma unroll
    for (int n = 0; n < TURNS; ++n) {
        const int task = IS_FULL ? item + n * GROUP : min(item + n * GROUP, LINES * SETS - 1);
        $which
        out_t *const own = held + n * RADIX;
        $load
    }
    $loaded
    #pragma unroll
    for (int n = 0; n < TURNS; ++n) {
        const int task = item + n * GROUP;
        $which
        out_t *const own = held + n * RADIX;
        $butterflies
        const int first = (set - set % DONE) * RADIX + set % DONE;
        if (IS_FULL || task < LINES * SETS) {
            $store
        }
    }
    $stored
}

//// even_butterflies
// The results are in the order of their reversed bits.
#pragma unroll
for (int gap = RADIX / 2; gap; gap /= 2) {
    #pragma unroll
    for (int t = 0; t < RADIX; ++t) {
        if (!(t & gap)) {
            const int m = t % gap * (8 / gap);
            const out_t a = own[t], b = own[t + gap], c = a - b;
            own[t] = a + b;
            own[t + gap] = m == 0 ? c : m == 4 ? (out_t)(c.y, -c.x) : TIMES(c, roots[m]);
        }
    }
}

//// odd_butterflies
// Opposite points share their cosines and sines, and so do opposite frequencies.
out_t sums[RADIX / 2 + 1], differences[RADIX / 2 + 1];
sums[0] = own[0];
#pragma unroll
for (int t = 1; t <= RADIX / 2; ++t) {
    sums[t] = own[t] + own[RADIX - t];
    differences[t] = own[t] - own[RADIX - t];
    own[0] += sums[t];
}
#pragma unroll
for (int q = 1; q <= RADIX / 2; ++q) {
    out_t even = sums[0], odd = 0;
    #pragma unroll
    for (int t = 1; t <= RADIX / 2; ++t) {
        even = fma(sums[t], roots[q * t % RADIX].xx, even);
        odd = fma(differences[t], roots[q * t % RADIX].yy, odd);
    }
    own[q] = even + (out_t)(-odd.y, odd.x);
    own[RADIX - q] = even - (out_t)(-odd.y, odd.x);
}

//// which_along
const int line = task / SETS, set = task % SETS;

//// which_across
const int line = task % LINES, set = task / LINES;

//// load_global
const index number = get_group_id(0) * LINES + line;
$locate
#pragma unroll
for (int t = 0; t < RADIX; ++t)
    own[t] = LOADED(from + (set + t * SETS) * apart * across, SHRUNK(AFTER));

//// turn_global
const real step = FRACTION(turn * SETS, done * POINTS);
const out_t base = TURN(FRACTION(turn * set, done * POINTS));
own[0] = TIMES(own[0], base);
$twiddle

//// load_local
const real factor = fmin(SHRUNK(AFTER) * BEFORE, (real)1);
#pragma unroll
for (int t = 0; t < RADIX; ++t)
    own[t] = exchange[SLOT(set + t * SETS)] * factor;
const real step = FRACTION(set % DONE, DONE * RADIX);
$twiddle

//// twiddle
// Each factor is a short product of exact ones, which keeps its error near one rounding.
const out_t one = TURN(step), two = TIMES(one, one), three = TIMES(two, one);
const out_t four = TURN(4 * step), eight = TIMES(four, four), twelve = TIMES(eight, four);
#pragma unroll
for (int t = 1; t < RADIX; ++t) {
    const out_t fine = t % 4 == 1 ? one : t % 4 == 2 ? two : three;
    out_t coarse = t / 4 == 1 ? four : t / 4 == 2 ? eight : twelve;
    $rebase
    const out_t root = t % 4 == 0 ? coarse : t < 4 && !$has_base ? fine : TIMES(coarse, fine);
    own[t] = TIMES(own[t], root);
}

//// store_local
#pragma unroll
for (int t = 0; t < RADIX; ++t)
    exchange[SLOT(first + $reversed * DONE)] = own[t];

//// store_global
const index number = get_group_id(0) * LINES + line;
$locate
#pragma unroll
for (int t = 0; t < RADIX; ++t) {
    if (number < lines)
        out[to + (first + $reversed * DONE) * joined * across] = STORED(own[t]);
}
