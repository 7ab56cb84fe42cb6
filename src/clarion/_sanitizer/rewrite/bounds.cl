// What every checked program starts with. Each name begins with _cs, to stay clear of the user's.
// The build defines _CS_ON_CPU, _CS_LOCAL_SHADOW as the address space of local memory's shadow,
// _CS_CLEARS_SHADOW if the host cannot clear that, and _CS_LAUNCH_IN_BUFFER if the description of a
// launch does not fit among the arguments.

//// runtime
#define _CS_THOROUGH $thorough
#define _CS_SLOTS $slots
#if $generic
#define _CS_ADDRESS(pointer) ((size_t)(const volatile void *)(pointer))
#else
#define _CS_ADDRESS(pointer) ((size_t)(pointer))
#endif
#define _CS_INLINE static inline __attribute__((always_inline))
#define _CS_NOINLINE static __attribute__((noinline))
#define _CS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define _CS_NONE (~(ulong)0)
#if _CS_LAUNCH_IN_BUFFER
#define _CS_LAUNCH_PARAMETER(type) global const type *restrict _cs_stored_launch
#define _cs_launch (*_cs_stored_launch)
#else
#define _CS_LAUNCH_PARAMETER(type) const type _cs_launch
#endif

enum { _CS_GLOBAL = 1, _CS_LOCAL, _CS_CONSTANT, _CS_PRIVATE, _CS_GENERIC };
// These stand in for an object's number.
enum { _CS_NULL = 0xfffff0, _CS_STORED, _CS_WILD };
// The faults. Each site has three records, and a fault uses the one at its number divided by 16.
enum {
    _CS_OUTSIDE = 1, _CS_UNREADABLE, _CS_INDEX, _CS_MISALIGNED, _CS_DIVIDED, _CS_DIVERGED,
    _CS_UNSET = 16, _CS_ABANDONED, _CS_UNMADE,
    _CS_RACE = 32, _CS_UNTRACED,
};
// Launches share a buffer of records, whose first word says whether it has any. Each launch's part
// has the local size, whether the count of barriers overflowed, and then its records.
enum { _CS_HEADER = 2, _CS_RECORD = 5 };

// The low half is a site's number, and the high half that of the chain of calls that led there.
typedef ulong _cs_site;
#define _CS_SITE(number) ((ulong)_cs_chain << 32 | (number))

// After a barrier that is under a condition, PoCL copies the code that follows once for each branch
// into it, and sends every work-item down the copy that the first one took. So the branches of the
// checks must meet again before they meet any other path, in a block that cannot be merged away.
// A volatile store keeps the call alive. Empty assembly would too, but PoCL 5 crashes on any.
#if _CS_ON_CPU
_CS_NOINLINE __attribute__((noduplicate, convergent)) void _cs_join(void) { volatile int kept = 0; }
#else
#define _cs_join()
#endif

// Goes before each barrier. PoCL 5's compiler crashes if, in a loop, every way into a barrier comes
// from a nested branch, as the checks' do. This is a lone branch that cannot be optimised away.
_CS_INLINE void _cs_approach(void)
{
#if _CS_ON_CPU
    volatile int never = 0;
    if (never)
        never = 0;
#endif
}

typedef size_t _cs_event;

// The bounds that go with each pointer: `readable` or `writable` bytes from `base + start`.
typedef struct {
    size_t base, start, readable, writable;
    uint object, space;
#if _CS_THOROUGH
    uint shift, flag_shift;
    ulong cells, flags;
    private uchar *private_flags;
#endif
} _cs_bounds;

typedef struct {
    long offset;  // moves the pointer, or if negative only the start of its bounds
    ulong readable, writable;
#if _CS_THOROUGH
    ulong cells, flags;  // the first index, above a low byte with log2 of the granule
#endif
} _cs_argument;

typedef struct {
    global ulong *records;
    ulong first_word, item, group_shape;
    private _cs_bounds *table;
    uint has_svm;
#if _CS_THOROUGH
    global ulong *cells;
    global uchar *flags;
    _CS_LOCAL_SHADOW ulong *local_cells;
    local ulong *votes;
    private _cs_site *copy_sites;
    private uint *copy_events;
    ulong global_stamp, local_stamp, epoch_mask, item_mask;
    ulong2 returned_parts;
    uint turn, has_diverged, copies, pending;
#endif
} _cs_context;

