//// stockham
// One pass joins RADIX transforms of length `done` into one, and leaves the results in order.
typedef $real real;
enum { RADIX = $radix };
const out_t roots[RADIX] = {$roots};
if (id >= count)
    return;
const long apart = length / RADIX, row = id / apart * length, k = id % apart % done;
out_t terms[RADIX];
#pragma unroll
for (int r = 0; r < RADIX; ++r) {
    const real turn = (real)(2 * r * k) / (real)(done * RADIX);
    const out_t a = source[row + id % apart + r * apart];
    terms[r] = r && k ? a * cospi(turn) + a.yx * (out_t)(-sign, sign) * sinpi(turn) : a;
}
#pragma unroll
for (int q = 0; q < RADIX; ++q) {
    out_t sum = terms[0];
    #pragma unroll
    for (int r = 1; r < RADIX; ++r) {
        const out_t root = roots[q * r % RADIX];
        sum += terms[r] * root.x + terms[r].yx * (out_t)(-sign, sign) * root.y;
    }
    out[row + (id % apart - k) * RADIX + k + q * done] = sum;
}
