//// bundle
// One work-group runs small kernels in turn. The table has, for each: its kind and its work-items,
// a byte for each of its buffers, and its arguments. So the source depends on the kinds alone.
$pieces
typedef struct {
    long words[$words];
} KERNEL_NAME_table;

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(
    $parameters
    const KERNEL_NAME_table table)
{
    global uchar *const buffers[] = {$buffers};
    for (int at = 0; table.words[at]; ) {
        const int kind = table.words[at] >> 32, items = (int)table.words[at];
        ++at;
        switch (kind) {
        $cases
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}

//// case
case $kind: {
    union {
        ${name}_args args;
        long words[$words];
    } given;
    #pragma unroll
    for (int word = 0; word < $words; ++word)
        given.words[word] = table.words[at + $first_word + word];
    for (int item = get_local_id(0); item < items; item += $group_size)
        $name(item, $buffers, given.args);
    at += $first_word + $words;
    break;
}
