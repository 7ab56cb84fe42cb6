"""``clarion bench``: Clarion beside its peers, in one run, on the same data."""
