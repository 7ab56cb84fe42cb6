"""How much source a program may have. A few lines can otherwise grow until memory runs out."""

from clarion._core.errors import BuildError

MAX_SOURCE_SIZE = 16 << 20
"""In characters, with every included file counted each time."""
MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 10_000
MAX_MACRO_DEPTH = 256
MAX_EXPANDED_TOKENS = 1_000_000
"""For a whole program. The tokens of every intermediate expansion count too."""


class LimitError(BuildError):
    """The source goes beyond one of these limits."""
