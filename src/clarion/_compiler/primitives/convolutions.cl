//// slide
// out[i] is the sum of taps[k] * signal[i + k - reach], over what lies inside the signal.
// A group takes the taps in chunks. A work-item has EACH neighbouring sums, and slides a window of as
// many elements through its registers. EACH is odd, so that neighbours read different banks.
enum { EACH = $each, CHUNK = 16 * EACH, TILE = GROUP * EACH };
local out_t elements[TILE + CHUNK], factors[CHUNK];
const int item = get_local_id(0);
const long first = start + get_group_id(0) * TILE;
local const out_t *const own = elements + item * EACH;
out_t totals[EACH];
#pragma unroll
for (int i = 0; i < EACH; ++i)
    totals[i] = 0;
long done = clamp(reach - first - TILE + 1, 0L, width - 1);
const long end = min(width, length + reach - first);
do {
    const long low = first + done - reach;
    const int size = min(end - done, (long)CHUNK);
    for (int at = item; at < TILE + CHUNK; at += GROUP)
        elements[at] = (ulong)(low + at) < length ? signal[low + at] : 0;
    for (int at = item; at < size; at += GROUP)
        factors[at] = taps[done + at];
    barrier(CLK_LOCAL_MEM_FENCE);
    const long place = low + item * EACH;
    out_t sums[EACH], window[EACH];
    #pragma unroll
    for (int i = 0; i < EACH; ++i) {
        sums[i] = 0;
        window[i] = own[i];
    }
    int k = 0;
    // Near an end the terms are taken one by one, since padding must not meet a tap that is NaN.
    for (; k + EACH <= size && place >= 0 && place + size + EACH <= length; k += EACH) {
        #pragma unroll
        for (int j = 0; j < EACH; ++j) {
            #pragma unroll
            for (int i = 0; i < EACH; ++i)
                sums[i] = fma(factors[k + j], window[(i + j) % EACH], sums[i]);
            window[j] = own[k + j + EACH];
        }
    }
    for (; k < size; ++k) {
        #pragma unroll
        for (int i = 0; i < EACH; ++i)
            sums[i] = (ulong)(place + k + i) < length ? fma(factors[k], own[k + i], sums[i]) : sums[i];
    }
    #pragma unroll
    for (int i = 0; i < EACH; ++i)
        totals[i] += sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
} while ((done += CHUNK) < end);
#pragma unroll
for (int i = 0; i < EACH; ++i)
    elements[item * EACH + i] = totals[i];
barrier(CLK_LOCAL_MEM_FENCE);
for (int at = item; at < TILE && first + at < count; at += GROUP)
    out[first + at] = elements[at];
