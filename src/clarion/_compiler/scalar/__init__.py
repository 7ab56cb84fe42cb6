"""The scalar IR: what a kernel computes for one element, and its OpenCL C."""
