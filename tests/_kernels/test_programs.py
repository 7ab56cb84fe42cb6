"""Users' own kernels."""

import codecs

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from support import KIB, MIB, Counted, output_of, same, twin, whole_numbers

import clarion as xp
from clarion._runtime.driver.capabilities import POCL

pytestmark = pytest.mark.any_schedule

SOURCE = """
typedef float real;
typedef struct { int whole; float part; } pair;

kernel void saxpy(global real *y, global const real *x, real a)
{
    y[get_global_id(0)] += a * x[get_global_id(0)];
}

kernel void values(global long *out, char a, ulong b, float3 c, pair d, float2 e,
                   global int *absent)
{
    const long all[] = {a, b, c.z, d.whole, d.part, e.y, absent == 0};
    for (int k = 0; k < 7; ++k)
        out[k] = all[k];
}

kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void reversed(global float4 *const x, local float4 *scratch, constant float *shift)
{
    local float shared[1];
    shared[0] = *shift;
    scratch[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = scratch[3 - get_local_id(0)] + shared[0];
}
"""
PAIR = np.dtype([("whole", "int32"), ("part", "float32")])


@pytest.fixture(scope="module", params=[False, "all"])
def program(request):
    return xp.Program(SOURCE, sanitize=request.param)


def test_kernels_are_ordered_with_lazy_work(program):
    host = whole_numbers(1000)
    x = xp.asarray(host) + 1
    y = x * 2
    before = y - 1
    program.saxpy(1000, None, y, x, 3)
    x += 100
    after = y + x
    same(before, (host + 1) * 2 - 1)
    same(after, (host + 1) * 6 + 100)


def test_a_const_pointer_leaves_pending_readers_pending():
    program = xp.Program(SOURCE)
    x, y = xp.asarray(whole_numbers(8)), xp.asarray(whole_numbers(8))
    pending = x + 1
    program.saxpy(8, None, y, x, 1)
    assert "1 pending operation" in xp.explain(pending)
    program.saxpy(8, None, x, y, 1)
    assert xp.explain(pending) == "nothing is pending"


def test_contiguous_views_are_not_copied(program):
    host = whole_numbers((5, 7))
    a = xp.asarray(host)
    with Counted() as spent:
        program.saxpy(7, None, a[1], a[3], 2)
        program["saxpy"]((3,), (1,), a[4, 1:4], a[0, 3:], -1.0)
    host[1] += 2 * host[3]
    host[4, 1:4] -= host[0, 3:6]
    same(a, host)
    assert spent.kernels_launched == 2


def test_other_views_are_copied_in_and_back(program):
    host, own = whole_numbers((4, 5)), whole_numbers(20, seed=1)
    a, wanted = xp.asarray(host), own + host.ravel()
    program.saxpy(20, None, xp.asarray(own, copy=False), a, 1)
    np.testing.assert_array_equal(own, wanted)
    program.saxpy(4, None, a[:, 1], xp.broadcast_to(xp.float32(2) + a[0, 0], (4,)), 1)
    host[:, 1] += 2 + host[0, 0]
    program.saxpy(20, None, a.T, xp.arange(20, dtype="float32"), 1)
    host.T[...] += np.arange(20, dtype="float32").reshape(5, 4)
    # A vector's pointer must be aligned.
    program.reversed(4, None, a.ravel()[1:17], xp.LocalMemory(64), a[3, 4:])
    host.ravel()[1:17] = host.ravel()[1:17].reshape(4, 4)[::-1].ravel() + host[3, 4]
    same(a, host)


def test_values(program):
    out, record = xp.empty(7, "int64"), np.array((5, 6.0), PAIR)
    program.values(1, 1, out, -3, np.uint8(200), (1, 2, 4.0), record, 2 + 9j, None)
    same(out, [-3, 200, 4, 5, 6, 9, 1])
    program.values(
        1, 1, out, True, out[1], np.ones(3), record.tobytes(), [0, 1], out[:0].astype("i4")
    )
    same(out, [1, 200, 1, 5, 6, 1, 1])


