"""What each of PyOpenCL's programs was built from."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections import deque
from typing import Any

import pyopencl as cl

from clarion._opencl_c.files import source_of
from clarion._sanitizer import sources
from clarion._sanitizer.monitor import KnownProgram
from clarion._sanitizer.python.hooks import Function, Hooks
from clarion._sanitizer.python.queues import Queues
from clarion._sanitizer.sources import Origin

_BINARIES = cl.program_info.BINARIES
# The files that the program opened last, one of which may hold the source that it builds next.
_opened: deque[str] = deque(maxlen=32)


class Programs:
    def __init__(self, queues: Queues, hooks: Hooks) -> None:
        self._queues, self._level = queues, queues.monitor.ledger.scope.level
        # Each value is kept alive by PyOpenCL's program and by its kernels.
        self._known: weakref.WeakValueDictionary[int, KnownProgram] = weakref.WeakValueDictionary()
        _watch_opened_files()
        hooks.replace(cl.Program, "__init__")(self._create)
        hooks.replace(cl.Program, "build")(self._build)
        hooks.replace(cl.Program, "compile")(self._compile)
        hooks.replace(cl, "link_program")(self._link)
        hooks.replace(cl.Program, "get_info")(self._get_info)
        hooks.replace_property(cl.Program, "binaries", lambda _, x: x.get_info(_BINARIES))

    def known(self, program: Any) -> KnownProgram:
        return self._known.get(program.int_ptr) or KnownProgram(self._level)

    def _note(self, program: Any, origin: Origin) -> None:
        known = self._known[program.int_ptr] = vars(program)["_clarion"] = KnownProgram(self._level)
        known.built_from(origin)

    def _create(self, original: Function, program: Any, *arguments: Any, **options: Any) -> None:
        original(program, *arguments, **options)
        if binaries := options.get("arg3", arguments[2] if len(arguments) > 2 else None):
            self._note(program, sources.origin_of(bytes(binaries[0])))

    def _build(
        self, original: Function, program: Any, options: Any = None, *a: Any, **o: Any
    ) -> Any:
        result = original(program, options, *a, **o)
        self._compiled(program, options, {})
        self._read_includes(program)
        return result

    def _compile(
        self,
        original: Function,
        program: Any,
        options: Any = None,
        devices: Any = None,
        headers: Any = None,
    ) -> Any:
        result = original(program, options, devices, headers)
        self._compiled(
            program, options, {name: source_of(x.source).text for name, x in headers or ()}
        )
        return result

    def _compiled(self, program: Any, options: Any, headers: dict[str, str]) -> None:
        if (content := vars(program).get("_source")) is not None:
            all_options = os.fsdecode(program._process_build_options(program.context, options)[0])
            source = sources.with_its_path(source_of(content), reversed(list(_opened)))
            self._note(
                program, Origin((sources.compilation(source, all_options, os.getcwd(), headers),))
            )

    def _link(
        self,
        original: Function,
        context: Any,
        programs: Any,
        options: Any = None,
        devices: Any = None,
    ) -> Any:
        program = original(context, programs := list(programs), options, devices)
        text = options if isinstance(options, str) else " ".join(options or ())
        self._note(program, sources.link([self.known(each).origin for each in programs], text))
        self._read_includes(program)
        return program

    def _read_includes(self, program: Any) -> None:
        """Read included files now, since they may change or go before the first launch."""
        known = self.known(program)
        for device in program.devices if known.origin.has_includes else ():
            known.twin(self._queues.bench(program.context, device)).read_now()

    def _get_info(self, original: Function, program: Any, arg: int) -> Any:
        value = original(program, arg)
        for device, binary in zip(program.devices, value) if arg == _BINARIES else ():
            compiler = self._queues.bench(program.context, device).compiler
            sources.remember(bytes(binary), self.known(program).origin, compiler)
        return value


@functools.cache
def _watch_opened_files() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(path := arguments[0], str | os.PathLike):
            is_python = str(path).endswith((".py", ".pyc"))
            if not is_python and "r" in str(arguments[1]) and path not in _opened:
                _opened.append(os.path.abspath(path))

    sys.addaudithook(note)
