"""Each fault in tests/kernels is found at its line, and its corrected twin is left in peace."""

import functools

import numpy as np
import pytest
from sanitizing import FOLDER, LEVELS, marks, names_in
from support import same

import clarion as xp

pytestmark = [pytest.mark.cases, pytest.mark.any_schedule]


def cases(*files):
    return [(file, name) for file in files for name in names_in(file)]


@functools.cache
def built(file, is_faulty, level):
    path = FOLDER / f"{file}.cl"
    return xp.Program.from_file(path, defines={"FAULTY": is_faulty}, sanitize=level)


def run(program, name):
    out = xp.asarray(np.arange(100, 132, dtype="int32"))
    values = xp.asarray(np.arange(32, dtype="int32") * 7 % 32)
    try:
        program[name](32, 16, out, values, xp.LocalMemory(64), 32)
    finally:
        same(values, np.arange(32, dtype="int32") * 7 % 32)
        assert program.unchecked == ()
    return out


def check(file, name, level):
    with pytest.raises(xp.SanitizerError) as caught:
        run(built(file, True, level), name)
    findings = caught.value.findings
    assert {(each.kernel, each.file) for each in findings} == {(name, str(FOLDER / f"{file}.cl"))}
    found, expected = {(each.kind, each.line) for each in findings}, dict(marks(file, name))
    assert {site for site, is_optional in expected.items() if not is_optional} <= found
    assert found <= expected.keys()
    same(run(built(file, False, level), name), run(built(file, False, False), name).get())


@pytest.mark.parametrize(("file", "name"), cases(*LEVELS))
def test_fault_is_found_and_twin_is_clean(file, name):
    check(file, name, LEVELS[file])


@pytest.mark.long
@pytest.mark.parametrize(("file", "name"), cases("bounds"))
def test_all_includes_bounds(file, name):
    check(file, name, "all")


@pytest.mark.parametrize("level", ["all", pytest.param("bounds", marks=pytest.mark.long)])
@pytest.mark.parametrize(("file", "name"), cases("harmless"))
def test_no_false_alarm(file, name, level):
    same(run(built(file, False, level), name), run(built(file, False, False), name).get())


def test_every_kind_that_a_kernel_alone_can_cause_has_several_cases():
    kinds = [{kind for (kind, _), _ in marks(*case)} for case in cases(*LEVELS)]
    of_the_host = {"read-of-write-only", "use-after-free", "use-while-mapped"}
    of_the_host |= {"wrong-argument-type", "unordered-commands", "uninitialized-download"}
    for kind in set(xp.sanitizer.KINDS) - of_the_host:
        assert sum(kind in each for each in kinds) >= 2, kind


@pytest.mark.parametrize("level", ["bounds", "all"])
def test_checked_branches_that_all_end_at_a_barrier_in_a_loop(level):
    source = """kernel void k(global int *x, int n) {
        for (int round = 0; round < n; ++round) {
            if (get_local_id(0) & 1) x[get_local_id(0)] += 2; else atomic_inc(x + 8);
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
    }"""
    x = xp.zeros(9, "int32")
    xp.Program(source, sanitize=level).k(8, 8, x, 3)
    same(x, [0, 6] * 4 + [12])


@pytest.mark.parametrize("level", ["bounds", "all"])
def test_checks_after_a_conditional_barrier_take_each_work_items_own_path(level):
    source = """kernel void k(global int *x, int n) {
        if (n) { barrier(CLK_LOCAL_MEM_FENCE); x[get_local_id(0) * n] = 1; }
    }"""
    x = xp.zeros(16, "int32")
    with pytest.raises(xp.SanitizerError) as caught:
        xp.Program(source, sanitize=level).k(8, 8, x[:7], 2)
    assert caught.value.findings[0].count == 4
    same(x, [1, 0] * 4 + [0] * 8)


def test_opencl_c_2():
    source = """
        void bump(volatile atomic_int *x) { atomic_fetch_add_explicit(x, 1, memory_order_relaxed); }
        kernel void k(global atomic_int *x) {
            work_group_barrier(0);
            bump(x + get_global_id(0) / 4);
        }
    """
    try:
        program = xp.Program(source, "-cl-std=CL2.0", sanitize="all")
    except xp.BuildError:
        pytest.skip("the driver has no generic pointers")
    x = xp.zeros(2, "int32")
    with pytest.raises(xp.SanitizerError, match=r"<source>:2:.* out-of-bounds-write"):
        program.k(12, 4, x)
    same(x, [4, 4])
