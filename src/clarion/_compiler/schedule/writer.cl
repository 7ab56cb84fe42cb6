//// kernel
// Contracting a * b + c would make results depend on what was fused.
#pragma OPENCL FP_CONTRACT OFF
$extensions
$helpers
typedef struct {
    $fields
} KERNEL_NAME_args;

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(
    $buffers
    const KERNEL_NAME_args args)
{
    typedef $index_type index;
    typedef u$index_type uindex;
    $pointers
    $body
}

//// fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
