#include "cases.h"

typedef struct { char small; int large; } padded;

void give(int *to, bool really)
{
    if (really)
        *to = 5;
}

CASE(accumulator)
{
    int sum OR(, = 0);
    for (int k = 0; k < 3; ++k)
        sum += in[k];  // uninitialized-read
    out[ID] = 1;
}

CASE(loop_counter)
{
    for (int k OR(, = 0); k < 3; k++)  // uninitialized-read
        out[ID] += 1;
}

CASE(set_on_one_path)
{
    int value;
    give(&value, OR(ID != 7, true));
    out[ID] = value;  // uninitialized-read
}

CASE(set_in_the_last_round_only)
{
    for (int round = 0; round < 2; ++round) {
        int value;
        if (OR(round == 0, true))
            value = round;
        out[ID] += value;  // uninitialized-read
    }
}

CASE(private_element)
{
    short values[4];
    for (int k = 0; k < OR(3, 4); ++k)
        values[k] = k;
    out[ID] = values[ID % 4];  // uninitialized-read
}

CASE(vector_lane)
{
    int4 lanes;
    lanes.xy = (int2)(ID, n);
    lanes.w = 1;
    out[ID] = lanes.OR(hi, odd).x;  // uninitialized-read
}

CASE(member_of_output)
{
    padded record;
    record.large = ID;
    OR(, record.small = 1);
    if (ID < 16)
        ((global padded *)out)[ID] = record;  // uninitialized-read
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (ID < 16)
        out[2 * ID] = 0;
}

CASE(local_halo)
{
    local int tile[17];
    tile[LID] = in[ID];
    OR(, if (LID == 0) tile[16] = 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = tile[LID + 1];  // uninitialized-read
}

CASE(local_counter)
{
    scratch[OR(LID | 1, LID)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LID == 0)
        out[ID] = atomic_inc(scratch);  // uninitialized-read
}

CASE(beside_nan)
{
    float value OR(, = 1);
    out[ID] = isnan(value + NAN);  // uninitialized-read
}

CASE(lane_of_a_copy)
{
    int4 first, second;
    first.xyz = (int3)(ID);
    second = first;
    second *= 2;
    const int4 third = n ? second : first;
    out[ID] = third.OR(w, z);  // uninitialized-read
}

padded passed_on(padded record) { return record; }

CASE(member_through_a_call)
{
    padded record;
    record.large = ID;
    const padded copy = passed_on(record);
    out[ID] = copy.OR(small, large);  // uninitialized-read
}

CASE(lane_through_local_memory)
{
    local int2 pairs[16];
    int2 pair;
    pair.x = ID;
    pairs[LID] = pair;
    barrier(CLK_LOCAL_MEM_FENCE);
    const int2 other = pairs[15 - LID];
    out[ID] = other.OR(y, x);  // uninitialized-read
}
