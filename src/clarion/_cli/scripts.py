"""Running a user's script or module in this process, as ``python`` would."""

import atexit
import os
import runpy
import sys
import threading
import traceback
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from clarion._core.errors import SettingError
from clarion._runtime import exit_report

_INTERRUPTED = 130
_Compiler = Callable[[bytes, str], CodeType]
_RUNNERS = (__name__, "runpy", "clarion._drop_in.imports", "clarion._drop_in.rewriting")


def _compile_plainly(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def runner(
    command: Sequence[str], compile_script: _Compiler = _compile_plainly
) -> Callable[[], int]:
    """Check the command, and return a function that runs it and gives its exit status."""
    first, *arguments = command
    if first.startswith("-m"):
        if first == "-m" and not arguments:
            raise SettingError("-m needs the name of a module")
        module = first[2:] or arguments.pop(0)
        return lambda: _run([module, *arguments], os.getcwd(), lambda: _run_module(module))
    if not os.path.exists(first):
        problem = "is not an option" if first.startswith("-") else "does not exist"
        raise SettingError(f"{first} {problem}: give a Python script, or -m and a module")
    if not first.endswith(".py") and (os.path.isdir(first) or zipfile.is_zipfile(first)):
        return lambda: _run(command, os.path.abspath(first), lambda: _run_module("__main__", False))
    folder = os.path.dirname(os.path.realpath(first))
    return lambda: _run(command, folder, lambda: _run_file(os.path.abspath(first), compile_script))


def _run_module(name: str, sets_argv: bool = True) -> None:
    # `python -m` calls this too. runpy's public functions would remove __main__ when they return.
    vars(runpy)["_run_module_as_main"](name, sets_argv)


def _run_file(path: str, compile_script: _Compiler) -> None:
    names, loader = vars(sys.modules["__main__"]), SourceFileLoader("__main__", path)
    names.update(__file__=path, __loader__=loader, __cached__=None)
    exec(compile_script(loader.get_data(path), path), names)


def _run(argv: Sequence[str], folder: str, main: Callable[[], object]) -> int:
    sys.modules["__main__"] = ModuleType("__main__")
    sys.argv[:] = argv
    sys.path.insert(0, folder)
    status = 0
    try:
        main()
    except SystemExit as exit:
        status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
        if not isinstance(exit.code, int | None):
            print(exit.code, file=sys.stderr)
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in _RUNNERS:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        if isinstance(error, KeyboardInterrupt):
            return _INTERRUPTED
        status = 1
    # The program is not over before its threads and its exit handlers are.
    vars(threading)["_shutdown"]()
    if exit_report.report():
        status = status or 1
    atexit._run_exitfuncs()
    return status


def flush_output() -> None:
    """Flush the program's output and undo any redirection, so that a report can follow it."""
    with suppress(ValueError, OSError, AttributeError):
        sys.stdout.flush()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
