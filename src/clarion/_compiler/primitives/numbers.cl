// The arithmetic of kernels that serve both real and complex matrices.

//// arithmetic
#undef TIMES
#undef OVER
#undef SIZE
#undef SQUARE
#undef CONJUGATE
#undef LESS
#undef REAL
#undef IMAGINARY
#undef FROM_REAL
#undef SCALED
#undef IS_WIDE
#undef RATIO
#undef DIRECTION
#undef EPSILON
#undef TINY
#if $is_complex
#define TIMES(a, b) ((a).xx * (b) + (a).yy * (b).yx * (number)(-1, 1))
#define CONJUGATE(a) ((a) * (number)(1, -1))
#define SIZE(a) (fabs((a).x) + fabs((a).y))
#define SQUARE(a) ((a).x * (a).x + (a).y * (a).y)
#define REAL(a) ((a).x)
#define IMAGINARY(a) ((a).y)
#define FROM_REAL(a) ((number)(a, 0))
// Given one exponent, Oclgrind scales only the first part.
#define SCALED(a, exponent) ldexp(a, (int2)(exponent))
// Smith's division: b is its larger part times a direction of length 1 to 1.42, so nothing overflows.
#define IS_WIDE(b) (fabs((b).x) >= fabs((b).y))
#define RATIO(b) ((IS_WIDE(b) ? (b).y : (b).x) / (IS_WIDE(b) ? (b).x : (b).y))
#define DIRECTION(b) (IS_WIDE(b) ? (number)(1, RATIO(b)) : (number)(RATIO(b), 1))
#define OVER(a, b) (TIMES(a, CONJUGATE(DIRECTION(b)) * (1 / (1 + RATIO(b) * RATIO(b)))) / (IS_WIDE(b) ? (b).x : (b).y))
#define LESS(c, a, b) fma((a).yy, (number)((b).y, -(b).x), fma(-(a).xx, b, c))
#else
#define LESS(c, a, b) fma(-(a), b, c)
#define TIMES(a, b) ((a) * (b))
#define CONJUGATE(a) (a)
#define SIZE(a) fabs(a)
#define SQUARE(a) ((a) * (a))
#define REAL(a) (a)
#define IMAGINARY(a) 0
#define FROM_REAL(a) ((number)(a))
#define SCALED(a, exponent) ldexp(a, exponent)
#define OVER(a, b) ((a) / (b))
#endif
#define EPSILON ${limits}_EPSILON
#define TINY ${limits}_MIN
typedef $number number;
typedef $real real;
typedef $bits bits;
