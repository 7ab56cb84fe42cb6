// The checks of the level `all`. Memory is watched in granules: the largest size of which every
// access to it is a multiple.
//
// For races, a granule has a cell of two words. The first is changed by compare-and-swap alone, so
// of two accesses one always sees the other:
//   bits 0-3    the kinds of access that the stamp's group made in the stamp's epoch
//   bits 4-7    the kinds of access in the whole launch
//   bits 8-10   several work-items in that epoch; several groups; the access was an async copy
//   bits 11-20  the site
//   bits 21-63  the stamp: epoch, then work-item, then group
// An epoch is a count of barriers. The second word has the last writer's stamp and a hash of its
// value, since writes of one value do not race.
//
// For unset reads, a granule has a flag. In local memory the cell serves. In global memory flags
// have granules of their own, no larger than a lane or a member.

//// absent
_CS_INLINE void _cs_wait(private _cs_context *context, _cs_site site, _cs_event events)
{
    _cs_approach();
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

//// runtime
enum {
    _CS_READ = 1, _CS_WRITE = 2, _CS_ATOMIC_WRITE = 4, _CS_ATOMIC_READ = 8,
    _CS_COPY = 16, _CS_NEEDS_ALL = 32, _CS_NEEDS_ANY = 64, _CS_EXCUSES_COPIED = 128, _CS_QUIET = 256,
};
// The states of a private flag. The last is for a part that was unset where it was copied from.
enum { _CS_IS_UNSET, _CS_IS_SET, _CS_COPIED_UNSET };
enum { _CS_ITEMS = 256, _CS_GROUPS = 512, _CS_BY_COPY = 1024, _CS_SITES = 1023, _CS_STAMP = 21 };
#define _CS_WRITES (_CS_WRITE | _CS_ATOMIC_WRITE)
#define _CS_FENCES (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define _CS_HAS_ATOMICS true
#define _CS_SWAP_IF(cell, old, new) atom_cmpxchg(cell, old, new)
#define _CS_SWAP(cell, new) atom_xchg(cell, new)
#else
#define _CS_HAS_ATOMICS false
// Without atomics an update may be lost, which can hide a race but never invents one.
#define _CS_SWAP_IF(cell, old, new) \
    ({ *(cell) = new; mem_fence(_CS_FENCES); const ulong now = *(cell); now == new ? old : now; })
#define _CS_SWAP(cell, new) ({ const ulong old = *(cell); *(cell) = new; mem_fence(_CS_FENCES); \
    const ulong now = *(cell); now == new ? old : now; })
#endif

#if _CS_ON_CPU
#define _CS_HOT _CS_NOINLINE
#else
#define _CS_HOT _CS_INLINE
#endif

_CS_INLINE _cs_bounds _cs_with_flags(_cs_bounds bounds, private uchar *flags, uint shift)
{
    bounds.private_flags = flags;
    bounds.shift = shift;
    return bounds;
}

_CS_INLINE _cs_bounds _cs_with_cells(_cs_bounds bounds, ulong cells, uint shift)
{
    bounds.cells = cells;
    bounds.shift = shift;
    return bounds;
}

_CS_INLINE void _cs_mark(private uchar *flags, size_t count, uchar state)
{
    for (size_t each = 0; each < count; ++each)
        flags[each] = state;
}

_CS_INLINE ulong _cs_mix(ulong hash, ulong word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15UL;
    return hash ^ hash >> 29;
}

_CS_INLINE ulong _cs_hash(ulong hash, private const uchar *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 8) {
        ulong word = 0;
        __builtin_memcpy((private uchar *)&word, bytes + at, size - at < 8 ? size - at : 8);
        hash = _cs_mix(hash, word);
    }
    return hash;
}

_CS_INLINE ushort _cs_fold(ulong hash) { return hash >> 40; }

_CS_INLINE bool _cs_is_set(ulong cell) { return cell >> 4 & _CS_WRITES; }

// The state of one work-item at the time of an access.
typedef struct {
    ulong stamp, epoch_mask, item_mask;
    uint copies, pending;
} _cs_moment;

