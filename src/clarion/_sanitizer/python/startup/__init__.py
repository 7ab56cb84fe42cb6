"""The folder that ``clarion sanitize`` puts on PYTHONPATH."""
