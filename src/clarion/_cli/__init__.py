"""The ``clarion`` command."""
