#include "cases.h"

int shared_first(local int *scratch, int value)
{
    if (LID == 0)
        scratch[0] = value;
    barrier(CLK_LOCAL_MEM_FENCE);  // in_helper, in_operand: barrier-divergence
    return scratch[0];
}

CASE(in_branch)
{
    if (OR(ID, ID - LID) < 20)
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    out[ID] = ID;
}

CASE(after_early_return)
{
    if (ID >= OR(27, 16))
        return;
    barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    out[ID] = ID;
}

CASE(uneven_loop)
{
    for (int k = OR(LID, 0); k < 20; k += 16) {
        out[ID] += k;
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    }
}

CASE(bound_set_by_some)
{
    int rounds = 1;
    if (OR(LID, n) > 8)
        rounds = 2;
    while (rounds--)
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
    out[ID] = ID;
}

CASE(uneven_break)
{
    for (int k = 0; ; ++k) {
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
        if (k > OR(LID, 3))
            break;
        out[ID] += k;
    }
}

CASE(skipping_continue)
{
    for (int k = 0; k < 2; ++k) {
        if (k == OR(LID, 1))
            continue;
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
        out[ID] += 1;
    }
}

CASE(in_helper)
{
    if (OR(LID, n) > 4 || LID == 0)
        out[ID] = shared_first(scratch, in[ID]);
}

CASE(in_operand) { out[ID] = OR(LID, 0) < 4 && shared_first(scratch, ID); }

CASE(in_case)
{
    switch (OR(LID, ID / 16)) {
    case 0:
        barrier(CLK_LOCAL_MEM_FENCE);  // barrier-divergence
        out[ID] = 1;
        break;
    default:
        out[ID] = 2;
    }
}

CASE(copy_by_some)
{
    if (OR(LID, 0) == 0) {
        event_t done = async_work_group_copy(scratch, in, 16, 0);  // async-copy-divergence
        wait_group_events(1, &done);
        out[ID] = scratch[LID];
    }
}

CASE(copy_of_other_lengths)
{
    event_t done = async_work_group_copy(scratch, in, 16 + OR(LID, 0), 0);  // async-copy-divergence
    wait_group_events(1, &done);
    out[ID] = scratch[LID];
}

CASE(copy_without_wait)
{
    event_t done = async_work_group_copy(scratch, in, 16, 0);  // async-copy-not-waited
    OR(, wait_group_events(1, &done));
    out[ID] = ID;
}

CASE(wait_for_one_of_two)
{
    event_t done[2];
    done[0] = async_work_group_copy(scratch, in, 8, 0);
    done[1] = async_work_group_copy(scratch + 8, in, 8, 0);  // async-copy-not-waited
    wait_group_events(OR(1, 2), done);
    out[ID] = scratch[LID / 2];
}

CASE(wait_for_no_copy)
{
    event_t done = OR(0, async_work_group_copy(scratch, in, 16, 0));
    wait_group_events(1, &done);  // invalid-event
    out[ID] = ID;
}

CASE(wait_for_a_skipped_copy)
{
    event_t done[2];
    done[1] = (event_t)0;
    for (int half_ = 0; half_ < OR(1, 2); ++half_)
        done[half_] = async_work_group_copy(scratch + 8 * half_, in, 8, 0);
    wait_group_events(2, done);  // invalid-event
    out[ID] = scratch[LID / 2];
}
