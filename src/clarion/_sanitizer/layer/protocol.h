// What the shim and the server exchange: rules, the log of calls, and scripts. calls.py and
// connection.py have the server's side.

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
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER, server_lock = PTHREAD_MUTEX_INITIALIZER;
static struct log unsent, sending;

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

static word copy(PARAMETERS) { return (word)memcpy((void *)a, (void *)b, c); }
static word length(PARAMETERS) { return strlen((char *)a); }
static word identity(PARAMETERS) { return a; }