def test_offset_and_empty_grids(program):
    y = xp.zeros(6, "float32")
    program.saxpy(2, None, y, y + 1, 5, global_offset=3)
    program.saxpy(0, None, y, y + 1, 5)
    same(y, [0, 0, 0, 5, 5, 0])


def test_buffers_and_pyopencl_objects(program):
    context, ones = program.device.context, np.ones(8, "float32")
    queue = cl.CommandQueue(context)
    buffer = xp.memory.allocate(64)
    whole = xp.frombuffer(buffer, "float32")
    whole[...] = 1
    foreign = cl.array.to_device(queue, np.arange(12, dtype="float32"))
    program.saxpy(8, None, buffer.view(32), foreign[4:], 2)
    same(whole, [*ones, *(1 + 2 * np.arange(4, 12))])
    program.reversed(4, 4, buffer, cl.LocalMemory(64), foreign.data)
    program.saxpy(8, None, foreign.data, whole[8:], 1)
    np.testing.assert_array_equal(foreign.get()[:8], np.arange(8) + 1)
    other = cl.Context(context.devices)
    elsewhere = cl.Buffer(other, cl.mem_flags.READ_WRITE, 32)
    with pytest.raises(ValueError, match="another context"):
        program.saxpy(8, None, elsewhere, whole, 1)


def test_bad_arguments_name_the_parameter():
    program, x = xp.Program(SOURCE), xp.zeros(16, "float32")
    scratch, out = xp.LocalMemory(64), xp.zeros(7, "int64")
    freed = xp.memory.allocate(64)
    freed.free()
    for error, words, kernel, arguments in [
        (TypeError, "3 arguments, but was given 2", "saxpy", (16, None, x, x)),
        (TypeError, "argument x .* float32, not of int64", "saxpy", (7, None, x, out, 1)),
        (TypeError, "argument y .* upload it", "saxpy", (16, None, np.zeros(16), x, 1)),
        (TypeError, "argument a .* not '1'", "saxpy", (16, None, x, x, "1")),
        (TypeError, "argument a .* shape", "saxpy", (16, None, x, x, x)),
        (OverflowError, "argument a .* float32", "saxpy", (16, None, x, x, 1e60)),
        (ValueError, "argument y .* read-only", "saxpy", (1, None, x.sum(), x, 1)),
        (xp.MemoryUseError, "argument y .* use after free", "saxpy", (1, None, freed, x, 1)),
        (ValueError, "not a multiple", "saxpy", (16, 3, x, x, 1)),
        (ValueError, "does not suit", "saxpy", ((4, 4), 4, x, x, 1)),
        (ValueError, "one to three", "saxpy", ((1, 1, 1, 1), None, x, x, 1)),
        (ValueError, "allows in a group", "saxpy", (1 << 20, 1 << 20, x, x, 1)),
        (ValueError, "requires the local size", "reversed", (4, 2, x, scratch, x)),
        (TypeError, "argument scratch .* LocalMemory", "reversed", (4, 4, x, 64, x)),
        (ValueError, "of local memory", "reversed", (4, 4, x, xp.LocalMemory(1 << 30), x)),
        (OverflowError, "argument a ", "values", (1, 1, out, 128, *[0] * 5)),
        (TypeError, "argument a .* an integer", "values", (1, 1, out, 1.0, *[0] * 5)),
        (TypeError, "argument c .* 3 numbers", "values", (1, 1, out, *[0] * 6)),
        (TypeError, "argument d .* 8 bytes", "values", (1, 1, out, 0, 0, [0] * 3, b"", 0, 0)),
    ]:
        with pytest.raises(error, match=words):
            program[kernel](*arguments)
    with x.map("r"), pytest.raises(xp.MemoryUseError, match="mapped"):
        program.saxpy(16, None, x, x, 1)
    with pytest.raises(AttributeError, match=r"it has: .*saxpy"):
        program.saxpi  # noqa: B018
    same(x, np.zeros(16, "float32"))


