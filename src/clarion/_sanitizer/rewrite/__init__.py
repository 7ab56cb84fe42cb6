"""Source to source: OpenCL C in, the same program with its checks out. It never sees a device."""
