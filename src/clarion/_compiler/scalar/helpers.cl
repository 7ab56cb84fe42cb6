//// once
#ifndef HAS_$name
#define HAS_$name
$body
#endif

//// logic
#ifdef __NV_CL_C_VERSION
// NVIDIA's assembler (CUDA 12.9 to 13.2 at least) joins p & q and p | q in one instruction, and
// mixes up the two results if it runs short of predicate registers. It leaves arithmetic alone.
inline int both(int p, int q) { asm("min.u32 %0, %0, %1;" : "+r"(p) : "r"(q)); return p; }
inline int either(int p, int q) { asm("max.u32 %0, %0, %1;" : "+r"(p) : "r"(q)); return p; }
inline int differ(int p, int q) { asm("sad.u32 %0, %0, %1, 0;" : "+r"(p) : "r"(q)); return p; }
#else
#define both(p, q) ((p) & (q))
#define either(p, q) ((p) | (q))
#define differ(p, q) ((p) ^ (q))
#endif

//// of_long
// Oclgrind rounds twice, unless the integer is unsigned.
#ifdef ROUNDS_LONGS_TWICE
#define $name(x) copysign(convert_$type(abs(x)), $plain)
#else
#define $name(x) $plain
#endif

//// wrapping_power
$type $name($type base, $type exponent)
{
    $type result = ($type)(1);
    while ($any(exponent != ($type)(0))) {
        result = (exponent & ($type)(1)) != ($type)(0) ? result * base : result;
        base *= base;
        exponent >>= 1;
    }
    return result;
}

//// by_magnitude
// Once any lane is 2^23 or more, or not finite, PoCL reduces every lane's angle by a method that
// is wrong for small ones. So the two kinds never share a call.
static inline __attribute__((always_inline)) float8 $name(float8 x)
{
    const int8 is_large = (as_int8(x) & 0x7FFFFFFF) >= 0x4B000000;
    const float8 of_small = $function(is_large ? (float8)(0.0f) : x);
    if (!any(is_large))
        return of_small;
    return is_large ? $function(is_large ? x : (float8)(0x1p23f)) : of_small;
}

//// by_halves
// With AVX-512, PoCL's pow of a double8 can be wrong, and its fmod can take minutes.
static inline __attribute__((always_inline)) double8 $name($parameters)
{
    return (double8)($function($lower), $function($upper));
}

//// whole_with_avx512
// On AMD's Zen 4, PoCL 3 compiles without AVX-512 but links its library for AVX-512. The two pass
// 64 bytes differently, so such a call crashes the compiler or gives a wrong value.
static inline __attribute__((always_inline)) double8 $name($parameters)
{
#if defined(__x86_64__) && !defined(__AVX512F__)
    return (double8)($function($lower), $function($upper));
#else
    return $function($whole);
#endif
}

//// inline_exp
// Within about one unit in the last place, and several times as fast as a call into PoCL's library.
static inline __attribute__((always_inline)) float8 $name(float8 x)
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