_CS_INLINE bool _cs_is_other_group(_cs_moment now, ulong word)
{
    return ((word ^ now.stamp) & ~(now.epoch_mask | now.item_mask)) >> _CS_STAMP != 0;
}

// Once the count of barriers reaches its limit, races within a group are no longer detected.
_CS_INLINE bool _cs_is_same_epoch(_cs_moment now, ulong word)
{
    return !((word ^ now.stamp) & now.epoch_mask) && (~now.stamp & now.epoch_mask);
}

// The stamp of an async copy has the copy's number in place of an epoch.
_CS_INLINE bool _cs_is_pending(_cs_moment now, ulong word)
{
    const ulong mask = now.epoch_mask >> _CS_STAMP, number = word >> _CS_STAMP & mask;
    const ulong age = (now.copies - number) & mask;
    return age < 32 ? now.pending >> (number & 31) & 1 : age > mask - 32;
}

// Returns the cell after an access. For two plain writes it only sets `are_writes`, since the
// cell's second word decides whether they race.
_CS_INLINE ulong _cs_step(
    _cs_moment now, ulong cell, uint use, uint site, private bool *is_race, private bool *are_writes)
{
    const bool is_copy = use & _CS_COPY, was_copy = cell & _CS_BY_COPY;
    // A copy has no value to compare.
    const uint kinds = (use & 15) | (is_copy ? _CS_READ : 0), ever = cell >> 4 & 15;
    const bool is_apart = cell && ((cell & _CS_GROUPS) || _cs_is_other_group(now, cell));
    const bool is_recent = cell && (was_copy ? _cs_is_pending(now, cell) : _cs_is_same_epoch(now, cell));
    const bool is_shared = is_recent
        && (is_copy || was_copy || (cell & _CS_ITEMS) || ((cell ^ now.stamp) & now.item_mask));
    const uint others = is_apart ? ever : is_shared ? cell & 15 : 0;
    const uint conflicts = (kinds & _CS_WRITE ? 15 : _CS_WRITE)
        | (kinds & _CS_READ ? _CS_ATOMIC_WRITE : 0) | (kinds & _CS_ATOMIC_WRITE ? _CS_READ : 0);
    *are_writes = kinds == _CS_WRITE && (others & _CS_WRITE);
    *is_race = others & conflicts & (kinds == _CS_WRITE ? ~_CS_WRITE : 15);

    const bool is_joined = is_apart || (is_recent && !is_copy);
    ulong next = cell | kinds << 4 | kinds | (is_apart ? _CS_GROUPS : is_shared ? _CS_ITEMS : 0);
    const ulong stamp = is_copy
        ? (now.stamp & ~now.epoch_mask) | ((ulong)now.copies << _CS_STAMP & now.epoch_mask) | _CS_BY_COPY
        : now.stamp;
    if (!is_joined)
        return stamp | (ulong)site << 11 | (ever | kinds) << 4 | kinds;
    // Keep the write's site and stamp, since a later report is more useful if it names the write.
    if ((kinds & _CS_WRITES) && !((is_apart ? ever : cell) & _CS_WRITES))
        next = stamp | (ulong)site << 11 | (next & (_CS_BY_COPY - 1));
    return next;
}

