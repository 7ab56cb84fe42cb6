//// copy_gaps
// Copies the elements of a storage that lie outside a box, one per work-item.
// The box is made of runs of neighbouring elements, repeated along up to four nested levels.
typedef struct {
    long count[4];  // repeats at each level, outermost first
    long gap[4];    // elements outside the box from one repeat to the next
    long run, itemsize, offset, total, base;
} KERNEL_NAME_args;

kernel __attribute__((reqd_work_group_size($group_size, 1, 1)))
void KERNEL_NAME(global const uchar *restrict from, global uchar *restrict to,
                 const KERNEL_NAME_args args)
{
    const long outside = get_global_id(0);
    if (outside >= args.total)
        return;
    long at = outside * args.itemsize;
    if (at >= args.base + args.offset) {
        long rest = (at - args.base - args.offset) / args.itemsize, runs_before = 0;
        #pragma unroll
        for (int level = 0; level < 4; ++level) {
            long repeat = args.count[level] - 1;
            if (rest < repeat * args.gap[level])
                repeat = rest / args.gap[level];
            rest -= repeat * args.gap[level];
            runs_before = runs_before * args.count[level] + repeat;
        }
        at += (runs_before + 1) * args.run * args.itemsize;
    }
    for (long byte = at; byte < at + args.itemsize; ++byte)
        to[byte] = from[byte];
}
