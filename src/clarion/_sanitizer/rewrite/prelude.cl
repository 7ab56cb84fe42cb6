// What clang's own header would declare, for the parser alone. It must hold no macro that user
// code can name, since a position inside an expansion cannot be traced back to a token.

//// types
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define VECTOR(T, N) typedef T T##N __attribute__((ext_vector_type(N)));
#define VECTORS(T) VECTOR(T, 2) VECTOR(T, 3) VECTOR(T, 4) VECTOR(T, 8) VECTOR(T, 16)
VECTORS(char) VECTORS(uchar) VECTORS(short) VECTORS(ushort) VECTORS(int) VECTORS(uint)
VECTORS(long) VECTORS(ulong) VECTORS(half) VECTORS(float) VECTORS(double)
#undef VECTOR
#undef VECTORS
typedef uint cl_mem_fence_flags;
typedef enum memory_scope {
    memory_scope_work_item, memory_scope_work_group, memory_scope_device,
    memory_scope_all_svm_devices, memory_scope_sub_group, memory_scope_all_devices
} memory_scope;
typedef enum memory_order {
    memory_order_relaxed, memory_order_acquire = 2, memory_order_release, memory_order_acq_rel,
    memory_order_seq_cst
} memory_order;
int printf(constant const char *format, ...);
// Drivers offer OpenCL 1.1's atomics for 64 bits too. A declaration here hides all of clang's.
#define OVERLOADED __attribute__((overloadable))
#define ATOMICS(T, P) \
    T OVERLOADED atomic_inc(P), OVERLOADED atomic_dec(P), OVERLOADED atomic_cmpxchg(P, T, T), \
    OVERLOADED atomic_add(P, T), OVERLOADED atomic_sub(P, T), OVERLOADED atomic_xchg(P, T), \
    OVERLOADED atomic_min(P, T), OVERLOADED atomic_max(P, T), OVERLOADED atomic_and(P, T), \
    OVERLOADED atomic_or(P, T), OVERLOADED atomic_xor(P, T);
#define ATOMICS_IN(S) \
    ATOMICS(int, volatile S int *) ATOMICS(uint, volatile S uint *) \
    ATOMICS(long, volatile S long *) ATOMICS(ulong, volatile S ulong *) \
    float OVERLOADED atomic_xchg(volatile S float *, float);
ATOMICS_IN(global) ATOMICS_IN(local)
#ifdef __opencl_c_generic_address_space
ATOMICS_IN(generic)
#endif
#undef OVERLOADED
#undef ATOMICS
#undef ATOMICS_IN
#if __OPENCL_C_VERSION__ < 200
// Drivers offer these at every standard.
size_t get_global_linear_id(void), get_local_linear_id(void), get_enqueued_local_size(uint);
#endif

//// macros
// For each name that drivers define as a macro, a stand-in of its type.
NULL ((void *)0)
ATOMIC_VAR_INIT
ATOMIC_FLAG_INIT 0
CHAR_BIT 8
SCHAR_MAX CHAR_MAX 127
SCHAR_MIN CHAR_MIN (-128)
UCHAR_MAX 255
SHRT_MAX 32767
SHRT_MIN (-32768)
USHRT_MAX 65535
INT_MAX FP_ILOGBNAN 2147483647
INT_MIN FP_ILOGB0 (-2147483647-1)
UINT_MAX 4294967295U
LONG_MAX 9223372036854775807L
LONG_MIN (-9223372036854775807L-1)
ULONG_MAX 18446744073709551615UL
FLT_DIG 6
FLT_MANT_DIG 24
FLT_MAX_10_EXP 38
FLT_MAX_EXP 128
FLT_MIN_10_EXP (-37)
FLT_MIN_EXP (-125)
FLT_RADIX DBL_RADIX HALF_RADIX 2
DBL_DIG 15
DBL_MANT_DIG 53
DBL_MAX_10_EXP 308
DBL_MAX_EXP 1024
DBL_MIN_10_EXP (-307)
DBL_MIN_EXP (-1021)
MAXFLOAT FLT_MAX 0x1.fffffep127f
FLT_MIN 0x1p-126f
FLT_EPSILON 0x1p-23f
DBL_MAX 0x1.fffffffffffffp1023
DBL_MIN 0x1p-1022
DBL_EPSILON 0x1p-52
HALF_MAX 0x1.ffcp15h
HALF_MIN 0x1p-14h
HALF_EPSILON 0x1p-10h
INFINITY HUGE_VALF __builtin_inff()
HUGE_VAL __builtin_inf()
NAN __builtin_nanf("")
CL_VERSION_1_0 100
CL_VERSION_1_1 110
CL_VERSION_1_2 __OPENCL_VERSION__ 120