// Defines a function that records an access. It returns the cell of a racing access or zero, and
// how many of the granules are set.
#define _CS_DEFINE_WATCH(name, space, is_first_likely) \
_CS_NOINLINE ulong2 name( \
    volatile space ulong *cells, uint count, _cs_moment now, uint use, uint site, ulong hash) \
{ \
    ulong rival = 0, set = 0; \
    site = site < _CS_SITES ? site : _CS_SITES; \
    for (uint each = 0; each < count; ++each, cells += 2) { \
        bool is_race, are_writes; \
        ulong cell = is_first_likely && (use & 15) == _CS_WRITE ? 0 : *cells; \
        for (;;) { \
            const ulong next = _cs_step(now, cell, use, site, &is_race, &are_writes); \
            const ulong seen = next == cell ? cell : _CS_SWAP_IF(cells, cell, next); \
            if (seen == cell) \
                break; \
            cell = seen; \
        } \
        set += _cs_is_set(cell); \
        rival = is_race ? cell : rival; \
        if ((use & (15 | _CS_COPY)) == _CS_WRITE) { \
            const ulong mine = now.stamp | hash >> (64 - _CS_STAMP) | 1; \
            const ulong last = _CS_SWAP(cells + 1, mine); \
            const bool is_mine = last >> _CS_STAMP == mine >> _CS_STAMP; \
            const bool is_unordered = is_mine \
                ? are_writes : _cs_is_other_group(now, last) || _cs_is_same_epoch(now, last); \
            if (last && is_unordered && (last ^ mine) << (64 - _CS_STAMP)) \
                rival = are_writes ? cell : last >> _CS_STAMP << _CS_STAMP | site << 11 | _CS_WRITE; \
        } \
    } \
    return (ulong2)(rival, set); \
}
_CS_DEFINE_WATCH(_cs_watch_global, global, _CS_HAS_ATOMICS)
_CS_DEFINE_WATCH(_cs_watch_local, _CS_LOCAL_SHADOW, false)

_CS_INLINE _cs_moment _cs_now(private _cs_context *context, ulong stamp)
{
    const _cs_moment now = {
        stamp, context->epoch_mask, context->item_mask, context->copies, context->pending};
    return now;
}

_CS_INLINE void _cs_judge(
    private _cs_context *context, _cs_site site, uint object, size_t offset, uint use, uint count, uint set)
{
    if (_CS_UNLIKELY(use & _CS_NEEDS_ALL ? set < count : (use & _CS_NEEDS_ANY) && !set))
        _cs_report(context, site, _CS_UNSET, object, offset, 0);
}

#define _CS_COUNT_AND_SET(flags, count, use) ({ \
    uint set = 0; \
    for (uint each = 0; each < count; ++each) { \
        set += use & _CS_EXCUSES_COPIED ? (flags)[each] != _CS_IS_UNSET : (flags)[each] == _CS_IS_SET; \
        if (use & _CS_WRITES) \
            (flags)[each] = _CS_IS_SET; \
    } \
    set; })

_CS_HOT void _cs_touch_global(private _cs_context *context, _cs_site site, uint object, ulong cells,
                                uint shift, ulong flags, uint flag_shift, size_t offset, uint size,
                                uint use, ulong hash)
{
    if (flags != _CS_NONE) {
        const uint count = size >> flag_shift;
        volatile global uchar *const first = context->flags + flags + (offset >> flag_shift);
        _cs_judge(context, site, object, offset, use, count, _CS_COUNT_AND_SET(first, count, use));
    }
    if (cells != _CS_NONE) {
        const ulong2 found = _cs_watch_global(context->cells + 2 * (cells + (offset >> shift)), size >> shift,
                                              _cs_now(context, context->global_stamp), use, site, hash);
        if (_CS_UNLIKELY(found.x))
            _cs_report(context, site, _CS_RACE, object, offset, found.x);
    }
}

