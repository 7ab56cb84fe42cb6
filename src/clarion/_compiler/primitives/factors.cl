// Each blocked kernel finishes one panel, of at most PANEL rows or columns, in each matrix of a stack.
// The rest of the matrix is left to a matrix product.

//// panel
$arithmetic
#undef PACKED
#define PACKED(row, column) ((row) * ((row) + 1) / 2 + (column))
enum { PANEL = $panel };
const int item = get_local_id(0), size = width;

//// forward
// Solves the packed lower `triangle` for one column, sixteen rows at a time.
for (int top = 0; top < size; top += 16) {
    number rest[16];
    #pragma unroll
    for (int i = 0; i < 16; ++i)
        rest[i] = given[min(top + i, size - 1) * given_step];
    for (int earlier = 0; earlier < top; earlier += 8) {
        number known[8];
        #pragma unroll
        for (int j = 0; j < 8; ++j)
            known[j] = solved[(earlier + j) * solved_step];
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
            #pragma unroll
            for (int j = 0; j < 8; ++j)
                rest[i] = LESS(rest[i], triangle[PACKED(top + i, earlier + j)], known[j]);
        }
    }
    #pragma unroll
    for (int j = 0; j < 16; ++j) {
        if ($has_diagonal)
            rest[j] = OVER(rest[j], triangle[PACKED(top + j, top + j)]);
        #pragma unroll
        for (int i = j + 1; i < 16; ++i)
            rest[i] = LESS(rest[i], triangle[PACKED(top + i, top + j)], rest[j]);
        if (top + j < size)
            solved[(top + j) * solved_step] = rest[j];
    }
}

//// load_triangle
local number triangle[PACKED(PANEL, 0)];
for (int at = item; at < PANEL * PANEL; at += GROUP) {
    const int row = at % PANEL, column = at / PANEL;
    if (column <= row)
        triangle[PACKED(row, column)] = row < size ? $element : (number)(row == column);
}
barrier(CLK_LOCAL_MEM_FENCE);