#define _CS_FLAT(id, size) (id(0) + size(0) * (id(1) + size(1) * (ulong)id(2)))
#define _cs_place(axis) (get_global_id(axis) - get_global_offset(axis))
#define _CS_LOCAL_SIZES (get_local_size(0) | get_local_size(1) << 16 | (ulong)get_local_size(2) << 32)
// A GPU computes these only at a fault. A CPU stores them, since PoCL would inline every function
// that asks for an id.
#if _CS_ON_CPU
#define _CS_ITEM(context) (context)->item
#define _CS_GROUP_SHAPE(context) (context)->group_shape
#else
#define _CS_ITEM(context) _CS_FLAT(_cs_place, get_global_size)
#define _CS_GROUP_SHAPE(context) _CS_LOCAL_SIZES
#endif

#if _CS_ON_CPU || _CS_THOROUGH
_CS_NOINLINE
#else
_CS_INLINE
#endif
void _cs_record(global ulong *records, ulong first_word, ulong item, _cs_site site, uint count,
                uint fault, uint object, ulong offset, ulong detail)
{
    global ulong *record = records + first_word + _CS_HEADER + ((uint)site * 3 + fault / 16) * _CS_RECORD;
    if (atomic_add((volatile global uint *)record, count) == 0) {
        records[0] = 1;
        record[1] = (ulong)object << 32 | (uint)(site >> 32) << 8 | fault;
        record[2] = item;
        record[3] = offset;
        record[4] = detail;
    }
}

_CS_INLINE void _cs_report(
    private _cs_context *context, _cs_site site, uint fault, uint object, ulong offset, ulong detail)
{
#if _CS_THOROUGH
    // After a lost vote, the work-item is on a path that was forced on it, so its faults are not
    // real.
    if (context->has_diverged)
        return;
    if (fault == _CS_RACE)
        context->records[context->first_word] = _CS_GROUP_SHAPE(context);
#endif
    _cs_record(context->records, context->first_word, _CS_ITEM(context), site, 1, fault, object, offset, detail);
}

_CS_INLINE _cs_bounds _cs_object(size_t base, size_t size, uint object, uint space)
{
    _cs_bounds bounds;
    bounds.base = base;
    bounds.start = 0;
    bounds.readable = bounds.writable = size;
    bounds.object = object;
    bounds.space = space;
#if _CS_THOROUGH
    bounds.shift = bounds.flag_shift = 0;
    bounds.cells = bounds.flags = _CS_NONE;
    bounds.private_flags = 0;
#endif
    return bounds;
}

_CS_INLINE _cs_bounds _cs_null(void) { return _cs_object(0, 0, _CS_NULL, 0); }
_CS_INLINE _cs_bounds _cs_stored(size_t pointer) { return _cs_object(pointer, 0, _CS_STORED, 0); }

_CS_INLINE _cs_bounds _cs_given(size_t base, _cs_argument argument, uint object, uint space)
{
    _cs_bounds bounds = _cs_object(base + min(argument.offset, 0L), argument.readable, object, space);
    bounds.writable = argument.writable;
#if _CS_THOROUGH
    bounds.shift = argument.cells & 63;
    bounds.cells = argument.cells & 128 ? _CS_NONE : argument.cells >> 8;
    bounds.flag_shift = argument.flags & 63;
    bounds.flags = argument.flags & 128 ? _CS_NONE : argument.flags >> 8;
#endif
    return bounds;
}

_CS_INLINE bool _cs_holds(size_t offset, size_t size, size_t length)
{
    return offset < (length >= size ? length - size + 1 : 0);
}

// Narrows bounds to an array member of a struct, if that array is itself in bounds.
_CS_INLINE _cs_bounds _cs_narrow(_cs_bounds bounds, size_t address, size_t size)
{
    const size_t offset = address - bounds.base - bounds.start;
    if (_cs_holds(offset, size, bounds.readable | bounds.writable)) {
        bounds.start += offset;
        bounds.readable = bounds.readable ? size : 0;
        bounds.writable = bounds.writable ? size : 0;
    }
    return bounds;
}

// A stored pointer belongs to the object that it points into or just past. Between neighbours, and
// for a pointer outside every object, the address that is accessed decides.
_CS_NOINLINE int _cs_search(private _cs_bounds *table, size_t pointer, uint space, size_t address)
{
    int best = -1, best_score = 0;
    for (int slot = 0; slot < _CS_SLOTS; ++slot) {
        const size_t base = table[slot].base, size = table[slot].readable | table[slot].writable;
        const int score = 2 * (pointer - base <= size) + (address - base < size);
        const bool is_here = table[slot].space == space
            || (space == _CS_GENERIC && table[slot].space != _CS_CONSTANT);
        // A variable that has gone out of scope may lie under a larger one.
        const bool is_better = score > best_score || (score == best_score && best >= 0
            && base + size > table[best].base + (table[best].readable | table[best].writable));
        if (table[slot].space && is_here && is_better) {
            best = slot;
            best_score = score;
        }
    }
    return best;
}

