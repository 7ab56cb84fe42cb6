"""The engine's hot path, from an operator to the driver. It imports nothing else of Clarion's."""

from clarion._native.core import *  # noqa: F403
