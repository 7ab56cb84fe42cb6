//// wrapping_power
#ifndef HAS_WRAPPING_POWER_$type
#define HAS_WRAPPING_POWER_$type
$type wrapping_power_$type($type base, $type exponent)
{
    $type result = ($type)(1);
    while ($any(exponent != ($type)(0))) {
        result = (exponent & ($type)(1)) != ($type)(0) ? result * base : result;
        base *= base;
        exponent >>= 1;
    }
    return result;
}
#endif

//// inline_exp
#ifndef HAS_INLINE_EXP
#define HAS_INLINE_EXP
// Within about one unit in the last place, and several times as fast as a call into PoCL's library.
static inline __attribute__((always_inline)) float8 inline_exp_float8(float8 x)
{
    #pragma OPENCL FP_CONTRACT ON
    // Beyond these the result is zero or infinite. A NaN passes both.
    x = x < -105.0f ? (float8)(-105.0f) : x;
    x = x > 89.0f ? (float8)(89.0f) : x;
    // x = n log 2 + r. In a sum with 1.5 * 2^23, n is rounded and lies in the low bits.
    const float8 shifted = x * M_LOG2E_F + 12582912.0f, n = shifted - 12582912.0f;
    const float8 r = (x - n * 0.693115234375f) - n * 3.1946183e-05f;
    // A minimax fit of (exp(r) - 1 - r) / r^2.
    float8 p = 0.0013814465f * r + 0.008368781f;
    p = (p * r + 0.041668393f) * r + 0.1666652f;
    p = (p * r + 0.49999994f) * (r * r) + r;
    // 2^n as two factors, because it may not be a normal number itself.
    const uint8 exponents = as_uint8(shifted) - 0x4B400000U + 254U, first = exponents >> 1;
    return (p + 1.0f) * as_float8(first << 23) * as_float8((exponents - first) << 23);
}
#endif
