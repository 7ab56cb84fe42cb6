"""Device memory: the pool and its budget, spilling, staging and maps."""
