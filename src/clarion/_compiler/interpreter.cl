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
    global uchar *buffers[] = {$buffers};
    // A short table comes as an argument. The temporaries follow the table in its buffer.
    global long *const table = (global long *)buffers[args.header >> 16 & 0xFFFF];
    buffers[args.header >> 16 & 0xFFFF] += args.header >> 32;
    for (int word = get_local_id(0); word < (args.header & 0xFFFF); word += GROUP)
        table[word] = args.words[word];
    $body
}

//// gpu
// Each work-item takes one element at a time.
#define OFFSET(access) (((access)[0] >> 16) + (long)i0 * (int)(access)[1] + (axes < 2 ? 0 : \
    (long)i1 * ((access)[1] >> 32) + (long)i2 * (int)(access)[2] + (long)i3 * ((access)[2] >> 32)))
#define SIZE_SHIFT(access) ((int)((access)[0] & 255) % SIGNED_BYTE)
#define FETCH(access, further, low, high) { \
    const int kind = (access)[0] & 255; \
    const long offset = OFFSET(access) + (further); \
    global const uchar *const p = buffers[(access)[0] >> 8 & 255] + offset; \
    if (kind == LONG) low = *(global const ulong *)p; \
    else if (kind == INT) low = *(global const uint *)p; \
    else if (kind == NUMBER) { low = (access)[1]; high = (access)[2]; } \
    else if (kind == SIGNED_INT) low = *(global const int *)p; \
    else if (kind == BYTE) low = *p; \
    else if (kind == POSITION) low = offset >> 3; \
    else if (kind == SIGNED_BYTE) low = *(global const char *)p; \
    else if (kind == SHORT) low = *(global const ushort *)p; \
    else if (kind == SIGNED_SHORT) low = *(global const short *)p; \
    else if (HAS_PAIRS) { low = ((global const ulong *)p)[0]; high = ((global const ulong *)p)[1]; } }
// Reading an uploaded table now spares each instruction the wait for memory.
long touched = 0;
for (int word = 16 * get_local_id(0); !(args.header & 0xFFFF) && word < args.header >> 35; word += 16 * GROUP)
    touched |= ((volatile global long *)table)[word];
barrier(CLK_GLOBAL_MEM_FENCE);
for (global const long *at = table; *at; at += 5 + 3 * (*at >> 16 & 15)) {
    const long head = at[0];
    const int operands = head >> 16 & 15, axes = head >> 20 & 15, indexed = head >> 24 & 255;
    for (uint element = get_local_id(0); element < (uint)(head >> 32); element += GROUP) {
        uint i0 = element, i1 = 0, i2 = 0, i3 = 0;
        if (axes > 1) {
            const uint n0 = at[1] & 0xFFFF, n1 = at[1] >> 16 & 0xFFFF, n2 = at[1] >> 32 & 0xFFFF;
            i1 = i0 / n0, i0 -= i1 * n0;
            if (axes > 2)
                i2 = i1 / n1, i1 -= i2 * n1, i3 = i2 / n2, i2 -= i3 * n2;
        }
        ulong x0 = 0, x1 = 0, y0 = 0, y1 = 0, z0 = 0, z1 = 0;
        if (operands > 1)
            FETCH(at + 8, 0, y0, y1)
        FETCH(at + 5, indexed == GATHERS ? (long)(y0 << SIZE_SHIFT(at + 5)) : 0, x0, x1)
        if (operands > 2)
            FETCH(at + 11, 0, z0, z1)
        ulong r0 = x0, r1 = x1;
        switch ((int)(head & 0xFFFF)) {
        $cases
        }
        const int size = SIZE_SHIFT(at + 2);
        if (indexed != SCATTERS || (long)y0 != LONG_MIN) {
            global uchar *const p = buffers[at[2] >> 8 & 255] + OFFSET(at + 2)
                + (indexed == SCATTERS ? (long)(y0 << size) : 0);
            if (size == LONG) *(global ulong *)p = r0;
            else if (size == INT) *(global uint *)p = r0;
            else if (size == BYTE) *p = r0;
            else if (size == SHORT) *(global ushort *)p = r0;
            else if (HAS_PAIRS) ((global ulong *)p)[0] = r0, ((global ulong *)p)[1] = r1;
        }
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}
#undef OFFSET
#undef SIZE_SHIFT
#undef FETCH

//// cpu
// The one work-item takes a block of a line at a time, and computes in the fused kernels' vectors.
enum { BLOCK = 256 };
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

//// case
case $number: { // $name
    $body
    break;
}
