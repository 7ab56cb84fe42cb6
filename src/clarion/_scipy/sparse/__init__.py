"""Sparse arrays, and iterative solvers."""
