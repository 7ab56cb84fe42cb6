// Random numbers as functions of a counter and a key. Those without rejection use + - * / and sqrt
// alone, so every schedule and every device that rounds correctly gives the same bits.
// Some sections serve both scalars and a CPU's vectors: the field `n` is then empty, or 8.

//// one_lane
typedef ulong2 pair;
uint low_half(ulong x) { return x; }
ulong widened(uint x) { return x; }

//// eight_lanes
typedef struct { ulong8 x, y; } pair8;
uint8 low_half8(ulong8 x) { return CONVERT(uint8, x); }
ulong8 widened8(uint8 x) { return CONVERT(ulong8, x); }
${real}8 to_real8(long8 x) { return CONVERT(${real}8, x); }

// As frexp, for numbers that are positive and normal.
${real}8 split8(${real}8 x, ${real}8 *exponent)
{
    const ${whole}8 power = (as_${whole}8(x) >> ($digits - 1)) - (as_$whole(($real)0.5f) >> ($digits - 1));
    *exponent = CONVERT(${real}8, CONVERT(int8, power));
    return as_${real}8(as_${whole}8(x) - power * (($whole)1 << ($digits - 1)));
}

//// philox
// Philox 4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
pair$n philox$n(ulong$n counter, ulong$n key)
{
    uint$n a = low_half$n(counter), b = low_half$n(counter >> 32), c = 0, d = 0;
    uint$n low = low_half$n(key), high = low_half$n(key >> 32);
    for (int round = 0; round < 10; ++round) {
        const ulong$n first = widened$n(a) * 0xD2511F53ul, second = widened$n(c) * 0xCD9E8D57ul;
        a = low_half$n(second >> 32) ^ b ^ low;
        b = low_half$n(second);
        c = low_half$n(first >> 32) ^ d ^ high;
        d = low_half$n(first);
        low += 0x9E3779B9u;
        high += 0xBB67AE85u;
    }
    pair$n bits;
    bits.x = widened$n(a) | widened$n(b) << 32;
    bits.y = widened$n(c) | widened$n(d) << 32;
    return bits;
}

//// bits
ulong formula(ulong counter, ulong key) { return philox(counter, key).x; }

//// below
// The high word of 128 random bits times the span, or of any 64 if the span is zero.
ulong formula(ulong counter, ulong key, ulong span)
{
    const ulong2 bits = philox(counter, key);
    const ulong middle = bits.x * span;
    return span ? mul_hi(bits.x, span) + (middle + mul_hi(bits.y, span) < middle) : bits.x;
}

//// one_real
$real to_real(long x) { return x; }

$real split($real x, $real *exponent)
{
    int power;
    const $real fraction = frexp(x, &power);
    *exponent = power;
    return fraction;
}

//// reals
$real$n unit$n(ulong$n bits) { return to_real$n(as_long$n(bits >> (64 - $digits))) / ($real)(1L << $digits); }

// A number from 0 to 1 is (1 + s) / (1 - s) over two to the power `halvings`, for this small s.
$real$n reduced$n($real$n x, $real$n *halvings)
{
    $real$n exponent, fraction = split$n(x, &exponent);
    const $real$n is_low = fraction < 0.70710678f ? ($real$n)1 : ($real$n)0;
    fraction *= 1 + is_low;
    *halvings = is_low - exponent;
    return (fraction - 1) / (fraction + 1);
}

// Minus the logarithm of a number above 0 and up to 1, by the series of atanh.
$real$n decay$n($real$n x)
{
    $real$n halvings, sum = 0;
    const $real$n s = reduced$n(x, &halvings);
    for (int k = $digits / 5 * 2 + 1; k > 0; k -= 2)
        sum = sum * s * s + 1 / ($real)k;
    return halvings * 0.693147180559945309$suffix - 2 * s * sum;
}

//// uniform
$real$n formula$n(ulong$n counter, ulong$n key) { return unit$n(philox$n(counter, key).x); }

//// exponential
$real$n formula$n(ulong$n counter, ulong$n key) { return decay$n(1 - unit$n(philox$n(counter, key).x)); }

//// normal
// Box and Muller's, with the sine of an angle within a quarter turn of zero by its series.
$real$n formula$n(ulong$n counter, ulong$n key)
{
    const pair$n bits = philox$n(counter, key);
    const $real$n angle = (unit$n(bits.y) - 0.5f) * 3.14159265358979324$suffix;
    $real$n sum = 1;
    for (int k = $digits / 5 * 2 + 4; k > 0; k -= 2)
        sum = 1 - sum * angle * angle / ($real)(k * (k + 1));
    return sqrt(2 * decay$n(1 - unit$n(bits.x))) * angle * sum;
}

