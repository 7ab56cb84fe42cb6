// Hand-written traffic with nothing else to do: the yardstick for the fused kernels.
kernel void add_vectors(global const float4 *a, global const float4 *b, global float4 *out,
                        const long count)
{
    const long i = get_global_id(0);
    if (i < count)
        out[i] = a[i] + b[i];
}
