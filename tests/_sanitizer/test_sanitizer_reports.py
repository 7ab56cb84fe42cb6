"""What the sanitizer says, what it keeps quiet about, and what it knows of Clarion's memory."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from support import KIB, ROOT, is_pocl_5, same, twin

import clarion as xp
from clarion.sanitizer import Report

pytestmark = pytest.mark.any_schedule

SOURCE = """#define AT(p, i) p[i]
kernel void shift(global int *to, global const int *from, int by)
{
\tto[get_global_id(0)] = AT(from, get_global_id(0) + by);
}
kernel void clash(global int *x) { if (get_global_id(1) % 5 == 1) *x = get_global_id(1); }
kernel void spread(global int *x, local int *wide, int count)
{
    for (int k = get_local_id(0); k < count; k += get_local_size(0))
        wide[k] = k;
    x[get_global_id(0)] = wide[count - 1];
}
"""


@pytest.fixture(scope="module")
def program():
    return xp.Program(SOURCE, sanitize="all")


def findings_of(kernel, *arguments, **options):
    with pytest.raises(xp.SanitizerError) as caught:
        kernel(*arguments, **options)
    return caught.value.findings


def here():
    return f"{__file__}:{sys._getframe(1).f_lineno}"


def test_a_finding_has_all_that_one_needs(program):
    source, allocated = xp.asarray(np.arange(10, dtype="int32")), here()
    target = xp.full(8, -1, "int32")
    with pytest.raises(xp.SanitizerError) as caught:
        program.shift(4, 1, target, source[2:8], 1, global_offset=2)
    launched = f"{__file__}:{caught.traceback[0].lineno + 1}"
    (finding,) = caught.value.findings
    assert Path(finding.saved_as).read_text() == SOURCE
    assert str(caught.value) == (
        "<source>:4:28: out-of-bounds-read in shift\n"
        "     4 |     to[get_global_id(0)] = AT(from, get_global_id(0) + by);\n"
        "       |                               ^\n"
        "  read of 4 bytes at offset 24 of from, which has 24 bytes\n"
        "  by work-item (5, 0, 0)\n"
        "  through the macro AT, at <source>:1:21\n"
        f"  the source is saved as {finding.saved_as}:4\n"
        f"  from was allocated at {allocated}\n"
        f"  launched at {launched}"
    )
    assert (finding.argument, finding.offset, finding.size) == ("from", 24, 24)
    same(target, [-1, -1, 5, 6, 7, 0, -1, -1])


def test_one_finding_for_each_site_and_no_harm_to_neighbours(program):
    whole = xp.zeros(3000, "int32")
    write, read = findings_of(program.shift, 2048, None, whole[:1000], xp.ones(8, "int32"), 0)
    assert (write.kind, write.count, read.count) == ("out-of-bounds-write", 1048, 2040)
    same(whole, [1] * 8 + [0] * 2992)


def test_a_race_names_both_sides(program):
    (finding,) = findings_of(program.clash, (1, 8), (1, 2), xp.zeros(1, "int32"))
    other = (0, 7 - finding.work_item[1], 0)
    assert finding.work_item in [(0, 1, 0), (0, 6, 0)]
    assert f"work-item {other}, which was at <source>:6:" in finding.notes[0] or (
        "one of several" in finding.notes[0]
    )


def test_races_between_overlapping_arguments(program):
    x = xp.zeros(65, "int32")
    program.shift(32, None, x[32:], x[:32], 0)
    program.shift(64, None, x, x, 0)
    assert {each.kind for each in findings_of(program.shift, 64, None, x[1:], x, 0)} == {
        "data-race"
    }


def test_what_is_set_is_remembered_between_launches(program):
    x, out = xp.empty(16, "int32"), xp.empty(16, "int32")
    program.shift(8, None, x[4:], xp.ones(8, "int32"), 0)
    program.shift(8, None, out, x, 4)
    (finding,) = findings_of(program.shift, 9, None, out, x, 4)
    assert (finding.kind, finding.offset, finding.count) == ("uninitialized-read", 48, 1)
    x[...] = 0
    program.shift(16, None, out, x, 0)
    buffer = xp.memory.allocate(64)
    assert findings_of(program.shift, 1, None, out, buffer, 0)[0].kind == "uninitialized-read"
    with buffer.map("w") as memory:
        memory[:] = 0
    program.shift(16, None, out, buffer, 0)


def test_freed_mapped_and_absent_memory(program):
    x, freed, buffer = xp.zeros(4, "int32"), xp.memory.allocate(16), xp.memory.allocate(16)
    freed.free()
    (finding,) = findings_of(program.shift, 4, None, x, freed, 0)
    assert (finding.kind, finding.line) == ("use-after-free", 4)
    assert f"was freed at {__file__}" in finding.message
    (finding,) = findings_of(program.clash, (1, 1), None, freed)
    assert (finding.kind, finding.line, finding.work_item) == ("use-after-free", 6, None)
    with buffer.map("w"):
        assert findings_of(program.shift, 4, None, x, buffer, 0)[0].kind == "use-while-mapped"
    with x.map("r"):
        assert findings_of(program.shift, 4, None, x, buffer, 0)[0].kind == "use-while-mapped"
    assert findings_of(program.shift, 4, None, x, None, 0)[0].kind == "null-pointer"
    assert findings_of(program.shift, 4, None, x, x[:0], 0)[0].kind == "out-of-bounds-read"


def test_the_shadow_of_much_local_memory_goes_to_global_memory(program):
    count = xp.get_device().capabilities.local_memory // 8
    x, wide = xp.zeros(8, "int32"), xp.LocalMemory(4 * count)
    program.spread(8, 1, x, wide, count)
    same(x, [count - 1] * 8)
    assert "data-race" in [each.kind for each in findings_of(program.spread, 8, 4, x, wide, count)]


def test_shadow_memory_is_within_the_budget():
    with twin(limit="2MiB"):
        program, count = xp.Program(SOURCE, sanitize="all"), 64 * KIB
        x, ones = xp.empty(count, "int32"), xp.ones(count, "int32")
        program.shift(count, None, x, ones, 0)
        (shadows,) = [x for x in xp.memory.snapshot().clients if x.name == "sanitizer"]
        assert 16 * count < shadows.cached <= 20 * count
        large = xp.zeros(2 * count, "int32")
        with pytest.raises(MemoryError, match=r"2 MiB of shadow memory.*use the level 'bounds'"):
            program.shift(1, None, large, ones, 0)
        same(x, np.ones(count, "int32"))


def test_suppressions(tmp_path):
    def kinds(*rules):
        program, x = xp.Program(SOURCE, sanitize="bounds", suppress=rules), xp.zeros(2, "int32")
        return [each.kind for each in findings_of(program.shift, 3, None, x, x, 0)]

    read, write = ["out-of-bounds-read"], ["out-of-bounds-write"]
    assert kinds("*-write") == kinds("out-of-bounds-write <source>:4 kernel=sh*") == read
    assert kinds('"source=to[ get_global_id(0) ]" *-read', "source=other") == write
    assert kinds("<source>:3", "kernel=clash", "other.cl:4") == write + read
    assert kinds(ROOT / "tests" / "data" / "suppressions-1.txt") == write
    (tmp_path / "rules").write_bytes(b"\xef\xbb\xbfversion 1\r\nout-of-bound\r\n")
    with pytest.raises(ValueError, match=r"rules:2: 'out-of-bound' .* data-race"):
        kinds(tmp_path / "rules")
    (tmp_path / "rules").write_text("version 2")
    with pytest.raises(ValueError, match="reads version 1, not 2"):
        kinds(tmp_path / "rules")


def test_what_cannot_be_checked_is_said():
    if is_pocl_5():
        pytest.skip("PoCL 5 crashes on inline assembly, checked or not")
    source = 'kernel void opaque(global int *x) { __asm__ volatile(""); x[1] = 1; }'
    program = xp.Program(source, sanitize="bounds")
    x = xp.zeros(1, "int32")
    with pytest.raises(xp.SanitizerError):
        program.opaque(1, 1, x)
    assert [(each.reason, each.line) for each in program.unchecked] == [("inline assembly", 1)]
    with pytest.warns(xp.UncheckedWarning, match="inline assembly"):
        xp.Program('kernel void k() { __asm__ volatile(""); }', sanitize="bounds").k(1, 1)


def test_the_setting_checks_every_program(monkeypatch):
    monkeypatch.setenv("CLARION_SANITIZE", "bounds")
    x = xp.zeros(4, "int32")
    assert findings_of(xp.Program(SOURCE).shift, 1, 1, x[:1], x[1:2], 2)
    xp.Program(SOURCE, sanitize=False).shift(1, 1, x[:1], x[1:2], 2)
    monkeypatch.setenv("CLARION_SANITIZE", "some")
    with pytest.raises(xp.SettingError, match="bounds, all"):
        xp.Program(SOURCE)


def test_a_finding_has_the_calls_that_led_to_it():
    source = """void put(global int *at) { *at = 1; }
        void twice(global int *x, int far) { put(x);
            put(x + far); }
        kernel void k(global int *x) { twice(x, 0);
            put(x);
            twice(x, 1); }"""
    (finding,) = findings_of(xp.Program(source, sanitize="bounds").k, 1, 1, xp.zeros(1, "int32"))
    assert finding.calls == ("<source>:3:13 in twice", "<source>:6:13 in k")


def test_atomics_on_64_bits_are_checked():
    source = """#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
        kernel void k(global ulong *x) { atomic_cmpxchg(x + get_global_id(0), 0UL, 7UL); }"""
    try:
        program = xp.Program(source, sanitize="all")
    except xp.BuildError:
        pytest.skip("the driver has only atom_cmpxchg for 64 bits")
    (finding,) = findings_of(program.k, 3, None, x := xp.zeros(2, "uint64"))
    assert (finding.kind, finding.offset) == ("out-of-bounds-write", 16)
    same(x, [7, 7])


def test_images():
    context = xp.get_device().context
    if not context.devices[0].image_support:
        pytest.skip("the device has no images")
    source = """constant sampler_t clamped = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        constant sampler_t no = CLK_ADDRESS_NONE | CLK_NORMALIZED_COORDS_TRUE | CLK_FILTER_NEAREST;
        kernel void k(image2d_t from, write_only image2d_t to, global float *out, int by) {
            const int x = get_global_id(0);
            out[x] = read_imagef(from, (int2)(x + by, 1)).x;
            out[x] += read_imagef(from, clamped, (int2)(x - 9, 9)).x;
            out[x] += read_imagef(from, no, (float2)(0.1f, 0.1f + by)).x;
            write_imagef(to, (int2)(x, by + 1), (float4)(1));
        }"""
    pixels = np.arange(1, 33, dtype="float32").reshape(2, 4, 4)
    images = [cl.image_from_array(context, pixels, 4, mode) for mode in "rw"]
    program, out = xp.Program(source, sanitize="all"), xp.zeros(4, "float32")
    program.k(4, None, *images, out, 0)
    same(out, pixels[1, :, 0] + 17 + 1)
    found = [(x.kind, x.line, x.count) for x in findings_of(program.k, 4, None, *images, out, 1)]
    reads = [("out-of-bounds-read", 5, 1), ("out-of-bounds-read", 7, 4)]
    assert (found, program.unchecked) == ([*reads, ("out-of-bounds-write", 8, 4)], ())
    same(out, [21 + 17, 25 + 17, 29 + 17, 17])


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_opens(version):
    text = (ROOT / "tests" / "data" / f"report-{version}.json").read_text()
    report = Report.from_json(text)
    assert (report.findings[0].work_item, report.unchecked[0].kernel) == ((8, 0, 0), "scale")
    assert Report.from_json(report.to_json()) == report
    with pytest.raises(ValueError, match="version 3"):
        Report.from_json(text.replace(f'"version": {version}', '"version": 3'))
    with pytest.raises(ValueError, match="damaged"):
        Report.from_json(text.replace('"column"', '"col"'))
