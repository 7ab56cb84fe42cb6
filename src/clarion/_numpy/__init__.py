"""NumPy's interface: the array, dispatch, and a module for each topic.

A topic's module has its functions, and gives the array its methods.
"""
