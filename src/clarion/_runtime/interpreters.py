"""A device's interpreters: which one a tape gets, and when a plan is the better choice."""

from collections.abc import Collection

from clarion._compiler import interpreter
from clarion._compiler.instructions import Target
from clarion._compiler.schedule.launches import Field, Launch
from clarion._core.activity import Batch, Cost, Described
from clarion._native import (
    INTERPRETER_BUFFERS,
    INTERPRETER_INLINE_WORDS,
    Arguments,
    Interpreter,
    Tariff,
)
from clarion._runtime.kernels import KernelCache

# `launch` is how much longer the interpreter takes to start than a fused kernel.
# `build` is far less than a first compile takes, since most kernels come from the disk's cache.
_TARIFFS = {
    "gpu": Tariff(
        most_elements=1 << 14,
        launch=4000,
        instruction=800,
        element=2.5,
        scattered=1.0,
        build=5_000_000,
        planning=150_000,
        prefers_long_lines=False,
    ),
    "cpu": Tariff(
        most_elements=1 << 14,
        launch=0,
        instruction=20,
        element=0.7,
        scattered=5.0,
        build=30_000_000,
        planning=150_000,
        prefers_long_lines=True,
    ),
}

# A larger interpreter takes longer to build than a second one would.
_MOST_CASES, _MOST_KEPT = 160, 16
_WORDS = 2 + INTERPRETER_INLINE_WORDS


def tariff_for(target: Target) -> Tariff | None:
    """Return None if the interpreter's arguments do not fit, as on some embedded devices."""
    fits = target.max_parameter_size >= 8 * (INTERPRETER_BUFFERS + _WORDS)
    return _TARIFFS[target.schedule] if fits else None


class Interpreters:
    def __init__(self, kernels: KernelCache, fp64: bool) -> None:
        self._kernels, self._fp64 = kernels, fp64
        # The latest to be used comes last.
        self._built: list[tuple[set[int], Interpreter]] = []

    def find(self, cases: Collection[int], target: Target) -> Interpreter:
        """Return an interpreter with these cases. A new one keeps the latest one's, if they fit."""
        built = self._built
        found = next((each for each in reversed(built) if each[0].issuperset(cases)), None)
        if found is None:
            wanted = interpreter.basic_cases(self._fp64) | interpreter.with_common_cases(cases)
            if built and len(wanted | built[-1][0]) <= _MOST_CASES:
                wanted |= built[-1][0]
            found = wanted, self._build(wanted, target)
        others = [each for each in built if not each[0] <= found[0]]
        self._built = [*others[-_MOST_KEPT:], found]
        return found[1]

    def _build(self, cases: Collection[int], target: Target) -> Interpreter:
        while True:
            source, group_size, numbers = interpreter.write(cases, target)
            new = Interpreter(self._kernels.one(source), source, group_size, numbers)
            if (limit := self._kernels.exceeded_limit([new], [new.kernel])) is None:
                return new
            target = target.within(limit)


class _InterpreterLaunch(Launch):
    def described(self, arguments: Arguments) -> Described:
        return Batch(super().described(arguments), "interpreted")


def launch_of(built: Interpreter) -> Launch:
    """Return an interpreter's launch. The native core fills its struct for each tape."""
    fields: list[Field] = [(8, 0)] * _WORDS
    return _InterpreterLaunch(built.source, 1, built.group_size, [], 0, fields, Cost())
