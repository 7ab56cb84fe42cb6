//// erf
$real formula($real x) { return erf(x); }

//// erfc
$real formula($real x) { return erfc(x); }

//// gamma
$real formula($real x) { return tgamma(x); }

//// gammaln
$real formula($real x) { return isinf(x) ? x : lgamma(x); }

//// ndtr
// The tail magnifies the rounding of the argument, so that is made good to first order.
$real formula($real x)
{
    const $real high = 0.707106781186547524$suffix;
    const $real low = $digits > 24 ? -4.83364665672645673e-17$suffix : 1.21016175e-8$suffix;
    const $real z = -x * high, lost = fma(-x, high, -z) - x * low;
    return erfc(z) * (z > 1 && z < 30 ? 0.5f - z * lost : 0.5f);
}

//// inverse_erf
// The x at which erf is y and erfc is rest. The smaller of those two is the accurate one.
$real inverse_erf($real y, $real rest)
{
    if (!(rest > 0))
        return rest == 0 ? HUGE_VALF : nan(0u);
    // Winitzki's approximation is good to three digits, and each of Halley's steps triples them.
    const $real slope = 1.12837916709551257$suffix;
    const $real w = y < 0.5f ? -log1p(-y * y) : -log(rest * (1 + y));
    const $real t = 4.33074675f - w / 2, root = sqrt(t * t + w * 6.80272109f);
    $real x = sqrt(t > 0 ? w * 6.80272109f / (root + t) : root - t);
    for (int step = 0; step < 1 + ($digits > 24); ++step) {
        if (y < 0.5f) {
            const $real u = (erf(x) - y) / slope * exp(x * x);
            x -= u / (1 + x * u);
            continue;
        }
        // In the tail the steps are on the logarithm. Where erfc would underflow, on its series.
        $real excess, decay;
        if (x < ($digits > 24 ? 25 : 8)) {
            const $real tail = erfc(x);
            excess = log(tail / rest), decay = slope * exp(-x * x) / tail;
        } else {
            $real sum = 1;
            for (int k = 6; k; --k)
                sum = 1 - sum * (2 * k - 1) / (2 * x * x);
            excess = log(sum * slope / (2 * x)) - log(rest) - x * x, decay = 2 * x / sum;
        }
        const $real u = excess / decay;
        x += u / (1 + u * (decay / 2 - x));
    }
    return x;
}

//// erfinv
$real formula($real y) { return copysign(inverse_erf(fabs(y), 1 - fabs(y)), y); }

//// ndtri
$real formula($real p)
{
    const $real x = inverse_erf(fabs(2 * p - 1), 2 * (p < 0.5f ? p : 1 - p));
    return 1.41421356237309505$suffix * (p < 0.5f ? -x : x);
}

//// digamma
// The difference from its value at its positive root, so that it is accurate near that too. Ten
// steps of the recurrence lead to Stirling's series, whose two values are subtracted term by term.
$real formula($real given)
{
    if (given == 0 || given == HUGE_VALF)
        return given == 0 ? -1 / given : given;
    const $real root = 1.46163214496836225$suffix;
    const $real rest = $digits > 24 ? 9.54999542996569772e-17$suffix : -1.24381496e-8$suffix;
    const $real x = given < 0 ? 1 - given : given, d = x - root - rest;
    const $real a = x + 10, b = root + 10, u = 1 / a / a, v = 1 / (b * b);
    $real sum = 0, value = 0, slope = 0;
    for (int k = 9; k >= 0; --k)
        sum += d / (x + k) * (1 / (root + k));
    const $real over[] = {12, -120, 252, -240, 132, -32760, 12}, times[] = {1, 1, 1, 1, 1, 691, 1};
    for (int k = 6; k >= 0; --k) {
        value = value * v + times[k] / over[k];
        slope = slope * u + value;
    }
    const $real result = sum + log1p(d / b) + d / a * (1 / (2 * b) + slope * v * (1 + b / a));
    if (given > 0)
        return result;
    const $real turn = 3.14159265358979324$suffix, part = given - rint(given);
    return part == 0 ? nan(0u) : result - turn * cospi(part) / sinpi(part);
}

//// logit
$real formula($real p)
{
    return p < 0.3f || p > 0.65f ? log(p / (1 - p)) : 2 * atanh(2 * p - 1);
}

//// bessel_j
// Of order 0 or 1. Miller's backward recurrence, on values over (x / 2)^k so that nothing is divided.
// It starts small, since they grow as a factorial. Further out, Hankel's asymptotic series.
$real bessel_j(int order, $real x)
{
    if (x < 25) {
        const $real q = x * x / 4;
        $real even = 0x1p-120f, odd = 0, sum = 0;
        for (int k = $digits > 24 ? 64 : 44; k; k -= 2) {
            sum = fma(sum, q, even);
            odd = fma(($real)k, even, -q * odd);
            even = fma(($real)(k - 1), odd, -q * even);
        }
        return (order ? odd : even) / (even + 2 * q * sum) * (order ? x / 2 : 1);
    }
    const $real inverse = 1 / x;
    $real p = 1, q = 0;
    for (int k = 20; k; --k) {
        const $real step = inverse * (($real)(4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k));
        const $real turned = 1 - step * q;
        q = step * p, p = turned;
    }
    const $real c = cos(x), s = sin(x), scale = sqrt(0.318309886183790672$suffix * inverse);
    return scale * (order ? p * (s - c) + q * (s + c) : p * (c + s) + q * (c - s));
}

//// j0
$real formula($real x) { return bessel_j(0, fabs(x)); }

//// j1
$real formula($real x) { return bessel_j(1, fabs(x)) * copysign(($real)1, x); }

//// i1
// By its power series, or beyond 20 by its asymptotic one.
$real formula($real given)
{
    const $real x = fabs(given), inverse = 1 / x, growth = exp(x / 2);
    $real sum = 1;
    if (x < 20) {
        for (int k = 40; k; --k)
            sum = 1 + sum * (x * (1 / ($real)(2 * k))) * (x * (1 / ($real)(2 * k + 2)));
        return sum * given / 2;
    }
    for (int k = 24; k; --k)
        sum = 1 + sum * inverse * (($real)((2 * k - 1) * (2 * k - 1) - 4) / (8 * k));
    return copysign(growth * (sum / sqrt(6.28318530717958648$suffix * x)) * growth, given);
}
