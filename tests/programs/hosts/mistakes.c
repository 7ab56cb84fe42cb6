// A comment that names a kind of finding marks the line that it must lead to. It runs beside copies.cl.
#include "host.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static int ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, host[8];

static cl_mem buffer(cl_mem_flags flags)
{
    return clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, sizeof ones, ones, NULL);  // leak
}

static cl_mem unset(size_t size) { return clCreateBuffer(context, 0, size, NULL, NULL); }  // leak

static cl_kernel kernel_with(cl_program program, const char *name, cl_mem to, cl_mem from)
{
    cl_kernel kernel = clCreateKernel(program, name, NULL);  // leak
    OK(SetKernelArg, kernel, 0, sizeof to, &to);
    if (from)
        OK(SetKernelArg, kernel, 1, sizeof from, &from);
    return kernel;
}

#define LAUNCH(queue, kernel, count, ...) \
    OK(EnqueueNDRangeKernel, queue, kernel, 1, NULL, &(size_t){count}, NULL, __VA_ARGS__)
#define RUN(kernel, count) LAUNCH(queue, kernel, count, 0, NULL, NULL)
#define COPY(name, to, from, count) RUN(kernel_with(program, name, to, from), count)
#define READ(queue, from, ...) OK(EnqueueReadBuffer, queue, from, CL_TRUE, 0, sizeof host, host, __VA_ARGS__)

static void with_buffers(void)
{
    COPY("past_the_end", buffer(0), buffer(0), 9);  // out-of-bounds-write
    COPY("unwritable", buffer(CL_MEM_READ_ONLY), buffer(0), 8);  // write-to-read-only
    COPY("unreadable", buffer(0), buffer(CL_MEM_WRITE_ONLY), 8);  // read-of-write-only

    cl_mem parent = unset(4096), twin = unset(32);
    const cl_buffer_region place = {1024, 28};
    cl_mem region = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &place, NULL);  // leak
    COPY("past_a_region", region, buffer(0), 8);  // out-of-bounds-write
    OK(EnqueueCopyBuffer, queue, parent, twin, 1024, 0, 32, 0, NULL, NULL);
    COPY("correct", buffer(0), twin, 7);
    COPY("partly_set", buffer(0), twin, 8);  // uninitialized-read
    READ(queue, twin, 0, NULL, NULL);  // uninitialized-download
    OK(EnqueueFillBuffer, queue, twin, ones, 4, 28, 4, 0, NULL, NULL);
    READ(queue, twin, 0, NULL, NULL);

    cl_mem gone = buffer(0), kept = buffer(0);
    cl_kernel late = kernel_with(program, "released", kept, gone);
    OK(ReleaseMemObject, gone);
    RUN(late, 8);  // use-after-free
    READ(queue, gone, 0, NULL, NULL);  // use-after-free
    REQUIRE(clReleaseMemObject(gone) == CL_INVALID_MEM_OBJECT);  // use-after-free

    void *view = clEnqueueMapBuffer(queue, kept, CL_TRUE, CL_MAP_WRITE, 0, 32, 0, NULL, NULL, NULL);
    COPY("mapped", buffer(0), kept, 8);  // use-while-mapped
    OK(EnqueueUnmapMemObject, queue, kept, view, 0, NULL, NULL);
    COPY("correct", buffer(0), kept, 8);
}

static void with_events(void)
{
    cl_event gate = clCreateUserEvent(context, NULL), written;
    LAUNCH(queue, kernel_with(program, "gated", buffer(0), buffer(0)), 9, 1, &gate, NULL);  // out-of-bounds-write
    OK(SetUserEventStatus, gate, CL_COMPLETE);
    OK(ReleaseEvent, gate);
    OK(Finish, queue);

    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem shared = buffer(0);
    cl_kernel write = kernel_with(program, "correct", shared, buffer(0));
    LAUNCH(queue, write, 8, 0, NULL, &written);  // leak
    READ(other, shared, 1, &written, NULL);
    RUN(write, 8);
    OK(Finish, queue);
    READ(other, shared, 0, NULL, NULL);
    RUN(write, 8);
    READ(other, shared, 0, NULL, NULL);  // unordered-commands
    OK(ReleaseCommandQueue, other);
}

