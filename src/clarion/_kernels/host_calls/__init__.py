"""Calls from a kernel to the host: printing, assertions, and handlers in Python."""
