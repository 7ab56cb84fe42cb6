// Householder's reflections, I - tau v v*, with LAPACK's signs. A matrix lies column by column, and
// its columns are called lines. Each `v` is a line of `vectors`: zeros, a one, and the rest.
// The caller scales each matrix so that its largest element is near 1.
// Loops with barriers always run once: PoCL 3 compiles these wrongly if they can be skipped.

//// start
$arithmetic
#undef COUNTED
// A square that underflows still shows that its element is not zero.
#define COUNTED(a) FROM_REAL(SQUARE(a) < TINY && SIZE(a) != 0 ? TINY : SQUARE(a))
// A work-item loads so many elements before it stores any, which hides the memory's latency.
enum { BATCH = 4 };
const int item = get_local_id(0);
const long which = get_group_id(0) / groups, group = get_group_id(0) % groups;

//// reflection
// What turns a line into `beta` and zeros, from its `head` and the sum of the `rest`'s squares.
// Its `v` is the line times `scale`. A line whose squares are too small to be exact is left alone.
const real squares = SQUARE(head) + rest;
const bool is_needed = (rest != 0 || IMAGINARY(head) != 0) && !(squares < TINY / EPSILON / EPSILON);
const real beta = is_needed ? -copysign(sqrt(squares), REAL(head)) : REAL(head);
const number lead = is_needed ? head - FROM_REAL(beta) : FROM_REAL(1);
const number tau = is_needed ? -lead / beta : (number)0;
const number scale = is_needed ? CONJUGATE(lead) / SQUARE(lead) : (number)0;

//// reflect_in_registers
// The QR factors of the lines from `first` to `stop`, by one group. It takes a strip of them at a
// time into registers, reflects that by the earlier lines, and then by its own. Each of these is
// shifted out once it is done, so that the next is always the strip's first.
$start
enum { PANEL = $panel, EACH = $each, STRIP = $strip, LANES = GROUP < 16 ? GROUP : 16 };
local number parts[STRIP][GROUP], subtotals[STRIP][LANES + 1], heads[STRIP], tops[STRIP], dots[STRIP], earlier[PANEL];
const int width = stop - first, height = length - first;
matrix += (which * lines + first) * length + first;
vectors += (which * reflections + first) * length + first;
number held[EACH][STRIP];
int strip = 0, step = 0;
do {
    const bool is_own = step >= strip;
    number x[EACH], sums[STRIP];
    if (!step) {
        #pragma unroll
        for (int c = 0; c < STRIP; ++c) {
            #pragma unroll
            for (int k = 0; k < EACH; ++k)
                held[k][c] = item + k * GROUP < height && strip + c < width ? matrix[(strip + c) * length + item + k * GROUP] : (number)0;
        }
    }
    #pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const int at = item + k * GROUP;
        x[k] = is_own ? held[k][0] : at < height ? vectors[step * length + at] : (number)0;
    }
    #pragma unroll
    for (int c = 0; c < STRIP; ++c)
        sums[c] = 0;
    #pragma unroll
    for (int k = 0; k < EACH; ++k) {
        const int at = item + k * GROUP;
        #pragma unroll
        for (int c = 0; c < STRIP; ++c) {
            if (k * GROUP < PANEL && at == step)
                heads[c] = held[k][c];
            if (k * GROUP >= PANEL || at > step)
                sums[c] = is_own && !c ? sums[c] + COUNTED(x[k]) : LESS(sums[c], -CONJUGATE(x[k]), held[k][c]);
        }
    }
    #pragma unroll
    for (int c = 0; c < STRIP; ++c)
        parts[c][item] = sums[c];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int task = item; task < STRIP * LANES; task += GROUP) {
        number total = 0;
        for (int at = 0; at < GROUP; at += LANES)
            total += parts[task / LANES][at + task % LANES];
        subtotals[task / LANES][task % LANES] = total;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int c = item; c < STRIP; c += GROUP) {
        number total = 0;
        for (int lane = 0; lane < LANES; ++lane)
            total += subtotals[c][lane];
        dots[c] = total;
        tops[c] = heads[c];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    number weight = is_own ? (number)0 : earlier[step], to_v = FROM_REAL(1);
    if (is_own) {
        const number head = tops[0];
        const real rest = REAL(dots[0]);
        $reflection
        weight = tau;
        to_v = scale;
        if (!item)
            earlier[step] = taus[which * reflections + first + step] = tau;
        #pragma unroll
        for (int k = 0; k < EACH; ++k) {
            const int at = item + k * GROUP;
            x[k] = at == step ? FROM_REAL(1) : at < height ? TIMES(x[k], scale) : (number)0;
            if (at >= step && at < height)
                vectors[step * length + at] = x[k];
            if (at < height)
                matrix[step * length + at] = at < step ? held[k][0] : FROM_REAL(at == step ? beta : 0);
        }
    }
    #pragma unroll
    for (int c = 0; c < STRIP; ++c) {
        const number share = tops[c] + TIMES(CONJUGATE(to_v), dots[c]), factor = TIMES(CONJUGATE(weight), share);
        #pragma unroll
        for (int k = 0; k < EACH; ++k) {
            const int at = item + k * GROUP;
            if (SIZE(weight) != 0 && at >= step && at < height)
                held[k][c] = LESS(held[k][c], x[k], factor);
        }
    }
    if (is_own) {
        #pragma unroll
        for (int k = 0; k < EACH; ++k) {
            #pragma unroll
            for (int c = 1; c < STRIP; ++c)
                held[k][c - 1] = held[k][c];
        }
    }
    if (++step == min(strip + STRIP, width)) {
        strip += STRIP;
        step = 0;
    }
} while (strip < width);

