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
#define SCATTER(p, step, count, value) { \
    (p)[0] = (value).s0; \
    if (count > 1) (p)[1 * (step)] = (value).s1; \
    if (count > 2) (p)[2 * (step)] = (value).s2; \
    if (count > 3) (p)[3 * (step)] = (value).s3; \
    if (count > 4) (p)[4 * (step)] = (value).s4; \
    if (count > 5) (p)[5 * (step)] = (value).s5; \
    if (count > 6) (p)[6 * (step)] = (value).s6; \
    if (count > 7) (p)[7 * (step)] = (value).s7; }
#define TAIL_LANES(count) (LANES < (int8)((int)LESSER(count, 8)) ? LANES : (int8)(0))
#define PUT(p, step, size, place, lane, count, value) \
    if (count > lane && (place) != LONG_MIN) (p)[lane * (step) + size * (place)] = value;
#define SCATTER_AT(p, step, size, at, count, x) { \
    PUT(p, step, size, (at).s0, 0, count, (x).s0) PUT(p, step, size, (at).s1, 1, count, (x).s1) \
    PUT(p, step, size, (at).s2, 2, count, (x).s2) PUT(p, step, size, (at).s3, 3, count, (x).s3) \
    PUT(p, step, size, (at).s4, 4, count, (x).s4) PUT(p, step, size, (at).s5, 5, count, (x).s5) \
    PUT(p, step, size, (at).s6, 6, count, (x).s6) PUT(p, step, size, (at).s7, 7, count, (x).s7) }
// On some processors PoCL does not inline built-in functions. Even vload8 is then a call, which
// spills every vector register, so the simple ones are spelled without functions.
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#ifdef __clang__
#define UNALIGNED(T) typedef T##8 __attribute__((aligned(sizeof(T)))) unaligned
#define LOAD(T, p, value) { UNALIGNED(T); value = *(global const unaligned *)(p); }
#define STORE(T, p, value) { UNALIGNED(T); *(global unaligned *)(p) = value; }
#define CONVERT(T, value) __builtin_convertvector(value, T)
#else
#define LOAD(T, p, value) value = vload8(0, p);
#define STORE(T, p, value) vstore8(value, 0, p);
#define CONVERT(T, value) convert_##T(value)
#endif
// No mask of 64 bytes goes to a built-in function: see whole_with_avx512 in helpers.cl.
#define ANY(mask) any(CONVERT(int8, mask))
// One core alone keeps too few loads in flight to reach the memory's speed.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(p, bytes) __builtin_prefetch((const void *)((size_t)(p) + (bytes)), 0, 2);
#else
#define PREFETCH(p, bytes)
#endif
#endif

//// tile
const index ${space}_across = ($length + args.${space}_length - 1) / args.${space}_length;
const index ${space}_start = $number % ${space}_across * args.${space}_length;
const index ${space}_stop = LESSER(${space}_start + args.${space}_length, $length);
const index ${space}_first_line = $number / ${space}_across * args.${space}_lines;
const index ${space}_stop_line = LESSER(${space}_first_line + args.${space}_lines, (index)($lines));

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

//// stage
// A transposed operand is copied in long runs, so that gathering from it never leaves the cache.
$type staged$access[$side * $pitch];
for (index i1 = kept_start; i1 < kept_stop; ++i1) {
    $type *const line = staged$access + (i1 - kept_start) * $pitch - kept_first_line;
    for (index i0 = kept_first_line; i0 < kept_stop_line; i0 += 64 / sizeof($type))
        PREFETCH($address, $ahead);
    for (index i0 = kept_first_line; i0 < kept_stop_line; ++i0)
        line[i0] = *($address);
}

//// vectors
for (index $i = $first; $i < $stop; $i += 8$further) {
    const index count = $stop - $i;
    $body
}

//// vectors_then_tail
// Without the tests for a tail, a loop is up to twice as fast, and takes longer to compile.
{
    index $i = $first;
    for (; $i + 8 <= $stop; $i += 8$further) {
        const index count = 8;
        $body
    }
    for (; $i < $stop; $i += 8$further) {
        const index count = ($stop - $i) & 7;
        $body
    }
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

//// rows_pass
{
    index v = 0;
    $lines
}

//// rows_blocks
for (index block = reduced_start; block < reduced_stop; block += 128) {
    const index block_stop = LESSER(block + 128, reduced_stop);
    $start
    $vectors
    $fold
}

//// strip
{
    index v = 0;
    $vectors
}

//// columns_blocks
// Each lane has a row of its own, and a strip of rows advances together.
for (index block = reduced_start; block < reduced_stop; block += 8) {
    const index block_stop = LESSER(block + 8, reduced_stop);
    $strip
}

//// columns_block
$start
for (index $r = block; $r < block_stop; ++$r) {
    $step
}
$fold
