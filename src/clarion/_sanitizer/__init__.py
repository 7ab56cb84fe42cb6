"""Checking kernels on the real device: rewritten source, shadows, findings and interception."""
