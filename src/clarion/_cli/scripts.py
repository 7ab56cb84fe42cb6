"""Running a user's script or module in this process, as ``python`` would."""

import atexit
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Sequence

from clarion._core.errors import SettingError

_INTERRUPTED = 130


def runner(command: Sequence[str]) -> Callable[[], int]:
    """Check the command, and return a function that runs it and gives its exit status."""
    first, *arguments = command
    if first.startswith("-m"):
        if first == "-m" and not arguments:
            raise SettingError("-m needs the name of a module")
        module = first[2:] or arguments.pop(0)
        return lambda: _run(
            [module, *arguments],
            os.getcwd(),
            lambda: runpy.run_module(module, run_name="__main__", alter_sys=True),
        )
    if not os.path.exists(first):
        problem = "is not an option" if first.startswith("-") else "does not exist"
        raise SettingError(f"{first} {problem}: give a Python script, or -m and a module")
    folder = os.path.dirname(os.path.realpath(first))
    return lambda: _run(command, folder, lambda: runpy.run_path(first, run_name="__main__"))


def _run(argv: Sequence[str], folder: str, main: Callable[[], object]) -> int:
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
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        if isinstance(error, KeyboardInterrupt):
            return _INTERRUPTED
        status = 1
    # The program is not over before its threads and its exit handlers are.
    vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    return status