def test_spilled_arrays_come_back_and_streams_are_ordered():
    with twin(limit="1MiB"):
        program, host = xp.Program(SOURCE), whole_numbers(80 * KIB)
        arrays = [xp.asarray(host) for _ in range(6)]
        for before, each in zip(arrays, arrays[1:]):  # noqa: RUF007
            with xp.Stream():
                program.saxpy(host.size, None, each, before, 1)
        same(arrays[-1], 6 * host)
        assert xp.memory.stats().spills > 0
        large = xp.zeros(MIB, "float32")
        with pytest.raises(MemoryError, match="limit"):
            program.saxpy(1, 1, large, large, 1)


MAIN = """// Größe
#include "détail.h"
#if defined(__OPENCL_VERSION__) && __OPENCL_VERSION__ >= 120
#include HEADER
#else
#include "absent.h"
#endif
#define SUM(a, b) \\
    ((a) + (b))
kernel void fill(global int *out) { out[BAD] = SUM(first(), SECOND) * SCALE; }
"""


def write_project(folder, encode):
    (folder / "more headers").mkdir(parents=True)
    (folder / "main.cl").write_bytes(encode(MAIN))
    detail = '#pragma once\n#include "détail.h"\n/* é */ int first(void) { return FIRST; }'
    (folder / "détail.h").write_bytes(encode(detail))
    (folder / "more headers" / "second.h").write_bytes(encode("#define SECOND 20\n"))
    options = f'-D SCALE=2 -I "{folder / "more headers"}"'
    return lambda **more: xp.Program.from_file(
        folder / "main.cl",
        options,
        sanitize=more.pop("sanitize", False),
        defines={"HEADER": "<second.h>", "FIRST": 1, "BAD": 0} | more,
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode("latin-1") + b"\x1a",
        lambda text: text.encode("utf-16"),
    ],
    ids=["BOM and CRLF", "Latin-1 and CR", "UTF-16"],
)
def test_files_as_editors_save_them(tmp_path, encode):
    folder = tmp_path / "mes noyaux é"
    build, out = write_project(folder, encode), xp.zeros(1, "int32")
    build().fill(1, 1, out)
    same(out, [42])
    with pytest.raises(xp.BuildError) as caught:
        build(FIRST="undeclared")
    assert f"{folder / 'détail.h'}:3:" in caught.value.log
    with pytest.raises(xp.BuildError) as caught:
        build(BAD="undeclared")
    assert f"{folder / 'main.cl'}:10:" in str(caught.value)
    with pytest.raises(xp.SanitizerError) as caught:
        build(BAD=1, sanitize="bounds").fill(1, 1, out)
    (finding,) = caught.value.findings
    assert (finding.file, finding.line, finding.column) == (str(folder / "main.cl"), 10, 37)


def test_the_cache_follows_included_files(tmp_path, cold):
    build, out = write_project(tmp_path / "project", str.encode), xp.zeros(1, "int32")
    xp.compute(out)
    with Counted() as first:
        build()
    with Counted() as second:
        build().fill(1, 1, out)
    assert (first.programs_built, second.programs_built) == (1, 0)
    (tmp_path / "project" / "more headers" / "second.h").write_text("#define SECOND 3")
    build().fill(1, 1, out)
    same(out, [8])
    with pytest.raises(xp.BuildError, match=r"main\.cl:4:.*was not found in"):
        build(HEADER='"absent.h"')


def test_constants():
    program = xp.Program("""
        typedef short count;
        constant count table[2][3] = {{1, 2, 3}, {4, 5, 6}}, single = -7;
        __constant float3 corners[] = {(float3)(1, 2, 3), (float3)(4)};
        constant struct { int whole; float part; } pairs[] = {{1, 0.5f}};
    """)
    for name, wanted in [
        ("table", np.int16([[1, 2, 3], [4, 5, 6]])),
        ("single", np.int16(-7)),
        ("corners", np.float32([[1, 2, 3], [4, 4, 4]])),
    ]:
        np.testing.assert_array_equal(program.symbol(name), wanted, strict=True)
    assert program.symbol("pairs", PAIR).tolist() == [(1, 0.5)]
    with pytest.raises(KeyError, match="it has: table, single, corners, pairs"):
        program.symbol("count")


