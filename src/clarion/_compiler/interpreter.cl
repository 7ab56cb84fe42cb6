// The interpreter: one work-group runs a table of elementwise instructions in turn.
//
// An instruction is two words, then three for its destination and for each operand. A word of zero
// ends the table. From the lowest bit:
//
//   head     case: 16, operands: 4, axes: 4, what is indexed: 8, elements: 32
//   extents  16 for each of four axes, fastest first
//   access   kind: 8, buffer: 8, offset in bytes: 48. Then four strides of 32, or a number
//
// A value is held as the bits of one word, or of two if it has 16 bytes. A case computes `r` from
// `x`, `y` and `z`. In a gather or a scatter, `y` says how many elements further `x` or `r` lies.

//// kernel
#pragma OPENCL FP_CONTRACT OFF
$extensions
$helpers
typedef struct {
    // The words that follow: 16, the buffer of the table: 16, the table's bytes there: 32.
    long header, form;
    long words[$inline_words];
} KERNEL_NAME_args;

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(
    $parameters
    const KERNEL_NAME_args args)
{
    enum { BYTE, SHORT, INT, LONG, PAIR, SIGNED_BYTE, SIGNED_SHORT, SIGNED_INT, NUMBER, POSITION };
    enum { GATHERS = 1, SCATTERS = 2, GROUP = $group_size, HAS_PAIRS = $has_pairs };
    // A short table comes as an argument. The temporaries follow the table in its buffer.
    const int given_words = args.header & 0xFFFF, own = args.header >> 16 & 0xFFFF;
    $body
}

//// gpu
// Each work-item takes one element at a time. One alone is slow, so the usual path has few steps.
// An argument that is indexed at run time would be copied to each work-item's own memory.
global uchar *local buffers[$buffer_count];
local long given[$inline_words];
if (get_local_id(0) == 0) {
    $listing
    #pragma unroll
    for (int word = 0; word < $inline_words; ++word)
        if (word < 16 || given_words >= 16)
            given[word] = args.words[word];
}
barrier(CLK_LOCAL_MEM_FENCE);
global long *const table = (global long *)buffers[own];
for (int word = get_local_id(0); word < given_words; word += GROUP)
    table[word] = given[word];
// Reading an uploaded table now spares each instruction the wait for memory.
for (int word = 16 * get_local_id(0); !given_words && word < args.header >> 35; word += 16 * GROUP)
    (void)((volatile global long *)table)[word];
barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
if (get_local_id(0) == 0)
    buffers[own] += args.header >> 32;
barrier(CLK_LOCAL_MEM_FENCE);
#define KIND(k) ((int)first[k] & 255)
#define SIZE_SHIFT(k) (KIND(k) < SIGNED_BYTE ? KIND(k) : KIND(k) - SIGNED_BYTE)
#define AT(k, T) (*(global T *)(buffers[(int)first[k] >> 8 & 255] + offsets[k]))
#define FETCH(k, low, high) \
    low = second[k]; \
    if (KIND(k) == LONG) low = AT(k, ulong); \
    if (KIND(k) == INT) low = AT(k, uint); \
    if (HAS_PAIRS) high = at[4 + 3 * k]; \
    if (!(1 << KIND(k) & (1 << LONG | 1 << INT | 1 << NUMBER))) { \
        if (KIND(k) == BYTE) low = AT(k, uchar); \
        else if (KIND(k) == SIGNED_INT) low = AT(k, int); \
        else if (KIND(k) == POSITION) low = offsets[k] >> 3; \
        else if (KIND(k) == SIGNED_BYTE) low = AT(k, char); \
        else if (KIND(k) == SHORT) low = AT(k, ushort); \
        else if (KIND(k) == SIGNED_SHORT) low = AT(k, short); \
        else if (HAS_PAIRS) low = AT(k, ulong), high = (&AT(k, ulong))[1]; \
    }