//// reflect_panel
// One step of the same, for longer lines. Each group has `span` of their elements. A step reflects
// by the previous line, and sums the products of its own line with the later ones. `sums` carries
// each group's to the next step, and after them the heads of the lines.
$start
enum { PANEL = $panel, TEAMS = GROUP < PANEL ? GROUP : PANEL, LANES = GROUP / TEAMS };
local number parts[PANEL][LANES + 1], dots[PANEL];
const int team = item / LANES, lane = item % LANES, width = stop - first;
const long low = first + group * span, high = min(low + span, length), plane = (groups + 1) * PANEL;
matrix += (which * lines + first) * length;
vectors += (which * reflections + first) * length;
sums += which * 2 * plane;
const int done = max(step - 1, 0L);
global const number *const before = sums + (step & 1) * plane;
global number *const after = sums + (~step & 1) * plane;
for (int line = team; line < width; line += TEAMS) {
    number part = 0;
    for (long each = lane; step && line >= done && each < groups; each += LANES)
        part += before[each * PANEL + line];
    parts[line][lane] = part;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int line = item; line < width; line += GROUP) {
    number total = 0;
    for (int each = 0; each < LANES; ++each)
        total += parts[line][each];
    dots[line] = total;
}
barrier(CLK_LOCAL_MEM_FENCE);
const number head = step ? before[groups * PANEL + done] : (number)0;
const real rest = REAL(dots[done]);
$reflection
#undef FACTOR
#define FACTOR(line) TIMES(CONJUGATE(tau), before[groups * PANEL + (line)] + TIMES(CONJUGATE(scale), dots[line]))
const long top = first + done;
global number *const v = vectors + done * length, *const own = matrix + min(step, width - 1L) * length;
if (step) {
    const number factor = step < width ? FACTOR(step) : (number)0;
    for (long at = max(low, top) + item; at < high; at += GROUP) {
        const number x = matrix[done * length + at], y = own[at];
        const number element = at == top ? FROM_REAL(1) : TIMES(x, scale);
        v[at] = element;
        matrix[done * length + at] = FROM_REAL(at == top ? beta : 0);
        if (step < width && is_needed)
            own[at] = LESS(y, element, factor);
    }
    if (!item && !group)
        taus[which * reflections + top] = tau;
}
barrier(CLK_GLOBAL_MEM_FENCE);
for (int line = step + team; line < width; line += TEAMS) {
    global number *const elements = matrix + line * length;
    const bool is_changed = is_needed && line > step;
    const number factor = is_changed ? FACTOR(line) : (number)0;
    number part = 0;
    for (long start = max(low, top) + lane; start < high; start += BATCH * LANES) {
        number values[BATCH], others[BATCH];
        #pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            const long at = start + k * LANES < high ? start + k * LANES : start;
            values[k] = is_changed ? LESS(elements[at], v[at], factor) : elements[at];
            others[k] = CONJUGATE(own[at]);
        }
        #pragma unroll
        for (int k = 0; k < BATCH; ++k) {
            const long at = start + k * LANES;
            if (at < high && is_changed)
                elements[at] = values[k];
            if (at < high && at == first + step)
                after[groups * PANEL + line] = values[k];
            if (at < high && at > first + step)
                part += line == step ? COUNTED(values[k]) : TIMES(others[k], values[k]);
        }
    }
    parts[line][lane] = part;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int line = step + item; line < width; line += GROUP) {
    number total = 0;
    for (int each = 0; each < LANES; ++each)
        total += parts[line][each];
    after[group * PANEL + line] = total;
}

