// Random numbers as functions of a counter and a key. Those without rejection use + - * / and sqrt
// alone, so every schedule and every device that rounds correctly gives the same bits.

//// philox
// Philox 4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
ulong2 philox(ulong counter, ulong key)
{
    uint a = counter, b = counter >> 32, c = 0, d = 0, low = key, high = key >> 32;
    for (int round = 0; round < 10; ++round) {
        const ulong first = (ulong)a * 0xD2511F53u, second = (ulong)c * 0xCD9E8D57u;
        a = (uint)(second >> 32) ^ b ^ low;
        b = second;
        c = (uint)(first >> 32) ^ d ^ high;
        d = first;
        low += 0x9E3779B9u;
        high += 0xBB67AE85u;
    }
    return (ulong2)(a | (ulong)b << 32, c | (ulong)d << 32);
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

//// reals
$real unit(ulong bits) { return ($real)(long)(bits >> (64 - $digits)) / ($real)(1L << $digits); }

// Minus the logarithm of a number above 0 and up to 1, by the series of atanh.
$real decay($real x)
{
    int exponent;
    $real fraction = frexp(x, &exponent);
    const int is_low = fraction < 0.70710678f;
    fraction *= 1 + is_low;
    const $real s = (fraction - 1) / (fraction + 1);
    $real sum = 0;
    for (int k = $digits / 5 * 2 + 1; k > 0; k -= 2)
        sum = sum * s * s + 1 / ($real)k;
    return (is_low - exponent) * 0.693147180559945309$suffix - 2 * s * sum;
}

//// uniform
$real formula(ulong counter, ulong key) { return unit(philox(counter, key).x); }

//// exponential
$real formula(ulong counter, ulong key) { return decay(1 - unit(philox(counter, key).x)); }

//// normal
// Box and Muller's, with the sine of an angle within a quarter turn of zero by its series.
$real formula(ulong counter, ulong key)
{
    const ulong2 bits = philox(counter, key);
    const $real angle = (unit(bits.y) - 0.5f) * 3.14159265358979324$suffix;
    $real sum = 1;
    for (int k = $digits / 5 * 2 + 4; k > 0; k -= 2)
        sum = 1 - sum * angle * angle / (k * (k + 1));
    return sqrt(2 * decay(1 - unit(bits.x))) * angle * sum;
}

//// attempts
// What follows is drawn by rejection, with the device's own log and exp. Each attempt has a key of
// its own, and fails at most one time in three, so the last is never reached.
enum { ATTEMPTS = 64 };
ulong2 attempt(ulong counter, ulong key, int number) { return philox(counter, key + number * 0x9E3779B97F4A7C15ul); }

//// gammas
// Box and Muller's, from 96 bits. Its two series have no division, which would stall a CPU.
$real quick_gaussian(ulong radial, uint turn)
{
    int exponent;
    $real fraction = frexp(1 - unit(radial), &exponent), logarithm = 0, sine = 1;
    const int is_low = fraction < 0.70710678f;
    fraction *= 1 + is_low;
    const $real s = (fraction - 1) / (fraction + 1), angle = ((int)turn + ($real)0.5f) * (0x1p-32f * 3.14159265358979324$suffix);
    for (int k = $digits / 5 * 2 + 1; k > 0; k -= 2) {
        logarithm = logarithm * (s * s) + 1 / ($real)k;
        sine = 1 - sine * (angle * angle * (1 / ($real)((k + 1) * (k + 2))));
    }
    return sqrt((is_low - exponent) * 1.38629436111989062$suffix - 4 * s * logarithm) * angle * sine;
}

// Marsaglia and Tsang's (2000). The number is x times the exponential of y, which may underflow.
${real}2 gamma_parts(ulong counter, ulong key, int first, $real shape)
{
    const $real d = shape + (shape < 1) - 1 / ($real)3, c = 1 / sqrt(9 * d);
    const $real boost = shape < 1 ? log(1 - unit(attempt(counter, key, first + ATTEMPTS).x)) / shape : 0;
    for (int number = first; number < first + ATTEMPTS; ++number) {
        const ulong2 bits = attempt(counter, key, number);
        const $real x = quick_gaussian(bits.x, bits.y), t = c * x, u = 1 - unit(bits.y >> 32 << 32);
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
