"""Gathers, scatters, scans, sorts and matrix products: each a ``.cl`` file and its driver."""
