"""Decides which instructions share a kernel."""
