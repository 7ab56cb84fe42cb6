"""SciPy's functions, written on Clarion's arrays. Only a fallback imports SciPy itself."""
