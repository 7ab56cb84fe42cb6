// Random numbers as functions of a counter and a key. They use + - * / and sqrt alone, so every
// schedule and every device that rounds correctly gives the same bits.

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
