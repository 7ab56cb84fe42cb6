// A matrix product under the GPU schedule. A group computes one tile of the result, and each of its
// work-items TALL x WIDE of that, in registers. Both operands pass through local memory, DEPTH
// terms at a time, and the next terms are on their way while these are multiplied.

//// product
enum { GROUP = $group_size, TALL = $tall, WIDE = $wide, DEPTH = $depth, ACROSS = $across };
enum { DOWN = GROUP / ACROSS, HEIGHT = TALL * DOWN, WIDTH = WIDE * ACROSS };
// The padding spreads each column over the banks.
enum { left_pitch = HEIGHT + 4, right_pitch = WIDTH + 4, STAGE = DEPTH * (left_pitch + right_pitch) };
typedef $number number;
local number shared[2 * STAGE > DOWN * right_pitch ? 2 * STAGE : DOWN * right_pitch] __attribute__((aligned(16)));
const index tiles_across = ($columns + WIDTH - 1) / WIDTH, tiles_down = ($rows + HEIGHT - 1) / HEIGHT;
const index split = (uindex)get_group_id(0) / (uindex)args.tiles, tile = get_group_id(0) - split * args.tiles;
const index band = (uindex)tile / (uindex)tiles_across, plane = (uindex)band / (uindex)tiles_down;
const index left_start = (band - plane * tiles_down) * HEIGHT, right_start = (tile - band * tiles_across) * WIDTH;
const index first_term = split * args.split_terms, terms = min(args.split_terms, $terms - first_term);
const int item = get_local_id(0);
$place
$indices
$locate
number sums[TALL][WIDE] = {{0}};
{
    const index next = 0;
    local number *const left_filled = shared, *const right_filled = shared + DEPTH * left_pitch;
    $fetch
    $stash
}
barrier(CLK_LOCAL_MEM_FENCE);
for (index next = DEPTH, turn = 0; next - DEPTH < terms; next += DEPTH, turn = STAGE - turn) {
    $fetch
    local const number *const left_tile = shared + turn, *const right_tile = left_tile + DEPTH * left_pitch;
    $multiply
    local number *const left_filled = shared + (STAGE - turn), *const right_filled = left_filled + DEPTH * left_pitch;
    $stash
    barrier(CLK_LOCAL_MEM_FENCE);
}
// The sums go back through local memory, so that what is fused after them is coalesced.
#pragma unroll 1
for (int i = 0; i < TALL; ++i) {
    $registers
    #pragma unroll
    for (int j = 0; j < WIDE; ++j) {
        const int y = (item + j * GROUP) / WIDTH, x = (item + j * GROUP) % WIDTH;
        const bool is_own = left_start + $row_of < $rows && right_start + x < $columns;
        const index $row = min(left_start + $row_of, $rows - 1), $column = min(right_start + x, $columns - 1);
        $loads
    }
    // Moving the rows up keeps each index constant, and so the sums in registers.
    #pragma unroll
    for (int j = 0; j < WIDE; ++j) {
        shared[y * right_pitch + $column_of] = sums[0][j];
        #pragma unroll
        for (int own = 1; own < TALL; ++own)
            sums[own - 1][j] = sums[own][j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int j = 0; j < WIDE; ++j) {
        const int y = (item + j * GROUP) / WIDTH, x = (item + j * GROUP) % WIDTH;
        const index $row = left_start + $row_of, $column = right_start + x;
        if ($row < $rows && $column < $columns) {
            $stores
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

//// locate
// A work-item moves `count` runs of each stage. Past the edge it moves the last line again.
enum { ${side}_runs = $extent * DEPTH / $run, ${side}_count = (${side}_runs + GROUP - 1) / GROUP };
global const number *${side}_source[${side}_count];
$vector ${side}_held[${side}_count];
#pragma unroll
for (int n = 0; n < ${side}_count; ++n) {
    const int run = (item + n * GROUP) % ${side}_runs, k = $term_of, line = $line_of;
    const index $own = min(${side}_start + line, $length - $lines_in_run), $other = 0, $term = first_term + k;
    ${side}_source[n] = (global const number *)($address);
}

//// fetch
#pragma unroll
for (int n = 0; n < ${side}_count; ++n) {
    const int run = (item + n * GROUP) % ${side}_runs;
    ${side}_held[n] = 0;
    if (next + $term_of < terms)
        ${side}_held[n] = *(global const $vector *)(${side}_source[n] + next * $stride);
}

//// stash
#pragma unroll
for (int n = 0; n < ${side}_count; ++n) {
    const int run = item + n * GROUP, k = $term_of, line = $line_of;
    if (${side}_runs % GROUP == 0 || run < ${side}_runs) {
        $writes
    }
}

//// place
// Work-items that run together are a block of 4 x 8, and so share most of what they read.
enum { BLOCK = ACROSS < 8 || DOWN < 4 ? ACROSS : 8, BLOCK_DOWN = DOWN < 4 ? 1 : 4 };
const int x = item % BLOCK + item / (BLOCK * BLOCK_DOWN) % (ACROSS / BLOCK) * BLOCK;
const int y = item / BLOCK % BLOCK_DOWN + item / (ACROSS * BLOCK_DOWN) * BLOCK_DOWN;

//// multiply
#pragma unroll
for (int k = 0; k < DEPTH; ++k) {
    number a[TALL], b[WIDE];
    $reads
    #pragma unroll
    for (int i = 0; i < TALL; ++i) {
        #pragma unroll
        for (int j = 0; j < WIDE; ++j)
            sums[i][j] = $multiply_add;
    }
}

//// place_for_mma
// Each warp is 8 x 4 work-items, as the instruction lays out its result.
const int x = item % 4 + item / 32 % (ACROSS / 4) * 4, y = item / 4 % 8 + item / (8 * ACROSS) * 8;

//// multiply_with_mma
#pragma unroll
for (int first = 0; first < DEPTH; first += 4) {
    number a[TALL], b[WIDE / 2];
    #pragma unroll
    for (int i = 0; i < TALL; ++i)
        a[i] = left_tile[(first + x % 4) * left_pitch + $row_of];
    #pragma unroll
    for (int j = 0; j < WIDE / 2; ++j)
        b[j] = right_tile[(first + x % 4) * right_pitch + x / 4 * 4 * WIDE + j * 8 + y % 8];
    #pragma unroll
    for (int i = 0; i < TALL; i += 2) {
        #pragma unroll
        for (int j = 0; j < WIDE; j += 2)
            asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+d"(sums[i][j]), "+d"(sums[i][j + 1]), "+d"(sums[i + 1][j]), "+d"(sums[i + 1][j + 1])
                : "d"(a[i]), "d"(a[i + 1]), "d"(b[j / 2]));
    }
}
