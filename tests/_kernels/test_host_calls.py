"""Calls from a kernel to the host."""

import gc
import threading

import numpy as np
import pytest
from support import output_of, same, twin

import clarion as xp
from clarion._kernels.host_calls import calls
from clarion._kernels.host_calls.server import server

pytestmark = pytest.mark.any_schedule

ASKING = """
#include <clarion.h>

float halved(clarion_host host, float x) { return clarion_call(host, float, "halve", x); }

kernel void ask(global long *out, clarion_host host)
{
    const uint id = get_global_id(0);
    out[id] = clarion_call(host, long, "answer", id, -(int)id);
}

kernel void nested(clarion_host host, global float *out)
{
    *out = halved(host, clarion_call(host, char, "answer", 3, "text"));
}
"""
TELLING = r"""
#include <clarion.h>
kernel void tell(clarion_host host, global const int *x)
{
    const int id = get_global_id(0);
    if (!clarion_assert(host, x[id] >= 0))
        return;
    clarion_send(host, "note", id, x[id] / 2.0f, ULONG_MAX);
    if (id == 1)
        clarion_printf(host, "%s %03d is %.1f%%, %x\n", "item", id, 2.5f, -1);
}
"""

live = pytest.mark.skipif(
    "not xp.get_device().capabilities.live_memory", reason="the device shares no memory live"
)


def asking(answer, **options):
    return xp.Program(ASKING, handlers={"answer": answer, "halve": lambda x: x / 2}, **options)


@live
def test_each_work_item_of_a_huge_grid_gets_its_own_reply():
    # An H100 holds 270,336 work-items at once, and a CPU one for each thread.
    count = 1 << (20 if xp.get_device().kind == "gpu" else 14)
    out = xp.empty(count, "int64")
    asking(lambda item, negative: item * item + 3 * negative).ask(count, 64, out)
    same(out, np.arange(count) * (np.arange(count) - 3))


@live
@pytest.mark.parametrize("level", [False, "all"])
def test_types_and_helper_functions(level):
    out = xp.zeros(2, "float32")
    program = asking(lambda number, text: -number - len(text), sanitize=level)
    program.nested(1, 1, out[1:])
    same(out, [0, -3.5])
    assert program.unchecked == ()


def use_arrays(*_):
    return int(xp.arange(3).sum())


def use_memory(*_):
    xp.memory.allocate(12345, pool=False)


@live
def test_a_failing_handler_releases_the_kernel():
    out, handlers = xp.zeros(4096, "int64"), []
    program = asking(lambda *arguments: handlers[-1](*arguments))
    for handler, error, words in [
        (
            lambda item, _: 1 // (item - 70),
            ZeroDivisionError,
            r"work-item \(70, 0, 0\), at <source>:9",
        ),
        (lambda *_: 0.5, TypeError, "expects an integer"),
        (lambda *_: 1 << 63, OverflowError, "cannot hold"),
        (use_arrays, xp.HostCallError, "cannot use Clarion"),
        (use_memory, xp.HostCallError, "cannot use Clarion"),
        (lambda *_: xp.synchronize(), xp.HostCallError, "cannot use Clarion"),
        (lambda *_: program.ask(1, 1, out), xp.HostCallError, "cannot use Clarion"),
    ]:
        handlers.append(handler)
        for stream in (xp.Stream(), memoryview(b"")):
            with stream, pytest.raises(error, match=words):
                program.ask(4096, 64, out)
    handlers.append(max)
    program.ask(4096, 64, out)
    same(out, np.arange(4096))


@live
def test_a_kernel_gives_up_on_a_silent_host(monkeypatch):
    monkeypatch.setattr(calls, "PATIENCE", {"cpu": 10, "gpu": 10})
    monkeypatch.setattr(calls, "_wait_with_pulse", lambda queue, event, _: queue.wait(event))
    release = threading.Event()
    try:
        with pytest.raises(xp.HostCallError, match="gave up"):
            asking(lambda *_: release.wait()).ask(256, 64, xp.zeros(256, "int64"))
    finally:
        release.set()


@pytest.mark.parametrize("is_live", [pytest.param(True, marks=live), False])
def test_one_way_calls(is_live, capsys):
    notes = []
    with twin(live_memory=is_live):
        program = xp.Program(TELLING, handlers={"note": lambda *values: notes.append(values)})
        x = xp.asarray([1, 3, -1, 5, -2], "int32")
        with pytest.raises(xp.KernelAssertionError, match=r"<source>:6:.*`x\[id\] >= 0`.* 2 times"):
            program.tell(5, None, x)
    assert sorted(notes) == [(0, 0.5, 2**64 - 1), (1, 1.5, 2**64 - 1), (3, 2.5, 2**64 - 1)]
    assert capsys.readouterr().out == "item 001 is 2.5%, ffffffff\n"


@live
def test_shared_memory_may_start_with_anything(monkeypatch):
    def dirty(*request, allocate=calls.live_memory.allocate):
        buffer, memory = allocate(*request)
        memory.view("uint8")[:] = 255
        return buffer, memory

    monkeypatch.setattr(calls.live_memory, "allocate", dirty)
    out = xp.zeros(64, "int64")
    asking(max).ask(64, 64, out)
    same(out, np.arange(64))


def test_without_live_memory(monkeypatch):
    monkeypatch.setattr(calls, "MAX_DEFERRED_CALLS", 8)
    notes = []
    with twin(live_memory=False):
        with pytest.raises(xp.BuildError, match=r"<source>:4:.*cannot wait for a reply"):
            asking(max)
        program = xp.Program(TELLING, handlers={"note": lambda *values: notes.append(values)})
        with pytest.raises(xp.HostCallError, match="only the first 8 calls"):
            program.tell(20, 1, xp.zeros(22, "int32"), global_offset=2)
    assert len(notes) == 8


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ('clarion_send(host, "absent")', "no function was given for 'absent'"),
        ("clarion_send(host, 1)", "expected clarion_send"),
        ('clarion_printf(host, "%d %d", 1)', "2 conversions"),
        ('clarion_printf(host, "%v4f", 1)', "does not know %v"),
        (f'clarion_printf(host, ""{", 1" * 9})', "at most 8"),
        ('clarion_printf(host, "%d", undeclared)', "undeclared"),
    ],
)
def test_mistakes_show_at_the_build(call, words):
    with pytest.raises(xp.BuildError, match=f"<source>:2:.*{words}"):
        xp.Program(f"#include <clarion.h>\nkernel void k(clarion_host host) {{ {call}; }}")


def test_the_server_runs_from_first_need_until_the_last_program_goes():
    gc.collect()
    if earlier := server.thread:
        earlier.join()
    program = xp.Program(TELLING, handlers={"note": lambda *_: None})
    assert server.thread is None
    program.tell(1, 1, xp.zeros(1, "int32"))
    thread = server.thread
    assert thread.is_alive()
    del program
    thread.join(60)
    assert not thread.is_alive()


@live
def test_exit_is_clean_even_after_an_interrupt():
    code = f"""
import os, signal, time
def interrupt(*_):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1000)
program = xp.Program({ASKING!r}, handlers=dict(answer=interrupt, halve=max))
try:
    program.ask(4096, 64, xp.zeros(4096, "int64"))
except KeyboardInterrupt:
    print(int(xp.arange(4).sum()))
"""
    assert output_of(code) == "6"
