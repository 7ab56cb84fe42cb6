// Three kernels as people write them, for the cost of the sanitizer. Each is over an n x n grid.

kernel void saxpy(global float *out, global const float *a, global const float *b, int n)
{
    const int at = get_global_id(1) * n + get_global_id(0);
    out[at] = 2.0f * a[at] + b[at];
}

kernel void stencil(global float *out, global const float *a, global const float *b, int n)
{
    const int x = get_global_id(0), y = get_global_id(1), at = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[at] = a[at - n] + a[at - 1] + a[at + 1] + a[at + n] - 4.0f * a[at];
}

#define TILE 16
kernel void matmul(global float *out, global const float *a, global const float *b, int n)
{
    local float left[TILE][TILE], right[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; ++k)
            sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * n + column] = sum;
}