//// group_sum
// Every work-item gets the `total` of all their `part`s.
parts[item] = part;
barrier(CLK_LOCAL_MEM_FENCE);
if (item < TEAMS) {
    for (int at = item + TEAMS; at < GROUP; at += TEAMS)
        part += parts[at];
    subtotals[item] = part;
}
barrier(CLK_LOCAL_MEM_FENCE);
total = 0;
for (int at = 0; at < TEAMS; ++at)
    total += subtotals[at];

//// condense
// Reduces a Hermitian matrix to a real tridiagonal one, or any square one to a real bidiagonal one.
// The latter reflects columns and rows in turn, so its odd steps see the matrix transposed.
// A step's change to the matrix is left to the next step, which then reads and writes it only once:
// it makes that change, and takes each line's product with its own `v`. Every group finds that `v`
// for itself, and then has some of the lines. One group can take many steps in a launch.
$start
enum { IS_HERMITIAN = $is_hermitian, TEAMS = GROUP < 8 ? GROUP : 8, LANES = GROUP / TEAMS };
local number parts[GROUP], subtotals[TEAMS];
const long steps = IS_HERMITIAN ? n : 2 * n;
matrix += which * n * n;
vectors += which * steps * n;
taus += which * steps;
products += which * 2 * n;
bands += which * 2 * steps;
int step = begin;
do {
    const int pivot = IS_HERMITIAN ? step : step / 2, start = IS_HERMITIAN ? step + 1 : (step + 1) / 2;
    const bool is_across = !IS_HERMITIAN && step % 2;
    const long line_step = is_across ? 1 : n, element_step = is_across ? n : 1;
    const int team = is_across ? item % TEAMS : item / LANES, lane = is_across ? item / TEAMS : item % LANES;
    global const number *const u = vectors + max(step - 1, 0) * n, *const p = products + (step & 1) * n;
    number part = 0, total = 0;
    #if $is_hermitian
    for (int at = step + item; step && at < n; at += GROUP)
        part += TIMES(p[at], u[at]);
    $group_sum
    const real middle = step ? REAL(TIMES(taus[step - 1], total)) / 2 : 0;
    #endif
    #undef CHANGE
    #undef UPDATED
    #if $is_hermitian
    #define CHANGE(line, at) (TIMES(u[at], p[line] - CONJUGATE(u[line]) * middle) + CONJUGATE(TIMES(u[line], p[at] - CONJUGATE(u[at]) * middle)))
    #else
    #define CHANGE(line, at) TIMES(u[line], p[at])
    #endif
    #define UPDATED(line, at) (matrix[(line) * line_step + (at) * element_step] - (step ? CHANGE(line, at) : (number)0))
    part = 0;
    for (int at = start + 1 + item; at < n; at += GROUP) {
        const number element = UPDATED(pivot, at);
        part += COUNTED(element);
    }
    $group_sum
    const number head = start < n ? UPDATED(pivot, start) : (number)0;
    const real rest = REAL(total);
    $reflection
    for (int at = start + item; !group && at < n; at += GROUP) {
        const number element = UPDATED(pivot, at);
        vectors[step * n + at] = at == start ? FROM_REAL(1) : TIMES(element, scale);
    }
    if (!item && !group) {
        taus[step] = tau;
        bands[step] = IS_HERMITIAN ? REAL(UPDATED(pivot, pivot)) : 0;
        bands[steps + step] = beta;
    }
    int top = pivot + 1 + group * TEAMS;
    do {
        const int line = top + team;
        part = 0;
        for (int first = start + lane; line < n && first < n; first += BATCH * LANES) {
            number values[BATCH];
            #pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                const int at = first + k * LANES < n ? first + k * LANES : first;
                const number element = UPDATED(pivot, at);
                const number v = at == start ? FROM_REAL(1) : TIMES(element, scale);
                values[k] = UPDATED(line, at);
                if (first + k * LANES < n)
                    part += TIMES(CONJUGATE(v), values[k]);
            }
            #pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                if (first + k * LANES < n)
                    matrix[line * line_step + (first + k * LANES) * element_step] = values[k];
            }
        }
        parts[lane * TEAMS + team] = part;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < TEAMS && top + item < n) {
            total = 0;
            for (int at = item; at < GROUP; at += TEAMS)
                total += parts[at];
            products[(~step & 1) * n + top + item] = TIMES(CONJUGATE(tau), total);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    } while ((top += groups * TEAMS) < n);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
} while (++step < end);

