"""Turning return addresses in another process into files and lines, with its debug information."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from clarion._sanitizer.stacks import Frame, Stack

# Libraries whose frames only pass a call on or start a thread, and are left out.
_SKIPPED_FRAMES = re.compile(r"libOpenCL|shim\.cpython|lib(c|pthread|stdc\+\+)[.-]|ld-linux")
_SYSTEM_SOURCE = re.compile(r"^/usr/(local/)?(include|lib)|/(cl|cl2|opencl)\.hpp$|/boost/compute/")
_PLACE = re.compile(r"(.*):(\d+)(?: \(discriminator \d+\))?")
# An ELF file of this type is loaded at the addresses that it states.
_TYPE_OFFSET, _FIXED_EXECUTABLE = 16, b"\2\0"


class _Module(NamedTuple):
    path: str
    start: int
    code: range
    is_program: bool


class Stacks:
    """The call stacks of one process."""

    def __init__(self, process: int) -> None:
        self._folder = Path(f"/proc/{process}")
        self._modules: list[_Module] = []
        self._known: dict[bytes, Stack] = {}

    def of(self, frames: bytes) -> Stack:
        """Return the stack for some addresses. The process must be alive, for its memory map."""
        if (stack := self._known.get(frames)) is None:
            addresses = memoryview(frames).cast("Q").tolist()
            if not all(map(self._module_at, addresses)):
                self._read_modules()
            # A return address may be on the line after its call.
            places = [(module, x - 1) for x in addresses if (module := self._module_at(x))]
            stack = self._known[frames] = Stack(partial(_frames, places))
        return stack

    def _module_at(self, address: int) -> _Module | None:
        return next((x for x in self._modules if address in x.code), None)

    def _read_modules(self) -> None:
        with suppress(OSError):
            program, starts = os.readlink(self._folder / "exe"), dict[str, int]()
            modules = []
            for line in os.fsdecode((self._folder / "maps").read_bytes()).splitlines():
                span, access, _, _, _, *path = line.split(None, 5)
                start, stop = (int(each, 16) for each in span.split("-"))
                if path and path[0].startswith("/"):
                    first = starts.setdefault(path[0], start)
                    # Only code counts: a GPU's device file has mappings on both sides of other
                    # modules.
                    if "x" in access:
                        modules.append(
                            _Module(path[0], first, range(start, stop), path[0] == program)
                        )
            self._modules = modules


def _frames(places: list[tuple[_Module, int]]) -> list[Frame]:
    frames = []
    for module, address in places:
        if not _SKIPPED_FRAMES.match(os.path.basename(module.path)):
            offset = address - module.start * _is_relocated(module.path)
            frames += _frames_at(module.path, offset, module.is_program)
    names = [each.function for each in frames]
    return frames[: names.index("main") + 1] if "main" in names else frames


@cache
def _is_relocated(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(_TYPE_OFFSET + 2)[_TYPE_OFFSET:] != _FIXED_EXECUTABLE
    return True


@cache
def _frames_at(path: str, offset: int, is_program: bool) -> list[Frame]:
    """Return the frames at an address. There are several where functions were inlined."""
    lines = ["??", "??"]
    with suppress(OSError, subprocess.CalledProcessError):
        command = [
            "addr2line",
            "--functions",
            "--demangle",
            "--inlines",
            "--exe",
            path,
            hex(offset),
        ]
        lines = os.fsdecode(
            subprocess.run(command, capture_output=True, check=True).stdout
        ).splitlines()
    frames = []
    for signature, place in zip(lines[::2], lines[1::2]):
        function = "" if signature == "??" else _without_parameters(signature)
        if (match := _PLACE.fullmatch(place)) and int(match[2]):
            file = os.path.normpath(match[1])
            frames.append(Frame(file, int(match[2]), function, not _SYSTEM_SOURCE.search(file)))
        else:
            frames.append(
                Frame(f"{path}+{offset:#x}", 0, function, is_program and "cl::" not in function)
            )
    return frames


def _without_parameters(signature: str) -> str:
    """Strip a signature down to its name. In C++ the parameters can fill a page."""
    signature = signature.replace("(anonymous namespace)::", "").replace("operator()", "operator")
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)", "", signature)) != signature:
        signature = shorter
    return signature.removesuffix(" const").rpartition(" ")[2]
