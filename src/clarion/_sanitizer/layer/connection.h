// The shim's socket to the server, and the exchanges over it.

static int server = -1;
static ino_t server_inode;
static _Atomic bool has_unread, is_exiting, is_disconnected;
// Set while a thread runs a script or a driver's callback. It must not wait, so it only logs.
static __thread int may_not_ask;

static void give_up(void)
{
    if (!is_disconnected)
        fprintf(stderr, "clarion: process %d cannot reach the sanitizer, and goes on without checks: %s\n",
                getpid(), strerror(errno));
    is_disconnected = true;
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

// Exchanges with the server

// Sends the log, ending with a question about `call` unless that is null. The caller holds
// server_lock.
static bool send_log(const struct call *call, bool is_after)
{
    pthread_mutex_lock(&log_lock);
    if (call) {
        log_deferred(call->slot, is_after);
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
    log_deferred(call->slot, is_after);
    write_record(call, is_after, false);
    pthread_mutex_unlock(&log_lock);
    // A launch that is only logged ran without checks, which the server must learn even after a
    // crash.
    const bool is_urgent = is_exiting || call->slot == UNSEEN || rules[call->slot].traits & LAUNCHES;
    has_unread |= is_urgent;
    if ((is_urgent || is_log_long()) && !pthread_mutex_trylock(&server_lock)) {
        if (!send_log(NULL, false))
            give_up();
        pthread_mutex_unlock(&server_lock);
    }
}

static bool run_scripts(const struct call *call, bool is_after, struct script *script)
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
            keep_recipe(call, script, memory);
        else
            free(memory);
        has_unread = is_last ? script->has_unread : has_unread;
        if (is_last || !is_connected)
            return is_connected;
    }
}

// Logs a call or asks about it, as its rule says. Returns true if the call was made in another way,
// in which case its result has been set.
static bool report_call(struct call *call, bool is_after)
{
    const enum mode mode = is_after ? rules[call->slot].after : rules[call->slot].before;
    if (mode == IGNORE || is_disconnected)
        return false;
    if (call->slot == SET_ARGUMENT && defer_setting(call->arguments))
        return false;
    if (mode == NOTE || may_not_ask || (mode == ASK_IF_UNREAD && !has_unread)) {
        note(call, is_after);
        return false;
    }
    struct script script = {.then = RETURN};
    ++may_not_ask;
    pthread_mutex_lock(&server_lock);
    const bool is_repeated = call->slot == LAUNCH && !is_after && repeat(call);
    const bool is_answered = is_repeated ? !is_log_long() || send_log(NULL, false)
        : send_log(call, is_after) && run_scripts(call, is_after, &script);
    if (!is_answered)
        give_up();
    pthread_mutex_unlock(&server_lock);
    --may_not_ask;
    call->result = is_after ? call->result : script.result;
    return is_repeated || (is_answered && script.then == RETURN);
}
