// What the C and C++ hosts share. With -DOPEN_AT_RUN_TIME they do not link OpenCL, but open it.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OPEN_AT_RUN_TIME
#define CL(name) ((__typeof__(cl##name) *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "cl" #name))
#else
#define CL(name) cl##name
#endif

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), exit(99)))
#define OK(name, ...) REQUIRE(CL(name)(__VA_ARGS__) == CL_SUCCESS)

static cl_device_id first_device(void)
{
    cl_platform_id platform;
    cl_device_id device;
    OK(GetPlatformIDs, 1, &platform, NULL);
    OK(GetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    return device;
}

static cl_program from_file(cl_context context, const char *path)
{
    static __thread char text[1 << 16];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    const char *start = text;
    const size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    return CL(CreateProgramWithSource)(context, 1, &start, &length, NULL);
}
