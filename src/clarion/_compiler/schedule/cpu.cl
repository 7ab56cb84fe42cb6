// The CPU schedule. A work-group is one work-item, which walks a tile in vectors of eight.
// Tails use the same vector arithmetic with repeated lanes, so that an element's result does not
// depend on where it lies.

//// prelude
#ifndef LANES
#define LANES ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#define EACH_LANE(F, p, step, last) \
    F(p, step, 0, last), F(p, step, 1, last), F(p, step, 2, last), F(p, step, 3, last), \
    F(p, step, 4, last), F(p, step, 5, last), F(p, step, 6, last), F(p, step, 7, last)
#define LANE(p, step, lane, last) (p)[(lane < (last) ? lane : (last)) * (step)]
#define GATHER(T, p, step, count) (T##8)(EACH_LANE(LANE, p, step, count - 1))
#define SCATTER(T, p, step, count, value) { \
    T lanes[8]; \
    vstore8(value, 0, lanes); \
    for (int lane = 0; lane < (count); ++lane) (p)[lane * (step)] = lanes[lane]; }
#endif

//// tile
const index ${space}_across = ($length + args.${space}_length - 1) / args.${space}_length;
const index ${space}_start = $number % ${space}_across * args.${space}_length;
const index ${space}_stop = min(${space}_start + args.${space}_length, $length);
const index ${space}_first_line = $number / ${space}_across * args.${space}_lines;
const index ${space}_stop_line = min(${space}_first_line + args.${space}_lines, (index)($lines));

//// lines
for (index ${space}_line = ${space}_first_line; ${space}_line < ${space}_stop_line; ++${space}_line) {
    $indices
    $body
}

//// whole_or_tail
if (count >= 8) {
    $whole
} else {
    $tail
}

//// map
const index item = get_global_id(0);
$tiles
$lines

//// map_line
for (index $i = kept_start; $i < kept_stop; $i += 8) {
    const index count = kept_stop - $i;
    $step
}

//// reduce
const index item = get_global_id(0) / args.splits, split = get_global_id(0) % args.splits;
$tiles
$lines

//// rows_line
// Vectors run along each row.
for (index $i = kept_start; $i < kept_stop; ++$i) {
    $passes
}

//// rows_blocks
for (index block = reduced_start; block < reduced_stop; block += 128) {
    const index block_stop = min(block + 128, reduced_stop);
    $start
    for (index $r = block; $r < block_stop; $r += 8) {
        const index count = block_stop - $r;
        $step
    }
    $fold
}

//// strip
for (index $i = kept_start, v = 0; $i < kept_stop; $i += 8, ++v) {
    const index count = kept_stop - $i;
    $body
}

//// columns_blocks
// Each lane has a row of its own, and a strip of rows advances together.
for (index block = reduced_start; block < reduced_stop; block += 8) {
    const index block_stop = min(block + 8, reduced_stop);
    $strip
}

//// columns_block
$start
for (index $r = block; $r < block_stop; ++$r) {
    $step
}
$fold
