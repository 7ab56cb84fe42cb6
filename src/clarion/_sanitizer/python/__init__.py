"""The front end for Python programs: hooks in PyOpenCL."""
