"""Telling the program's own code from the libraries that it uses, by where a file is."""

import functools
import os
import site
import sysconfig
from typing import Literal, TypeAlias

Owner: TypeAlias = Literal["program", "python", "library"]

_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_BESIDE_THE_PACKAGE = os.path.join(os.path.dirname(_PACKAGE[:-1]), "_clarion_")
_claimed: list[str] = []


def _folders(*paths: str) -> tuple[str, ...]:
    return tuple(os.path.realpath(path) + os.sep for path in paths)


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    paths = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    return _folders(*paths, *site.getsitepackages(), site.getusersitepackages())


@functools.lru_cache(maxsize=8192)
def owner_of(filename: str) -> Owner:
    """Who owns the code in this file. Clarion counts as a library, a notebook's cell as program."""
    if filename.startswith("<"):
        return "python" if filename.startswith("<frozen ") else "program"
    path = os.path.realpath(filename) + os.sep
    if path.startswith(tuple(_claimed)):
        return "program"
    is_packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))
    if is_packaged or path.startswith((_PACKAGE, _BESIDE_THE_PACKAGE, *_installed_folders())):
        return "library"
    return "python" if path.startswith(_folders(sysconfig.get_path("stdlib"))) else "program"


def claim(path: str) -> None:
    """Count a file or a folder as the program's own, even if it is installed."""
    _claimed.extend(_folders(path))
    owner_of.cache_clear()
