// The part of `clarion sanitize -- PROGRAM` that runs in the program: a layer for the OpenCL
// loader.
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

#define EXPORT __attribute__((visibility("default")))

typedef uintptr_t word;

// Every argument in OpenCL is an integer or a pointer, and Linux passes each in a word. So one
// signature serves all functions, which ignore the words past their own arguments.
enum { ARGUMENTS = 14 };
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, \
    word k, word l, word m, word n
#define WORDS ((word[]){a, b, c, d, e, f, g, h, i, j, k, l, m, n})
#define SPREAD(x) x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13]
typedef word (*function)(PARAMETERS);

// The slots after the dispatch table's are helpers for scripts, and log records that are not calls.
enum { SLOTS = 150, COPY = SLOTS, LENGTH, IDENTITY, EXIT, REPEATED, UNSEEN, IDLE, ALL_SLOTS };
enum { CAPTURES = 6, FRAMES = 24, LOG_LIMIT = 1 << 16, NO_COUNT = 255 };
enum { STACK_BYTES = 64 << 20, WATCH_MICROSECONDS = 250000 };
enum mode { IGNORE, NOTE, ASK, ASK_IF_UNREAD };
// The bits from CALLBACK up hold the position of a callback argument. Its user data comes next.
enum trait { HAS_STACK = 1, RETURNS_OBJECT = 2, LAUNCHES = 4, CALLBACK = 8 };
enum then { LISTEN, PROCEED, RETURN };
enum operand { LITERAL, INPUT, OUTPUT, OUTPUT_WORD };

// Memory to copy into the log: argument `pointer` has as many items of `size` bytes as argument
// `count` says.
struct capture { uint8_t pointer, count, size, log2_most; };
struct rule {
    uint8_t before, after, traits, arguments, captures;
    struct capture capture[CAPTURES];
};
struct script {
    word steps, inputs, outputs;  // the sizes of the three parts of its memory
    word then, result, has_unread;
    word twin, recipe, scalars, kept_start, kept_stop;  // for repeats.h, unless the twin is null
};
struct log { char *bytes; size_t length, room; };

static function next[ALL_SLOTS];
static struct rule rules[ALL_SLOTS];

// Logging a call takes only log_lock, so it never waits for the server or the device.
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER, talk_lock = PTHREAD_MUTEX_INITIALIZER;
static struct log unsent, sending;
static int server = -1;
static ino_t server_inode;
static _Atomic bool has_unread, is_watching, is_exiting, is_cut_off;
// Set while a thread runs a script or a driver's callback. It must not wait, so it only logs.
static __thread int may_not_ask;

static void give_up(void)
{
    if (!is_cut_off)
        fprintf(stderr, "clarion: process %d cannot reach the sanitizer, and goes on without checks: %s\n",
                getpid(), strerror(errno));
    is_cut_off = true;
    server = -1;
    // Leave a file, so that the run does not look clean.
    const char *folder = getenv("CLARION_SANITIZER_FOLDER");
    char path[PATH_MAX];
    if (folder && snprintf(path, sizeof path, "%s/%d.lost", folder, getpid()) < (int)sizeof path)
        close(creat(path, 0600));
}

// Identifies the socket. The program may close every descriptor, and then reuse this one's number.
static ino_t inode_of_server(void)
{
    struct stat status;
    return fstat(server, &status) ? 0 : status.st_ino;
}

static bool transfer(void *bytes, size_t length, bool sends)
{
    for (char *at = bytes, *end = at + length; at < end;) {
        errno = ECONNRESET;
        const ssize_t count = sends ? send(server, at, end - at, MSG_NOSIGNAL) : recv(server, at, end - at, 0);
        if (count <= 0 && errno != EINTR)
            return false;
        at += count > 0 ? count : 0;
    }
    return true;
}