global const long *at = table;
for (long head = *at; head; ) {
    const int operands = head >> 16 & 15, axes = head >> 20 & 15, indexed = head >> 24 & 255;
    // The table's buffer has room for these reads beyond its last instruction.
    const long first[] = {at[2], at[5], at[8], at[11]}, second[] = {at[3], at[6], at[9], at[12]};
    const long next = at[5 + 3 * operands];
    for (uint element = get_local_id(0); element < (uint)(head >> 32); element += GROUP) {
        long offsets[4];
        #pragma unroll
        for (int k = 0; k < 4; ++k)
            offsets[k] = (first[k] >> 16) + (long)(int)element * (int)second[k];
        if (axes > 1) {
            const uint n0 = at[1] & 0xFFFF, n1 = at[1] >> 16 & 0xFFFF, n2 = at[1] >> 32 & 0xFFFF;
            int i1 = element / n0, i2 = 0, i3 = 0;
            const int skipped = i1 * n0;
            if (axes > 2)
                i2 = i1 / n1, i1 -= i2 * n1, i3 = i2 / n2, i2 -= i3 * n2;
            #pragma unroll
            for (int k = 0; k < 4; ++k) {
                offsets[k] += (long)i1 * (int)(second[k] >> 32) - (long)skipped * (int)second[k];
                if (axes > 2)
                    offsets[k] += (long)i2 * (int)at[4 + 3 * k] + i3 * (at[4 + 3 * k] >> 32);
            }
        }
        ulong x0, x1 = 0, y0 = 0, y1 = 0, z0 = 0, z1 = 0;
        if (operands > 1) {
            FETCH(2, y0, y1)
            if (operands > 2) {
                FETCH(3, z0, z1)
            } else if (indexed == GATHERS) {
                offsets[1] += y0 << SIZE_SHIFT(1);
            } else if (indexed) {
                if ((long)y0 == LONG_MIN)
                    continue;
                offsets[0] += y0 << SIZE_SHIFT(0);
            }
        }
        FETCH(1, x0, x1)
        ulong r0 = x0, r1 = x1;
        switch ((int)head & 0xFFFF) {
        $cases
        }
        if (KIND(0) == LONG) AT(0, ulong) = r0;
        else if (SIZE_SHIFT(0) == INT) AT(0, uint) = r0;
        else if (SIZE_SHIFT(0) == BYTE) AT(0, uchar) = r0;
        else if (SIZE_SHIFT(0) == SHORT) AT(0, ushort) = r0;
        else if (HAS_PAIRS) AT(0, ulong) = r0, (&AT(0, ulong))[1] = r1;
    }
    at += 5 + 3 * operands, head = next;
    barrier(CLK_GLOBAL_MEM_FENCE);
}
#undef KIND
#undef SIZE_SHIFT
#undef AT
#undef FETCH

//// cpu
// The one work-item takes a block of a line at a time, and computes in the fused kernels' vectors.
enum { BLOCK = 256 };
global uchar *buffers[$buffer_count];
$listing
global long *const table = (global long *)buffers[own];
buffers[own] += args.header >> 32;
for (int word = 0; word < given_words; ++word)
    table[word] = args.words[word];
