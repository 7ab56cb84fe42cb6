"""Source text as editors save it, and the options that it is built with."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from clarion._opencl_c.limits import MAX_SOURCE_SIZE, LimitError

UNNAMED = "<source>"


class SourceFile(NamedTuple):
    """Source whose lines end in line feeds. ``name`` is a path, or a label such as <source>."""

    name: str
    text: str


def source_of(content: str | bytes, name: str = UNNAMED) -> SourceFile:
    if len(content) > MAX_SOURCE_SIZE:
        raise LimitError(f"{name} is larger than {MAX_SOURCE_SIZE >> 20} MiB, the limit on source")
    text = content if isinstance(content, str) else _decoded(content)
    # Old editors end a file with Ctrl-Z, and C programs end a string with a zero.
    text = text.removeprefix("\ufeff").rstrip("\0\x1a")
    return SourceFile(name, re.sub(r"\r\n?", "\n", text))


def read_source(path: str | os.PathLike[str]) -> SourceFile:
    with open(os.fspath(path), "rb") as file:
        return source_of(file.read(MAX_SOURCE_SIZE + 1), os.path.abspath(path))


def _decoded(content: bytes) -> str:
    """Follow a byte order mark. Without one, read UTF-8 if that is valid, and else Latin-1."""
    from bs4 import UnicodeDammit

    # It would warn about an empty file. The caller strips these zeros again.
    return (
        UnicodeDammit(content + bytes(4), user_encodings=["utf-8", "latin-1"]).unicode_markup or ""
    )


class Options(NamedTuple):
    """Build options. Only ``flags`` go to the driver.

    Clarion applies macros and include folders itself, since each driver quotes them differently.
    """

    directives: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def standard(self) -> str:
        chosen = [flag for flag in self.flags if flag.startswith("-cl-std=")]
        return chosen[-1].removeprefix("-cl-std=").upper() if chosen else "CL1.2"


def parse_options(options: str | Sequence[str]) -> Options:
    """Read a compiler's command line. An item of a list may be one word or several."""
    words: list[str] = []
    for item in [options] if isinstance(options, str) else options:
        if not isinstance(item, str):
            raise TypeError(f"build options are strings, not {item!r}")
        is_folder = os.path.isdir(item if words[-1:] == ["-I"] else item.removeprefix("-I"))
        # A macro's body may have spaces, if no other option follows it.
        is_macro = not isinstance(options, str) and re.fullmatch(
            r'-D\w[^=\s]*=(?:(?!\s-[\w])[^"])*', item
        )
        words += [item] if is_folder or is_macro else split_words(item)
    directives, include_dirs, flags = [], [], []
    remaining = iter(words)
    for word in remaining:
        if word[:2] not in ("-D", "-U", "-I"):
            flags.append(word)
            continue
        value = word[2:] or next(remaining, "")
        if word[:2] != "-I":
            value = " ".join(value.splitlines())
        if not value:
            raise ValueError(f"the build option {word} needs a value")
        if word[:2] == "-I":
            include_dirs.append(value)
        elif word[:2] == "-U":
            directives.append(f"#undef {value}")
        else:
            name, has_value, body = value.partition("=")
            directives.append(f"#define {name} {body if has_value else 1}")
    return Options(tuple(directives), tuple(include_dirs), tuple(flags))


def split_words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    # A backslash belongs to a Windows path, and an apostrophe to a character constant.
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        return list(lexer)
    except ValueError:
        raise ValueError(f"{text!r} has an unclosed quotation mark") from None