//// attempts
// What follows is drawn by rejection, with the device's own log and exp. Each attempt has a key of
// its own, and fails at most one time in three, so the last is never reached.
enum { ATTEMPTS = 64 };
ulong2 attempt(ulong counter, ulong key, int number) { return philox(counter, key + number * 0x9E3779B97F4A7C15ul); }

//// gaussian
// Box and Muller's, from 96 bits. Its two series have no division, which would stall a CPU.
$real$n quick_gaussian$n(pair$n bits)
{
    $real$n halvings, logarithm = 0, sine = 1;
    const $real$n s = reduced$n(1 - unit$n(bits.x), &halvings), turn = to_real$n(as_long$n(bits.y << 32) >> 32);
    const $real$n angle = (turn + 0.5f) * (0x1p-32f * 3.14159265358979324$suffix);
    for (int k = $digits / 5 * 2 + 1; k > 0; k -= 2) {
        logarithm = logarithm * (s * s) + 1 / ($real)k;
        sine = 1 - sine * (angle * angle * (1 / ($real)((k + 1) * (k + 2))));
    }
    return sqrt(halvings * 1.38629436111989062$suffix - 4 * s * logarithm) * angle * sine;
}

//// gammas
// Marsaglia and Tsang's (2000). The number is x times the exponential of y, which may underflow.
${real}2 gamma_parts(ulong counter, ulong key, int first, $real shape)
{
    const $real d = shape + (shape < 1) - 1 / ($real)3, c = 1 / sqrt(9 * d);
    const $real boost = shape < 1 ? log(1 - unit(attempt(counter, key, first + ATTEMPTS).x)) / shape : 0;
    for (int number = first; number < first + ATTEMPTS; ++number) {
        const ulong2 bits = attempt(counter, key, number);
        const $real x = quick_gaussian(bits), t = c * x, u = 1 - unit(bits.y >> 32 << 32);
        if (t <= -1)
            continue;
        if (u < 1 - 0.0332f * x * x * x * x || log(u) < x * x / 2 + d * (3 * (log1p(t) - t) - t * t * (3 + t)))
            return (${real}2)(d * (1 + t) * (1 + t) * (1 + t), boost);
    }
    return (${real}2)(d, 0);
}

//// gamma
$real formula(ulong counter, ulong key, $real shape)
{
    const ${real}2 parts = gamma_parts(counter, key, 0, shape);
    return shape == 0 ? 0 : shape < 1 ? parts.x * exp(parts.y) : parts.x;
}

//// eight_gammas
// Nearly every first attempt passes the quick test. The other lanes start again as scalars.
${real}8 formula8(ulong8 counter, ulong8 key, ${real}8 shape)
{
    const pair8 bits = philox8(counter, key);
    const ${real}8 d = shape - 1 / ($real)3, x = quick_gaussian8(bits), t = 1 / sqrt(9 * d) * x;
    const ${whole}8 is_kept = shape >= 1 && t > -1 && 1 - unit8(bits.y >> 32 << 32) < 1 - 0.0332f * x * x * x * x;
    ${real}8 drawn = d * (1 + t) * (1 + t) * (1 + t);
    for (int lane = 0; lane < 8; ++lane) {
        if (!((const $whole *)&is_kept)[lane])
            (($real *)&drawn)[lane] = formula(((ulong *)&counter)[lane], ((ulong *)&key)[lane], (($real *)&shape)[lane]);
    }
    return drawn;
}

//// beta
$real formula(ulong counter, ulong key, $real a, $real b)
{
    const ${real}2 x = gamma_parts(counter, key, 0, a), y = gamma_parts(counter, key, 2 * ATTEMPTS, b);
    return x.x / (x.x + y.x * exp(y.y - x.y));
}

//// counts
// The logarithm of Poisson's probability of k, which is `gap` above the mean.
$real log_chance(long k, $real gap, $real mean)
{
    const $real x = k;
    if (k >= 16)
        return gap - x * log1p(gap / mean) - log(6.28318530717958648$suffix * x) / 2 - (1 - 1 / (30 * x * x)) / (12 * x);
    $real factorial = 1;
    for (int i = 2; i <= k; ++i)
        factorial *= i;
    return x * log(mean) - mean - log(factorial);
}

