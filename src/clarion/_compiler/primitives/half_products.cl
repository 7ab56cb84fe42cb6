// A product of float16 matrices on NVIDIA's tensor cores, with sums in float32. Both operands and the
// result are in C order, and their rows are whole runs of eight elements, aligned to 16 bytes.

//// half_product
// A group has a square tile of the result, and each warp a part of that. While one stage of DEPTH
// terms is multiplied, the next is being copied into local memory.
enum { TILE = 128, DEPTH = 32, WARPS_ACROSS = GROUP / 64 };
// A warp's part, in the instruction's blocks of 16 rows and 8 columns.
enum { TALL = 4, WIDE = TILE / WARPS_ACROSS / 8 };
// The padding spreads each column over the banks.
enum { LEFT_PITCH = DEPTH + 8, RIGHT_PITCH = TILE + 8, STAGE = TILE * LEFT_PITCH + DEPTH * RIGHT_PITCH };
local ushort shared[2 * STAGE] __attribute__((aligned(16)));
const uint base = (size_t)shared;
const int item = get_local_id(0), lane = item % 32, warp = item / 32;
const int warp_row = warp / WARPS_ACROSS * 16 * TALL, warp_column = warp % WARPS_ACROSS * 8 * WIDE;
// Tiles go down a band of rows and then across, so that those that run together share their operands.
enum { BAND = 16 };
const int tiles_down = (rows + TILE - 1) / TILE, tiles_across = (columns + TILE - 1) / TILE;
const int plane = (int)get_group_id(0) / (tiles_down * tiles_across), tile = (int)get_group_id(0) % (tiles_down * tiles_across);
const int band = tile / (BAND * tiles_across) * BAND, in_band = tile - band * tiles_across, height = min((int)BAND, tiles_down - band);
const long top = (long)(band + in_band % height) * TILE, first = (long)(in_band / height) * TILE;
// Past an edge of the result, a work-item copies the last run again.
enum { RUNS = TILE * DEPTH / 8 / GROUP, RIGHT_ROWS = GROUP / (TILE / 8), LEFT_ROWS = GROUP / (DEPTH / 8) };
const int left_term = item % (DEPTH / 8) * 8, left_row = item / (DEPTH / 8);
const int right_term = item / (TILE / 8), right_column = item % (TILE / 8) * 8;
global const ushort *left_sources[RUNS];
#pragma unroll
for (int n = 0; n < RUNS; ++n)
    left_sources[n] = (global const ushort *)left + plane * left_step + min(top + left_row + n * LEFT_ROWS, rows - 1) * terms;
global const ushort *const right_source = (global const ushort *)right + plane * right_step + min(first + right_column, columns - 8);
float sums[TALL][WIDE][4] = {{{0}}};
const int length = terms;
int next = 0, filled = 0;
$fetch
while (next < length) {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    const int ready = filled;
    next += DEPTH;
    filled = 1 - filled;
    if (next < length) {
        $fetch
    }
    const uint left_tile = base + 2 * (ready * STAGE + (warp_row + lane % 16) * LEFT_PITCH + lane / 16 * 8);
    const uint right_tile = base + 2 * (ready * STAGE + TILE * LEFT_PITCH + lane % 16 * RIGHT_PITCH + warp_column + lane / 16 * 8);
    #pragma unroll
    for (int k = 0; k < DEPTH; k += 16) {
        uint a[TALL][4], b[WIDE][2];
        #pragma unroll
        for (int i = 0; i < TALL; ++i)
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                : "=r"(a[i][0]), "=r"(a[i][1]), "=r"(a[i][2]), "=r"(a[i][3]) : "r"(left_tile + 2 * (16 * i * LEFT_PITCH + k)) : "memory");
        #pragma unroll
        for (int j = 0; j < WIDE; j += 2)
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                : "=r"(b[j][0]), "=r"(b[j][1]), "=r"(b[j + 1][0]), "=r"(b[j + 1][1]) : "r"(right_tile + 2 * (k * RIGHT_PITCH + 8 * j)) : "memory");
        #pragma unroll
        for (int j = 0; j < WIDE; ++j) {
            #pragma unroll
            for (int i = 0; i < TALL; ++i)
                asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                    : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]), "r"(b[j][0]), "r"(b[j][1]));
        }
    }
}
#pragma unroll
for (int i = 0; i < 2 * TALL; ++i) {
    const long row = top + warp_row + 8 * i + lane / 4;
    #pragma unroll
    for (int j = 0; j < WIDE; ++j) {
        const long column = first + warp_column + 8 * j + lane % 4 * 2;
        const float2 pair = (float2)(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
        if (row < rows && column < columns)
            vstorea_half2_rte(pair, 0, (global half *)out + (plane * rows + row) * columns + column);
    }
}

//// fetch
// Starts to copy the terms from `next` on into the stage `filled`. Those past the last become zeros.
#pragma unroll
for (int n = 0; n < RUNS; ++n) {
    const int across = next + left_term, down = next + right_term + n * RIGHT_ROWS;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::
        "r"(base + 2 * (filled * STAGE + (left_row + n * LEFT_ROWS) * LEFT_PITCH + left_term)),
        "l"(left_sources[n] + min(across, length - 8)), "r"(across < length ? 16 : 0) : "memory");
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::
        "r"(base + 2 * (filled * STAGE + TILE * LEFT_PITCH + (right_term + n * RIGHT_ROWS) * RIGHT_PITCH + right_column)),
        "l"(right_source + min(down, length - 1) * columns), "r"(down < length ? 16 : 0) : "memory");
}
asm volatile("cp.async.commit_group;" ::: "memory");
