"""Device memory: see how much is used, limit it, and give cached memory back."""

from clarion.memory._control import set_limit, stats, trim
from clarion.memory._pool import MemoryStats

__all__ = ["MemoryStats", "set_limit", "stats", "trim"]
