"""The programs of a checkout of spcl/npbench, unmodified, with ``np`` bound to each library."""

import json
import runpy
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clarion._bench import peers
from clarion._bench.cases import Case
from clarion._bench.contenders import Clarion, Contender, NumPy
from clarion._bench.results import OWN, Results, Row, Timing
from clarion._core.counters import counters
from clarion._core.errors import ClarionError
from clarion._runtime import bundling
from clarion._runtime.driver.device import Device

SECTION = "NPBench"
PRESETS = ("S", "M", "L", "paper")
PEERS = ("numpy", "cupy")

# These loop over elements or short rows. The others work on whole arrays.
_ELEMENT_LOOPS = """
    cholesky crc16 durbin go_fast gramschmidt lu ludcmp nussinov scattering_self_energies seidel_2d
    spmv symm syr2k syrk trisolv trmm
"""
# These magnify a difference in the last bit, so they are checked against NumPy at the least preset.
_CHAOTIC = ("mandelbrot1", "mandelbrot2", "nbody")
_WARM_UP_SECONDS, _TIMED_SECONDS, _MOST_CALLS = 0.6, 0.8, 15
# NPBench's own test: close element by element, or else in the norm.
_RELATIVE, _ABSOLUTE = 1e-5, 1e-8


class Program:
    def __init__(self, description: Path) -> None:
        self.name, self._about = description.stem, json.loads(description.read_bytes())["benchmark"]
        self.group = "element loops" if self.name in _ELEMENT_LOOPS.split() else "whole arrays"
        self._folder = (
            description.parent.parent / "npbench/benchmarks" / self._about["relative_path"]
        )

    def _module(self, suffix: str) -> dict[str, Any]:
        return runpy.run_path(str(self._folder / f"{self._about['module_name']}{suffix}.py"))

    def inputs(self, preset: str) -> dict[str, Any]:
        values = dict(self._about["parameters"][preset])
        if start := self._about.get("init"):
            made = self._module("")[start["func_name"]](*[values[x] for x in start["input_args"]])
            names = start["output_args"]
            values |= dict(zip(names, made if len(names) > 1 else [made]))
        return {name: values[name] for name in self._about["input_args"]}

    def is_array(self, name: str) -> bool:
        return name in self._about["array_args"]

    def case(self) -> Case:
        """Its function gives the arrays that the program returns, and those that it writes."""
        kernel = self._module("_numpy")[self._about["func_name"]]
        written = [self._about["input_args"].index(name) for name in self._about["output_args"]]

        def function(namespace: Any, *inputs: Any) -> list[Any]:
            kernel.__globals__["np"] = namespace
            result = kernel(*inputs)
            parts = [*(result if isinstance(result, tuple) else [result])]
            parts += [inputs[place] for place in written]
            return [namespace.asarray(part) for part in parts if part is not None]

        return Case(self.name, function, ())

    def script(self, preset: str) -> str:
        """A whole program, which makes the inputs, calls this one once and prints its norms."""
        about, module = self._about, self._about["module_name"]
        lines = ["import sys", "import numpy as np", f"sys.path.insert(0, {str(self._folder)!r})"]
        lines += [f"{name} = {value!r}" for name, value in about["parameters"][preset].items()]
        if start := about.get("init"):
            call = f"{start['func_name']}({', '.join(start['input_args'])})"
            lines += [
                f"import {module} as _start",
                f"{', '.join(start['output_args'])} = _start.{call}",
            ]
        lines += [
            f"import {module}_numpy as _program",
            f"_result = _program.{about['func_name']}({', '.join(about['input_args'])})",
            "_parts = [*(_result if isinstance(_result, tuple) else [_result])]",
            f"for _part in _parts + [{', '.join(about['output_args'])}]:",
            "    if _part is not None:",
            "        print(np.shape(_part), np.abs(_part).sum(dtype=float))",
        ]
        return "\n".join(lines) + "\n"


def find(checkout: Path, only: Sequence[str]) -> list[Program]:
    """``only`` has programs' names, "element loops" or "whole arrays". Nothing chooses all."""
    programs = [Program(each) for each in sorted(checkout.glob("bench_info/*.json"))]
    if not programs:
        raise ClarionError(f"{checkout} is no checkout of NPBench: it has no bench_info/*.json")
    known = {name for each in programs for name in (each.name, each.group)}
    if unknown := [text for text in only if text not in known]:
        raise ClarionError(f"--only {unknown[0]!r} is not one of: {', '.join(sorted(known))}")
    return [each for each in programs if not only or {each.name, each.group} & {*only}]