_CS_HOT void _cs_touch_local(private _cs_context *context, _cs_site site, uint object, ulong cells,
                               uint shift, size_t offset, uint size, uint use, ulong hash)
{
    const uint count = size >> shift;
    volatile _CS_LOCAL_SHADOW ulong *const first = context->local_cells + 2 * (cells + (offset >> shift));
    if ((use & (15 | _CS_COPY)) == _CS_READ && count == 1) {
        // A fast path: most reads find that several work-items have already read what an earlier
        // epoch wrote.
        const ulong usual = context->local_stamp | _CS_ITEMS | _CS_WRITE << 4 | _CS_READ;
        const ulong telling = context->epoch_mask | _CS_BY_COPY | _CS_ITEMS | _CS_WRITE << 4 | 15;
        ulong cell = *first;
        while ((cell ^ usual) & telling) {
            // The next most common cases are no reader yet, or one. This does what _cs_step would.
            const bool is_recent = !((cell ^ usual) & context->epoch_mask);
            if ((cell & (_CS_BY_COPY | _CS_WRITE << 4)) != _CS_WRITE << 4 || (is_recent && (cell & 15) != _CS_READ))
                break;
            const ulong next = is_recent
                ? cell | ((cell ^ usual) & context->item_mask ? _CS_ITEMS : 0)
                : context->local_stamp | min((uint)site, (uint)_CS_SITES) << 11 | (cell & 0xf0) | _CS_READ << 4 | _CS_READ;
            const ulong seen = next == cell ? cell : _CS_SWAP_IF(first, cell, next);
            if (seen == cell)
                return;
            cell = seen;
        }
        if (!((cell ^ usual) & telling))
            return;
    }
    const ulong2 found = _cs_watch_local(first, count, _cs_now(context, context->local_stamp), use, site, hash);
    if (_CS_UNLIKELY(found.x))
        _cs_report(context, site, _CS_RACE, object, offset, found.x);
    _cs_judge(context, site, object, offset, use, count, found.y);
}

// Checks a read that no write can share an interval with. It cannot race, so it is not recorded.
_CS_INLINE void _cs_read_quietly(
    private _cs_context *context, _cs_site site, _cs_bounds bounds, size_t offset, uint size, uint use)
{
    const uint count = size >> bounds.shift;
    const _CS_LOCAL_SHADOW ulong *const first = context->local_cells + 2 * (bounds.cells + (offset >> bounds.shift));
    uint set = 0;
    for (uint each = 0; each < count; ++each)
        set += _cs_is_set(first[2 * each]);
    _cs_judge(context, site, bounds.object, offset, use, count, set);
}

_CS_INLINE void _cs_touch(private _cs_context *context, _cs_site site, _cs_bounds bounds, uint space,
                          size_t address, uint size, uint use, ulong hash)
{
    const size_t offset = address - bounds.base;
    space = space == _CS_GENERIC ? bounds.space : space;
    if (space == _CS_PRIVATE) {
        if (bounds.private_flags) {
            const uint count = size >> bounds.shift;
            private uchar *const first = bounds.private_flags + (offset >> bounds.shift);
            _cs_judge(context, site, bounds.object, offset, use, count, _CS_COUNT_AND_SET(first, count, use));
        }
    } else if (space == _CS_LOCAL) {
        if (bounds.cells != _CS_NONE && use & _CS_QUIET)
            _cs_read_quietly(context, site, bounds, offset, size, use);
        else if (bounds.cells != _CS_NONE)
            _cs_touch_local(context, site, bounds.object, bounds.cells, bounds.shift, offset, size, use, hash);
    } else if ((bounds.cells & bounds.flags) != _CS_NONE) {
        _cs_touch_global(context, site, bounds.object, bounds.cells, bounds.shift, bounds.flags,
                         bounds.flag_shift, offset, size, use, hash);
    }
}

// The unset parts of a struct or vector that is being copied, with a bit for each 1 << part_shift
// bytes. x has the unset parts, and y those that were already unset in global or local memory.
// Arrays would serve larger values, but a CPU driver keeps each array on the stack once for every
// work-item.
typedef ulong2 _cs_parts;

#define _CS_PART(granule, shift) ((ulong)1 << ((granule) << (shift) >> part_shift))

_CS_INLINE _cs_parts _cs_own_parts(private const uchar *flags, uint count, uint shift, uint part_shift)
{
    _cs_parts parts = 0;
    for (uint each = 0; each < count; ++each) {
        parts.x |= flags[each] == _CS_IS_SET ? 0 : _CS_PART(each, shift);
        parts.y |= flags[each] == _CS_COPIED_UNSET ? _CS_PART(each, shift) : 0;
    }
    return parts;
}

