// Usage: cases FILE OPTIONS KERNEL...
// Launches kernels of tests/kernels as cases.h describes, and prints what each leaves in `out`.
#include "host.h"

int main(int count, char **words)
{
    cl_device_id device = first_device();
    cl_context context = CL(CreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = CL(CreateCommandQueue)(context, device, 0, NULL);
    cl_program program = from_file(context, words[1]);
    OK(BuildProgram, program, 0, NULL, words[2], NULL, NULL);
    for (int each = 3; each < count; ++each) {
        int out[32], in[32], n = 32;
        for (int k = 0; k < n; ++k)
            out[k] = 100 + k, in[k] = k * 7 % 32;
        cl_mem buffers[] = {
            CL(CreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, NULL),
            CL(CreateBuffer)(context, CL_MEM_COPY_HOST_PTR | CL_MEM_READ_ONLY, sizeof in, in, NULL),
        };
        cl_kernel kernel = CL(CreateKernel)(program, words[each], NULL);
        OK(SetKernelArg, kernel, 0, sizeof(cl_mem), &buffers[0]);
        OK(SetKernelArg, kernel, 1, sizeof(cl_mem), &buffers[1]);
        OK(SetKernelArg, kernel, 2, 64, NULL);
        OK(SetKernelArg, kernel, 3, sizeof n, &n);
        const size_t size = 32, group = 16;
        OK(EnqueueNDRangeKernel, queue, kernel, 1, NULL, &size, &group, 0, NULL, NULL);
        OK(EnqueueReadBuffer, queue, buffers[0], CL_TRUE, 0, sizeof out, out, 0, NULL, NULL);
        for (int k = 0; k < n; ++k)
            printf("%d%c", out[k], k < n - 1 ? ' ' : '\n');
        OK(ReleaseKernel, kernel);
        OK(ReleaseMemObject, buffers[0]);
        OK(ReleaseMemObject, buffers[1]);
    }
    OK(ReleaseProgram, program);
    OK(ReleaseCommandQueue, queue);
    OK(ReleaseContext, context);
    return 0;
}
