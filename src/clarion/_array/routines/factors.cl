// Each matrix is dense and n x n, and has a work-group. A kernel finishes the columns from `first`
// up to `stop`, and leaves those to the right to a matrix product.

//// arithmetic
#undef TIMES
#undef OVER
#undef SIZE
#undef CONJUGATE
#if $is_complex
#define TIMES(a, b) ((a).xx * (b) + (a).yy * (b).yx * (number)(-1, 1))
#define CONJUGATE(a) ((a) * (number)(1, -1))
#define SIZE(a) (fabs((a).x) + fabs((a).y))
#define OVER(a, b) (TIMES(a, CONJUGATE(b) / SIZE(b)) / (dot((b) / SIZE(b), (b) / SIZE(b)) * SIZE(b)))
#else
#define TIMES(a, b) ((a) * (b))
#define CONJUGATE(a) (a)
#define SIZE(a) fabs(a)
#define OVER(a, b) ((a) / (b))
#endif

//// lu
// With partial pivoting. `rows` says where each row came from, and after them, how many swaps.
typedef matrix_t number;
$arithmetic
local $real sizes[GROUP];
local int candidates[GROUP];
const int item = get_local_id(0);
matrix += get_group_id(0) * n * n;
rows += get_group_id(0) * (n + 1);
for (long column = first; column < stop; ++column) {
    $real largest = -1;
    int pivot = column;
    for (long row = column + item; row < n; row += GROUP) {
        const $real size = SIZE(matrix[row * n + column]);
        pivot = size > largest ? row : pivot;
        largest = size > largest ? size : largest;
    }
    sizes[item] = largest;
    candidates[item] = pivot;
    for (int gap = GROUP / 2; gap; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < gap && (sizes[item + gap] > sizes[item]
                || (sizes[item + gap] == sizes[item] && candidates[item + gap] < candidates[item]))) {
            sizes[item] = sizes[item + gap];
            candidates[item] = candidates[item + gap];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    pivot = candidates[0];
    for (long across = item; across < n; across += GROUP) {
        const number kept = matrix[column * n + across];
        matrix[column * n + across] = matrix[pivot * n + across];
        matrix[pivot * n + across] = kept;
    }
    if (item == 0) {
        const long kept = rows[column];
        rows[column] = rows[pivot];
        rows[pivot] = kept;
        rows[n] += pivot != column;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const number corner = matrix[column * n + column];
    for (long row = column + 1 + item; row < n && SIZE(corner) != 0; row += GROUP) {
        const number factor = matrix[row * n + column] = OVER(matrix[row * n + column], corner);
        for (long across = column + 1; across < stop; ++across)
            matrix[row * n + across] -= TIMES(factor, matrix[column * n + across]);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}

//// cholesky
// It reads and writes the lower triangle. A corner that is not positive becomes NaN or zero.
typedef matrix_t number;
$arithmetic
const int item = get_local_id(0);
matrix += get_group_id(0) * n * n;
for (long column = first; column < stop; ++column) {
    const $real corner = sqrt(*(global $real *)(matrix + column * n + column));
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (long row = column + item; row < n; row += GROUP) {
        number diagonal = 0;
        *(private $real *)&diagonal = corner;
        matrix[row * n + column] = row == column ? diagonal : matrix[row * n + column] / corner;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (long row = column + 1 + item; row < n; row += GROUP)
        for (long across = column + 1; across < min(stop, row + 1); ++across)
            matrix[row * n + across] -= TIMES(matrix[row * n + column], CONJUGATE(matrix[across * n + column]));
    barrier(CLK_GLOBAL_MEM_FENCE);
}

//// substitute
// Solves a small lower triangle for each column of `x`. An upper one is given with its axes reversed.
typedef x_t number;
$arithmetic
if (id >= count)
    return;
triangle += id / columns * triangle_batch;
x += id / columns * x_batch + id % columns * x_column;
for (long row = 0; row < n; ++row) {
    number rest = x[row * x_row];
    for (long before = 0; before < row; ++before)
        rest -= TIMES(triangle[row * triangle_row + before * triangle_column], x[before * x_row]);
    x[row * x_row] = has_unit_diagonal ? rest : OVER(rest, triangle[row * (triangle_row + triangle_column)]);
}