_CS_INLINE void _cs_set_own_parts(private uchar *flags, uint count, uint shift, _cs_parts parts, uint part_shift)
{
    for (uint each = 0; each < count; ++each)
        flags[each] = parts.y & _CS_PART(each, shift) ? _CS_COPIED_UNSET
            : parts.x & _CS_PART(each, shift) ? _CS_IS_UNSET : _CS_IS_SET;
}

// Marks the parts `to_unset` as unset in global or local memory, and returns all that are unset
// there.
_CS_NOINLINE ulong _cs_shared_parts(global uchar *flags, _CS_LOCAL_SHADOW ulong *cells, bool is_local,
                                 ulong first, uint count, uint shift, ulong to_unset, uint part_shift)
{
    ulong unset = 0;
    for (uint each = 0; each < count; ++each) {
        const ulong part = _CS_PART(each, shift), at = first + each;
        if (to_unset & part && is_local)
            cells[2 * at] &= ~(ulong)(_CS_WRITES << 4);
        else if (to_unset & part)
            flags[at] = 0;
        unset |= (is_local ? _cs_is_set(cells[2 * at]) : flags[at]) ? 0 : part;
    }
    return unset;
}

// After a read, returns the parts that were unset. After a write, which has set them all, unsets
// `parts`.
_CS_INLINE _cs_parts _cs_follow(private _cs_context *context, _cs_bounds bounds, uint space, size_t address,
                                uint size, bool writes, _cs_parts parts, uint part_shift)
{
    const size_t offset = address - bounds.base;
    space = space == _CS_GENERIC ? bounds.space : space;
    if (space == _CS_PRIVATE) {
        private uchar *const flags = bounds.private_flags + (offset >> bounds.shift);
        if (bounds.private_flags && writes)
            _cs_set_own_parts(flags, size >> bounds.shift, bounds.shift, parts, part_shift);
        else if (bounds.private_flags)
            return _cs_own_parts(flags, size >> bounds.shift, bounds.shift, part_shift);
        return parts;
    }
    const bool is_local = space == _CS_LOCAL;
    const ulong first = is_local ? bounds.cells : bounds.flags;
    const uint shift = is_local ? bounds.shift : bounds.flag_shift;
    if (first == _CS_NONE || (writes && !parts.x))
        return parts;
    return _cs_shared_parts(context->flags, context->local_cells, is_local, first + (offset >> shift),
                            size >> shift, shift, parts.x, part_shift);
}

// Keeps only the parts in `data`, since padding counts as set. So does a wholly unset value, whose
// read has been reported already.
_CS_INLINE _cs_parts _cs_among(_cs_parts parts, ulong data)
{
    return (parts.x & data) == data ? (_cs_parts)0 : parts & data;
}

_CS_INLINE ulong _cs_next_epoch(private _cs_context *context, ulong stamp)
{
    if (_CS_UNLIKELY(!(~stamp & context->epoch_mask))) {
        context->records[context->first_word + 1] = context->records[0] = 1;
        return stamp;
    }
    return stamp + ((ulong)1 << _CS_STAMP);
}

_CS_INLINE void _cs_barrier(private _cs_context *context, uint flags)
{
    _cs_approach();
    barrier(_CS_FENCES);
    if (flags & CLK_LOCAL_MEM_FENCE)
        context->local_stamp = _cs_next_epoch(context, context->local_stamp);
    if (flags & CLK_GLOBAL_MEM_FENCE)
        context->global_stamp = _cs_next_epoch(context, context->global_stamp);
    _cs_join();
}

// Returns the first work-item's value to all. Two ballots alternate, so one barrier is enough.
_CS_INLINE ulong _cs_vote(private _cs_context *context, _cs_site site, ulong value)
{
    volatile local ulong *const ballot = context->votes + (context->turn ^= 1);
    if (!(context->local_stamp & context->item_mask))
        *ballot = value;
    _cs_approach();
    barrier(CLK_LOCAL_MEM_FENCE);
    const ulong chosen = *ballot;
    if (_CS_UNLIKELY(chosen != value)) {
        _cs_report(context, site, _CS_DIVERGED, _CS_WILD, 0, 0);
        context->has_diverged = 1;
    }
    _cs_join();
    return chosen;
}

