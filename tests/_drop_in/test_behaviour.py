"""Under `clarion run`, a program does what it does in plain Python, wherever its arrays are."""

import pytest
from placed import MODES, compiled, execute, is_on_device, placing, same_as_python
from support import twin

import clarion as xp

pytestmark = pytest.mark.any_schedule

PROGRAMS = {
    "scalars": """
        import json, numbers
        a = large() * 2
        show(a[1, 2], a.sum(), (a > 4).any(), a.argmax(), np.count_nonzero(a), a[1][2], a.item(3))
        print(json.dumps([np.sqrt(4.0), a.max()]), isinstance(a.min(), numbers.Real))
        print(f"{a[0, 0]:.2f}")
        show(np.array_equal(a, a), np.allclose(a, a), a[1:1], a[a > 100], a[2, 3, ...])
    """,
    "types": """
        import collections.abc
        a = large() + 1
        print(type(a) is np.ndarray, isinstance(a, np.ndarray), a.__class__, type(np.add))
        print(hasattr(a, "mask"), hasattr(a, "__len__"), callable(a), len(a), a.itemsize, a.device)
        print(repr(a + 1), str(a * 2), (a + 1).flags, (a + 1).base, a.T.base is not None)
        print(hasattr(a, "__call__"), isinstance(a, collections.abc.Hashable), type(a).__name__)
        print(np.ndarray.flatten(a + 1)[:3], *map(np.ndarray.max, [a + 1]))
        match a + 1:
            case np.ndarray(shape=(rows, _)):
                print(rows)
    """,
    "views": """
        a = large() + 1
        rows, flat, corner = a[2:], a.reshape(-1), a[:2, :2]
        rows *= 2
        corner[...] = -1
        a += 1
        for part in np.split(a.T, 2):
            part -= 3
        same = np.asarray(a)
        same[::-1, ::3] += 5
        show(a, rows, flat, corner, same is a, np.shares_memory(a, flat), np.array(a) is a)
        a.flat[3] = 99
        a.view(np.int64)[0, 0] = 0
        show(a + 1, [row.sum() for row in a])
    """,
    "windows": """
        from numpy.lib.stride_tricks import as_strided, sliding_window_view
        a, b = large(400), large(400) * 2
        windows = sliding_window_view(a, 3)
        a += 1
        show(windows.max(axis=1), sliding_window_view(b, 3).sum(axis=1), windows.flags.writeable)
        sliding_window_view(b, 3, writeable=True)[0] = -1
        as_strided(a, (2, 100), (8, 8))[1] = 5
        show(a + 1, b + 1, windows[:2])
    """,
    "order": """
        a = large(4, 5, 6).transpose(1, 0, 2) * 2
        f = np.asfortranarray(large()) + 1
        print(a.strides, f.strides, f.flags.f_contiguous, f.flags.owndata, f.tobytes("A")[:40])
        print(np.ones_like(f, order="A", shape=(4, 5, 6)).strides)
        show(a + 1, a.ravel("K"), f.T.ravel())
        b, c, index = large() * 2, large(4, 5, 6) * 2, large(20, dtype=int) % 4
        for each in (
            b[:, index], c[:, index], c[..., index], c[:, index, index], c[:, c[0] > 4],
            c[1, :, index], c[None, :, [1, 2], ...], np.sort(b.T), np.stack([b.T, b.T]),
            b.T.cumsum(0), np.pad(b.T, 1),
        ):
            show(each, [step for step, extent in zip(each.strides, each.shape) if extent > 1])
    """,
    "attributes": """
        a = large() + 1
        a.shape = (4, 100)
        b = a * 2
        b.flags.writeable = False
        show(a, b + a)
        try:
            b += 1
        except ValueError as error:
            print(error)
        c = large(100) * 2
        c = c + 1
        import sys  # From Python 3.14 on, NumPy takes a global for a second reference.
        c.resize(120, refcheck=sys.version_info < (3, 14))
        z = large() * 1j
        z.real = 3
        z.imag *= 2
        show(c + 1, z)
    """,
    "record fields": """
        records = np.zeros(400, [("x", "f8"), ("n", "i4")])
        x = np.asarray(records["x"]).reshape(20, 20)
        x += large() * 2
        np.add(large(400) * 2, 1, out=records["n"], casting="unsafe")
        show(records, x * large())
    """,
    "mapped files": """
        path = folder / "field.npy"
        np.save(path, large() * 2)
        mapped = np.load(path, mmap_mode="r+")
        np.asarray(mapped).reshape(-1)[:] += large(400) * 3
        for part in np.split(np.asarray(mapped), 2):
            part *= 2
        mapped.flush()
        show(np.load(path) + 1, mapped * 2)
    """,
    "bytes": """
        import hashlib, io, struct
        a = large() * 2
        show(np.ascontiguousarray(np.array([1, 2], ">i2")).tobytes(), (a + 1).astype(">i2") + 1)
        show(bytearray(a + 1), bytes(a + 2), hashlib.md5(a + 3).hexdigest(), (a + 1).astype(">f4"))
        file = io.BytesIO()
        file.write(a + 4)
        file.seek(0)
        file.readinto(a)
        struct.pack_into("d", b := a * 2, 8, 0.5)
        view = memoryview(b)
        b += 1
        show(a + 1, b, view[0, 1], np.frombuffer(a + 1).sum())
    """,
    "addresses": """
        import ctypes
        a = large() * 2
        address = a.ctypes.data
        a += large()
        ctypes.c_double.from_address(address).value += 100
        show(a + 1)
    """,
    "seeds": """
        show(np.random.default_rng(0).random(), np.random.Generator(np.random.MT19937(0)).random())
        np.random.seed(1)
        a = np.random.randint(0, 9, (20, 20)) * 2 + 1
        np.random.shuffle(a)
        np.random.default_rng(2).shuffle(a, axis=1)
        out = large() * 2
        np.random.default_rng(3).random(out=out)
        show(a + 1, out * 2)
    """,
    "bad indices": """
        a, bad = large(400) * 2, large(400, dtype=int) * 40
        for attempt in (
            lambda: a[bad], lambda: a.__setitem__(bad, 0), lambda: a[400], lambda: 2 ** -bad
        ):
            try:
                attempt()
            except (IndexError, ValueError) as error:
                print(repr(error))
        show(a, a[bad % 400])
    """,
    "floating-point errors": """
        import warnings
        a = large() * 1e300
        with np.errstate(all="raise"):
            try:
                a * a
            except FloatingPointError as error:
                print(error)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                a / (a - a)
            except RuntimeWarning as error:
                print(error)
        show(a + 1)
    """,
    "bad arguments": """
        a = large() * 2
        for attempt in (
            lambda: a + large(3, 30), lambda: a.sum(axis=2), lambda: a.reshape(7),
            lambda: np.concatenate([a, a[0]]), lambda: a.sum(what=1), lambda: a & a,
            lambda: a[1, 2, 3], lambda: a["x"], lambda: a.nothing,
            lambda: np.add(a, 1, out=a.astype(int)), lambda: a.astype("uint8") + 300,
            lambda: a.__setitem__((0, 0), a[1, :1]), lambda: a.__setitem__((0, 0), [1.0]),
            lambda: a @ a[1:], lambda: bool(a), lambda: float(a), lambda: a + None,
        ):
            try:
                attempt()
            except Exception as error:
                print(repr(error))
        show((a * 1j).astype(float))
    """,
    "ties": """
        a = large(400) * 2
        show(np.argsort(a), a.argsort(), np.partition(a, 7), np.argpartition(a, 7), np.sort(a))
        distinct = (a * 400 + np.arange(400)).reshape(20, 20)
        show(a.argsort(kind="stable"), np.argsort(distinct, 0), distinct.argsort(axis=None))
    """,
    "copies": """
        import copy, pickle
        a = large() * 2
        held = {"a": a, "again": a}
        deep, loaded = copy.deepcopy(held), pickle.loads(pickle.dumps(held))
        shallow = copy.copy(a)
        a += 1
        show(deep["a"], deep["a"] is deep["again"], loaded["a"], shallow)
        show(b"clarion" in pickle.dumps(a))
    """,
    "temporaries": """
        a = np.ones(40_000) * 2
        kept = [a + 1]
        b = a + a * 2 + kept[0] - 1
        c = 3 * (a - 1) / 2 + np.arange(40_000)
        show(a[:2], b[:2], c[:2], kept[0][:2], ((a > 1).astype(int) / 2)[:2], (kept[0] * 1j)[:2])
    """,
    "subclasses": """
        class Tagged(np.ndarray):
            pass
        class Tensor:
            __array_ufunc__ = None
            def __radd__(self, other):
                return "radd", isinstance(other, np.ndarray)
        class Field:
            def __array__(self, dtype=None, copy=None):
                return a * 2
        a = large() * 2
        show(np.sqrt(Field()), a + Field())
        show(np.linalg.multi_dot([a, a, a], out=(out := a * 0)) is out)
        masked = np.ma.array(a, mask=a > 8)
        masked += 1
        show(a + 0, (a * masked).sum(), a.view(Tagged) + a, (a + 1).view(Tagged), a + Tensor())
        show(np.matrix(a) * a, np.r_[a[0] * 2, 1], np.vectorize(abs)(a * -1))
    """,
    "small into large": """
        x = np.arange(20.0)
        pairs = x[:, None] - x[None, :]
        show(pairs * pairs, np.subtract.outer(x, x) + 1, np.outer(x, x), x[large(dtype=int)])
        x += pairs.sum(axis=0)
        x[:] = (pairs + 1).max(axis=1)
        show(x, *np.meshgrid(x, x), np.einsum("ii->i", pairs), np.diag(pairs), np.where(pairs > 17))
    """,
    "writes to small arrays": """
        a, small = large() * 2, np.zeros(20)
        np.sum(a, axis=0, out=small)
        show(small)
        np.max(a, 1, small)
        np.add.at(small, large(dtype=int), 1.0)
        np.copyto(row := np.zeros(20), (a + 1)[3])
        wide, _ = np.broadcast_arrays(small, a)
        small += 1
        show(small, row, wide)
    """,
    "lifetimes": """
        import weakref
        a = large() * 2
        b, c = a[1:], a[2:]
        weakref.finalize(b, lambda: print(c.base.shape))
        del b
        first, second = large(2, 100) * 2
        wide, row = np.broadcast_arrays(a, a[0])
        row.flags.writeable = True
        row[0, 0] = 5
        show(a + 1, first + second)
    """,
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        a = large() * 2
        def work(row):
            for _ in range(20):
                a[row] += 1
                a.tolist()
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(20)))
        show(a)
    """,
    "python": """
        import collections, dataclasses, sys
        class Base:
            def __init__(self):
                self.__hidden = 1
                self.__hidden += 1
        class Child(Base):
            "Its text."
            size: int = len([each for each in range(3)])
            def __init__(self):
                super().__init__()
                print(sorted(locals()), vars(self), eval("self") is self, sys._getframe().f_lineno)
        @dataclasses.dataclass
        class Point:
            x: list[int] = dataclasses.field(default_factory=list)
        def numbers():
            total = (yield 1) + (yield 2)
            return f"{total!r:>{total}}"
        Child()
        made = numbers()
        print(next(made), made.send(2), Point(), Child.__doc__, Child.__annotations__, Child.size)
        print([y := x + 1 for x in range(2) if x + 1], y)
        print(collections.namedtuple("P", "x").__module__, type("T", (), {}))
        print(sorted(name for name in globals() if name[0] == "_" or "@" in name))
        for i in (grown := [1]):
            grown += [i + 1] * (i < 3)
        show(grown, large() * 2)
    """,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_it_prints_in_python(name, mode, tmp_path):
    same_as_python(PROGRAMS[name], mode, folder=tmp_path)


@pytest.mark.parametrize("mode", MODES)
def test_a_traceback_has_only_the_programs_frames_and_numpys(mode):
    source = """
        def fail(a):
            return (a
                .sum(axis=0)
                .reshape(3, 3))
        show(large() * 2)
        fail(large() + 1)
    """
    same_as_python(source, mode, fails=True)


@pytest.mark.parametrize("mode", ["bought", "device"])
def test_float64_is_never_narrowed(mode):
    source = """
        whole, single = large(dtype=int), large(dtype="float32")
        show(np.ones(400) / 3, whole / 3, whole.mean(), single * np.float64(0.1), single + whole)
        show(np.linspace(0, 1, 400), single.astype(float) / 3, whole > 2.0000000001)
        kept = single * 2 + 1
    """
    with twin(fp64=False):
        # This leaves a narrowed loop in the cache that both share.
        assert (xp.arange(3) / 3).dtype == "float32"
        assert is_on_device(same_as_python(source, mode)["kept"])


def test_clarions_own_kernels_take_the_programs_arrays():
    source = """
        import clarion as xp
        program = xp.Program("kernel void fill(global double *a) { a[get_global_id(0)] = 7; }")
        a = np.zeros(100)
        program.fill((100,), None, a)
        copy = xp.asarray(a)
        a += 1
        print(a.sum(), float(copy.sum()), a.get()[0])
    """
    with placing("device"):
        assert execute(compiled(source))[0] == "800.0 700.0 8.0\n"


def test_an_exception_from_a_signal_handler_does_not_repeat_an_update(fresh):
    source = """
        a = large() * 0
        try:
            np.add.at(a, large(2, dtype=int) * 1, 7)
        except TimeoutError:
            print(a.max())
    """

    def interrupt(*_):
        del policy.verify
        raise TimeoutError

    # The check of an index comes after its operation has been recorded.
    with placing("device") as policy:
        policy.verify = interrupt
        assert execute(compiled(source))[0] == "7.0\n"
