// The part of `clarion sanitize -- PROGRAM` that runs in the program, as an OpenCL loader layer.
//
// The server sends a rule for each entry of the dispatch table, so little here knows OpenCL. A rule
// says whether a call is logged before or after it is made, and whether the shim then asks the
// server. To ask, it sends the log and runs the server's scripts of calls, until one says how to go
// on.
//
// This file intercepts the calls. The headers that it includes are parts of the same unit.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

// Each of these uses the ones before it.
#include "protocol.h"
#include "repeats.h"
#include "connection.h"

#define EXPORT __attribute__((visibility("default")))

enum { STACK_BYTES = 64 << 20, WATCH_MICROSECONDS = 250000 };

// Watching the program, and its exit

static _Atomic bool is_watching;

// Lets the server collect findings regularly, since a program may be killed without ever waiting.
static void *watch(void *unused)
{
    while (usleep(WATCH_MICROSECONDS), is_watching)
        if (has_unread)
            report_call(&(struct call){IDLE}, false);
    return NULL;
}

// The thread blocks all signals, so that it takes none of the program's.
static void start_watching(void)
{
    pthread_t thread;
    sigset_t all, earlier;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &earlier);
    is_watching = true;
    if (!pthread_create(&thread, NULL, watch, NULL))
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

static void at_exit(void)
{
    struct call call = {EXIT};
    is_watching = false;
    if (!is_exiting && server >= 0)
        report_call(&call, false);
    is_exiting = true;
}

static void at_exit_of_thread(void *unused) { at_exit(); }

// The last kernels must end before the driver's own exit handlers run, and it may add those at any
// time. glibc runs the exiting thread's destructors before all handlers, so this registers one.
static void prepare_for_exit(void)
{
    extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *) __attribute__((weak));
    extern void *__dso_handle;
    static __thread bool is_prepared;
    if (is_prepared)
        return;
    is_prepared = true;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_watching);
    if (__cxa_thread_atexit_impl && syscall(SYS_gettid) == getpid())
        __cxa_thread_atexit_impl(at_exit_of_thread, NULL, &__dso_handle);
    else
        atexit(at_exit);
}

// Intercepting the program's calls

struct callback { function function; word data; };

// Runs one of the program's callbacks. A callback's user data is at the same position as the
// callback itself is in the function that sets it.
static void call_back(unsigned position, word *arguments)
{
    const struct callback callback = *(struct callback *)arguments[position];
    free((void *)arguments[position]);
    arguments[position] = callback.data;
    ++may_not_ask;
    callback.function(SPREAD(arguments));
    --may_not_ask;
}

#define DEFINE_CALLBACK(position) static word call_back##position(PARAMETERS) \
    { call_back(position, (word[ARGUMENTS]){a, b, c, d}); return 0; }
DEFINE_CALLBACK(1) DEFINE_CALLBACK(2) DEFINE_CALLBACK(3)
static const function callbacks[] = {NULL, call_back1, call_back2, call_back3};

// In a Python process, the hooks in PyOpenCL see more than a layer can. The layer then ignores the
// calls through PyOpenCL's loader, and only reports launches that come from a module without hooks.
static struct { void *loader; bool has_first_loader; word modules[2][2]; } python;

static word beside_python(unsigned slot, const word *arguments)
{
    void *frames[5];
    bool is_seen = slot != LAUNCH && slot != TASK;
    for (int depth = is_seen ? 0 : backtrace(frames, 5); depth--;)
        for (int each = 0; each < 2; ++each)
            is_seen |= python.modules[each][0] <= (word)frames[depth] && (word)frames[depth] < python.modules[each][1];
    const word result = next[slot](SPREAD(arguments));
    if (!is_seen && !(int)result && !is_disconnected)
        note(&(struct call){UNSEEN}, true);
    return result;
}

static word launch_beside_python(PARAMETERS) { return beside_python(LAUNCH, WORDS); }
static word task_beside_python(PARAMETERS) { return beside_python(TASK, WORDS); }

static word intercept(unsigned slot, word *arguments)
{
    if (python.has_first_loader)
        return beside_python(slot, arguments);
    const uint8_t traits = rules[slot].traits;
    struct call call = {slot, arguments};
    if (traits & HAS_STACK)
        call.depth = backtrace(call.frames, FRAMES);
    if (traits & LAUNCHES)
        prepare_for_exit();
    const unsigned position = traits / CALLBACK;
    struct callback *callback = position && arguments[position] ? malloc(sizeof *callback) : NULL;
    if (callback) {
        *callback = (struct callback){(function)arguments[position], arguments[position + 1]};
        arguments[position] = (word)callbacks[position];
        arguments[position + 1] = (word)callback;
    }
    if (report_call(&call, false))
        return call.result;
    call.result = next[slot](SPREAD(arguments));
    if (traits & RETURNS_OBJECT ? call.result != 0 : (int)call.result == 0)
        report_call(&call, true);
    else
        free(callback);
    return call.result;
}

