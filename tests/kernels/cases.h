// Each kernel is built twice: with its fault, and corrected. A comment that names kinds of finding
// marks a line that must be reported; of the lines marked `either`, at least one must be.
// There are 32 work-items in groups of 16. `out` and `in` have n = 32 elements, and `scratch` 16.
#pragma once

#if FAULTY
#define OR(faulty, right) faulty
#else
#define OR(faulty, right) right
#endif

#define CASE(name) kernel void name(global int *out, global const int *in, local int *scratch, int n)
#define ID ((int)get_global_id(0))
#define LID ((int)get_local_id(0))
#define BOTH_FENCES (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
