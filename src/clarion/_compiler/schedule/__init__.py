"""Wraps scalar code in loops and work-groups, for a GPU or for a CPU."""
