"""Each rule of the strict layer fires, and lets the nearest lawful call through."""

from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from strict.layer import HAS_SVM_NAMES, Layer, Violation
from strict.profiles import PROFILES, masked
from support import KIB, MIB, compiled, same, twin

import clarion as xp
from clarion._runtime.driver import programs

pytestmark = pytest.mark.any_schedule

SOURCE = """
typedef struct { long words[31]; } table;
kernel void nothing(global long *out) {}
kernel void fits(global long *out, table t) {}
kernel void overflows(global long *out, char pushes_the_table_along, table t) {}
kernel void staged(global long *out, local int *given)
{
    local int declared[4096];
    declared[out[0] & 4095] = given[0] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = declared[out[1] & 4095] + given[0];
}
"""
READ, WRITE = cl.map_flags.READ, cl.map_flags.WRITE


@pytest.fixture(scope="module")
def program():
    return compiled(SOURCE)


@pytest.fixture
def layer():
    apple = masked(xp.get_device().capabilities, "apple")
    small = replace(apple, max_allocation=MIB, max_parameter_size=256)
    with Layer(small, has_64_bit_atomics=False) as layer:
        yield layer


@pytest.fixture
def queue(layer):
    queue = cl.CommandQueue(xp.get_device().context)
    yield queue
    queue.finish()


@pytest.fixture
def buffer(queue):
    return allocate(64)


@pytest.fixture
def launch(program, queue, buffer):
    def launch(name, size, group, *more, wait_for=None):
        kernel = programs.kernel_handle(program, name)
        kernel.set_args(buffer, *more)
        return cl.enqueue_nd_range_kernel(queue, kernel, size, group, None, wait_for)

    return launch


def allocate(nbytes):
    return cl.Buffer(xp.get_device().context, cl.mem_flags.READ_WRITE, nbytes)


def mapping(queue, buffer, flags, start, nbytes):
    return cl.enqueue_map_buffer(queue, buffer, flags, start, (nbytes,), "uint8")[0].base


def refused(complaint):
    return pytest.raises(Violation, match=complaint)


def test_the_size_of_arguments_with_their_padding(launch):
    launch("fits", (1,), (1,), bytes(248))
    with refused("264 bytes of arguments"):
        launch("overflows", (1,), (1,), np.int8(0), bytes(248))


def test_the_size_of_groups(launch):
    launch("nothing", (32, 16), (16, 16))
    with refused("groups of 272"):
        launch("nothing", (34, 16), (17, 16))
    with refused("no multiple"):
        launch("nothing", (32, 17), (16, 16))


@pytest.mark.skipif("xp.get_device().capabilities.inline_ptx", reason="NVIDIA's limit is no limit")
def test_a_kernels_own_limit_on_groups(launch, monkeypatch):
    monkeypatch.setattr(programs, "group_limit", lambda kernel, device: 64)
    launch("nothing", (16, 8), (8, 8))
    with refused("groups of 128, where 64 are allowed"):
        launch("nothing", (16, 8), (16, 8))


def test_local_memory_is_what_is_declared_and_what_is_given(launch):
    launch("staged", (1,), (1,), cl.LocalMemory(15 * KIB))
    with refused("bytes of local memory"):
        launch("staged", (1,), (1,), cl.LocalMemory(17 * KIB))


def test_the_largest_allocation(layer):
    assert allocate(MIB).size == MIB
    with refused("largest allocation"):
        allocate(MIB + 1)


def test_nothing_is_empty(launch, queue, buffer):
    for attempt in (
        lambda: allocate(0),
        lambda: launch("nothing", (4, 0), None),
        lambda: cl.enqueue_copy(queue, buffer, np.empty(0)),
        lambda: cl.enqueue_copy(queue, np.empty(0), buffer),
        lambda: cl.enqueue_fill_buffer(queue, buffer, b"\0", 0, 0),
        lambda: mapping(queue, buffer, READ, 0, 0),
    ):
        with refused("an empty"):
            attempt()


