"""Hand-written kernels over whole arrays, for work that is neither a map nor a reduction."""
