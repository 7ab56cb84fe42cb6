"""``clarion run``: a NumPy program on Clarion, unchanged."""
