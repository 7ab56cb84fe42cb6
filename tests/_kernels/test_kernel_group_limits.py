"""Users' kernels, their twins and the profiler, where a kernel allows less than its device."""

import numpy as np
import pytest
from strict.layer import Layer
from support import same, twin

import clarion as xp
from clarion._profiler import peaks
from clarion._runtime.driver import programs

pytestmark = pytest.mark.any_schedule

SOURCE = """
kernel void number(global int *x) { x[get_global_id(0)] = get_global_id(0); }
kernel void staged(global int *x, local int *room)
{
    room[get_local_id(0)] = get_global_id(0);
    x[get_global_id(0) + 1] = room[get_local_id(0)];
}
"""


@pytest.fixture
def limit(monkeypatch):
    """Set the limit of kernels that have at least so many arguments. Exceeding it fails."""

    def limit(items, from_arguments=0):
        def group_limit(handle, device):
            return items if handle.num_args >= from_arguments else real(handle, device)

        monkeypatch.setattr(programs, "group_limit", group_limit)

    real = programs.group_limit
    if xp.get_device().capabilities.inline_ptx:
        pytest.skip("NVIDIA launches more than it reports, so its limit is not enforced")
    with twin() as device, Layer(device.capabilities):
        yield limit


def zeros(count):
    return xp.asarray(np.zeros(count, "int32"))


def test_a_local_size_beyond_the_kernels_limit_is_named(limit):
    limit(32)
    program, x = xp.Program(SOURCE), zeros(64)
    with pytest.raises(ValueError, match=r"\(8, 8\) exceeds the 32 work-items .* of number"):
        program.number((8, 8), (8, 8), x)
    for local_size in (32, None):
        program.number(64, local_size, x := zeros(64))
        same(x, list(range(64)))


def test_a_view_is_copied_if_the_build_for_offsets_allows_less(limit):
    limit(32, from_arguments=2)
    program, x = xp.Program(SOURCE), zeros(65)
    view = x[1:]
    # The copies are Clarion's own kernels, which are not what is tested here.
    program._build.kernel("number", has_offsets=True)
    limit(1 << 20)
    program.number(64, 64, view)
    same(x, [0, *range(64)])


def test_a_twin_that_allows_less_than_its_kernel_is_reported(limit):
    limit(32, from_arguments=2)
    program, x = xp.Program(SOURCE, sanitize="bounds"), zeros(64)
    with pytest.warns(xp.UncheckedWarning, match="groups of 32 work-items, not 64"):
        program.number(64, 64, x)
    same(x, list(range(64)))
    with pytest.raises(xp.SanitizerError, match="out-of-bounds"):
        program.number(96, 32, x)


def test_a_local_size_that_the_sanitizer_chooses_fits_the_twin(limit):
    limit(16, from_arguments=3)
    program = xp.Program(SOURCE, sanitize="all")
    # Too large for its shadow to be in local memory too.
    room = xp.LocalMemory(program.device.capabilities.local_memory // 2)
    with pytest.raises(xp.SanitizerError, match="out-of-bounds"):
        program.staged(64, None, zeros(64), room)
    assert program.unchecked == ()


def test_the_profilers_yardsticks_fit(limit):
    limit(16)
    assert peaks.bandwidth(xp.get_device(), 1 << 16) > 0
