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
// Tiles go down a band of rows and then across, so that those that run together share their operands.
enum { BAND = 16 };
const index plane = (uindex)tile / (uindex)(tiles_across * tiles_down), in_plane = tile - plane * tiles_across * tiles_down;
const index top = (uindex)in_plane / (uindex)(BAND * tiles_across) * BAND, in_band = in_plane - top * tiles_across;
const index band_height = min((index)BAND, tiles_down - top), along = (uindex)in_band / (uindex)band_height;
const index left_start = (top + in_band - along * band_height) * HEIGHT, right_start = along * WIDTH;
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
$loop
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

//// loop
for (index next = DEPTH, turn = 0; next - DEPTH < terms; next += DEPTH, turn = STAGE - turn) {
    $fetch
    local const number *const left_tile = shared + turn, *const right_tile = left_tile + DEPTH * left_pitch;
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
    local number *const left_filled = shared + (STAGE - turn), *const right_filled = left_filled + DEPTH * left_pitch;
    $stash
    barrier(CLK_LOCAL_MEM_FENCE);
}

//// place_for_mma
// Each warp is 8 x 4 work-items, as the instruction lays out its result.
const int x = item % 4 + item / 32 % (ACROSS / 4) * 4, y = item / 4 % 8 + item / (8 * ACROSS) * 8;

//// fragments
// Each instruction takes four terms.
#pragma unroll
for (int i = 0; i < TALL; ++i)
    a[$which][i] = shared[turn + ($first + x % 4) * left_pitch + $row_of];
#pragma unroll
for (int j = 0; j < WIDE / 2; ++j)
    b[$which][j] = shared[turn + DEPTH * left_pitch + ($first + x % 4) * right_pitch + x / 4 * 4 * WIDE + j * 8 + y % 8];

//// loop_with_mma
// Fragments are read a step ahead, so that there is work in hand on both sides of the barrier.
number a[2][TALL], b[2][WIDE / 2];
index next = DEPTH, turn = 0;
$fetch
$first_fragments
while (next - DEPTH < terms) {
    #pragma unroll
    for (int step = 0; step < DEPTH / 4; ++step) {
        if (step == DEPTH / 4 - 1) {
            turn = STAGE - turn;
            local number *const left_filled = shared + turn, *const right_filled = left_filled + DEPTH * left_pitch;
            $stash
            barrier(CLK_LOCAL_MEM_FENCE);
            next += DEPTH;
            $fetch
        }
        $next_fragments
        #pragma unroll
        for (int i = 0; i < TALL; i += 2) {
            #pragma unroll
            for (int j = 0; j < WIDE; j += 2)
                asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                    : "+d"(sums[i][j]), "+d"(sums[i][j + 1]), "+d"(sums[i + 1][j]), "+d"(sums[i + 1][j + 1])
                    : "d"(a[step % 2][i]), "d"(a[step % 2][i + 1]), "d"(b[step % 2][j / 2]));
        }
    }
}
barrier(CLK_LOCAL_MEM_FENCE);
