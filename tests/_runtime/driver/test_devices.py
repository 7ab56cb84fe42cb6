"""Discovery, choice, settings and masked capabilities."""

import threading

import numpy as np
import pyopencl as cl
import pytest
from support import (
    NO_DRIVER,
    agree,
    failing,
    finish,
    output_of,
    same,
    start_python,
    twin,
    whole_numbers,
)

import clarion as xp
from clarion._runtime.driver import discovery


def test_importing_touches_no_driver_and_nothing_heavy():
    code = "import sys; print({'pyopencl', 'rich', 'typer'} & set(sys.modules))"
    assert output_of(code) == "set()"


def test_without_a_driver_first_use_says_what_was_searched_and_what_to_install():
    code = "import clarion as xp; print('imported', xp.devices()); xp.ones(2)"
    result = finish(start_python("-c", code, **NO_DRIVER))
    assert result.stdout.strip() == "imported []"
    for part in ("clarion.NoDeviceError", "OCL_ICD_VENDORS=/nonexistent", "apt install pocl"):
        assert part in result.stderr


def test_a_platform_that_is_listed_twice_counts_once(monkeypatch):
    platforms = cl.get_platforms()
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms * 2)
    assert list(map(repr, discovery.search().devices)) == list(map(repr, xp.devices()))


def test_a_broken_platform_is_skipped_and_reported(monkeypatch):
    platforms = cl.get_platforms()
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms * 2)
    with failing("clGetDeviceIDs", cl.status_code.OUT_OF_HOST_MEMORY):
        found = discovery.search()
    assert sorted(map(repr, found.devices)) == sorted(map(repr, xp.devices()))
    assert "clGetDeviceIDs failed with CL_OUT_OF_HOST_MEMORY" in found.skipped[0]


def test_a_device_that_cannot_build_is_passed_over(cold, monkeypatch):
    broken = cold._masked()
    monkeypatch.setattr(discovery, "_survey", discovery.Survey([broken, cold]))
    with failing("clBuildProgram", cl.status_code.BUILD_PROGRAM_FAILURE):
        assert xp.get_device(cold.kind) is cold
    with pytest.raises(xp.NoDeviceError, match="cannot build a kernel"):
        xp.get_device(0)


def test_choosing_by_index_kind_and_name():
    default = xp.get_device()
    assert xp.get_device(xp.devices().index(default)) is default
    assert xp.get_device(default.kind).kind == default.kind
    assert xp.get_device(default.name[1:].upper()).name.endswith(default.name[1:])
    assert xp.get_device(default.platform).platform == default.platform
    with pytest.raises(xp.NoDeviceError, match=r"'abacus' matches no device[\s\S]*0: <Device"):
        xp.get_device("abacus")
    with pytest.raises(TypeError, match=r"1\.5"):
        xp.get_device(1.5)


def test_clarion_device_sets_the_default():
    index = xp.devices().index(xp.get_device())
    assert output_of("print(xp.get_device())", CLARION_DEVICE=index) == repr(xp.get_device())
    result = finish(start_python("-c", "import clarion; clarion.ones(1)", CLARION_DEVICE="abacus"))
    assert "CLARION_DEVICE='abacus' matches no device" in result.stderr


def test_with_device_holds_for_one_thread():
    default, seen = xp.get_device(), []
    with twin() as other:
        thread = threading.Thread(target=lambda: seen.append(xp.ones(1).device))
        thread.start()
        thread.join()
        assert xp.ones(1).device is other
    assert seen == [default] == [xp.ones(1).device]


@pytest.mark.parametrize("setting", [{"schedule": "fast"}, {"eager": "maybe"}, {"limit": "lots"}])
def test_a_bad_setting_is_named(setting):
    (value,) = setting.values()
    with pytest.raises(xp.SettingError, match=f"CLARION_.*{value}"):
        twin(**setting)


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_without_fp64_defaults_are_32_bit_and_no_kernel_says_double(family):
    with twin(schedule=family, fp64=False):
        y, n = xp.linspace(0.0, 2.0, 5, dtype=xp.float32), xp.arange(1, 6)
        results = [y, xp.mean(y), xp.ones(2), xp.asarray([0.5]) * 0.1, n / 2, n.mean(), n.std()]
        results += [xp.sqrt(n), n * 0.5, y + n, xp.arange(0, 1, 0.25), xp.eye(2), n.astype(float)]
        results += [xp.where(n > 2, 0.5, 1.5), y * np.float64(2), abs(n * 1j), xp.full(2, 0.5)]
        assert "double" not in xp.explain(results)
        assert {each.dtype for each in results} == {np.dtype("float32")}
        same(y, [0.0, 0.5, 1.0, 1.5, 2.0])
        same(results[1], 1.0)
        same(results[4], [0.5, 1.0, 1.5, 2.0, 2.5])
        for call in (lambda: xp.ones(2, "float64"), lambda: xp.asarray(np.ones(2))):
            with pytest.raises(TypeError, match=r"no double precision.*float32"):
                call()


def test_memory_apart_from_the_hosts():
    def program(m, x):
        x[1:] += x[:-1]
        return x, x[::2].sum()

    with twin(unified_memory=False) as device:
        assert not device.capabilities.unified_memory
        agree(program, whole_numbers(100, "int32"))