// An abstract socket has no permissions, and the server can make any call, so check its user.
static bool connect_to_server(void)
{
    const char *name = getenv("CLARION_SANITIZER_SOCKET");
    struct sockaddr_un address = {AF_UNIX};
    struct ucred peer;
    socklen_t size = sizeof peer;
    const size_t length = name ? strnlen(name, sizeof address.sun_path - 1) : 0;
    memcpy(address.sun_path + 1, name ? name : "", length);
    server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    server_inode = inode_of_server();
    if (!connect(server, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length)
        && !getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &size)
        && (errno = EPERM, peer.uid == geteuid()) && transfer(rules, sizeof rules, false))
        return true;
    give_up();
    return false;
}

// The log and scripts

static void append(struct log *log, const void *bytes, size_t length)
{
    const size_t padded = (length + 7) & ~(size_t)7;
    if (log->length + padded > log->room) {
        log->room = 2 * (log->length + padded);
        if (!(log->bytes = realloc(log->bytes, log->room)))
            abort();
    }
    if (length) {
        memset(log->bytes + log->length, 0, padded);
        memcpy(log->bytes + log->length, bytes, length);
    }
    log->length += padded;
}

struct call { unsigned slot; const word *arguments; word result; void *frames[FRAMES]; int depth; };

static void write_record(const struct call *call, bool is_after, bool asks)
{
    const struct rule *rule = &rules[call->slot];
    const word header[] = {call->slot | is_after << 16 | asks << 24 | (word)call->depth << 32, call->result};
    // The log begins with a word for its length.
    if (!unsent.length)
        append(&unsent, header, sizeof(word));
    append(&unsent, header, sizeof header);
    append(&unsent, call->arguments, rule->arguments * sizeof(word));
    append(&unsent, call->frames, call->depth * sizeof(word));
    for (const struct capture *each = rule->capture; each < rule->capture + rule->captures; ++each) {
        const void *pointer = (void *)call->arguments[each->pointer];
        const word count = each->count == NO_COUNT ? 1 : (uint32_t)call->arguments[each->count];
        const word length = pointer && !(count >> each->log2_most) ? count * each->size : 0;
        append(&unsent, &length, sizeof length);
        append(&unsent, pointer, length);
    }
}

// Runs a script's steps. A step is a word that says what to call, a word for the offset of its
// result, and the operands. If a step that must succeed fails, the first word of the outputs says
// so.
static bool run(const struct script *script, char *memory, size_t start, size_t stop)
{
    char *const inputs = memory + script->steps, *const outputs = inputs + script->inputs;
    for (const word *step = (word *)(memory + start); step < (word *)(memory + stop);) {
        const word head = *step++, place = *step++;
        word values[ARGUMENTS] = {0};
        for (unsigned each = 0; each < (head >> 16 & 0xff); ++each, ++step) {
            const enum operand kind = head >> (32 + 2 * each) & 3;
            values[each] = kind == LITERAL ? *step : kind == INPUT ? (word)(inputs + *step)
                : kind == OUTPUT ? (word)(outputs + *step) : *(word *)(outputs + *step);
        }
        const word result = next[head & 0xffff](SPREAD(values));
        if (place)
            *(word *)(outputs + place) = result;
        if (head >> 24 & 1 && (int)result) {
            *(word *)outputs = (uint32_t)result | (head & 0xffff) << 32;
            return false;
        }
    }
    return true;
}

#include "repeats.h"

// Exchanges with the server

// Sends the log, ending with a question about `call` unless that is null. The caller holds
// talk_lock.
static bool send_log(const struct call *call, bool is_after)
{
    pthread_mutex_lock(&log_lock);
    if (call) {
        catch_up(call->slot, is_after);
        write_record(call, is_after, true);
    }
    const struct log full = unsent;
    unsent = sending;
    unsent.length = 0;
    sending = full;
    pthread_mutex_unlock(&log_lock);
    if (!full.length)
        return true;
    *(word *)full.bytes = full.length - sizeof(word);
    errno = EBADF;
    return (server < 0 ? connect_to_server() : inode_of_server() == server_inode) && transfer(full.bytes, full.length, true);
}

