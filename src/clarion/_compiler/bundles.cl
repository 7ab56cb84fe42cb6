// A bundle runs small kernels in turn. Its source depends only on which kinds of kernel those are.
//
// The table starts with a byte for each of the kernel's pointers: its place among `buffers`. Then
// each step has two words, a byte for each of its buffers, and its arguments. The first word has
// its work-items, its kind and its length in words. The second has the work-items in each of its
// tiles, how many tiles those make, and how many tiles of earlier steps must be finished first.
// A step of no tiles is run by the group that ran the step before it.

//// bundle
$pieces
typedef struct {
    long words[$words];
} KERNEL_NAME_table;

#undef FIELD
#define FIELD(word, shift) ((int)(table.words[at + word] >> shift) & 0xffff)

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(
    $parameters
    const KERNEL_NAME_table table)
{
    global uchar *$space buffers[33];
    if (get_local_id(0) == 0) {
        $places
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    $body
}

//// place
buffers[table.words[$word] >> $shift & 255] = buffer$number;

//// step
const int span = table.words[at + 1], start = tile * span, stop = min(start + span, (int)table.words[at]);
switch (FIELD(0, 32)) {
$cases
}
at += FIELD(0, 48);
barrier(CLK_GLOBAL_MEM_FENCE);

//// case
case $kind: {
    union {
        ${name}_args args;
        long words[$words];
    } given;
    #pragma unroll
    for (int word = 0; word < $words; ++word)
        given.words[word] = table.words[at + $first_word + word];
    for (int item = start + get_local_id(0); item < stop; item += $group_size)
        $name(item, $buffers, given.args);
    break;
}

//// in_one_group
for (int at = 4, tile = 0; table.words[at]; ) {
    $step
}

//// across_groups
// Groups draw tiles in order from a counter. So a group waits only for tiles that running groups
// have drawn, and it does not matter how many fit on the device beside other work.
volatile global uint *const drawn = (global uint *)buffers[31], *const finished = drawn + 32, *const left = drawn + 64;
const bool is_alone = get_num_groups(0) == 1, is_leader = get_local_id(0) == 0 && !is_alone;
local int latest;
for (int at = 4, first = 0, turn = 0; ; ++turn) {
    if (is_leader)
        latest = atomic_inc(drawn);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int ticket = is_alone ? turn : latest;
    while (table.words[at] && ticket >= first + FIELD(1, 32)) {
        first += FIELD(1, 32);
        at += FIELD(0, 48);
    }
    if (!table.words[at])
        break;
    if (is_leader) {
        for (ulong polls = 0; *finished < FIELD(1, 48); ) {
            if (++polls > MOST_POLLS)
                GIVE_UP();
        }
        GLOBAL_FENCE();
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const int tile = ticket - first, own = at;
    do {
        $step
    } while (table.words[at] && !FIELD(1, 32));
    at = own;
    if (is_leader) {
        GLOBAL_FENCE();
        atomic_inc(finished);
    }
}
if (is_leader) {
    GLOBAL_FENCE();
    if (atomic_inc(left) == get_num_groups(0) - 1)
        *drawn = *finished = *left = 0;
}