// The destination's, then each operand's.
ulong8 low[4][BLOCK / 8], high[4][HAS_PAIRS ? BLOCK / 8 : 1];
#define VECTORS _Pragma("clang loop unroll(disable)") for (int v = 0; 8 * v < count; ++v)
#define AT(T) (*(global T *)(p + j * step))
for (global const long *at = table; *at; at += 5 + 3 * (*at >> 16 & 15)) {
    const int operands = *at >> 16 & 15, indexed = *at >> 24 & 255;
    const int n0 = at[1] & 0xFFFF, n1 = at[1] >> 16 & 0xFFFF, n2 = at[1] >> 32 & 0xFFFF;
    int i0 = 0, i1 = 0, i2 = 0, i3 = 0;
    for (int left = *at >> 32; left > 0; ) {
        // Indexed elements go one by one.
        const int count = indexed ? 1 : LESSER(n0 - i0, BLOCK);
        // The last operand comes first, and the destination last.
        _Pragma("clang loop unroll(disable)")
        for (int k = operands; k >= 0; --k) {
            global const long *const access = at + 2 + 3 * k;
            const int kind = access[0] & 255, size = kind < SIGNED_BYTE ? kind : kind - SIGNED_BYTE;
            const long step = (int)access[1];
            long offset = (access[0] >> 16) + i0 * step + i1 * (access[1] >> 32)
                + (long)i2 * (int)access[2] + i3 * (access[2] >> 32);
            ulong *const lows = (ulong *)low[k], *const highs = (ulong *)high[k];
            if (indexed && indexed + k == SCATTERS) {
                if ((long)low[2][0].s0 == LONG_MIN)
                    break;
                offset += low[2][0].s0 << size;
            }
            global uchar *const p = buffers[access[0] >> 8 & 255] + offset;
            const int whole = step == 1 << size ? count & -8 : 0;
            if (k == 0) {
                VECTORS {
                    const ulong8 x0 = low[1][v], y0 = low[2][v], z0 = low[3][v];
                    const int w = HAS_PAIRS * v;
                    const ulong8 x1 = high[1][w], y1 = high[2][w], z1 = high[3][w];
                    ulong8 r0 = x0, r1 = x1;
                    switch ((int)(*at & 0xFFFF)) {
                    $cases
                    }
                    if (8 * v < whole && size == LONG)
                        STORE(ulong, p + 64 * v, r0)
                    else if (8 * v < whole && size == INT)
                        STORE(uint, p + 32 * v, CONVERT(uint8, r0))
                    else
                        low[0][v] = r0, high[0][w] = r1;
                }
                _Pragma("clang loop vectorize(disable) unroll(disable)")
                for (int j = size == LONG || size == INT ? whole : 0; j < count; ++j) {
                    if (size == LONG) AT(ulong) = lows[j];
                    else if (size == INT) AT(uint) = lows[j];
                    else if (size == BYTE) AT(uchar) = lows[j];
                    else if (size == SHORT) AT(ushort) = lows[j];
                    else if (HAS_PAIRS) AT(ulong) = lows[j], (&AT(ulong))[1] = highs[j];
                }
                break;
            }
            int done = 0;
            if (kind == LONG || kind == INT) {
                _Pragma("clang loop unroll(disable)")
                for (; done < whole; done += 8) {
                    uint8 narrow;
                    if (kind == LONG)
                        LOAD(ulong, p + 8 * done, low[k][done / 8])
                    else {
                        LOAD(uint, p + 4 * done, narrow)
                        low[k][done / 8] = CONVERT(ulong8, narrow);
                    }
                }
            }
            // A vector is first filled with one element, so that a tail has only sound values.
            const bool is_constant = kind == NUMBER || step == 0;
            _Pragma("clang loop vectorize(disable) unroll(disable)")
            for (int j = done; j < count; j += is_constant ? 8 : 1) {
                ulong first, second = 0;
                switch (kind) {
                case LONG: first = AT(ulong); break;
                case INT: first = AT(uint); break;
                case NUMBER: first = access[1], second = access[2]; break;
                case BYTE: first = AT(uchar); break;
                case SHORT: first = AT(ushort); break;
                case SIGNED_BYTE: first = AT(char); break;
                case SIGNED_SHORT: first = AT(short); break;
                case SIGNED_INT: first = AT(int); break;
                case POSITION: first = (offset + j * step) >> 3; break;
                default: first = AT(ulong), second = (&AT(ulong))[1];
                }
                if (j & 7) {
                    lows[j] = first;
                    if (HAS_PAIRS)
                        highs[j] = second;
                } else
                    low[k][j / 8] = (ulong8)(first), high[k][HAS_PAIRS * j / 8] = (ulong8)(second);
            }
        }
        left -= count;
        if ((i0 += count) == n0 && (i0 = 0, ++i1 == n1) && (i1 = 0, ++i2 == n2))
            i2 = 0, ++i3;
    }
}
#undef VECTORS
#undef AT

//// next_switch
#ifdef SHORT_SWITCHES
}
switch ((int)($head & 0xFFFF)) {
#endif

//// case
case $number: { // $name
    $body
    break;
}
