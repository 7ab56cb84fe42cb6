"""The front end for programs in any language: a layer in the OpenCL loader.

``shim.c`` runs in the program. It reports each call to ``clarion sanitize``, and makes the calls
that it is asked to. The code that knows OpenCL is here, outside the program, so it survives a
crash.
"""