@pytest.mark.parametrize("flags", [READ, WRITE])
def test_no_command_uses_a_mapped_buffer(flags, launch, queue, buffer):
    commands = [
        lambda: launch("nothing", (1,), None),
        lambda: cl.enqueue_copy(queue, buffer, np.ones(1), dst_offset=32),
        lambda: cl.enqueue_fill_buffer(queue, buffer, b"\0", 32, 1),
        lambda: cl.enqueue_copy(queue, np.empty(1), buffer, src_offset=32),
    ]
    mapped = mapping(queue, buffer, flags, 0, 8)
    if flags == READ:
        commands.pop()()
    for command in commands:
        with refused("mapped buffer"):
            command()
    mapped.release(queue)
    for command in commands:
        command()


def test_maps_overlap_only_to_read(queue, buffer):
    maps = [mapping(queue, buffer, *each) for each in ((READ, 0, 16), (READ, 8, 8), (WRITE, 16, 8))]
    for request in ((WRITE, 23, 2), (READ, 23, 2), (WRITE, 0, 1)):
        with refused("overlapping write maps"):
            mapping(queue, buffer, *request)
    maps.pop().release(queue)
    mapping(queue, buffer, WRITE, 23, 2).release(queue)


def test_a_queue_is_flushed_before_another_waits_for_it(launch, queue, buffer):
    other = cl.CommandQueue(queue.context)
    events = [cl.enqueue_fill_buffer(other, buffer, b"\0", 0, 64)]
    commands = [
        lambda: launch("nothing", (1,), None, wait_for=events),
        lambda: cl.enqueue_copy(queue, np.empty(1), buffer, wait_for=events),
        lambda: cl.enqueue_fill_buffer(queue, buffer, b"\0", 0, 1, events),
        lambda: cl.enqueue_marker(queue, events),
        lambda: cl.enqueue_barrier(queue, events),
    ]
    cl.enqueue_marker(other, events)
    for command in commands:
        with refused("not flushed"):
            command()
    other.flush()
    for command in commands:
        command()


@pytest.mark.skipif(not HAS_SVM_NAMES, reason="this PyOpenCL was built for OpenCL 1.2")
def test_masked_svm(layer, queue):
    with refused("SVM on a device that has none"):
        cl.SVMAllocation(queue.context, 64, 0, cl.svm_mem_flags.READ_WRITE)
    layer.can = replace(layer.can, svm="coarse")
    with refused("fine SVM"):
        cl.SVMAllocation(queue.context, 64, 0, cl.svm_mem_flags.SVM_FINE_GRAIN_BUFFER)


@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("double4 wide = 0;", "double precision"),
        ("*out = convert_double(1);", "double precision"),
        ("atom_add(out, 1);", "64-bit atomics"),
        ('asm volatile("membar.gl;");', "inline PTX"),
    ],
)
def test_masked_features_in_source(statement, feature, layer):
    with refused(feature):
        compiled(f"kernel void k(global long *out) {{{statement}}}")


def test_a_feature_may_be_named_where_it_is_not_compiled(layer):
    text = "// a double\n#ifdef NOT_DEFINED\ndouble x;\n#endif\nkernel void k(int doubled) {}"
    assert compiled(text).num_kernels == 1


def test_a_cached_binary_hides_nothing():
    if not xp.get_device().capabilities.fp64:
        pytest.skip("the device has no double precision")
    with twin():
        same(xp.asarray([1.0]) + 1, [2.0])
    with twin(), Layer(masked(xp.get_device().capabilities, "arc")), refused("double precision"):
        (xp.asarray([1.0]) + 1).get()


def test_clarions_own_calls_pass_through_the_layer(layer, monkeypatch):
    monkeypatch.setattr(Layer, "flushed", lambda layer, queue: None)
    with twin(interpret=False):
        x = xp.asarray([1]) + 1
        xp.compute(x)
        with xp.Stream(), refused("not flushed"):
            xp.compute(x + 1)


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_adds_nothing_to_a_device(name):
    small = {"max_group_size": 64, "local_memory": KIB, "svm": None, "fp64": False}
    real = replace(xp.get_device().capabilities, **small)
    assert {field: getattr(masked(real, name), field) for field in small} == small
