"""Records operations on a tape, and runs the tape as fused kernels."""