//// cholesky
// It reads the upper triangle, and writes U of U* U. Every group factors the corner for itself,
// and then has some of the columns beside it. A pivot that is not positive becomes zero; NaN stays.
$start
const long corner = get_group_id(0) / groups * n * n + first * n + first;
const long beside = get_group_id(0) % groups * GROUP + item + size;
$load_triangle
// Columns are scaled at the end, which saves a barrier for each.
enum { SIDE = GROUP < 16 ? GROUP : 16 };
for (int done = 0; done < size - 1; ++done) {
    const real pivot = *(local real *)(triangle + PACKED(done, done)), reciprocal = 1 / pivot;
    for (int row = done + 1 + item / SIDE; row < size; row += GROUP / SIDE) {
        number factor = triangle[PACKED(row, done)] * reciprocal;
        // The reciprocal of an extreme pivot overflows or underflows.
        if (!isnormal(reciprocal))
            factor = triangle[PACKED(row, done)] / pivot;
        for (int column = done + 1 + item % SIDE; column <= row; column += SIDE)
            triangle[PACKED(row, column)] = LESS(triangle[PACKED(row, column)], factor, CONJUGATE(triangle[PACKED(column, done)]));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
local real roots[PANEL];
for (int row = item; row < PANEL; row += GROUP) {
    const real pivot = *(local real *)(triangle + PACKED(row, row));
    roots[row] = pivot <= 0 ? 0 : sqrt(pivot);
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int at = item; at < PANEL * PANEL; at += GROUP) {
    const int row = at % PANEL, column = at / PANEL;
    if (column <= row && row < size) {
        number value = 0;
        *(private real *)&value = roots[row];
        value = triangle[PACKED(row, column)] = row == column ? value : triangle[PACKED(row, column)] / roots[column];
        if (get_group_id(0) % groups == 0)
            out[corner + column * n + row] = CONJUGATE(value);
    }
}
barrier(CLK_LOCAL_MEM_FENCE);
if (first + beside < n) {
    global const number *const given = matrix + corner + beside;
    global number *const solved = out + corner + beside;
    const long given_step = n, solved_step = n;
    $forward
}

//// key
// The first row with the largest key is the pivot. The upper word of a size orders it closely enough.
// NaN ranks just above zero, which would make the matrix singular.
#undef KEY
#define KEY(size) (isnan(size) ? 1 : (int)(as_$bits(size) >> (8 * sizeof(real) - 32)) | (size > 0))

//// pivot
// One group factors a panel of `height` rows, which lies column by column, with partial pivoting.
// Each work-item holds its rows of a strip of columns in registers. Rows stay where they are until
// the end. Then `moves` has the row that each of the first came from, and where each of those went.
$start
$key
enum { ROWS = $rows_each, STRIP = $strip };
// The pivots' rows. The extra column keeps a column's elements in different banks.
local number top[PANEL][PANEL + 1];
local int largest_keys[PANEL], pivots[PANEL], row_at[PANEL], place_of[PANEL];
const int rows = height;
panel += get_group_id(0) * height * width;
moves += get_group_id(0) * 2 * PANEL;
swaps += get_group_id(0) * n + first;
bool is_free[ROWS];
#pragma unroll $unrolled
for (int k = 0; k < ROWS; ++k)
    is_free[k] = item + k * GROUP < rows;
for (int j = item; j < PANEL; j += GROUP) {
    largest_keys[j] = INT_MIN;
    pivots[j] = INT_MAX;
    row_at[j] = place_of[j] = j;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int start = 0; start < size; start += STRIP) {
    const int stop = min(start + STRIP, size);
    number values[ROWS][STRIP];
    #pragma unroll $unrolled
    for (int k = 0; k < ROWS; ++k) {
        #pragma unroll
        for (int j = 0; j < STRIP; ++j)
            values[k][j] = is_free[k] && start + j < size ? panel[(start + j) * rows + item + k * GROUP] : 0;
    }
    $catch_up
    for (int done = start; done < stop; ++done) {
        // The strip moves left as it goes, so the column at hand is always its first.
        int key = -1, pivot = 0;
        #pragma unroll $unrolled
        for (int k = 0; k < ROWS; ++k) {
            const real magnitude = SIZE(values[k][0]);
            const int own = is_free[k] ? KEY(magnitude) : -1;
            pivot = own > key ? item + k * GROUP : pivot;
            key = max(own, key);
        }
        atomic_max(largest_keys + done, key);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (key == largest_keys[done])
            atomic_min(pivots + done, pivot);
        barrier(CLK_LOCAL_MEM_FENCE);
        pivot = pivots[done];
        #pragma unroll $unrolled
        for (int k = 0; k < ROWS; ++k) {
            if (pivot == item + k * GROUP) {
                is_free[k] = false;
                #pragma unroll
                for (int j = 0; j < STRIP; ++j)
                    top[done][min(done + j, (int)PANEL)] = values[k][j];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        number upper[STRIP];
        #pragma unroll
        for (int j = 0; j < STRIP; ++j)
            upper[j] = top[done][min(done + j, stop - 1)];
        #pragma unroll $unrolled
        for (int k = 0; k < ROWS; ++k) {
            if (is_free[k]) {
                // Zero stays zero, even below a pivot that is NaN.
                const number factor = SIZE(upper[0]) == 0 || SIZE(values[k][0]) == 0 ? values[k][0] : OVER(values[k][0], upper[0]);
                panel[done * rows + item + k * GROUP] = factor;
                #pragma unroll
                for (int j = 1; j < STRIP; ++j)
                    values[k][j - 1] = LESS(values[k][j], factor, upper[j]);
            }
        }
        if (item == GROUP - 1) {
            // Only the first rows are ever displaced.
            const int place = pivot < size ? place_of[pivot] : pivot, displaced = row_at[done];
            place_of[displaced] = place;
            if (place < size)
                row_at[place] = displaced;
            if (pivot < size)
                place_of[pivot] = done;
            swaps[done] = place != done;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    $finish_pivot_rows
}
for (int at = item; at < PANEL * PANEL; at += GROUP) {
    const int row = at % PANEL, column = at / PANEL;
    if (row < size && column < size) {
        if (place_of[row] >= size)
            panel[column * rows + place_of[row]] = panel[column * rows + row];
        panel[column * rows + row] = top[row][column];
    }
}
for (int row = item; row < PANEL; row += GROUP) {
    moves[row] = pivots[min(row, size - 1)];
    moves[PANEL + row] = row < size ? place_of[row] : 0;
}

//// catch_up
// The strip takes what all the columns before it give.
for (int earlier = 0; earlier < start && item < rows; earlier += 4) {
    number known[ROWS][4];
    #pragma unroll $unrolled
    for (int k = 0; k < ROWS; ++k) {
        #pragma unroll
        for (int i = 0; i < 4; ++i)
            known[k][i] = is_free[k] ? panel[(earlier + i) * rows + item + k * GROUP] : 0;
    }
    #pragma unroll
    for (int i = 0; i < 4; ++i) {
        #pragma unroll
        for (int j = 0; j < STRIP; ++j) {
            const number upper = top[earlier + i][min(start + j, size - 1)];
            #pragma unroll $unrolled
            for (int k = 0; k < ROWS; ++k)
                values[k][j] = LESS(values[k][j], known[k][i], upper);
        }
    }
}

//// finish_pivot_rows
// The strip's pivots get the rest of their rows: L to the left, and U to the right.
for (int at = item; at < STRIP * PANEL; at += GROUP) {
    const int row = start + at / PANEL, column = at % PANEL;
    if (row < stop && (column < row || (column >= stop && column < size)))
        top[row][column] = panel[column * rows + pivots[row]];
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int at = item; at < STRIP * PANEL; at += GROUP) {
    const int row = start + at / PANEL, column = at % PANEL;
    if (column >= stop && column < size) {
        number value = top[row][column];
        #pragma unroll 4
        for (int earlier = 0; earlier < start; ++earlier)
            value = LESS(value, top[row][earlier], top[earlier][column]);
        top[row][column] = value;
    }
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int column = stop + item; column < size; column += GROUP) {
    number solved[STRIP];
    #pragma unroll
    for (int j = 0; j < STRIP; ++j) {
        solved[j] = top[start + j][column];
        #pragma unroll
        for (int i = 0; i < j; ++i)
            solved[j] = LESS(solved[j], top[start + j][start + i], solved[i]);
    }
    #pragma unroll
    for (int j = 1; j < STRIP; ++j)
        top[start + j][column] = solved[j];
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

//// pivot_across_groups
// The work of `pivot`, with the same result, for which each work-item holds one whole row. At each
// column every group offers its best row in `mail`, and all take the best of those.
$start
$key
$bounded_waits
enum { WORDS = sizeof(number) / 4 };
const int number_in_stack = get_group_id(0) / groups, group = get_group_id(0) % groups;
const int rows = height, row = group * GROUP + item;
panel += number_in_stack * height * width;
moves += number_in_stack * 2 * PANEL;
swaps += number_in_stack * n + first;
mail += number_in_stack * 2 * groups * (GROUP + 1);
// A row has as many words as a group has work-items.
local number offer[PANEL], upper[PANEL];
local int own_keys[PANEL], own_items[PANEL], best_keys[PANEL], best_groups[PANEL], offered_place, present;
bool is_free = row < rows;
int place = row;
number values[PANEL];
#pragma unroll
for (int j = 0; j < PANEL; ++j)
    values[j] = is_free && j < size ? panel[j * rows + row] : 0;
if (item < PANEL) {
    own_keys[item] = best_keys[item] = INT_MIN;
    own_items[item] = best_groups[item] = INT_MAX;
}
// The groups wait for each other, so all must be running. If other work keeps one out for long, the
// count is spoiled, and all leave the panel to `pivot_if_absent`. A full count cannot be spoiled.
if (item == 0) {
    volatile global int *const roll = rolls + number_in_stack * n + first;
    int seen = atomic_inc(roll) + 1;
    for (int tries = 0; seen < groups; ++tries)
        seen = tries < patience ? *roll : atomic_cmpxchg(roll, seen, groups + 1);
    present = seen;
}
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (present != groups)
    return;
ulong polls = 0;
for (int done = 0; done < size; ++done) {
    // A letter has a word, a place and the column's stamp, and is written whole, so it needs no fence.
    // No group is more than a column ahead of another, so two sets of boxes are enough.
    volatile global ulong *const offers = mail + done % 2 * groups * GROUP + item;
    volatile global ulong *const keys = mail + (2 * GROUP + done % 2) * groups;
    const ushort stamp = rows - done;
    const real magnitude = SIZE(values[0]);
    const int key = is_free ? KEY(magnitude) : -1;
    atomic_max(own_keys + done, key);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0)
        keys[group] = upsample((uint)own_keys[done], (uint)stamp);
    if (key == own_keys[done])
        atomic_min(own_items + done, item);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == own_items[done]) {
        #pragma unroll
        for (int j = 0; j < PANEL; ++j)
            offer[j] = values[j];
        offered_place = place;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    offers[group * GROUP] = upsample(((local uint *)offer)[item], upsample((ushort)offered_place, stamp));
    ulong letter;
    int seen_key = INT_MIN, seen_group = 0;
    for (int other = item; other < groups; other += GROUP) {
        while ((ushort)(letter = keys[other]) != stamp && ++polls < MOST_POLLS)
            ;
        seen_group = (int)(letter >> 32) > seen_key ? other : seen_group;
        seen_key = max((int)(letter >> 32), seen_key);
    }
    if (item < groups)
        atomic_max(best_keys + done, seen_key);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < groups && seen_key == best_keys[done])
        atomic_min(best_groups + done, seen_group);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int best = best_groups[done];
    while ((ushort)(letter = offers[best * GROUP]) != stamp && ++polls < MOST_POLLS)
        ;
    // Rows turn left as they go: the column at hand is first, and the factors so far are last.
    const int column = done + item / WORDS, pivots_place = (ushort)(letter >> 16);
    ((local uint *)upper)[item] = column < PANEL ? letter >> 32 : 0;
    if (group == 0 && column % PANEL < size)
        ((global uint *)(panel + column % PANEL * rows + done))[item % WORDS] = letter >> 32;
    if (group == best && item == own_items[done]) {
        for (int j = done; j < (done == size - 1 ? PANEL : done + 1); ++j)
            moves[j] = row;
        swaps[done] = place != done;
        is_free = false;
        place = done;
    } else if (place == done) {
        place = pivots_place;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const number factor = SIZE(upper[0]) == 0 || magnitude == 0 ? values[0] : OVER(values[0], upper[0]);
    #pragma unroll
    for (int j = 1; j < PANEL; ++j)
        values[j - 1] = LESS(values[j], factor, upper[j]);
    values[PANEL - 1] = factor;
}
// Inside the loop, PoCL would miscompile this.
if (polls >= MOST_POLLS)
    GIVE_UP();
if (is_free) {
    #pragma unroll
    for (int j = 0; j < PANEL; ++j)
        panel[j * rows + place] = values[j];
}
if (row < PANEL)
    moves[PANEL + row] = row < size ? place : 0;

//// pivot_if_absent
if (rolls[get_group_id(0) * n + first] == groups)
    return;
$pivot

//// eliminate
// Each work-item has a column from the panel's first on. It moves its rows as the panel's were
// moved, and gives it its part of U.
$start
const long number_in_stack = get_group_id(0) / groups, beside = get_group_id(0) % groups * GROUP + item;
panel += number_in_stack * height * width;
moves += number_in_stack * 2 * PANEL;
local int sources[PANEL], places[PANEL];
for (int row = item; row < PANEL; row += GROUP) {
    sources[row] = moves[row];
    places[row] = moves[PANEL + row];
}
$load_triangle
global number *const solved = matrix + (number_in_stack * n + first) * pitch + first + beside;
if (beside < size) {
    for (int row = 0; row <= beside; ++row)
        solved[row * pitch] = panel[beside * height + row];
} else if (first + beside < pitch) {
    number rising[PANEL];
    #pragma unroll
    for (int row = 0; row < PANEL; ++row)
        rising[row] = solved[sources[row] * pitch];
    for (int top = 0; top < size; top += 16) {
        number sinking[16];
        #pragma unroll
        for (int i = 0; i < 16; ++i)
            sinking[i] = solved[min(top + i, size - 1) * pitch];
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
            if (places[top + i] >= size)
                solved[places[top + i] * pitch] = sinking[i];
        }
    }
    #pragma unroll
    for (int row = 0; row < PANEL; ++row)
        solved[min(row, size - 1) * pitch] = rising[row];
    global const number *const given = solved;
    const long given_step = pitch, solved_step = pitch;
    $forward
}

//// substitute
// Solves an upper triangle, from its last row up, for each of the columns that follow the square.
$start
matrix += (get_group_id(0) / groups * n + first + size - 1) * pitch;
const long beside = n + get_group_id(0) % groups * GROUP + item, last = first + size - 1;
$load_triangle
if (beside < pitch) {
    global number *const solved = matrix + beside;
    global const number *const given = solved;
    const long given_step = -pitch, solved_step = -pitch;
    $forward
}

//// substitute_one
// One group solves the upper triangle from `first` to `end` for one of those columns, last panel first.
$start
enum { LANES = GROUP > PANEL ? GROUP / PANEL : 1 };
local number parts[PANEL][LANES], rest[PANEL], triangle[PACKED(PANEL, 0)];
const long given = n + get_group_id(0) % columns;
matrix += get_group_id(0) / columns * n * pitch;
out += get_group_id(0) * n;
for (int stop = end; stop > first; stop -= PANEL) {
    const int height = min(stop - (int)first, (int)PANEL);
    // Rows count from the panel's last.
    for (int row = item / LANES; row < height; row += GROUP / LANES) {
        global const number *const line = matrix + (stop - 1 - row) * pitch;
        number part = item % LANES ? 0 : line[given];
        #pragma unroll 8
        for (int known = stop + item % LANES; known < end; known += LANES)
            part = LESS(part, line[known], out[known]);
        parts[row][item % LANES] = part;
        for (int column = item % LANES; column <= row; column += LANES)
            triangle[PACKED(row, column)] = line[stop - 1 - column];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = item; row < height; row += GROUP) {
        number total = 0;
        for (int lane = 0; lane < LANES; ++lane)
            total += parts[row][lane];
        rest[row] = row ? total : OVER(total, triangle[0]);
    }
    for (int done = 0; done < height; ++done) {
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int row = done + 1 + item; row < height; row += GROUP) {
            const number left = LESS(rest[row], triangle[PACKED(row, done)], rest[done]);
            rest[row] = row > done + 1 ? left : OVER(left, triangle[PACKED(row, row)]);
        }
    }
    for (int row = item; row < height; row += GROUP)
        out[stop - 1 - row] = rest[row];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

//// update
// Takes the product of `height` rows of `left` and a panel's rows of the matrix from as many of its
// rows. Each work-item has sixteen of those in one column.
$start
local number factors[PANEL][16];
const long band = get_group_id(0) / groups, bands = (height + 15) / 16, top = band % bands * 16;
const long column = get_group_id(0) % groups * GROUP + item;
left += band / bands * left_step;
matrix += band / bands * n * pitch + column;
for (int at = item; at < PANEL * 16; at += GROUP) {
    const int row = row_step == 1 ? at % 16 : at / PANEL, term = row_step == 1 ? at / 16 : at % PANEL;
    factors[term][row] = term < size ? left[min(top + row, height - 1) * row_step + term * term_step] : 0;
}
barrier(CLK_LOCAL_MEM_FENCE);
if (column < columns) {
    number rest[16];
    #pragma unroll
    for (int i = 0; i < 16; ++i)
        rest[i] = matrix[written + min(top + i, height - 1) * pitch];
    #pragma unroll 4
    for (int term = 0; term < size; ++term) {
        const number known = matrix[read + term * pitch];
        #pragma unroll
        for (int i = 0; i < 16; ++i)
            rest[i] = LESS(rest[i], factors[term][i], known);
    }
    #pragma unroll
    for (int i = 0; i < 16; ++i) {
        if (top + i < height)
            matrix[written + (top + i) * pitch] = rest[i];
    }
}

//// eliminate_small
// A work-item has a whole matrix of order N in registers, and one `column` of what is given, which is
// in `rows[i][N]` and becomes the solution.
#pragma unroll
for (int i = 0; i < N; ++i) {
    #pragma unroll
    for (int j = 0; j < N; ++j)
        rows[i][j] = matrix[(which * N + i) * N + j];
}
int swapped = 0;
#pragma unroll
for (int done = 0; done < N; ++done) {
    real largest = -1;
    int pivot = done;
    #pragma unroll
    for (int i = done; i < N; ++i) {
        const real own = SIZE(rows[i][done]), magnitude = isnan(own) ? TINY : own;
        pivot = magnitude > largest ? i : pivot;
        largest = fmax(magnitude, largest);
    }
    swapped += pivot != done;
    #pragma unroll
    for (int i = done + 1; i < N; ++i) {
        #pragma unroll
        for (int j = done; j <= N; ++j) {
            const number upper = rows[done][j], lower = rows[i][j];
            rows[done][j] = i == pivot ? lower : upper;
            rows[i][j] = i == pivot ? upper : lower;
        }
    }
    #pragma unroll
    for (int i = done + 1; i < N; ++i) {
        const number own = rows[i][done], top = rows[done][done];
        const number factor = SIZE(top) == 0 || SIZE(own) == 0 ? own : OVER(own, top);
        #pragma unroll
        for (int j = done + 1; j <= N; ++j)
            rows[i][j] = LESS(rows[i][j], factor, rows[done][j]);
    }
}
#pragma unroll
for (int i = N - 1; i >= 0; --i) {
    #pragma unroll
    for (int j = N - 1; j > i; --j)
        rows[i][N] = LESS(rows[i][N], rows[i][j], rows[j][N]);
    rows[i][N] = OVER(rows[i][N], rows[i][i]);
}

//// solve_small
$arithmetic
enum { N = $order };
const long which = id / max(columns, 1L), column = id - which * max(columns, 1L);
if (which >= count)
    return;
number rows[N][N + 1];
#pragma unroll
for (int i = 0; i < N; ++i)
    rows[i][N] = columns ? given[(which * N + i) * columns + column] : (number)0;
$eliminate
#pragma unroll
for (int i = 0; i < N; ++i) {
    if (columns)
        out[(which * N + i) * columns + column] = rows[i][N];
    if (!column)
        pivots[which * N + i] = rows[i][i];
}
if (!column)
    swaps[which] = swapped;

//// invert_small
$arithmetic
enum { N = $order };
const long which = id / N, column = id % N;
if (which >= count)
    return;
number rows[N][N + 1];
#pragma unroll
for (int i = 0; i < N; ++i)
    rows[i][N] = FROM_REAL(i == column);
$eliminate
#pragma unroll
for (int i = 0; i < N; ++i) {
    out[(which * N + i) * N + column] = rows[i][N];
    if (SIZE(rows[i][i]) == 0)
        *flag = raised;
}
