"""Rewriting OpenCL C source to add the checks. Nothing here uses a device."""
