// Usage: threads COUNT [ENDING]
// Threads copy COUNT elements of eight, each in its own context, over queues that events order. It
// runs beside copies.cl. ENDING is `abort`, or `wait` for a signal.
#include "host.h"

#include <atomic>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

static std::atomic<int> calls_back, contexts_gone;

static void CL_CALLBACK on_event(cl_event event, cl_int, void *)
{
    cl_int status;
    OK(GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
    ++calls_back;
}

static void work(cl_device_id device, size_t count, int value)
{
    cl_context context = CL(CreateContext)(nullptr, 1, &device, nullptr, nullptr, nullptr);
    OK(SetContextDestructorCallback, context, [](cl_context, void *) { ++contexts_gone; }, nullptr);
    cl_command_queue queues[] = {
        CL(CreateCommandQueue)(context, device, 0, nullptr),
        CL(CreateCommandQueue)(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr),
    };
    cl_program program = from_file(context, "copies.cl");
    OK(BuildProgram, program, 0, nullptr, "", nullptr, nullptr);
    cl_kernel kernel = CL(CreateKernel)(program, "correct", nullptr);
    OK(ReleaseProgram, program);
    std::vector<int> host(8, value);
    cl_mem pair[2];
    for (cl_mem &each : pair)
        each = CL(CreateBuffer)(context, 0, 32, nullptr, nullptr);
    cl_event last, next;
    OK(EnqueueWriteBuffer, queues[0], pair[1], CL_FALSE, 0, 32, host.data(), 0, nullptr, &last);
    for (int step = 0; step < 51; ++step, last = next) {
        OK(SetKernelArg, kernel, 0, sizeof(cl_mem), &pair[step % 2]);
        OK(SetKernelArg, kernel, 1, sizeof(cl_mem), &pair[1 - step % 2]);
        cl_command_queue queue = queues[step / 3 % 2];
        OK(EnqueueNDRangeKernel, queue, kernel, 1, nullptr, &count, nullptr, 1, &last, &next);
        OK(Flush, queue);
        OK(ReleaseEvent, last);
    }
    OK(SetEventCallback, last, CL_COMPLETE, on_event, nullptr);
    std::vector<int> result(8);
    OK(EnqueueReadBuffer, queues[1], pair[0], CL_TRUE, 0, 32, result.data(), 1, &last, nullptr);
    REQUIRE(result == host);
    OK(ReleaseEvent, last);
    OK(ReleaseContext, context);
    OK(ReleaseKernel, kernel);
    for (cl_mem each : pair)
        OK(ReleaseMemObject, each);
    for (cl_command_queue each : queues)
        OK(ReleaseCommandQueue, each);
}

int main(int count, char **words)
{
    const cl_device_id device = first_device();
    std::vector<std::thread> threads;
    for (int each = 0; each < 2; ++each)
        threads.emplace_back(work, device, atoi(words[1]), each + 5);
    for (auto &each : threads)
        each.join();
    // A driver may tell of these later, on a thread of its own.
    for (int tries = 0; tries < 1000 && calls_back + contexts_gone < 4; ++tries)
        usleep(10000);
    printf("%d callbacks, %d contexts gone\n", calls_back.load(), contexts_gone.load());
    fflush(stdout);
    const std::string ending = count > 2 ? words[2] : "";
    if (ending == "abort")
        abort();
    if (ending == "wait")
        sleep(100);
}
