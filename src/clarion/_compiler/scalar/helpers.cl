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
