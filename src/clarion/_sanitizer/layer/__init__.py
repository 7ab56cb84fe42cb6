"""The front end for programs in any language: a layer in the OpenCL loader.

``shim.c`` runs in the program. It tells ``clarion sanitize`` of each call, and makes the calls that
it is asked to. All that knows OpenCL is here, outside the program, where a crash cannot reach it.
"""
