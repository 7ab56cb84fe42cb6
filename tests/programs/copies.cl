#define COPY(name) \
    kernel void name(global int *to, global const int *from) \
    { \
        to[get_global_id(0)] = from[get_global_id(0) % 8]; \
    }
COPY(correct)
COPY(past_the_end)
COPY(unwritable)
COPY(unreadable)
COPY(recycled)
COPY(past_a_region)
COPY(partly_set)
COPY(released)
COPY(dropped)
COPY(mapped)
COPY(gated)
