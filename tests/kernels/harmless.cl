// Correct kernels that look faulty, or that use odd corners of the language.
#include "cases.h"

typedef struct { char small; int large; } padded;
typedef struct __attribute__((packed)) { char tag; int value; } packed;
typedef struct { int count; int items[1]; } header;
typedef struct { union { int whole; short halves[2]; }; struct { int inner; }; } anonymous;
constant int weights[2][2] = {{1, 2}, {3, 4}};
constant sampler_t unused = CLK_NORMALIZED_COORDS_FALSE | CLK_FILTER_NEAREST;

int declared_first(void);
inline void swap(int **a, int **b) { int *kept = *a; *a = *b; *b = kept; }
int __attribute__((overloadable)) twice(int x) { return 2 * x; }
int __attribute__((overloadable)) twice(global const int x[]) { return 2 * x[1]; }
padded made(int large) { padded result; result.small = 0; result.large = large; return result; }
int declared_first(void) { return 3; }

int sum_or_nothing(local int *scratch, int value, int rounds)
{
    if (rounds == 0)
        return -1;
    scratch[LID] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = 8; gap; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (LID >= gap)
            continue;
        scratch[LID] += scratch[LID + gap];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return scratch[0];
}

CASE(one_value_from_all)
{
    out[0] = n;
    scratch[0] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ID)
        out[ID] = scratch[0];
}

CASE(neighbouring_bytes_and_lanes)
{
    ((global char *)out)[ID] = ID;
    local int4 lanes[16];
    lanes[LID].xz = (int2)(ID);
    barrier(CLK_LOCAL_MEM_FENCE);
    ((global short *)out)[32 + ID] = lanes[15 - LID].z;
}

CASE(compare_and_swap)
{
    volatile global int *sum = out;
    int seen;
    do
        seen = *sum;
    while (atomic_cmpxchg(sum, seen, seen + in[ID]) != seen);
    // A comparison that fails writes nothing, so a plain read may stand beside it.
    atomic_cmpxchg(out + 1, -12345, 0);
    scratch[LID] = out[1];
}

CASE(padding)
{
    padded record, partial, copy;
    record.small = 1;
    record.large = made(ID).large;
    partial.large = 2;
    copy = partial;
    int3 three;
    three.x = three.y = three.z = copy.large;
    local padded records[16];
    records[LID] = record;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = records[15 - LID].large + (three * 2).z;
}

CASE(layouts)
{
    global const packed *tight = (global const packed *)in;
    global const header *open = (global const header *)in;
    anonymous both;
    both.halves[0] = ID, both.halves[1] = 0, both.inner = 1;
    out[ID] = tight[ID % 8].value + open->items[ID % 16] + both.whole + both.inner;
    out[ID] += (&weights[0][0])[ID % 4] + (ID % 2)[weights[1]] + "xyz"[ID % 3];
}

CASE(pointers_in_memory)
{
    int first[2] = {1, 2}, second[3] = {3, 4, 5}, *a = first, *b = second;
    swap(&a, &b);
    global const int *ends[] = {in, in + n}, *biased = in - 1;
    out[ID] = a[2] + b[1] + ends[1][-1 - ID] + biased[ID + 1] + (ends[1] - ends[0]);
}

CASE(operators)
{
    int k = 0, values[3] = {1, 2, 3};
    values[k++] += twice(in) + twice(ID) + declared_first();
    out[ID] = values[--k] + sizeof(in[1000] / 0) + (ID > n && in[1000]) + (ID < n ? k : in[-1]);
    out[ID] ^= as_int(as_float(in[ID])) + (int)((float4)(in[ID]) * (float4)(1, 2, (float2)(3))).w;
    out[ID] -= ({ int inner = in[ID]; inner * 2; }) * (ID ? n / ID : INT_MAX % 7);
    #pragma unroll
    for (int j = 0; j < 2; ++j)
        _Pragma("unroll 2") for (int m = 0; m < 2; ++m) out[ID]++;
}

CASE(contracted_products)
{
    global float *real = (global float *)out;
    real[ID] = -0.37f;
    real[ID] += (in[ID] * 0.1f) * (ID * 0.013f + 0.7f);
}

CASE(jumps_that_skip_no_barrier)
{
    if (LID < 4) {
        if (n < 0)
            return;
        goto joined;
    }
    out[ID] += 1;
joined:
    out[ID] += sum_or_nothing(scratch, in[ID], ID / 16);
}

CASE(double_buffered_copies)
{
    event_t done = async_work_group_copy(scratch, in, 8, 0);
    for (int round = 0; round < 4; ++round) {
        wait_group_events(1, &done);
        if (round < 3)
            done = async_work_group_copy(scratch + 8 * (~round & 1), in + 8 * (round + 1), 8, 0);
        out[ID] += scratch[8 * (round & 1) + LID % 8];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

CASE(chained_copies)
{
    event_t done = async_work_group_copy(scratch, in, 8, 0);
    async_work_group_copy(scratch + 8, in + 8, 8, done);
    wait_group_events(1, &done);
    out[ID] = scratch[15 - LID];
}

typedef struct { int values[4]; } four;
four counted_from(int first) { const four result = {{first, first + 1, first + 2}}; return result; }

CASE(parts_of_values)
{
    int unused, small[2] = {1, 2};
    (void)unused;
    int4 partial, copy;
    partial.xyz = (int3)(ID);
    copy = partial;
    out[ID] = counted_from(ID).values[ID % 4] + copy.z + small[LID & 1];
}

CASE(switch_between_barriers)
{
    int x = 0;
    for (int round = 0; round < n / 8; ++round) {
        switch (LID & 3) {
        case 0: x++; break;
        case 1: x += 2; break;
        default: x += 3;
        }
        scratch[LID] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x += scratch[15 - LID];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[ID] = x;
}

CASE(limits_of_types)
{
    scratch[LID] = INT_MIN;
    out[ID] = LID & 1 ? scratch[LID] : (int)(LONG_MIN >> 32) + SHRT_MIN * FLT_MIN_EXP;
}

kernel void called(global int *out, int by) { out[ID] += by; }
CASE(calling_a_kernel) { called(out, in[ID]); }