static bool is_log_long(void)
{
    pthread_mutex_lock(&log_lock);
    const bool is_long = unsent.length > LOG_LIMIT;
    pthread_mutex_unlock(&log_lock);
    return is_long;
}

static void note(const struct call *call, bool is_after)
{
    pthread_mutex_lock(&log_lock);
    catch_up(call->slot, is_after);
    write_record(call, is_after, false);
    pthread_mutex_unlock(&log_lock);
    // A launch that is only logged ran without checks, which the server must learn even after a
    // crash.
    const bool is_urgent = is_exiting || call->slot == UNSEEN || rules[call->slot].traits & LAUNCHES;
    has_unread |= is_urgent;
    if ((is_urgent || is_log_long()) && !pthread_mutex_trylock(&talk_lock)) {
        if (!send_log(NULL, false))
            give_up();
        pthread_mutex_unlock(&talk_lock);
    }
}

static bool obey(const struct call *call, bool is_after, struct script *script)
{
    for (;;) {
        if (!transfer(script, sizeof *script, false))
            return false;
        const size_t given = script->steps + script->inputs;
        char *memory = calloc(given + script->outputs + 1, 1);
        bool is_connected = memory && transfer(memory, given, false);
        if (is_connected && !run(script, memory, 0, script->steps))
            script->then = LISTEN;
        is_connected = is_connected && transfer(memory + given, script->outputs, true);
        const bool is_last = script->then != LISTEN;
        if (is_connected && is_last && call->slot == LAUNCH && !is_after)
            learn(call, script, memory);
        else
            free(memory);
        has_unread = is_last ? script->has_unread : has_unread;
        if (is_last || !is_connected)
            return is_connected;
    }
}

// Logs a call or asks about it, as its rule says. Returns true if the call was made in another way,
// in which case its result has been set.
static bool tell(struct call *call, bool is_after)
{
    const enum mode mode = is_after ? rules[call->slot].after : rules[call->slot].before;
    if (mode == IGNORE || is_cut_off)
        return false;
    if (call->slot == SET_ARGUMENT && put_off_setting(call->arguments))
        return false;
    if (mode == NOTE || may_not_ask || (mode == ASK_IF_UNREAD && !has_unread)) {
        note(call, is_after);
        return false;
    }
    struct script script = {.then = RETURN};
    ++may_not_ask;
    pthread_mutex_lock(&talk_lock);
    const bool is_repeated = call->slot == LAUNCH && !is_after && repeat(call);
    const bool is_answered = is_repeated ? !is_log_long() || send_log(NULL, false)
        : send_log(call, is_after) && obey(call, is_after, &script);
    if (!is_answered)
        give_up();
    pthread_mutex_unlock(&talk_lock);
    --may_not_ask;
    call->result = is_after ? call->result : script.result;
    return is_repeated || (is_answered && script.then == RETURN);
}

static word copy(PARAMETERS) { return (word)memcpy((void *)a, (void *)b, c); }
static word length(PARAMETERS) { return strlen((char *)a); }
static word identity(PARAMETERS) { return a; }

// Watching the program, and its exit

// Lets the server collect findings regularly, since a program may be killed without ever waiting.
static void *watch(void *unused)
{
    while (usleep(WATCH_MICROSECONDS), is_watching)
        if (has_unread)
            tell(&(struct call){IDLE}, false);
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
        tell(&call, false);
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
    if (!is_seen && !(int)result && !is_cut_off)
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
    if (tell(&call, false))
        return call.result;
    call.result = next[slot](SPREAD(arguments));
    if (traits & RETURNS_OBJECT ? call.result != 0 : (int)call.result == 0)
        tell(&call, true);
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
    log_lock = talk_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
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
    pthread_mutex_lock(&talk_lock);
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
    pthread_mutex_unlock(&talk_lock);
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
