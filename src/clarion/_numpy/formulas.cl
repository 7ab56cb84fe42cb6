//// common_divisor
// Stein's algorithm, which needs no division.
ulong formula(ulong a, ulong b)
{
    if (!a || !b)
        return a | b;
    const ulong twos = popcount(((a | b) - 1) & ~(a | b));
    a >>= popcount((a - 1) & ~a);
    while (b) {
        b >>= popcount((b - 1) & ~b);
        const ulong least = min(a, b);
        b = max(a, b) - least;
        a = least;
    }
    return a << twos;
}

//// set_bits
uchar formula(ulong bits) { return popcount(bits); }

//// high_product
ulong formula(ulong a, ulong b) { return mul_hi(a, b); }

//// bessel_i0
// By its power series, or beyond 20 by its asymptotic one.
$real formula($real x)
{
    x = fabs(x);
    $real sum = 1;
    if (x < 20) {
        for (int k = 40; k; --k)
            sum = 1 + sum * (x * (1 / ($real)(2 * k))) * (x * (1 / ($real)(2 * k)));
        return sum;
    }
    const $real inverse = 1 / x;
    for (int k = 24; k; --k)
        sum = 1 + sum * inverse * (($real)((2 * k - 1) * (2 * k - 1)) / (8 * k));
    return exp(x) * (sum / sqrt(6.28318530717958648$suffix * x));
}
