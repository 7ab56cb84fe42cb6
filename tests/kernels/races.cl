#include "cases.h"

CASE(two_writers) { out[ID / OR(2, 1)] = ID; }  // data-race

CASE(writers_in_two_groups)
{
    if (LID == 0)
        out[OR(0, ID)] = ID;  // data-race
}

CASE(unguarded_sum) { OR(out[0] += in[ID], atomic_add(out, in[ID])); }  // data-race

CASE(stencil_in_place)
{
    const int next = OR(out, in)[(ID + 1) % n];  // either data-race
    out[ID] = next + 1;  // either data-race
}

CASE(barrier_does_not_join_groups)
{
    out[ID] = in[ID];  // either data-race
    barrier(CLK_GLOBAL_MEM_FENCE);
    scratch[LID] = out[ID ^ OR(16, 1)];  // either data-race
}

CASE(wrong_fence)
{
    out[ID] = in[ID];  // either data-race
    barrier(OR(CLK_LOCAL_MEM_FENCE, BOTH_FENCES));
    scratch[LID] = out[ID ^ 1];  // either data-race
}

CASE(reduction_without_barrier)
{
    scratch[LID] = in[ID];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int gap = 8; gap > 0; gap /= 2) {
        if (LID < gap)
            scratch[LID] += scratch[LID + gap];  // data-race
        OR(, barrier(CLK_LOCAL_MEM_FENCE));
    }
    if (LID == 0)
        out[ID] = scratch[0];
}

CASE(tile_reused_too_early)
{
    local int tile[16];
    for (int round = 0; round < 2; ++round) {
        tile[LID] = in[ID] + round;  // either data-race
        barrier(CLK_LOCAL_MEM_FENCE);
        out[ID] += tile[15 - LID];  // either data-race
        OR(, barrier(CLK_LOCAL_MEM_FENCE));
    }
}

CASE(reset_beside_atomics)
{
    if (LID == 0)
        scratch[0] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(scratch);  // either data-race
    OR(, barrier(CLK_LOCAL_MEM_FENCE));
    out[ID] = scratch[0];  // either data-race
}

CASE(overlapping_bytes)
{
    vstore2((char2)(ID), 0, (global char *)out + ID * OR(1, 2));  // data-race
}

CASE(copy_of_unfinished_tile)
{
    scratch[LID] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    scratch[LID] = in[ID];  // either data-race
    OR(, barrier(CLK_LOCAL_MEM_FENCE));
    event_t done = async_work_group_copy(out + ID - LID, scratch, 16, 0);  // either data-race
    wait_group_events(1, &done);
}

CASE(read_before_wait)
{
    scratch[LID] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    event_t done = async_work_group_copy(scratch, in, 16, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    OR(, wait_group_events(1, &done));
    out[ID] = scratch[LID];  // data-race
    OR(wait_group_events(1, &done), );
}

// In these the read has no write beside it in the source, but one comes by a jump or a branch.

CASE(round_left_early)
{
    int sum = 0;
    for (int round = 0; round < n / 8; ++round) {
        scratch[LID] = round + LID;  // either data-race
        barrier(CLK_LOCAL_MEM_FENCE);
        sum += scratch[15 - LID];  // either data-race
        if (round == OR(1, n))
            continue;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[ID] = sum;
}

CASE(barrier_not_taken)
{
    scratch[LID] = ID;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[15 - LID];  // either data-race
    if (n == OR(0, 32))
        barrier(CLK_LOCAL_MEM_FENCE);
    scratch[LID] = 0;  // either data-race
}

void overwrite(local int *at) { *at = 0; }  // write_in_a_helper: either data-race

CASE(write_in_a_helper)
{
    scratch[LID] = ID;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[15 - LID];  // either data-race
    OR(, barrier(CLK_LOCAL_MEM_FENCE));
    overwrite(scratch + LID);
}
