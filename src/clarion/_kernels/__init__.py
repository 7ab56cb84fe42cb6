"""Users' own OpenCL C: programs, elementwise expressions, and calls to the host."""
