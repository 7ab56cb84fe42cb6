"""Users' kernels, the sanitizer and host calls on a lesser device. Run with ``--imitate``."""

import numpy as np
import pytest
from support import KIB, same

import clarion as xp

pytestmark = pytest.mark.usefixtures("imitation")

MIRROR = """kernel void mirror(global int *x, local int *room, int last, int fault)
{
    const int id = get_local_id(0);
    if (fault != 1)
        room[last - id] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0) + (fault == 2)] = room[last - 7 + id];
    if (fault == 3)
        x[0] = id, room[0] = id;
    if (fault == 4 && id)
        barrier(CLK_LOCAL_MEM_FENCE);
}"""


@pytest.fixture(scope="module")
def program():
    return xp.Program(MIRROR, sanitize="all")


def mirrored(program, nbytes, fault=0):
    x = xp.asarray(np.arange(16, dtype="int32"))
    program.mirror(16, 8, x, xp.LocalMemory(nbytes), nbytes // 4 - 1, fault)
    same(x, np.arange(16, dtype="int32") ^ 7)


def found(call, *arguments):
    with pytest.raises(xp.SanitizerError) as caught:
        call(*arguments)
    return {(each.kind, each.argument) for each in caught.value.findings}


@pytest.mark.parametrize("nbytes", [32, 24 * KIB])
def test_each_sort_of_check(nbytes, program):
    mirrored(program, nbytes)
    assert found(mirrored, program, nbytes, 1) == {("uninitialized-read", "room")}
    assert ("out-of-bounds-write", "x") in found(mirrored, program, nbytes, 2)
    assert {("data-race", "x"), ("data-race", "room")} <= found(mirrored, program, nbytes, 3)
    assert found(mirrored, program, nbytes, 4) == {("barrier-divergence", None)}
    assert program.unchecked == ()


def test_a_kernel_that_fills_local_memory(imitation):
    # NVIDIA's driver counts a few bytes for any kernel.
    nbytes = imitation.can.local_memory - 8
    assert found(mirrored, xp.Program(MIRROR, sanitize="bounds"), nbytes, 2)
    with pytest.warns(xp.UncheckedWarning, match="local memory.*'bounds'"):
        mirrored(xp.Program(MIRROR, sanitize="all"), nbytes)


def test_more_pointers_than_the_arguments_can_describe():
    """Their bounds take 1,600 bytes, and an Apple's arguments have room for 1,024."""
    unused = "".join(f"global const int *p{n}, " for n in range(39))
    source = f"kernel void k({unused} global int *x) {{ x[get_global_id(0)] = *p38; }}"
    x, seven = xp.asarray([0, 0, 0], "int32"), xp.asarray([7], "int32")
    kernel = xp.Program(source, sanitize="all").k
    assert found(kernel, 3, 1, *[seven] * 39, x[:2]) == {("out-of-bounds-write", "x")}
    same(x, [7, 7, 0])


def test_calls_to_the_host_come_when_the_kernel_ends(capsys):
    source = r"""#include <clarion.h>
    kernel void k(clarion_host host, global const float *x)
    {
        const int id = get_global_id(0);
        if (clarion_assert(host, x[id] >= 0))
            clarion_send(host, "note", id, x[id] / 2);
        else
            clarion_printf(host, "%.1f", x[id]);
    }"""
    notes = {}
    program = xp.Program(source, handlers={"note": notes.__setitem__}, sanitize="bounds")
    with pytest.raises(xp.KernelAssertionError, match=r"work-item \(1, 0, 0\)"):
        program.k(3, None, xp.asarray([3, -2.5, 5], "float32"))
    assert (notes, capsys.readouterr().out) == ({0: 1.5, 2: 2.5}, "-2.5")
    asking = source.replace("clarion_send(host", "clarion_call(host, int")
    with pytest.raises(xp.BuildError, match=r"cannot wait for a reply.*clarion_send works"):
        xp.Program(asking, handlers={"note": max})
