//// add_vectors
// Traffic with nothing else to do: the yardstick for the fused kernels.
kernel void add_vectors(global const float4 *a, global const float4 *b, global float4 *out,
                        const long count)
{
    const long i = get_global_id(0);
    if (i < count)
        out[i] = a[i] + b[i];
}

//// multiply_add
// Independent chains, so that none waits for its own last result.
$extension
kernel void multiply_add(global $vector *out, const long rounds)
{
    const $vector factor = get_global_id(0) % 2, term = 1;
    $vector a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
    #pragma unroll 16
    for (int round = 0; round < (int)rounds; ++round) {
        a = a * factor + term, b = b * factor + term, c = c * factor + term, d = d * factor + term;
        e = e * factor + term, f = f * factor + term, g = g * factor + term, h = h * factor + term;
    }
    out[get_global_id(0)] = a + b + c + d + e + f + g + h;
}
