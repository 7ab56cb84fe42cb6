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

//// reflect_panel
// The QR factors of the lines from `first` to `stop`. Each group has `span` of their elements.
// A step reflects by the previous line, and sums the products of its own line with the later ones.
// `sums` carries each group's to the next step, and after them the heads of the lines. So one group
// can take all steps in one launch, and several groups take one in each.
$start
enum { PANEL = $panel, TEAMS = GROUP < PANEL ? GROUP : PANEL, LANES = GROUP / TEAMS };
local number parts[PANEL][LANES + 1], dots[PANEL];
const int team = item / LANES, lane = item % LANES, width = stop - first;
const long low = first + group * span, high = min(low + span, length), plane = (groups + 1) * PANEL;
matrix += (which * lines + first) * length;
vectors += (which * reflections + first) * length;
sums += which * 2 * plane;
int step = begin;
do {
    const int done = max(step - 1, 0);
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
    global number *const v = vectors + done * length, *const own = matrix + min(step, width - 1) * length;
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
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
} while (++step < end);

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
// A work-item has one row of T.
$arithmetic
const long which = id / width, row = id % width;
if (which >= count)
    return;
gram += which * width * width;
out += which * width * width + row;
for (int column = 0; column < width; ++column) {
    number sum = FROM_REAL(column == row);
    for (int earlier = row; earlier < column; ++earlier)
        sum = LESS(sum, out[earlier * width], gram[earlier * width + column]);
    out[column * width] = TIMES(sum, taus[which * width + column]);
}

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
