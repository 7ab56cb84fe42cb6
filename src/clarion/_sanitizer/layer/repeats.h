// Repeating a launch without asking the server, since asking takes far longer than a launch.
//
// When a launch recurs, the server lets the shim keep the steps that prepared its twin, as a
// recipe. A recipe serves for the same queue, grid, stack and memory, with any scalars, until the
// program makes another kind of call. Meanwhile the shim only keeps the latest arguments and counts
// the launches, and it logs those later.

enum { SET_ARGUMENT = 38, RETAIN_EVENT = 43, RELEASE_EVENT = 44, LAUNCH = 59, TASK = 60 };
enum { QUEUE, KERNEL, RANK, OFFSET, SIZE, LOCAL, WAIT_COUNT, WAITS, EVENT };
enum { MOST_SETTINGS = 256, MOST_SETTING_BYTES = 128, MOST_SCALARS = 64, MOST_RECIPES = 32 };

// The latest value of a kernel's argument. An argument with no setting is unchanged since the
// recipes were made.
struct setting {
    word kernel, index, size;
    bool is_null, is_logged;
    char value[MOST_SETTING_BYTES];
};

struct recipe {
    struct script script;
    char *memory;
    word kernel;
    struct log key;
    word count, event;  // how many launches are not logged yet, and the last one's event
};

// These need log_lock. Changing the list of recipes needs server_lock too.
static struct setting settings[MOST_SETTINGS];
static struct recipe recipes[MOST_RECIPES];  // the most recently used last
static unsigned setting_count, recipe_count;
static bool are_recipes_stale;

// Functions that are called with log_lock held

static void log_launches(struct recipe *recipe, const word *launch)
{
    const word arguments[] = {recipe->script.recipe, recipe->count, recipe->event,
                              launch[WAIT_COUNT], launch[WAITS], launch[EVENT]};
    if (recipe->count)
        write_record(&(struct call){REPEATED, arguments}, true, false);
    recipe->count = recipe->event = 0;
}

static void log_all_launches(void)
{
    for (unsigned each = 0; each < recipe_count; ++each)
        log_launches(&recipes[each], (word[ARGUMENTS]){0});
}

// Logs the deferred launches and arguments. It must come before any other call is logged.
static void log_deferred(unsigned slot, bool is_after)
{
    if (slot == RETAIN_EVENT || slot == RELEASE_EVENT)
        return;
    log_all_launches();
    for (struct setting *each = settings; each < settings + setting_count; ++each) {
        const word arguments[] = {each->kernel, each->index, each->size, each->is_null ? 0 : (word)each->value};
        if (!each->is_logged)
            write_record(&(struct call){SET_ARGUMENT, arguments}, true, false);
        each->is_logged = true;
    }
    if (slot != LAUNCH || is_after) {
        setting_count = 0;
        are_recipes_stale = true;
    }
}

static bool is_scalar(const struct setting *setting, word scalars)
{
    return setting->index < MOST_SCALARS && scalars >> setting->index & 1;
}

static void write_key(struct log *key, const struct call *launch, word scalars)
{
    const word *arguments = launch->arguments, rank = (uint32_t)arguments[RANK];
    key->length = 0;
    append(key, (word[]){arguments[QUEUE], rank, launch->depth}, 3 * sizeof(word));
    append(key, launch->frames, launch->depth * sizeof(word));
    for (int each = OFFSET; each <= LOCAL; ++each) {
        append(key, &(word){!arguments[each]}, sizeof(word));
        append(key, (void *)arguments[each], arguments[each] && rank <= 3 ? rank * sizeof(word) : 0);
    }
    for (struct setting *each = settings; each < settings + setting_count; ++each) {
        if (each->kernel == arguments[KERNEL] && !is_scalar(each, scalars)) {
            append(key, (word[]){each->index, each->size, each->is_null}, 3 * sizeof(word));
            append(key, each->value, each->is_null ? 0 : each->size);
        }
    }
}

static struct recipe *recipe_for(const struct call *launch)
{
    static struct log key;
    bool has_key = false;
    for (struct recipe *each = recipes; each < recipes + recipe_count && !are_recipes_stale; ++each) {
        if (each->kernel != launch->arguments[KERNEL])
            continue;
        if (!has_key)
            write_key(&key, launch, each->script.scalars);
        has_key = true;
        if (key.length == each->key.length && !memcmp(key.bytes, each->key.bytes, key.length))
            return each;
    }
    return NULL;
}