//// block_factor
// The product of `width` reflections is I - V T V*. This writes the transpose of T, from V* V.
// A group has one row of T. Once an element is known, its share is taken from all the later ones.
$arithmetic
local number sums[$most_width];
const long which = get_group_id(0) / width, row = get_group_id(0) % width;
const int item = get_local_id(0);
gram += which * width * width;
taus += which * width;
for (int later = item; later < width; later += GROUP)
    sums[later] = FROM_REAL(later == row);
int column = row;
do {
    barrier(CLK_LOCAL_MEM_FENCE);
    const number element = TIMES(sums[column], taus[column]);
    for (int later = item; later < width; later += GROUP) {
        if (later > column)
            sums[later] = LESS(sums[later], element, gram[column * width + later]);
    }
} while (++column < width);
for (int each = item; each < width; each += GROUP)
    out[(which * width + each) * width + row] = each < row ? (number)0 : TIMES(sums[each], taus[each]);

//// reflect_each
// A work-item takes one short line through all the reflections, or through their adjoints.
$arithmetic
const long which = id / lines;
if (which >= count)
    return;
matrix += which * matrix_step + id % lines * line_step;
for (int turn = 0; turn < reflections; ++turn) {
    const long each = is_adjoint ? turn : reflections - 1 - turn;
    global const number *const v = vectors + (which * reflections + each) * length;
    const number tau = taus[which * reflections + each];
    if (SIZE(tau) == 0)
        continue;
    number sum = 0;
    for (int at = each; at < length; ++at)
        sum += TIMES(CONJUGATE(v[at]), matrix[at]);
    const number turned = is_adjoint ? CONJUGATE(tau) : tau, factor = TIMES(turned, sum);
    for (int at = each; at < length; ++at)
        matrix[at] = LESS(matrix[at], v[at], factor);
}