@pytest.mark.parametrize("level", [False, "bounds"])
def test_globals(level):
    device = xp.get_device()._handle
    is_recent = device.version.startswith(("OpenCL 2", "OpenCL 3"))
    # A PyOpenCL for OpenCL 1.2 cannot ask.
    if not (is_recent and getattr(device, "max_global_variable_size", 0)):
        pytest.skip("the device has no program-scope global variables")
    source = "global int total[2] = {5, 0}; kernel void add(global int *x) { total[0] += *x; }"
    # From version 5, PoCL refuses OpenCL C 2.0.
    is_newer_pocl = device.platform.name == POCL and int(device.driver_version.split(".")[0]) >= 5
    standard = "-cl-std=CL3.0" if is_newer_pocl else "-cl-std=CL2.0"
    program, x = xp.Program(source, standard, sanitize=level), xp.asarray([1, 10], "int32")
    program.add(1, 1, x)
    program.add(1, 1, x[1:])
    assert program.symbol("total").tolist() == [16, 0]
    assert program.kernel_names == ("add",)


def test_definitions():
    source = "kernel void k(global T *x) { *x = isinf(BIG) ? sizeof(T) * (SUM) : 0; }"
    out = xp.zeros(1, "int16")
    xp.Program(source, ["-DSUM=1 + 2"], defines={"T": out.dtype, "BIG": np.inf}).k(1, 1, out)
    same(out, [6])


def test_importing_clarion_loads_no_part_of_the_sanitizer_that_is_heavy():
    code = "import sys; print([x for x in sys.modules if 'clang' in x or '._rewrite' in x])"
    assert output_of(code) == "[]"


def test_elementwise_fuses(schedule):
    host = whole_numbers((5, 37))
    clamp = xp.elementwise(
        "x, limit", "x > limit ? limit : half_of(x)", preamble="T half_of(T x) { return x / 2; }"
    )
    other = xp.elementwise(
        "x, int n, bool keep", "keep ? half_of(x) << n : -1", preamble="#define half_of(x) x"
    )
    is_odd = xp.elementwise("unsigned char n", "n & MASK", bool, preamble="enum { MASK = 3 };")
    a = xp.asarray(host)
    with Counted() as spent:
        result = (clamp(a + 1, a[0]) * 2).sum(axis=1)
        xp.compute(result)
    assert spent.kernels_launched == 1
    same(result, (np.where(host + 1 > host[0], host[0], (host + 1) / 2) * 2).sum(axis=1))
    whole, small = host.astype("int16"), xp.asarray(host, "int16")
    results = (
        clamp(small, 3),
        other(small, 2, a > 0),
        is_odd(small.astype("uint8")) | is_odd(a > 8),
        clamp(a.astype("f2"), 0.1),
    )
    same(results[0], np.where(whole > 3, 3, np.trunc(host / 2)).astype("int16"))
    same(results[1], np.where(host > 0, whole << 2, -1).astype("int16"))
    same(results[2], (whole & 3 != 0) | (host > 8))
    same(results[3], np.where(host > 0.1, 0.1, host / 2).astype("float16"))
    assert clamp(a, 0, out=a) is a
    same(a, np.minimum(host / 2, 0))


def test_elementwise_mistakes_show_at_the_call():
    a = xp.arange(3.0)
    pending = a + 1
    with pytest.raises(xp.BuildError, match="<expression>:1:5"):
        xp.elementwise("x", "x + undeclared")(a)
    with pytest.raises(TypeError, match="declared as int32"):
        xp.elementwise("int n", "n")(a)
    with pytest.raises(TypeError, match="complex"):
        xp.elementwise("x", "x")(a * 1j)
    with pytest.raises(ValueError, match="'real x'"):
        xp.elementwise("real x", "x")
    same(pending, [1, 2, 3])
