//// kernel
#pragma OPENCL FP_CONTRACT OFF
$extensions
typedef struct {
    long $fields;
} KERNEL_NAME_args;

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(
    $buffers
    const KERNEL_NAME_args args)
{
    enum { GROUP = $group_size };
    const long id = get_global_id(0);
    $start
    $body
}
