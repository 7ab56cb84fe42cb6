// Usage: loop LAST
// Two kernels take turns on three buffers, with a scalar that changes. At 2999 they overflow.
#include "host.h"

static const char *source =
    "kernel void add(global int *to, global const int *from, long n, local int *scratch) {"
    "    const int id = get_global_id(0);"
    "    scratch[id] = from[id] + n;"
    "    barrier(CLK_LOCAL_MEM_FENCE);"
    "    to[id + (n == 2999)] = scratch[3 - id] * 3 % 1000003;"
    "}";

int main(int count, char **words)
{
    cl_device_id device = first_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(BuildProgram, program, 0, NULL, "", NULL, NULL);
    cl_kernel kernels[] = {clCreateKernel(program, "add", NULL), clCreateKernel(program, "add", NULL)};
    int values[] = {1, 2, 3, 4};
    cl_mem buffers[3];
    for (int each = 0; each < 3; ++each)
        buffers[each] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    for (int each = 0; each < 2; ++each)
        OK(SetKernelArg, kernels[each], 3, sizeof values, NULL);
    for (cl_long step = 0; step <= atoi(words[1]); ++step) {
        cl_kernel kernel = kernels[step % 2];
        OK(SetKernelArg, kernel, 0, sizeof(cl_mem), &buffers[(step + 1) % 3]);
        OK(SetKernelArg, kernel, 1, sizeof(cl_mem), &buffers[step % 3]);
        if (step < 2 || step % 7 || step == 2999)
            OK(SetKernelArg, kernel, 2, sizeof step, &step);
        cl_event event = NULL;
        const size_t size = 4;
        OK(EnqueueNDRangeKernel, queue, kernel, 1, NULL, &size, &size, 0, NULL, step % 5 ? NULL : &event);
        if (step % 500 == 495)
            OK(WaitForEvents, 1, &event);
        if (event)
            OK(ReleaseEvent, event);
        if (step % 1000 == 998) {
            OK(EnqueueReadBuffer, queue, buffers[0], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
            printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
        }
    }
    OK(Finish, queue);
    return 0;
}
