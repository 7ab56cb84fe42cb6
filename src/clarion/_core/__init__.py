"""Errors, settings, dtypes, layouts and counters: what every other layer shares."""