#define TEN(X, tens) X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) \
    X(tens##7) X(tens##8) X(tens##9)
#define EACH_SLOT(X) TEN(X, ) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4) TEN(X, 5) TEN(X, 6) TEN(X, 7) \
    TEN(X, 8) TEN(X, 9) TEN(X, 10) TEN(X, 11) TEN(X, 12) TEN(X, 13) TEN(X, 14)
#define DEFINE_ENTRY(slot) static word entry##slot(PARAMETERS) { return intercept(slot, WORDS); }
#define NAME_ENTRY(slot) entry##slot,
EACH_SLOT(DEFINE_ENTRY)
static const function entries[SLOTS] = {EACH_SLOT(NAME_ENTRY)};

// The loader's calls

static void after_fork(void)
{
    if (inode_of_server() == server_inode)
        close(server);
    server = -1;
    unsent = sending = (struct log){0};
    setting_count = recipe_count = 0;
    log_lock = server_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static Dl_info module_at(void *address)
{
    Dl_info module = {0};
    dladdr(address, &module);
    return module;
}

// A CPU driver keeps a whole work-group's variables on a thread's stack, and the checks add many.
static void enlarge_stacks(void)
{
    pthread_attr_t defaults;
    size_t size;
    if (pthread_getattr_default_np(&defaults))
        return;
    if (!pthread_attr_getstacksize(&defaults, &size) && size < STACK_BYTES
        && !pthread_attr_setstacksize(&defaults, STACK_BYTES))
        pthread_setattr_default_np(&defaults);
    pthread_attr_destroy(&defaults);
}

static void *first_loader;

// `modules` has the address ranges of the two extension modules that make Python's OpenCL calls.
EXPORT void clarion_leave_to_python(void *address_in_loader, const word *modules)
{
    memcpy(python.modules, modules, sizeof python.modules);
    python.loader = module_at(address_in_loader).dli_fbase;
    python.has_first_loader = python.loader == first_loader;
    enlarge_stacks();
}

// Initialises the layer for one loader. A process may have several. Each finds the driver from the
// object that a call is given, so the first one's dispatch table serves for all.
static int start(void *caller, uint32_t count, const function *target, uint32_t *count_out, const function **table_out)
{
    static function table[SLOTS], pythons_table[SLOTS] = {[LAUNCH] = launch_beside_python, [TASK] = task_beside_python};
    const Dl_info loader = module_at(caller);
    *count_out = count = count < SLOTS ? count : SLOTS;
    *table_out = loader.dli_fbase == python.loader ? pythons_table : table;
    pthread_mutex_lock(&server_lock);
    if (!next[COPY]) {
        dlopen(loader.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        memcpy(next, target, count * sizeof *next);
        next[COPY] = copy, next[LENGTH] = length, next[IDENTITY] = identity;
        enlarge_stacks();
        pthread_atfork(NULL, NULL, after_fork);
        atexit(at_exit);
    }
    if (*table_out == table && !first_loader && (server >= 0 || connect_to_server())) {
        first_loader = loader.dli_fbase;
        for (unsigned slot = 0; slot < count; ++slot)
            table[slot] = rules[slot].before || rules[slot].after ? entries[slot] : NULL;
    }
    pthread_mutex_unlock(&server_lock);
    return 0;
}

EXPORT int clInitLayer(uint32_t count, const function *target, uint32_t *count_out, const function **table_out)
{
    return start(__builtin_return_address(0), count, target, count_out, table_out);
}

// Newer loaders drop a layer that lacks this.
EXPORT int clInitLayerWithProperties(
    uint32_t count, const function *target, uint32_t *count_out, const function **table_out, const void *properties)
{
    return start(__builtin_return_address(0), count, target, count_out, table_out);
}

EXPORT int clGetLayerInfo(uint32_t question, size_t room, void *answer, size_t *size_out)
{
    enum { API_VERSION = 0x4240, NAME = 0x4241, INVALID_VALUE = -30 };
    static const uint32_t version = 100;
    static const char name[] = "Clarion's sanitizer";
    const size_t size = question == NAME ? sizeof name : sizeof version;
    if ((question != API_VERSION && question != NAME) || (answer && room < size))
        return INVALID_VALUE;
    if (answer)
        memcpy(answer, question == NAME ? (const void *)name : &version, size);
    if (size_out)
        *size_out = size;
    return 0;
}