static void with_svm(void)
{
    cl_device_svm_capabilities can = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof can, &can, NULL);
    if (!can)
        return;
    printf("svm\n");
    int *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 1024, 0);
    cl_kernel kernel = kernel_with(program, "dropped", buffer(0), buffer(0));
    OK(SetKernelArgSVMPointer, kernel, 0, shared + 224);
    RUN(kernel, 32);
    OK(EnqueueSVMMemcpy, queue, CL_TRUE, host, shared + 248, sizeof host, 0, NULL, NULL);
    REQUIRE(!memcmp(host, ones, sizeof host));
    RUN(kernel, 33);  // svm: out-of-bounds-write
    OK(Finish, queue);
    clSVMFree(context, shared);
    RUN(kernel, 1);  // svm: use-after-free
}

static cl_program from_text(const char *text) { return clCreateProgramWithSource(context, 1, &text, NULL, NULL); }  // leak

static void with_other_programs(void)
{
    cl_program header = from_text("typedef struct { int step; } rule; int stepped(rule how, int at);");
    cl_program parts[] = {
        from_text("#include \"rule.h\"\nstatic int own(void) { return 2; }\n"
                  "int stepped(rule how, int at) { return how.step * at + own() - 2; }"),
        from_text("#include \"rule.h\"\nstatic int own(void) { return 1; }\n"
                  "kernel void linked(global int *x) { x[stepped((rule){STEP}, get_global_id(0))] = 4 + own(); }\n"
                  "kernel void scaled(global int *x, int by, float plus) { *x = by + plus; }"),
    };
    for (int each = 0; each < 2; ++each)
        OK(CompileProgram, parts[each], 0, NULL, "-DSTEP=2", 1, &header, &(const char *){"rule.h"}, NULL, NULL);
    cl_program whole = clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, NULL);  // leak
    cl_mem out = buffer(0);
    RUN(kernel_with(whole, "linked", out, NULL), 5);  // out-of-bounds-write
    READ(queue, out, 0, NULL, NULL);
    REQUIRE(host[6] == 5 && host[7] == 1);

    cl_kernel scaled = kernel_with(whole, "scaled", out, NULL);
    OK(SetKernelArg, scaled, 1, 4, &(int){1000000000});
    OK(SetKernelArg, scaled, 2, 4, &(unsigned){0xffc00000});
    RUN(scaled, 1);
    scaled = kernel_with(whole, "scaled", out, NULL);
    OK(SetKernelArg, scaled, 1, 4, &(float){2.5f});
    OK(SetKernelArg, scaled, 2, 4, &(float){0.5f});
    RUN(scaled, 1);  // wrong-argument-type
    scaled = kernel_with(whole, "scaled", out, NULL);
    OK(SetKernelArg, scaled, 1, 4, &(int){1 << 30});
    OK(SetKernelArg, scaled, 2, 4, &(int){3});
    RUN(scaled, 1);  // wrong-argument-type

    size_t size;
    OK(GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    const unsigned char *binary = malloc(size);
    OK(GetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    cl_program loaded = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);  // leak
    OK(BuildProgram, loaded, 0, NULL, "", NULL, NULL);
    RUN(kernel_with(loaded, "recycled", buffer(0), unset(32)), 8);  // uninitialized-read
}

int main(void)
{
    device = first_device();
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);  // leak
    queue = clCreateCommandQueue(context, device, 0, NULL);  // leak
    program = from_file(context, "copies.cl");
    OK(BuildProgram, program, 0, NULL, "", NULL, NULL);
    cl_kernel early = kernel_with(program, "correct", buffer(0), buffer(0));
    REQUIRE(clBuildProgram(program, 0, NULL, "-Dcorrect=other", NULL, NULL) == CL_INVALID_OPERATION);
    RUN(early, 8);
    with_buffers();
    with_events();
    with_svm();
    with_other_programs();
    return 0;
}
