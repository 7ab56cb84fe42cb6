"""Makes drawn calls on both libraries, and reports each one whose outcomes differ."""

import os
import traceback
from unittest import mock

import numpy as np
from support import quiet, twin

import clarion as xp
from differential.calls import Call
from differential.comparing import compare_results, compare_values, leaves
from differential.registry import all_recipes, script_for

# The numbers of one round's draws of a function, many of which may not count.
_ROUND = 1000
_TRIES_PER_DRAW = 25


def _on_host(value):
    if isinstance(value, list | tuple):
        each = [_on_host(x) for x in value]
        return value._make(each) if hasattr(value, "_make") else type(value)(each)
    return np.asarray(value) if isinstance(value, xp.Array) else value


def _public_type(error):
    return next(kind for kind in type(error).__mro__ if "._" not in kind.__module__)


class Trial:
    """One call. NumPy makes it at once, Clarion in ``record``, and ``check`` reads the results."""

    def __init__(self, script):
        self.script, self.call = script, script.call
        function, self._their_arguments, self._their_data = script.prepare(np)
        self._wanted = self._got = self.refusal = self._error = None
        try:
            self._wanted = function()
        except Exception as error:
            self.refusal = error

    def record(self):
        function, self._arguments, self._data = self.script.prepare(xp)
        before = xp.counters().host_fallbacks
        try:
            self._got = function()
            if self.refusal:
                # An error that only the device can find is raised by a read.
                _on_host([self._got, self._data])
                xp.synchronize()
        except Exception as error:
            self._error = error
        self.fell_back = xp.counters().host_fallbacks > before

    @property
    def counts(self):
        has_elements = any(getattr(each, "size", 1) for each in leaves(self._wanted) or [None])
        return has_elements and not self.refusal and not self.fell_back

    def check(self):
        if self.refusal:
            kinds = (_public_type(self.refusal), *self.call.other_errors)
            outcome = repr(self._error) if self._error else "a result"
            assert isinstance(self._error, kinds), f"got {outcome}, not {self.refusal!r}"
            return
        if self._error:
            raise self._error
        compare_results(_on_host(self._got), self._wanted, self.call)
        for got, wanted in zip(leaves(self._got), leaves(self._wanted)):
            self._check_identity(got, wanted)
        for number, array in enumerate(self.script.arrays):
            if array.form in ("dense", "numpy"):
                self._check_argument(number, array)

    def _check_identity(self, got, wanted):
        if not isinstance(wanted, np.ndarray):
            return
        is_given = any(got is each for each in self._arguments)
        assert isinstance(got, xp.Array) or is_given or self.fell_back, "computed on the host"
        outs = leaves(self.call.options.get("out"))
        for ours, theirs in zip(self._arguments, self._their_arguments):
            if wanted is theirs and any(each is not None for each in outs):
                assert got is ours, "the result is not out"
            if self.call.compares_views and isinstance(ours, xp.Array):
                is_view = np.shares_memory(wanted, theirs)
                assert xp.shares_memory(got, ours) == is_view, f"a view in NumPy: {is_view}"

    def _check_argument(self, number, array):
        got, wanted = np.array(self._data[number]), self._their_data[number].copy()
        theirs = self._their_arguments[number]
        is_result = any(each is theirs for each in leaves(self._wanted))
        try:
            if is_result or wanted.tobytes() != array.data.tobytes():
                if not is_result:
                    compare_values(array.viewed(got), array.viewed(wanted), self.call)
                # What is left to compare is the gaps between its elements.
                array.viewed(got)[...] = array.viewed(wanted)
            compare_values(got, wanted, Call())
        except AssertionError as error:
            raise AssertionError(f"a{number} after the call: {error}") from None


def fault_of(trial):
    try:
        trial.check()
    except Exception as error:
        if isinstance(error, AssertionError) and str(error):
            return str(error).strip()
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{error!r} at {os.path.basename(place.filename)}:{place.lineno}"
    return None


def _fault_alone(script):
    with twin():
        trial = Trial(script)
        trial.record()
        return fault_of(trial)


def _report(script, fault):
    name, seed, number = script.origin
    return f"# {name}, seed {seed}, draw {number}: {fault}\n{script}"


def faults_in(names, seed, draws, round_number=0):
    """Draw calls of these functions, and return a report of each that went wrong."""
    reports, recorded, suspects = [], [], []
    with quiet(), mock.patch.dict(os.environ, CLARION_FALLBACK="silent"):
        with twin():
            for name in names:
                wanted, counted = draws * all_recipes()[name][1], 0
                for number in range(min(wanted * _TRIES_PER_DRAW, _ROUND)):
                    try:
                        trial = Trial(script_for(name, seed, round_number * _ROUND + number))
                    except Exception:
                        reports.append(f"# The recipe of {name} failed:\n{traceback.format_exc()}")
                        break
                    recorded.append(trial)
                    if not trial.refusal:
                        trial.record()
                        counted += trial.counts
                    if counted == wanted:
                        break
                if not counted:
                    reports.append(f"# No draw of {name} ran on the device.")
            # Refused calls read at once, so they come last: the rest is then compiled together.
            for trial in sorted(recorded, key=lambda each: each.refusal is not None):
                if trial.refusal:
                    trial.record()
                if fault := fault_of(trial):
                    suspects.append((trial, fault))
        # One call's error can spoil others that were recorded with it.
        alone = [(trial, _fault_alone(trial.script)) for trial, _ in suspects]
    faults = [(trial, fault) for trial, fault in alone if fault]
    faults = faults or [(trial, f"only among other calls: {fault}") for trial, fault in suspects]
    return reports + [_report(trial.script, fault) for trial, fault in faults]