// For a mean below 10, by inversion. The chance of k is (rise / k - fall) times that of k - 1.
long small_count(ulong counter, ulong key, $real of_zero, $real rise, $real fall, long most)
{
    for (int number = 0; number < ATTEMPTS; ++number) {
        $real u = unit(attempt(counter, key, number).x), chance = of_zero;
        for (int k = 0; k <= min(most, 60L); chance *= rise / ++k - fall) {
            if (u < chance)
                return k;
            u -= chance;
        }
    }
    return 0;
}

//// poisson
// Hormann's transformed rejection (1993). It counts from the whole part of the mean, to keep every digit.
long formula(ulong counter, ulong key, $real mean)
{
    if (mean < 10)
        return small_count(counter, key, exp(-mean), mean, 0, 60);
    const $real b = 0.931f + 2.53f * sqrt(mean), a = 0.02483f * b - 0.059f, part = mean - floor(mean);
    for (int number = 0; number < ATTEMPTS; ++number) {
        const ulong2 bits = attempt(counter, key, number);
        const $real u = unit(bits.x) - 0.5f, v = 1 - unit(bits.y), s = 0.5f - fabs(u);
        const $real step = floor((2 * a / s + b) * u + part + 0.43f);
        if (!(fabs(step) < 0x1p40f) || step < part - mean)
            continue;
        const long k = (long)mean + (long)step;
        if (s >= 0.07f && v <= 0.9277f - 3.6224f / (b - 2))
            return k;
        if (log(v * (1.1239f + 1.1328f / (b - 3.4f)) / (a / (s * s) + b)) <= log_chance(k, step - part, mean))
            return k;
    }
    return mean;
}

//// eight_poissons
// Most first attempts pass the quick test. The other lanes start again as scalars.
long8 formula8(ulong8 counter, ulong8 key, ${real}8 mean)
{
    const pair8 bits = philox8(counter, key);
    const ${real}8 b = 0.931f + 2.53f * sqrt(mean), a = 0.02483f * b - 0.059f, part = mean - floor(mean);
    const ${real}8 u = unit8(bits.x) - 0.5f, v = 1 - unit8(bits.y), s = 0.5f - fabs(u);
    const ${real}8 step = floor((2 * a / s + b) * u + part + 0.43f);
    const ${whole}8 is_kept = mean >= 10 && fabs(step) < 0x1p40f && step >= part - mean && s >= 0.07f && v <= 0.9277f - 3.6224f / (b - 2);
    long8 drawn;
    for (int lane = 0; lane < 8; ++lane) {
        const $real own = (($real *)&mean)[lane];
        ((long *)&drawn)[lane] = ((const $whole *)&is_kept)[lane] ? (long)own + (long)((const $real *)&step)[lane]
            : formula(((ulong *)&counter)[lane], ((ulong *)&key)[lane], own);
    }
    return drawn;
}

//// binomial
// Hormann's too. The chance of k is in proportion to Poisson's of k successes and of n - k failures.
long rare_successes(ulong counter, ulong key, long n, $real p)
{
    const $real mean = n * p, failures = n * (1 - p), odds = p / (1 - p);
    if (mean < 10)
        return small_count(counter, key, exp(n * log1p(-p)), odds * n + odds, odds, n);
    const $real spread = sqrt(mean * (1 - p)), b = 1.15f + 2.53f * spread, a = 0.0248f * b - 0.0873f + 0.01f * p;
    const $real part = mean - floor(mean), to_mode = floor(part + p);
    const long mode = (long)mean + (long)to_mode;
    for (int number = 0; number < ATTEMPTS; ++number) {
        const ulong2 bits = attempt(counter, key, number);
        const $real u = unit(bits.x) - 0.5f, v = 1 - unit(bits.y), s = 0.5f - fabs(u);
        const $real step = floor((2 * a / s + b) * u + part + 0.5f);
        const long k = fabs(step) < 0x1p40f ? (long)mean + (long)step : -1;
        if (k < 0 || k > n)
            continue;
        if (s >= 0.07f && v <= 0.92f - 4.2f / b)
            return k;
        const $real at_mode = log_chance(mode, to_mode - part, mean) + log_chance(n - mode, part - to_mode, failures);
        const $real at_k = log_chance(k, step - part, mean) + log_chance(n - k, part - step, failures);
        if (log(v * (2.83f + 5.1f / b) * spread / (a / (s * s) + b)) <= at_k - at_mode)
            return k;
    }
    return mode;
}

long formula(ulong counter, ulong key, long n, $real p)
{
    const long k = rare_successes(counter, key, n, fmin(p, 1 - p));
    return p > 0.5f ? n - k : k;
}
