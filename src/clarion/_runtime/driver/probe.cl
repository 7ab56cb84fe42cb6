// The least that a driver must be able to compile.
kernel void probe(global float *x)
{
    x[get_global_id(0)] += 1.0f;
}