def run(
    device: Device,
    programs: Sequence[Program],
    preset: str,
    peer_names: Sequence[str] | None,
    progress: Callable[[str], None],
    save: Callable[[Results], None],
) -> Results:
    results, began = Results(repr(device)), time.perf_counter()
    found = peers.find(device, peer_names, results.notes.append)
    contenders = [Clarion(device), *(x for x in found if x.name.lower() in PEERS)]
    results.versions = {each.name: each.version for each in contenders}
    for program in programs:
        row, outputs = Row(SECTION, program.name, program.group, [], None, 0), {}
        inputs, is_chaotic = program.inputs(preset), program.name in _CHAOTIC and preset != "S"
        if is_chaotic:
            outputs[NumPy.name] = _briefly(program, NumPy(device))
            results.notes.append(f"{program.name} is chaotic, so it is checked at preset S")
        for contender in contenders:
            progress(f"{program.name}: {contender.name}")
            try:
                outputs[contender.name] = _measure(program, inputs, contender, row)
                if is_chaotic:
                    outputs[contender.name] = _briefly(program, contender)
            except Exception as error:
                results.complain(contender.name, f"failed on {row.name}: {peers.described(error)}")
            contender.release()
        _check(results, row, outputs)
        results.rows.append(row)
        save(results)
    results.section_seconds[SECTION] = time.perf_counter() - began
    results.add_means(SECTION)
    save(results)
    return results


def _uploaded(program: Program, inputs: dict[str, Any], contender: Contender) -> list[Any]:
    return [contender.upload(x) if program.is_array(name) else x for name, x in inputs.items()]


def _briefly(program: Program, contender: Contender) -> list[Any]:
    function = contender.prepare(program.case())
    assert function is not None
    result = function(*_uploaded(program, program.inputs("S"), contender))
    return [contender.download(part) for part in result]


def _measure(program: Program, inputs: dict[str, Any], contender: Contender, row: Row) -> list[Any]:
    function = contender.prepare(program.case())
    assert function is not None

    uploaded = _uploaded(program, inputs, contender)

    def fresh_inputs() -> list[Any]:
        given = [x.copy() if program.is_array(name) else x for name, x in zip(inputs, uploaded)]
        contender.wait(None)
        return given

    def call() -> tuple[float, Any]:
        given, before, began = fresh_inputs(), counters(), time.perf_counter()
        contender.wait(result := function(*given))
        if contender.name == OWN:
            row.launches = (counters() - before).kernels_launched
        return time.perf_counter() - began, result

    cold, result = call()
    outputs = [contender.download(part) for part in result]
    del result
    # It is warm once nothing has been compiled for a while. The other libraries are at once.
    quiet: list[float] = []
    while contender.name == OWN and sum(quiet) < _WARM_UP_SECONDS and len(quiet) < _MOST_CALLS:
        built, seconds = counters().programs_built, call()[0]
        bundling.wait()
        quiet = [*quiet, seconds] if counters().programs_built == built else []
    times = [call()[0]]
    while sum(times) < _TIMED_SECONDS and len(times) < _MOST_CALLS:
        times.append(call()[0])
    # Tracing NumPy's allocations would take many times as long as the program.
    peak = None if contender.name == NumPy.name else contender.peak(function, fresh_inputs())
    row.timings[contender.name] = Timing(statistics.median(times), len(times), cold, peak)
    return outputs


def _check(results: Results, row: Row, outputs: dict[str, list[Any]]) -> None:
    reference = next((x for x in (NumPy.name, *outputs) if x in outputs and x != OWN), None)
    if reference is None:
        return
    row.checked_against, expected = reference, outputs.pop(reference)
    for name, found in outputs.items():
        is_right = len(found) == len(expected) and all(map(_is_close, found, expected))
        row.timings[name].is_right = is_right
        if not is_right:
            results.complain(name, f"differs from {reference} on {row.name}")


def _is_close(found: Any, expected: Any) -> bool:
    if found.shape != expected.shape:
        return False
    if np.allclose(expected, found, _RELATIVE, _ABSOLUTE, equal_nan=True):
        return True
    wide = expected.astype(np.result_type(expected, float))
    return bool(np.linalg.norm(found - wide) < _RELATIVE * np.linalg.norm(wide))
