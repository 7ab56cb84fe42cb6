"""Clarion's arrays as Dask's chunks. Dask's entry points lead here; ``import clarion`` does not."""
