//// matmul
// A group computes a tile of one product, and each work-item 4 x 4 of that. Both operands pass
// through local memory, DEPTH terms at a time, and are read along whichever axis is contiguous.
enum { ACROSS = $across, DOWN = GROUP / ACROSS, WIDTH = 4 * ACROSS, HEIGHT = 4 * DOWN, DEPTH = 16 };
local out_t left_tile[DEPTH][HEIGHT + 1], right_tile[DEPTH][WIDTH + 1];
const long tiles_across = (columns + WIDTH - 1) / WIDTH, tiles_down = (rows + HEIGHT - 1) / HEIGHT;
const long tile = get_group_id(0), batch = tile / tiles_across / tiles_down;
const long top = tile / tiles_across % tiles_down * HEIGHT, start = tile % tiles_across * WIDTH;
const int item = get_local_id(0), x = item % ACROSS, y = item / ACROSS;
left += left_starts[batch];
right += right_starts[batch];
out_t sums[4][4] = {{0}};
for (long first = 0; first < terms; first += DEPTH) {
    for (int at = item; at < DEPTH * HEIGHT; at += GROUP) {
        const int k = left_term == 1 ? at % DEPTH : at / HEIGHT, i = left_term == 1 ? at / DEPTH : at % HEIGHT;
        const bool is_inside = first + k < terms && top + i < rows;
        left_tile[k][i] = is_inside ? left[(top + i) * left_row + (first + k) * left_term] : 0;
    }
    for (int at = item; at < DEPTH * WIDTH; at += GROUP) {
        const int k = right_term == 1 ? at % DEPTH : at / WIDTH, j = right_term == 1 ? at / DEPTH : at % WIDTH;
        const bool is_inside = first + k < terms && start + j < columns;
        right_tile[k][j] = is_inside ? right[(first + k) * right_term + (start + j) * right_column] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < DEPTH; ++k) {
        #pragma unroll
        for (int i = 0; i < 4; ++i) {
            #pragma unroll
            for (int j = 0; j < 4; ++j) {
                const out_t a = left_tile[k][y + i * DOWN], b = right_tile[k][x + j * ACROSS], c = sums[i][j];
                sums[i][j] = $multiply_add;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
#pragma unroll
for (int i = 0; i < 4; ++i) {
    #pragma unroll
    for (int j = 0; j < 4; ++j) {
        const long row = top + y + i * DOWN, column = start + x + j * ACROSS;
        if (row < rows && column < columns)
            out[(batch * rows + row) * columns + column] = sums[i][j];
    }
}