_CS_INLINE _cs_bounds _cs_find(
    private _cs_context *context, _cs_site site, _cs_bounds bounds, uint space, size_t address)
{
    if (bounds.object != _CS_STORED)
        return bounds;
    const int slot = _cs_search(context->table, bounds.base, space, address);
    if (slot >= 0)
        return context->table[slot];
    if (address < 4096 && !bounds.base)
        return _cs_null();
    if (space == _CS_LOCAL || (space == _CS_GLOBAL && !context->has_svm))
        return _cs_object(0, 0, _CS_WILD, 0);
    _cs_report(context, site, _CS_UNTRACED, 0, 0, 0);
    return _cs_object(0, ~(size_t)0, _CS_WILD, 0);
}

// A branch after each access would keep the compiler from issuing loads together. So where it can,
// a check only counts its faults in one of these, and they are reported after the statement or
// loop.
typedef struct {
    uint count, fault, object;
    ulong offset, detail;
} _cs_miss;

_CS_INLINE void _cs_flush(private _cs_context *context, _cs_site site, _cs_miss miss)
{
    if (miss.count)
        _cs_record(context->records, context->first_word, _CS_ITEM(context), site, miss.count,
                   miss.fault, miss.object, miss.offset, miss.detail);
}

_CS_INLINE bool _cs_expect(private _cs_context *context, _cs_site site, private _cs_miss *miss,
                           bool is_right, uint fault, uint object, ulong offset, ulong detail)
{
    if (miss) {
        miss->count += !is_right;
        miss->fault = is_right ? miss->fault : fault;
        miss->object = is_right ? miss->object : object;
        miss->offset = is_right ? miss->offset : offset;
        miss->detail = is_right ? miss->detail : detail;
    } else if (_CS_UNLIKELY(!is_right)) {
        _cs_report(context, site, fault, object, offset, detail);
    }
    return is_right;
}

_CS_INLINE bool _cs_check(private _cs_context *context, _cs_site site, private _cs_miss *miss,
                          _cs_bounds bounds, size_t address, size_t size, size_t alignment, bool writes)
{
    const size_t offset = address - bounds.base - bounds.start;
    const bool is_inside = _cs_holds(offset, size, writes ? bounds.writable : bounds.readable);
    const bool is_misaligned = is_inside && (address & (alignment - 1));
    const uint fault = is_misaligned ? _CS_MISALIGNED : writes ? _CS_OUTSIDE : _CS_UNREADABLE;
    const size_t detail = is_misaligned ? alignment : bounds.readable | bounds.writable;
    return _cs_expect(
        context, site, miss, is_inside && !is_misaligned, fault, bounds.object, (ptrdiff_t)offset, detail);
}

_CS_INLINE bool _cs_index(private _cs_context *context, _cs_site site, private _cs_miss *miss,
                          uint object, long index, ulong extent)
{
    return _cs_expect(context, site, miss, (ulong)index < extent, _CS_INDEX, object, index, extent);
}

_CS_INLINE void _cs_divided(private _cs_context *context, _cs_site site)
{
    _cs_report(context, site, _CS_DIVIDED, _CS_WILD, 0, 0);
}

_CS_INLINE size_t _cs_local_id(void) { return _CS_FLAT(get_local_id, get_local_size); }
_CS_INLINE size_t _cs_local_size(void)
{
    return get_local_size(0) * get_local_size(1) * get_local_size(2);
}

//// kernel
typedef struct {
    uint first_word, first_cell;
    ulong has_svm, local_cells, local_shadow;
    _cs_argument arguments[$arguments];
} $launch;

$signature
{
    _cs_bounds _cs_table[_CS_SLOTS + 1];
    for (int _cs_slot = 0; _cs_slot < _CS_SLOTS; ++_cs_slot)
        _cs_table[_cs_slot] = _cs_null();
    _cs_context _cs_own;
    private _cs_context *const _cs = &_cs_own;
    const uint _cs_chain = 0;
    _cs->records = _cs_records;
    _cs->first_word = _cs_launch.first_word;
    _cs->group_shape = _CS_LOCAL_SIZES;
    _cs->item = _CS_FLAT(_cs_place, get_global_size);
    _cs->table = _cs_table;
    _cs->has_svm = _cs_launch.has_svm;
    $start
    $body
}

//// argument
__typeof__(_cs_given$number) $name =
    (__typeof__(_cs_given$number))(($space const char *)_cs_given$number + max(_cs_launch.arguments[$number].offset, 0L));
_cs_bounds $bounds = _cs_given($address, _cs_launch.arguments[$number], $object, $space_number);
