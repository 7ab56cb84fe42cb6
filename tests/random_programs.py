"""Random programs of views, writes, reductions, indexing and sorts, on NumPy and Clarion in step.

Every operation drawn has one right answer: integers wrap, and floats are never summed.
"""

import math
import random

import numpy as np
from support import quiet, same, whole_numbers

import clarion as xp

_SHAPES = {
    "small": [(6, 6), (4, 5, 6), (24,), (1, 7), (3, 1, 4), (2, 3, 2, 3)],
    "medium": [(40, 40), (17, 9, 33), (1500,), (3, 700), (700, 3)],
    "large": [(256, 256), (16, 64, 64), (70_001,), (24, 4096), (20_000, 4)],
}
_DTYPES = ["int32", "int32", "int64", "uint8", "int16", "float32", "float64"]


class Program:
    """Each statement is Python source, so a failure prints a program to paste."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.host = {"xp": np, "whole_numbers": whole_numbers}
        self.device = {"xp": xp, "whole_numbers": whole_numbers}
        self.names = []
        self.lines = []
        self.shapes = self.random.sample(_SHAPES[list(_SHAPES)[seed % 3]], 2)
        self.dtypes = self.random.sample(_DTYPES, 2)

    def run(self, length, only_tiled=False):
        """``only_tiled`` leaves out the work whose arrays must be on the device whole."""
        weights = {self.view: 5, self.compute: 6, self.write: 5, self.update: 4, self.reduce: 3}
        weights |= {self.create: 1, self.forget: 4, self.read: 0.5, self.loop: 1}
        if not only_tiled:
            weights |= {self.gather: 2, self.scatter: 2, self.scan_or_sort: 1.5}
        try:
            self.create()
            self.create()
            for step in self.random.choices(list(weights), list(weights.values()), k=length):
                step()
            for name in self.names:
                self.check(name)
        except Exception as error:
            error.add_note("\n".join(self.lines))
            raise

    def execute(self, line):
        self.lines.append(line)
        with quiet():
            exec(line, self.host)
        exec(line, self.device)

    def define(self, expression):
        name = f"v{len(self.lines)}"
        self.execute(f"{name} = {expression}")
        self.names.append(name)

    def check(self, name):
        self.lines.append(f"{name}.get()")
        same(self.device[name], self.host[name], name)

    def value(self, expression):
        return eval(expression, self.host)

    def pick(self):
        return self.random.choice(self.names)

    # Operands

    def slice_of(self, extent, length):
        """Any slice that takes ``length`` of ``extent`` elements."""
        step = self.random.choice([s for s in (1, 1, 1, 2, 3) if (length - 1) * s < extent])
        first = self.random.randrange(extent - (length - 1) * step)
        last = first + (length - 1) * step
        if self.random.random() < 0.8:
            return f"{first}:{last + 1}:{step}"
        return f"{last}:{first - 1 if first else ''}:{-step}"

    def part_of(self, name):
        keys = []
        for extent in self.host[name].shape:
            length = self.random.choice([extent, extent, extent - 1, extent - 2, extent // 2, 0])
            keys.append(self.slice_of(extent, length) if length > 0 else f"{extent // 2}")
        return f"{name}[{', '.join([*keys, '...'])}]"

    def operand(self, shape, likely):
        """Something that broadcasts to ``shape``: often a view of the array ``likely``."""
        name = self.random.choice([likely, self.pick()])
        if self.random.random() < 0.1:
            return str(self.random.randrange(1, 5))
        if self.random.random() < 0.2:
            name += ".T"
        extents, keys = self.value(name).shape, []
        for extent, wanted in zip(extents[::-1], shape[::-1]):
            is_whole = extent >= wanted and self.random.random() < 0.9
            keys.insert(0, self.slice_of(extent, wanted if is_whole else 1))
        leading = [str(self.random.randrange(n)) for n in extents[: len(extents) - len(keys)]]
        return f"{name}[{', '.join([*leading, *keys, '...'])}]"

    def expression(self, first):
        shape, name = self.value(first).shape, first.partition("[")[0]
        a, b = self.operand(shape, name), self.operand(shape, name)
        forms = [f"{first} + {a}", f"{a} - {first}", f"{first} * {a} + {b}", f"-{first}"]
        forms += [f"xp.where({first} > {a}, {b}, {first})", f"{first}.copy()"]
        return f"({self.random.choice(forms)})"

    def target(self):
        writable = [name for name in self.names if self.host[name].flags.writeable]
        arrays = [name for name in writable if isinstance(self.host[name], np.ndarray)]
        if not arrays:
            self.create()
        return self.random.choice(arrays or self.names[-1:])

    def fitting(self, expression, target):
        """The expression as something that an in-place operator may cast to the target."""
        dtype = self.host[target].dtype
        with quiet():
            value = self.value(expression)
        if isinstance(value, int) or np.can_cast(value.dtype, dtype, "same_kind"):
            return expression
        return (
            f"({expression} > 0)" if value.dtype.kind == "f" else f"{expression}.astype('{dtype}')"
        )

    # Statements

    def create(self):
        shape, dtype = self.random.choice(self.shapes), self.random.choice(self.dtypes)
        uploaded = f"xp.asarray(whole_numbers({shape}, '{dtype}', {len(self.lines)}))"
        counted = f"xp.arange({math.prod(shape)}).astype('{dtype}').reshape({shape})"
        self.define(
            self.random.choice([uploaded, uploaded, counted, f"xp.ones({shape}, '{dtype}')"])
        )

    def view(self):
        name = self.pick()
        array = self.host[name]
        forms = [self.part_of(name), self.part_of(name), f"{name}.reshape(-1)"]
        if array.ndim:
            order = self.random.sample(range(array.ndim), array.ndim)
            element = ", ".join(str(self.random.randrange(extent)) for extent in array.shape)
            forms += [f"{name}.transpose({order})", f"{name}[{element}]"]
        if array.ndim < 4 and array.size < 100_000:
            forms += [f"{name}[..., None]", f"xp.broadcast_to({name}, {(2, *array.shape)})"]
        self.define(self.random.choice(forms))

    def compute(self):
        name = self.pick()
        self.define(self.expression(self.random.choice([name, self.part_of(name)])))

    def write(self):
        name = self.target()
        target = self.part_of(name)
        source = self.operand(self.value(target).shape, name)
        if not source.isdecimal() and self.random.random() < 0.7:
            source = self.expression(source)
        source = self.fitting(source, name)
        # NumPy misses some overlaps in plain assignment, so the oracle gets a copy.
        self.lines.append(f"{target} = {source}")
        with quiet():
            exec(f"{target} = xp.array({source})", self.host)
        exec(self.lines[-1], self.device)

    def update(self):
        name = self.target()
        target = self.random.choice([name, self.part_of(name)])
        source = self.fitting(self.operand(self.value(target).shape, name), name)
        self.execute(f"{target} {self.random.choice('+-*')}= {source}")

    def reduce(self):
        name = self.pick()
        array = self.host[name]
        axes = tuple(axis for axis in range(array.ndim) if self.random.random() < 0.6)
        exact = [] if array.dtype.kind == "f" else ["sum", "sum"]
        function = self.random.choice([*exact, "max", "min", "argmax"])
        axis = (axes[0] if axes else None) if function == "argmax" else axes
        # Adding zero drops the sign of a zero, which max and min may take from either of two.
        forms = [f"{name}.{function}({axis}) + 0"]
        forms.append(f"{name} - ({name}.{function}({axis}, keepdims=True) + 0)")
        self.define(self.random.choice(forms))

    def indices(self, extent, count):
        """Valid ones, some negative and some repeated: uploaded, or computed from an array."""
        made = f"whole_numbers({count}, 'int32', {len(self.lines)}, {extent})"
        counted = f"(xp.arange({count}) * {self.random.randrange(1, 9)} % {extent})"
        return self.random.choice([made, f"xp.asarray({made})", counted])

    def key_with_indices(self, name):
        shape = self.host[name].shape
        axis, count = self.random.randrange(len(shape)), self.random.randrange(1, 8)
        count = self.random.choice([count, shape[axis]])
        keys = [*":" * axis, self.indices(shape[axis], count)]
        if axis + 1 < len(shape) and self.random.random() < 0.3:
            keys.append(self.indices(shape[axis + 1], count))
        return ", ".join(keys)

    def gather(self):
        name = self.pick()
        if self.host[name].ndim:
            source = self.random.choice([name, f"({name} * 3)", self.expression(name)])
            tail = self.random.choice(["", " + 1", "[::-1]", ".max(0) + 0"])
            # NumPy's result may lie in another order, which a later reshape would show.
            self.define(f"({source}[{self.key_with_indices(name)}]{tail}).copy()")

    def scatter(self):
        name = self.target()
        if self.host[name].ndim:
            target = f"{name}[{self.key_with_indices(name)}]"
            source = self.fitting(self.operand(self.value(target).shape, name), name)
            # NumPy may read what it has just written, so the oracle gets a copy.
            self.lines.append(f"{target} = {source}")
            with quiet():
                exec(f"{target} = xp.array({source})", self.host)
            exec(self.lines[-1], self.device)

    def scan_or_sort(self):
        name = self.pick()
        array = self.host[name]
        if array.ndim:
            axis, source = self.random.randrange(array.ndim), self.expression(name)
            forms = [
                f"xp.sort({source}, {axis}) + 0",
                f"xp.maximum.accumulate({source}, {axis}) + 0",
            ]
            forms += [f"xp.cumsum({source}, {axis})"] * (self.value(source).dtype.kind != "f")
            self.define(f"({self.random.choice(forms)}).copy()")

    def loop(self):
        """One update on slices that change, so that its plan meets other shapes and overlaps."""
        name = self.target()
        if self.host[name].ndim:
            extent = len(self.host[name])
            for _ in range(5):
                length = self.random.randrange(extent) + 1
                target, source = (f"{name}[{self.slice_of(extent, length)}]" for _ in range(2))
                self.execute(f"{target} -= {self.fitting(source, name)}")
                self.check(name)

    def forget(self):
        if len(self.names) > 2:
            self.execute(f"del {self.names.pop(self.random.randrange(len(self.names)))}")

    def read(self):
        self.check(self.pick())
