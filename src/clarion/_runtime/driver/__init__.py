"""Devices, queues, programs and the binary cache: the only layer that calls OpenCL.

PyOpenCL is imported inside functions, so that ``import clarion`` loads no driver.
"""