// An event is one bit. Each of the last 32 copies has its own, or shares the one that it was given.
_CS_INLINE _cs_event _cs_begin_copy(
    private _cs_context *context, _cs_site site, ulong arguments, _cs_event given)
{
    _cs_vote(context, site, arguments);
    const uint number = ++context->copies & 31;
    context->copy_sites[number] = site;
    context->pending |= 1u << number;
    return context->copy_events[number] = given ? given : 1u << number;
}

_CS_INLINE void _cs_check_event(private _cs_context *context, _cs_site site, _cs_event event)
{
    const uint made = context->copies < 32 ? ((1u << context->copies) - 1) << 1 : ~0u;
    if (_CS_UNLIKELY(!(event & made) || event & (event - 1)))
        _cs_report(context, site, _CS_UNMADE, _CS_WILD, 0, 0);
}

_CS_INLINE void _cs_wait(private _cs_context *context, _cs_site site, _cs_event events)
{
    events = _cs_vote(context, site, events);
    for (uint number = 0; number < 32 && context->pending >> number; ++number)
        if (context->pending >> number & 1 && context->copy_events[number] & events)
            context->pending ^= 1u << number;
    _cs_approach();
    barrier(_CS_FENCES);
}

_CS_INLINE void _cs_leave(private _cs_context *context)
{
    for (uint number = 0; number < 32; ++number)
        if (context->pending >> number & 1)
            _cs_report(context, context->copy_sites[number], _CS_ABANDONED, _CS_WILD, 0, 0);
    _cs_join();
}

#define _CS_BITS_FOR(count) (64 - clz((ulong)(count) - 1))

_CS_INLINE void _cs_start(private _cs_context *context, bool has_sub_group_barriers)
{
    const ulong groups = get_num_groups(0) * get_num_groups(1) * (ulong)get_num_groups(2);
#if __OPENCL_C_VERSION__ >= 200
    const ulong items = get_enqueued_local_size(0) * get_enqueued_local_size(1) * get_enqueued_local_size(2);
#else
    const ulong items = _cs_local_size();
#endif
    const uint group_shift = 64 - _CS_BITS_FOR(groups), item_shift = group_shift - _CS_BITS_FOR(items);
    const ulong below_item = _CS_NONE >> (64 - item_shift);
    context->epoch_mask = below_item >> _CS_STAMP << _CS_STAMP;
    context->item_mask = _CS_NONE >> (64 - group_shift) & ~below_item;
    context->global_stamp = context->local_stamp = (has_sub_group_barriers ? context->epoch_mask : 0)
        | _CS_FLAT(get_group_id, get_num_groups) << (group_shift - 1) << 1
        | (ulong)_cs_local_id() << (item_shift - 1) << 1;
    context->turn = context->has_diverged = context->copies = context->pending = 0;
}

//// parameters
global ulong *_cs_all_cells, global uchar *_cs_all_flags, _CS_LOCAL_SHADOW ulong *_cs_local_cells

//// start
local ulong _cs_votes[2];
_cs_site _cs_copy_sites[$has_copies ? 32 : 1];
uint _cs_copy_events[$has_copies ? 32 : 1];
_cs->cells = _cs_all_cells + 2 * _cs_launch.first_cell;
_cs->flags = _cs_all_flags;
_cs->votes = _cs_votes;
_cs->copy_sites = _cs_copy_sites;
_cs->copy_events = _cs_copy_events;
_cs->local_cells = _cs_local_cells + _cs_launch.local_shadow * _CS_FLAT(get_group_id, get_num_groups);
_cs_start(_cs, $has_sub_group_barriers);
#if $has_local && _CS_CLEARS_SHADOW
for (size_t _cs_word = _cs_local_id(); _cs_word < 2 * _cs_launch.local_cells; _cs_word += _cs_local_size())
    _cs->local_cells[_cs_word] = 0;
barrier(_CS_FENCES);
#endif
