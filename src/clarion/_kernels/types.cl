// Appended to a user's program, to learn what its own names for types and variables stand for.
// A type is told by its number in the list of built-in ones, from 1, or by 0 if it is none of them.

//// names
kernel void clarion_answer(global ulong *out)
{
    $answers
}

//// symbol
kernel void clarion_symbol_$name(global ulong *out, ulong has_room)
{
    out[0] = sizeof $name;
    out[1] = $number;
    $extents
    for (size_t at = 0; has_room && at < sizeof $name; ++at)
        ((global uchar *)(out + $header))[at] = (($space const uchar *)&$name)[at];
}
