// Each kernel finishes one panel, of at most PANEL rows or columns, in each matrix of a stack.
// The rest of the matrix is left to a matrix product.

//// arithmetic
#undef TIMES
#undef OVER
#undef SIZE
#undef CONJUGATE
#undef LESS
#undef PACKED
#define PACKED(row, column) ((row) * ((row) + 1) / 2 + (column))
#if $is_complex
#define TIMES(a, b) ((a).xx * (b) + (a).yy * (b).yx * (number)(-1, 1))
#define CONJUGATE(a) ((a) * (number)(1, -1))
#define SIZE(a) (fabs((a).x) + fabs((a).y))
#define OVER(a, b) (TIMES(a, CONJUGATE(b) / SIZE(b)) / (dot((b) / SIZE(b), (b) / SIZE(b)) * SIZE(b)))
#define LESS(c, a, b) ((c) - TIMES(a, b))
#else
#define LESS(c, a, b) fma(-(a), b, c)
#define TIMES(a, b) ((a) * (b))
#define CONJUGATE(a) (a)
#define SIZE(a) fabs(a)
#define OVER(a, b) ((a) / (b))
#endif
typedef $number number;
typedef $real real;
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
// and then has some of the columns beside it. A pivot that is not positive becomes NaN or zero.
$arithmetic
const long corner = get_group_id(0) / groups * n * n + first * n + first;
const long beside = get_group_id(0) % groups * GROUP + item + size;
$load_triangle
// Columns are scaled at the end, which saves a barrier for each.
enum { SIDE = GROUP < 16 ? GROUP : 16 };
for (int done = 0; done < size - 1; ++done) {
    const real reciprocal = 1 / *(local real *)(triangle + PACKED(done, done));
    for (int row = done + 1 + item / SIDE; row < size; row += GROUP / SIDE) {
        const number factor = triangle[PACKED(row, done)] * reciprocal;
        for (int column = done + 1 + item % SIDE; column <= row; column += SIDE)
            triangle[PACKED(row, column)] = LESS(triangle[PACKED(row, column)], factor, CONJUGATE(triangle[PACKED(column, done)]));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
local real roots[PANEL];
for (int row = item; row < PANEL; row += GROUP)
    roots[row] = sqrt(*(local real *)(triangle + PACKED(row, row)));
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

//// pivot
// One group factors the panel, whose `height` rows it copies column by column, with partial
// pivoting. It goes in Crout's order, which writes each element once. `origins` gets the row that
// each row was, and `swaps` the row that each of the first changed places with.
$arithmetic
local number upper[PANEL][PANEL], pivot_row[PANEL];
local int largest_keys[PANEL], pivots[PANEL];
const int rows = height;
panel += get_group_id(0) * height * width;
origins += get_group_id(0) * height;
swaps += get_group_id(0) * n + first;
matrix += (get_group_id(0) * n + first) * pitch + first;
for (int row = item; row < rows; row += GROUP) {
    origins[row] = row;
    for (int block = 0; block < size; block += 16) {
        number values[16];
        #pragma unroll
        for (int j = 0; j < 16; ++j)
            values[j] = matrix[row * pitch + min(block + j, size - 1)];
        #pragma unroll
        for (int j = 0; j < 16; ++j)
            panel[min(block + j, size - 1) * rows + row] = values[j];
    }
}
for (int j = item; j < PANEL; j += GROUP) {
    largest_keys[j] = INT_MIN;
    pivots[j] = INT_MAX;
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int done = 0; done < size; ++done) {
    global number *const column = panel + done * height;
    const int block = done / 8 * 8;
    // The column before this one has yet to be divided by its pivot.
    const number corner = done ? upper[done - 1][done - 1] : 0;
    real largest = -1;
    int pivot = done;
    for (int row = done + item; row < rows; row += GROUP) {
        number value = column[row], factor = done ? column[row - rows] : 0, known[8];
        if (done > block) {
            #pragma unroll
            for (int j = 0; j < 6; ++j)
                known[j] = block + j < done - 1 ? panel[(block + j) * rows + row] : 0;
            #pragma unroll
            for (int j = 0; j < 6; ++j)
                value = block + j < done - 1 ? LESS(value, known[j], upper[block + j][done]) : value;
            column[row - rows] = factor = SIZE(corner) == 0 ? factor : OVER(factor, corner);
            column[row] = value = LESS(value, factor, upper[done - 1][done]);
        } else if (done) {
            // Eight columns at once take what all before them give, which saves reading those.
            column[row - rows] = SIZE(corner) == 0 ? factor : OVER(factor, corner);
            number values[8];
            #pragma unroll
            for (int k = 0; k < 8; ++k)
                values[k] = column[min(k, size - 1 - done) * rows + row];
            for (int earlier = 0; earlier < done; earlier += 8) {
                #pragma unroll
                for (int j = 0; j < 8; ++j)
                    known[j] = panel[(earlier + j) * rows + row];
                #pragma unroll
                for (int j = 0; j < 8; ++j) {
                    #pragma unroll
                    for (int k = 0; k < 8; ++k)
                        values[k] = LESS(values[k], known[j], upper[earlier + j][min(done + k, size - 1)]);
                }
            }
            #pragma unroll
            for (int k = 0; k < 8; ++k) {
                if (done + k < size)
                    column[k * rows + row] = values[k];
            }
            value = values[0];
        }
        pivot = SIZE(value) > largest ? row : pivot;
        largest = SIZE(value) > largest ? SIZE(value) : largest;
    }
    // The upper word of a size orders it closely enough.
    const int key = $upper_word | (largest > 0);
    atomic_max(largest_keys + done, key);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (key == largest_keys[done])
        atomic_min(pivots + done, pivot);
    barrier(CLK_LOCAL_MEM_FENCE);
    pivot = pivots[done];
    if (item < PANEL) {
        const int own = item ? 0 : origins[done], other = item ? 0 : origins[pivot];
        for (int j = item; j < size; j += GROUP) {
            const number kept = panel[j * height + done], moved = panel[j * height + pivot];
            panel[j * height + pivot] = kept;
            pivot_row[j] = moved;
        }
        if (item == 0) {
            origins[done] = other;
            origins[pivot] = own;
            swaps[done] = pivot;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (int j = item; j < size; j += GROUP) {
        number value = pivot_row[j];
        #pragma unroll 8
        for (int t = j < block + 8 ? block : 0; t < (j > done ? done : 0); ++t)
            value = LESS(value, pivot_row[t], upper[t][j]);
        panel[j * height + done] = upper[done][j] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}
const number corner = upper[size - 1][size - 1];
for (int row = size + item; row < rows && SIZE(corner) != 0; row += GROUP)
    panel[(size - 1) * height + row] = OVER(panel[(size - 1) * height + row], corner);

//// eliminate
// Each work-item has a column from the panel's first on. It swaps its rows as the panel's were
// swapped, and gives it its part of U. The rows that leave the panel all come from it.
$arithmetic
const long number_in_stack = get_group_id(0) / groups, beside = get_group_id(0) % groups * GROUP + item;
panel += number_in_stack * height * width;
origins += number_in_stack * height;
swaps += number_in_stack * n + first;
local int sources[PANEL], targets[PANEL], displaced[PANEL];
for (int row = item; row < PANEL; row += GROUP) {
    sources[row] = origins[min(row, size - 1)];
    targets[row] = swaps[min(row, size - 1)];
    displaced[row] = origins[targets[row]];
}
$load_triangle
global number *const solved = matrix + (number_in_stack * n + first) * pitch + first + beside;
if (beside < size) {
    for (int row = 0; row <= beside; ++row)
        solved[row * pitch] = panel[beside * height + row];
} else if (first + beside < pitch) {
    number rising[PANEL], sinking[PANEL];
    #pragma unroll
    for (int row = 0; row < PANEL; ++row) {
        rising[row] = solved[sources[row] * pitch];
        sinking[row] = solved[displaced[row] * pitch];
    }
    #pragma unroll
    for (int row = 0; row < PANEL; ++row) {
        solved[targets[row] * pitch] = sinking[row];
        solved[min(row, size - 1) * pitch] = rising[row];
    }
    global const number *const given = solved;
    const long given_step = pitch, solved_step = pitch;
    $forward
}

//// substitute
// Solves an upper triangle, from its last row up, for each of the columns that follow the square.
$arithmetic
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
// One group solves the whole upper triangle for one of those columns, from the last panel up.
$arithmetic
enum { LANES = GROUP > PANEL ? GROUP / PANEL : 1 };
local number parts[PANEL][LANES], rest[PANEL], triangle[PACKED(PANEL, 0)];
const long given = n + get_group_id(0) % columns;
matrix += get_group_id(0) / columns * n * pitch;
out += get_group_id(0) * n;
for (int stop = n; stop > 0; stop -= PANEL) {
    const int height = min(stop, (int)PANEL);
    // Rows count from the panel's last.
    for (int row = item / LANES; row < height; row += GROUP / LANES) {
        global const number *const line = matrix + (stop - 1 - row) * pitch;
        number part = item % LANES ? 0 : line[given];
        #pragma unroll 8
        for (int known = stop + item % LANES; known < n; known += LANES)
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
