"""What the tests share: NumPy as the oracle, masked devices, and child processes."""

import itertools
import os
import subprocess
import sys
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import clarion as xp
from clarion._runtime.driver import calls, programs
from clarion._runtime.runtime import runtime_of

ROOT = Path(__file__).parent.parent

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
REALS = ["float16", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *REALS, *COMPLEXES]
KIB, MIB = 1 << 10, 1 << 20
NO_DRIVER = {"OCL_ICD_VENDORS": "/nonexistent", "OCL_ICD_FILENAMES": None}


def same(got, want, label=""):
    """Equal values. Where ``want`` is NumPy's, also its dtype, shape and signs of zero."""
    assert isinstance(got, xp.Array), label
    is_numpys = isinstance(want, np.ndarray | np.generic)
    got = np.asarray(got)
    assert got.shape == np.shape(want), label
    np.testing.assert_array_equal(got, want, err_msg=str(label), strict=is_numpys)
    if is_numpys and got.dtype.kind == "f":
        is_zero = got == 0
        signs = np.signbit(got) & is_zero, np.signbit(want) & is_zero
        np.testing.assert_array_equal(*signs, err_msg=f"signs of zero: {label}")


def close(got, want, ulps, label=""):
    """Within ``ulps`` units in the last place; for a complex number, of its larger part."""
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want, err_msg=str(label))
        return
    parts = (np.real, np.imag)
    finite = [np.where(np.isfinite(part(want)), abs(part(want)), 0) for part in parts]
    unit = np.spacing(np.maximum(*finite) / 2).astype(float) * 2
    for part in parts:
        ours, theirs = part(got).astype(float), part(want).astype(float)
        with quiet():
            is_near = abs(ours - theirs) <= ulps * unit
        wrong = ~(is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))
        where = np.flatnonzero(wrong)[:6]
        assert not wrong.any(), f"{label} at {where}: {got.flat[where]} != {want.flat[where]}"


@contextmanager
def quiet():
    """For NumPy's side of a comparison: it warns of overflow, and a device does not."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def agree(program, *inputs, ulps=0):
    """Run ``program(module, *arrays)`` on NumPy and on Clarion, and compare all that it yields.

    Nothing is read until the end, so that one compile serves many checks.
    """
    with quiet():
        wanted = list(program(np, *(each.copy("K") for each in inputs)))
    arrays = [xp.asarray(each) for each in inputs]
    results = list(program(xp, *arrays))
    assert len(results) == len(wanted) > 0
    for number, (got, want) in enumerate(zip(results, wanted)):
        if ulps:
            close(got, want, ulps, f"result {number}")
        else:
            same(got, want, f"result {number}")


def is_pocl_5():
    device = xp.get_device()
    return device.platform == "Portable Computing Language" and device.driver_version[:2] == "5."


def require_groups():
    """For a test of how work is shared in a group. On PoCL 4 to 6 a group has one work-item."""
    if xp.get_device()._connect().compiler.miscompiles_barriers:
        pytest.skip("this driver miscompiles barriers")


def whole_numbers(shape, dtype="float32", seed=0, below=10):
    """Random values so small that their sums are exact in any order."""
    generator, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    values = generator.integers(0 if kind in "ub" else -below, 2 if kind == "b" else below, shape)
    if kind == "c":
        values = values + 1j * generator.integers(-below, below, shape)
    return np.asarray(values).astype(dtype)


def edge_values(dtype):
    """The values at which arithmetic and casts go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, 11, info.bits - 1, info.bits, 100, -1, -2, -4, -11, -100]
        ends = [info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max]
        return np.array([value for value in small + ends if value >= info.min], dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        sizes = np.array([0, 0.5, 1, 2.5, np.inf], info.dtype)
        parts = np.concatenate([sizes, -sizes, np.array([np.nan], info.dtype)])
        values = np.empty((len(parts), len(parts)), dtype)
        values.real, values.imag = parts[:, None], parts
        return values.ravel()
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100, info.max]
    sizes = np.array([*sizes, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def all_pairs(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))


def twin(*, schedule=None, eager=None, limit=None, interpret=None, target=None, **capabilities):
    """The default device as a separate one, with other settings or masked capabilities.

    A test that chooses a schedule is about its fused kernels, unless it asks to ``interpret``.
    """
    interpret = False if interpret is None and (schedule or target) else interpret
    settings = {"SCHEDULE": schedule, "EAGER": eager, "MEMORY_LIMIT": limit, "INTERPRET": interpret}
    changed = {f"CLARION_{name}": str(x) for name, x in settings.items() if x is not None}
    device = xp.get_device()._masked(**capabilities)
    with mock.patch.dict(os.environ, changed):
        runtime = runtime_of(device)
    runtime.target = runtime.target._replace(**target or {})
    return device


class Counted:
    """``with Counted() as spent:`` gives the counters' growth over the block and its work."""

    def __enter__(self):
        xp.synchronize()
        self._before = xp.counters()
        return self

    def __exit__(self, kind, *_):
        if kind is None:
            xp.synchronize()
        vars(self).update(vars(xp.counters() - self._before))


@contextmanager
def failing(call, code, times=1, after=0):
    """Fail a driver call ``times`` times, once it has worked ``after`` times."""
    seen = []

    def interceptor(name):
        if name == call:
            seen.append(name)
            if after < len(seen) <= after + times:
                raise calls.failure(name, code)

    with calls.intercept(interceptor):
        yield
    assert len(seen) > after, f"{call} was not reached"


def waiting_groups(**settings):
    """PoCL's threads can wait for each other too, though OpenCL does not promise that."""
    device = xp.get_device()
    if not (device.capabilities.inline_ptx or device.platform == "Portable Computing Language"):
        pytest.skip("groups cannot wait for each other on this device")
    require_groups()
    return twin(schedule="gpu", target={"has_global_fence": True}, **settings)


def synchronize_with_trouble(trouble, troubled_call):
    """Raise ``trouble`` at the driver call of that number. Return whether it was reached."""
    numbers = itertools.count()

    def interrupt(name):
        if next(numbers) == troubled_call:
            raise trouble(name)

    with suppress(trouble), calls.intercept(interrupt):
        xp.synchronize()
    return next(numbers) > troubled_call


@contextmanager
def held_back(stream):
    """Work on this stream, none of which starts before the block ends."""
    xp.synchronize()
    gate = cl.UserEvent(stream.device._connect().context)
    barrier = cl.enqueue_barrier(stream._tape.queue._handle, wait_for=[gate])
    try:
        with stream:
            yield
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
        barrier.wait()


def start_python(*arguments, **environment):
    """A variable that is given as None is removed."""
    merged = os.environ | environment
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def output_of(code, **environment):
    """What a program prints in a new process, which must end cleanly."""
    result = finish(start_python("-c", f"import clarion as xp\n{code}", **environment))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def compiled(text):
    """PyOpenCL's program for this source, built as Clarion's own kernels are."""
    device = xp.get_device()
    return device._connect().compiler.compile(text, programs.exact_options(device.capabilities))
