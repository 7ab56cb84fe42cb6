#include "cases.h"

typedef struct { int first[2]; int second[2]; } pairs;
typedef struct { global int *data; int length; } span;
constant int table[4] = {3, 1, 4, 1};

int element(global const int *from, int at)
{
    return from[at];  // through_helper: out-of-bounds-read
}

global int *further(global int *from, int by) { return from + by; }

void store_in(span target, int at, int value)
{
    target.data[at] = value;  // through_stored_pointer: out-of-bounds-write
}

int total(const int *values, int count)
{
    int sum = 0;
    while (count--)
        sum += *values++;  // private_through_helper, member_through_helper: out-of-bounds-read
    return sum;
}

CASE(write_past_end) { out[ID + OR(1, 0)] = in[ID]; }  // out-of-bounds-write
CASE(read_before_start) { out[ID] = in[ID - OR(1, 0)]; }  // out-of-bounds-read
CASE(far_away) { out[ID] = in[ID + OR(1L << 40, 0)]; }  // out-of-bounds-read
CASE(through_helper) { out[ID] = element(in, OR(n, n - 1) - ID); }
CASE(through_result) { *further(out, ID + OR(n, 0)) += 1; }  // out-of-bounds-write

CASE(through_stored_pointer)
{
    const span whole = {out, n};
    store_in(whole, OR(2, 1) * ID, in[ID]);
}

CASE(through_integer)
{
    *(global int *)((size_t)out + 4 * (ID + OR(1, 0))) = ID;  // out-of-bounds-write
}

CASE(walking_pointer)
{
    global const int *at = ID % 2 ? in : in + 1, *end = in + n;
    for (; OR(at <= end, at < end); at += 2)
        out[ID] += *at;  // out-of-bounds-read
}

CASE(into_the_other_buffer)
{
    out[ID + OR((global int *)in - out, 0)] = 7;  // out-of-bounds-write
}

CASE(struct_member)
{
    global pairs *all = (global pairs *)out;
    if (ID < OR(9, 8))
        all[ID].second[1] = ID;  // out-of-bounds-write
}

CASE(into_the_next_member)
{
    if (ID < 8)
        ((global pairs *)out)[ID].first[n / OR(16, 32)] = ID;  // out-of-bounds-write
}

CASE(member_through_helper)
{
    const pairs own = {{ID, 2}, {3, 4}};
    out[ID] = total(own.first, OR(3, 2));
}

CASE(lane_through_arrow)
{
    if (ID < OR(9, 8))
        ((global int4 *)out + ID)->y = ID;  // out-of-bounds-write
}

CASE(constant_table) { out[ID] = table[ID % OR(5, 4)]; }  // out-of-bounds-read

CASE(constant_pointer)
{
    constant char *text = "abc";
    out[ID] = text[ID % OR(5, 4)];  // out-of-bounds-read
}

CASE(local_argument)
{
    scratch[OR(ID, LID)] = in[ID];  // out-of-bounds-write
    out[ID] = ID < 16 ? scratch[LID] : 0;
}

CASE(local_row)
{
    local int tile[4][4];
    tile[LID / 4][LID % 4] = in[ID];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = tile[0][LID % OR(5, 4)];  // out-of-bounds-read
}

CASE(private_array)
{
    int counts[3] = {0};
    counts[in[ID] % OR(4, 3)]++;  // out-of-bounds-write
    out[ID] = counts[0] + 2 * counts[1] + 3 * counts[2];
}

CASE(private_through_helper)
{
    int values[] = {ID, in[ID]};
    out[ID] = total(values, n / OR(8, 16));
}

CASE(vector_load)
{
    out[ID] = vload4(0, in + min(ID, n - OR(3, 4))).w;  // out-of-bounds-read
}

CASE(vector_store)
{
    if (ID < OR(11, 10))
        vstore3((int3)(ID), ID, out);  // out-of-bounds-write
}

CASE(half_store)
{
    vstore_half2((float2)(ID, 0.5f), ID + OR(1, 0), (global half *)out);  // out-of-bounds-write
}

CASE(second_result)
{
    frexp((float)ID, out + ID + OR(1, 0));  // out-of-bounds-write
}

CASE(atomic_global) { atomic_add(out + ID % 2 + OR(31, 30), in[ID]); }  // out-of-bounds-write

CASE(atomic_local)
{
    scratch[LID] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&scratch[LID / 2 - OR(1, 0)]);  // out-of-bounds-write
    barrier(CLK_LOCAL_MEM_FENCE);
    out[ID] = scratch[LID];
}

CASE(copy_from_outside)
{
    global const int *part = in + 16 * get_group_id(0) + OR(1, 0);
    event_t done = async_work_group_copy(scratch, part, 16, 0);  // out-of-bounds-read
    wait_group_events(1, &done);
    out[ID] = ID < 31 ? scratch[LID] : 0;
}

CASE(strided_copy_to_outside)
{
    scratch[LID] = in[ID];
    barrier(CLK_LOCAL_MEM_FENCE);
    global int *start = out + get_group_id(0) + OR(2, 0);
    event_t done = async_work_group_strided_copy(start, scratch, 16, 2, 0);  // out-of-bounds-write
    wait_group_events(1, &done);
}

CASE(null_read)
{
    global const int *maybe = ID == OR(3, n) ? 0 : in;
    out[ID] = maybe[ID];  // null-pointer
}

CASE(null_in_struct)
{
    span spans[2] = {{out, n}, {0, 0}};
    spans[OR(ID % 2, 0)].data[ID] = 1;  // null-pointer
}

CASE(misaligned_integer)
{
    out[ID] = *(global const int *)((global const char *)in + OR(2, 4));  // misaligned-pointer
}

CASE(misaligned_vector)
{
    out[ID] = ((global const int4 *)(in + OR(1, 4)))[ID % 4].z;  // misaligned-pointer
}

CASE(const_cast_away) { OR(((global int *)in), out)[ID] = 1; }  // write-to-read-only

CASE(atomic_on_const) { atomic_inc(OR((global int *)in, out) + 1); }  // write-to-read-only

CASE(quotient) { out[ID] = n / (ID + OR(0, 1)); }  // division-by-zero

CASE(remainder_in_place) { out[ID] %= in[ID] - OR(in[5], -1); }  // division-by-zero

CASE(vector_quotient)
{
    out[ID] = ((int2)(n) / (int2)(1, ID + OR(0, 1))).x;  // division-by-zero
}
