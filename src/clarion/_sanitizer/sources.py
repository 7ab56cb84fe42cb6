"""Tracing a program back to its source, through links and binaries, and saving copies of that."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from clarion._core import settings
from clarion._core.errors import BuildError
from clarion._opencl_c.files import UNNAMED, Options, SourceFile, parse_options, read_source
from clarion._opencl_c.linking import linked
from clarion._opencl_c.tokens import Token, as_text
from clarion._runtime.driver import user_programs
from clarion._runtime.driver.binary_cache import key_of
from clarion._runtime.driver.programs import disk_cache
from clarion._runtime.driver.user_programs import Answering

UNKNOWN_BINARY = "its program is a binary that was not built under the sanitizer"
_NARROW_CONSTANTS = "-cl-single-precision-constant"
NO_SOURCE = "its program was not built from OpenCL C"


class Compilation(NamedTuple):
    """One source, and how it was compiled."""

    source: SourceFile
    options: Options
    headers: Mapping[str, str]
    fingerprint: str | None = None
    """If it includes files: a hash of its tokens at the time that a binary was made from it."""

    @property
    def has_includes(self) -> bool:
        return "include" in self.source.text

    def tokens(self, compiler: Answering) -> list[Token]:
        tokens = user_programs.read(compiler, *self[:3], expand=True).tokens
        if self.fingerprint not in (None, _fingerprint(tokens)):
            raise BuildError("a file that it includes has changed since its binary was built")
        return tokens


def compilation(
    source: SourceFile, options: str, folder: str, headers: Mapping[str, str]
) -> Compilation:
    """Describe a compilation. ``folder`` is the working directory of the process that compiles."""
    parsed = parse_options(options)
    folders = tuple(os.path.join(folder, each) for each in (*parsed.include_dirs, ""))
    return Compilation(source, parsed._replace(include_dirs=folders), headers)


class Origin(NamedTuple):
    """The compilations that make up a program, or else the reason why they are unknown."""

    parts: tuple[Compilation, ...] = ()
    why_unknown: str | None = None

    @property
    def options(self) -> Options:
        """The whole program's options. A flag that relaxes arithmetic must be in every part."""
        first, *others = [part.options.flags for part in self.parts] or [()]
        shared = [each for each in first if all(each in flags for flags in others)]
        standards = [
            x for part in self.parts for x in part.options.flags if x.startswith("-cl-std=")
        ]
        return Options(flags=(*dict.fromkeys([*shared, *sorted(standards)[-1:]]),))

    @property
    def has_includes(self) -> bool:
        return any(each.has_includes for each in self.parts)

    @property
    def texts(self) -> dict[str, str]:
        """The contents of its sources and embedded headers, by name."""
        headers = {f"<{x}>": text for part in self.parts for x, text in part.headers.items()}
        return headers | dict(part.source for part in self.parts)

    def tokens(self, compiler: Answering) -> list[Token]:
        return linked([each.tokens(compiler) for each in self.parts])


def link(origins: Sequence[Origin], options: str) -> Origin:
    if lacking := [each for each in origins if each.why_unknown]:
        return lacking[0]
    # The compiler accepts the linker's arithmetic options too.
    flags = [each for each in parse_options(options).flags if each.startswith("-cl-")]
    parts, unnamed = [], 0
    for part in [each for origin in origins for each in origin.parts]:
        if part.source.name.startswith(UNNAMED[:-1]):
            unnamed += 1
            name = UNNAMED if unnamed == 1 else f"{UNNAMED[:-1]} {unnamed}>"
            part = part._replace(source=part.source._replace(name=name))
        parts.append(
            part._replace(options=part.options._replace(flags=(*part.options.flags, *flags)))
        )
    if len({_NARROW_CONSTANTS in each.options.flags for each in parts}) > 1:
        return Origin(why_unknown=f"only some parts of its program have {_NARROW_CONSTANTS}")
    return Origin(tuple(parts))


def remember(binary: bytes, origin: Origin, compiler: Answering) -> None:
    """Store a binary's origin on disk, since another process may load the binary."""
    if binary and not origin.why_unknown:
        with suppress(BuildError):
            parts = [
                x._replace(fingerprint=_fingerprint(x.tokens(compiler))) if x.has_includes else x
                for x in origin.parts
            ]
            disk_cache().put(_key_of(binary), json.dumps(parts).encode())


def origin_of(binary: bytes) -> Origin:
    if (stored := disk_cache().get(_key_of(binary))) is None:
        return Origin(why_unknown=UNKNOWN_BINARY)
    return Origin(
        tuple(
            Compilation(SourceFile(*source), Options(*map(tuple, options)), *rest)
            for source, options, *rest in json.loads(stored)
        )
    )


def _key_of(binary: bytes) -> str:
    # NVIDIA's binaries are text, which programs store with or without the final zero byte.
    return key_of("origin of a binary", hashlib.sha256(binary.rstrip(b"\0")).hexdigest())


def _fingerprint(tokens: list[Token]) -> str:
    return key_of(as_text(tokens))


def with_its_path(source: SourceFile, candidates: Iterable[str]) -> SourceFile:
    """Return the source, named after the first of the candidate files that has the same text."""
    for path in candidates:
        with suppress(OSError):
            # No encoding takes more than four bytes for a character.
            sizes = range(len(source.text), 4 * len(source.text) + 8)
            is_plausible = os.path.isfile(path) and os.path.getsize(path) in sizes
            if is_plausible and (candidate := read_source(path)).text == source.text:
                return candidate
    return source


def saved_copy(text: str) -> str | None:
    """Save a text in the cache folder. Return its path, or None if that cannot be written."""
    path = settings.cache_dir() / "sources" / f"{key_of(text)[:16]}.cl"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError:
        return None
    return str(path)
