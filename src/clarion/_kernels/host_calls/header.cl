// What `#include <clarion.h>` gives. clarion_call and its kin are turned into these functions
// before the build, since OpenCL C has no variable arguments.
//
// A call takes a ticket, and with it a port. Where memory is shared live, it waits for its turn at
// that port, posts, and waits for the answer. It waits only for work-items that are already running
// and for the host, so no grid can deadlock. Elsewhere each ticket has a port of its own, and the
// host reads them all afterwards.

//// header
#ifndef CLARION_H
#define CLARION_H

// Words of `control`, which is the device's own. The turn of each port follows.
enum { CLARION_TICKETS, CLARION_STOPPED, CLARION_GAVE_UP, CLARION_PORTS, CLARION_PATIENCE, CLARION_TURNS = 8 };
// Words of a port. The first port's worth of `ports` is the host's: whether to stop, and its pulse.
enum { CLARION_STATE, CLARION_TICKET, CLARION_SITE, CLARION_TAGS, CLARION_ITEM, CLARION_VALUES = 8, CLARION_PORT = 16 };
enum { CLARION_POSTED = 1, CLARION_ANSWERED };
enum { CLARION_SIGNED = 1, CLARION_UNSIGNED, CLARION_FLOAT, CLARION_DOUBLE };

typedef struct {
    volatile global uint *control;
    volatile global ulong *ports;
} clarion_host;

typedef struct { ulong bits; uint tag; } clarion_value;

#define CLARION_PACK(type, tag, bits) \
    static inline __attribute__((overloadable)) clarion_value clarion_pack(type x) \
    { \
        const clarion_value value = {bits, tag}; \
        return value; \
    }
CLARION_PACK(int, CLARION_SIGNED, (long)x)
CLARION_PACK(long, CLARION_SIGNED, x)
CLARION_PACK(uint, CLARION_UNSIGNED, x)
CLARION_PACK(ulong, CLARION_UNSIGNED, x)
CLARION_PACK(float, CLARION_FLOAT, as_uint(x))
#if $fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
CLARION_PACK(double, CLARION_DOUBLE, as_ulong(x))
#endif

static inline void clarion_fence(void)
{
#if $ptx
    // NVIDIA's mem_fence does not reach the host.
    __asm__ volatile("membar.sys;" ::: "memory");
#elif $cpu
    __sync_synchronize();
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

// Whether calls are no longer served, so that each gives zero at once.
static inline bool clarion_stopped(clarion_host host) { return host.control[CLARION_STOPPED]; }

static inline void clarion_fill(volatile global ulong *port, uint ticket, uint site, uint wanted,
                                uint count, private const clarion_value *values)
{
    // A byte for the tag and the size of the answer, then four bits for the tag of each value.
    ulong tags = wanted;
    for (uint each = 0; each < count; ++each) {
        port[CLARION_VALUES + each] = values[each].bits;
        tags |= (ulong)values[each].tag << 4 * (each + 2);
    }
    port[CLARION_TICKET] = ticket;
    port[CLARION_SITE] = site;
    port[CLARION_TAGS] = tags;
    for (uint axis = 0; axis < 3; ++axis)
        port[CLARION_ITEM + axis] = get_global_id(axis);
}

static ulong clarion_request(
    clarion_host host, uint site, uint wanted, uint count, private const clarion_value *values)
{
    if (clarion_stopped(host))
        return 0;
    const uint ticket = atomic_inc(host.control + CLARION_TICKETS), ports = host.control[CLARION_PORTS];
    volatile global ulong *const port = host.ports + CLARION_PORT * (1 + ticket % ports);
#if !$live
    if (ticket < ports)
        clarion_fill(port, ticket, site, wanted, count, values);
    else
        host.control[CLARION_STOPPED] = 1;
    return 0;
#else
    volatile global uint *const turn = host.control + CLARION_TURNS + ticket % ports;
    const uint my_turn = ticket - ticket % ports;
    ulong answer = 0, pulse = 0, unchanged = 0;
    // One loop for both waits, or work-items in lockstep could each wait for the other's port.
    for (uint phase = 0, spins = 1; phase < 2; ++spins) {
        if (phase == 0 && *turn == my_turn) {
            clarion_fill(port, ticket, site, wanted, count, values);
            clarion_fence();
            port[CLARION_STATE] = CLARION_POSTED;
            clarion_fence();
            phase = 1;
        } else if (phase == 1 && port[CLARION_STATE] == CLARION_ANSWERED) {
            clarion_fence();
            answer = port[CLARION_VALUES];
            clarion_fence();
            atomic_xchg(turn, my_turn + ports);
            phase = 2;
        } else if (spins % 256 == 0) {
            // Those who wait for a turn are many, and the way to the host is narrow.
            if (phase == 1 || spins % 65536 == 0) {
                const ulong now = host.ports[1];
                unchanged = now == pulse ? unchanged + (phase ? 1 : 256) : 0;
                pulse = now;
                if (unchanged > host.control[CLARION_PATIENCE])
                    host.control[CLARION_GAVE_UP] = 1;
                if (host.ports[0] || host.control[CLARION_GAVE_UP])
                    host.control[CLARION_STOPPED] = 1;
            }
            phase = clarion_stopped(host) ? 2 : phase;
        }
    }
    return answer;
#endif
}

#if $fp64
static inline double clarion_real(ulong bits, uint size) { return size == 8 ? as_double(bits) : as_float((uint)bits); }
#else
static inline float clarion_real(ulong bits, uint size) { return as_float((uint)bits); }
#endif

#endif

//// send
({
    const clarion_value clarion_values[] = {ARGUMENTS};
    (void)clarion_request(HOST, $site, 0, $count, clarion_values);
})

//// call
({
    typedef TYPE clarion_type;
    const bool clarion_is_real = (clarion_type)0.5f != 0;
    const uint clarion_tag = clarion_is_real ? (sizeof(clarion_type) == 8 ? CLARION_DOUBLE : CLARION_FLOAT)
        : (clarion_type)-1 < 0 ? CLARION_SIGNED : CLARION_UNSIGNED;
    const clarion_value clarion_values[] = {ARGUMENTS};
    const ulong clarion_bits = clarion_request(
        HOST, $site, clarion_tag | sizeof(clarion_type) << 4, $count, clarion_values);
    clarion_is_real ? (clarion_type)clarion_real(clarion_bits, sizeof(clarion_type)) : (clarion_type)clarion_bits;
})

//// assert
({
    const bool clarion_holds = !!(CONDITION);
    if (!clarion_holds)
        clarion_request(HOST, $site, 0, 0, 0);
    clarion_holds;
})

//// parameters
volatile global uint *clarion_control, volatile global ulong *clarion_ports

//// start
{ const clarion_host NAME = {clarion_control, clarion_ports};