static void forget_recipes(void)
{
    log_all_launches();
    for (; recipe_count; --recipe_count) {
        free(recipes[recipe_count - 1].memory);
        free(recipes[recipe_count - 1].key.bytes);
    }
}

// Functions that take log_lock themselves

// Stores a kernel's argument to be logged later. Returns false if it must be logged now.
static bool defer_setting(const word *arguments)
{
    const word kernel = arguments[0], index = (uint32_t)arguments[1], size = arguments[2], value = arguments[3];
    pthread_mutex_lock(&log_lock);
    struct setting *setting = settings;
    while (setting < settings + setting_count && (setting->kernel != kernel || setting->index != index))
        ++setting;
    const bool fits = setting < settings + MOST_SETTINGS && (!value || size <= MOST_SETTING_BYTES);
    if (fits) {
        setting_count += setting == settings + setting_count;
        *setting = (struct setting){kernel, index, size, !value};
        if (value)
            memcpy(setting->value, (void *)value, size);
    }
    pthread_mutex_unlock(&log_lock);
    return fits;
}

// Keeps the server's answer to a launch as a recipe, if it has one. Takes ownership of `memory`.
// The caller holds server_lock.
static void keep_recipe(const struct call *launch, const struct script *script, char *memory)
{
    pthread_mutex_lock(&log_lock);
    if (!script->twin || are_recipes_stale || recipe_count == MOST_RECIPES)
        forget_recipes();
    if (script->twin && !are_recipes_stale) {
        struct recipe *recipe = &recipes[recipe_count++];
        *recipe = (struct recipe){*script, memory, launch->arguments[KERNEL]};
        write_key(&recipe->key, launch, script->scalars);
    } else {
        free(memory);
    }
    are_recipes_stale = false;
    pthread_mutex_unlock(&log_lock);
}

// Launches the twin from a recipe, and returns whether it did. The caller holds server_lock.
static bool repeat(const struct call *launch)
{
    static struct setting scalars[MOST_SCALARS];
    unsigned scalar_count = 0;
    pthread_mutex_lock(&log_lock);
    struct recipe *recipe = recipe_for(launch);
    for (struct setting *each = settings; recipe && each < settings + setting_count; ++each)
        if (each->kernel == recipe->kernel && is_scalar(each, recipe->script.scalars))
            scalars[scalar_count++] = *each;
    pthread_mutex_unlock(&log_lock);
    if (!recipe || !run(&recipe->script, recipe->memory, recipe->script.kept_start, recipe->script.kept_stop))
        return false;

    word event = 0, arguments[ARGUMENTS];
    for (struct setting *each = scalars; each < scalars + scalar_count; ++each) {
        const word setting[ARGUMENTS] = {recipe->script.twin, each->index, each->size, (word)each->value};
        if ((int)next[SET_ARGUMENT](SPREAD(setting)))
            return false;
    }
    memcpy(arguments, launch->arguments, sizeof arguments);
    arguments[KERNEL] = recipe->script.twin;
    arguments[EVENT] = (word)&event;
    if ((int)next[LAUNCH](SPREAD(arguments)))
        return false;
    if (launch->arguments[EVENT]) {
        *(word *)launch->arguments[EVENT] = event;
        next[RETAIN_EVENT](SPREAD(((word[ARGUMENTS]){event})));
    }

    // The server must see each launch that has an event or a wait list, to track the order.
    const bool is_ordered = launch->arguments[EVENT] || (uint32_t)launch->arguments[WAIT_COUNT];
    pthread_mutex_lock(&log_lock);
    if (is_ordered)
        log_all_launches();
    struct recipe used = *recipe;
    const word superseded[ARGUMENTS] = {used.event};
    used.count += 1, used.event = event;
    if (is_ordered)
        log_launches(&used, launch->arguments);
    memmove(recipe, recipe + 1, (recipes + recipe_count - recipe - 1) * sizeof *recipe);
    recipes[recipe_count - 1] = used;
    pthread_mutex_unlock(&log_lock);
    if (superseded[0])
        next[RELEASE_EVENT](SPREAD(superseded));
    return true;
}
