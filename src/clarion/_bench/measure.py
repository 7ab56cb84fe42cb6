"""One case on every contender: cold, checked, warm, and its memory."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clarion._bench import checking, timing
from clarion._bench.cases import Case, Input
from clarion._bench.checking import Digest
from clarion._bench.contenders import Contender, NumPy
from clarion._bench.peers import described
from clarion._bench.results import OWN, Results, Row, Timing
from clarion._core.counters import counters
from clarion._runtime import bundling

_TINY_CALLS_FACTOR = 20
# Up to this size NumPy gives the expected result even when it is not among the peers.
_CHEAP_BYTES = 1 << 20


class Bench:
    """Holds the inputs, on the host and with each contender, while case after case uses them."""

    def __init__(self, results: Results, calls: int, progress: Callable[[str], None]) -> None:
        self._results, self._calls, self._progress = results, calls, progress
        self._hosts: dict[Input, NDArray[Any]] = {}
        self._uploads: dict[tuple[str, Input], Any] = {}

    def measure(self, section: str, case: Case, contenders: list[Contender]) -> None:
        rate = self._results.bytes_per_second
        floor = case.bytes_moved / rate if rate and case.bytes_moved else None
        shapes = [each.shape for each in case.inputs]
        row = Row(section, case.name, case.group, shapes, floor, case.operations)
        self._keep_only(case.inputs)
        found = {}
        for contender in contenders:
            self._progress(f"{case.name}: {contender.name}")
            try:
                if (digests := self._run(case, contender, row)) is not None:
                    found[contender.name] = digests
                contender.release()
            except Exception as error:
                self._results.complain(contender.name, f"failed on {case.name}: {described(error)}")
        self._check(case, row, found)
        self._results.rows.append(row)

    def _keep_only(self, inputs: tuple[Input, ...]) -> None:
        self._uploads = {key: x for key, x in self._uploads.items() if key[1] in inputs}
        self._hosts = {key: x for key, x in self._hosts.items() if key in inputs}
        self._hosts |= {each: each.make() for each in inputs if each not in self._hosts}

    def _uploaded(self, contender: Contender, each: Input) -> Any:
        if (key := (contender.name, each)) not in self._uploads:
            self._uploads[key] = contender.upload(self._hosts[each])
        return self._uploads[key]

    def _run(self, case: Case, contender: Contender, row: Row) -> list[Digest] | None:
        if (function := contender.prepare(case)) is None:
            return None
        arrays = [self._uploaded(contender, each) for each in case.inputs]
        start, wait = partial(function, *arrays), contender.wait
        wait(None)
        built, began = counters().programs_built, time.perf_counter()
        wait(result := start())
        cold = time.perf_counter() - began
        del result
        for _ in range(contender.warm_ups):
            wait(start())
        most = self._calls * (_TINY_CALLS_FACTOR if case.operations else 1)
        bundling.wait()
        has_built = counters().programs_built != built
        seconds, calls, result = timing.per_call(start, wait, most, has_built)
        share = row.floor_seconds and row.floor_seconds / seconds
        figures = Timing(seconds, calls, cold, floor_share=share)
        digests = self._digests(case, result, contender.download)
        del result
        before = counters()
        try:
            figures.peak_bytes = contender.peak(function, arrays)
        except Exception as error:
            self._results.complain(
                contender.name, f"gave no peak for {case.name}: {described(error)}"
            )
        if contender.name == OWN:
            work = counters() - before
            row.launches = work.kernels_launched
            if work.host_fallbacks:
                self._results.notes.append(f"{OWN} fell back on the host in {case.name}.")
        row.timings[contender.name] = figures
        return digests

    def _digests(self, case: Case, result: Any, download: Callable[[Any], Any]) -> list[Digest]:
        parts = [download(part) for part in (result if isinstance(result, tuple) else [result])]
        if case.observe is not None:
            parts = case.observe(*parts, *(self._hosts[each] for each in case.inputs))
        return [checking.digest(part) for part in parts]

    def _check(self, case: Case, row: Row, found: dict[str, list[Digest]]) -> None:
        is_cheap = case.group != "large" and sum(x.nbytes for x in case.inputs) <= _CHEAP_BYTES
        if is_cheap or NumPy.name in found:
            hosts, is_exact = [self._hosts[each] for each in case.inputs], not case.allowed_error
            row.checked_against = NumPy.name if is_exact else f"{NumPy.name} in float64"
            self._progress(f"{case.name}: {row.checked_against}")
            result = case.bound(case.function, np)(*hosts if is_exact else map(_widened, hosts))
            expected = self._digests(case, result, np.asarray)
        elif peers := [name for name in found if name != OWN]:
            expected, row.checked_against = found.pop(peers[0]), peers[0]
        else:
            return
        for name, digests in found.items():
            fault = checking.fault(digests, expected, case.dtype, case.allowed_error)
            row.timings[name].is_right = fault is None
            if fault is not None:
                self._results.complain(
                    name, f"differs from {row.checked_against} on {case.name}: {fault}"
                )


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    is_whole = array.dtype.kind in "iu"
    return array if is_whole else array.astype(np.result_type(array, np.float64), copy=False)
