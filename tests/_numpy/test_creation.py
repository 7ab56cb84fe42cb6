import numpy as np
import pytest
from support import DTYPES, Counted, agree, edge_values, same, whole_numbers

import clarion as xp


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_round_trip_keeps_every_bit(dtype):
    host = edge_values(dtype)
    assert xp.asnumpy(xp.asarray(host)).tobytes() == host.tobytes()


def test_whatever_numpy_takes_is_taken(tmp_path):
    grid = whole_numbers((4, 6))
    np.save(tmp_path / "grid.npy", grid)
    unaligned = np.frombuffer(b"\0" + grid.tobytes(), "float32", offset=1)
    sources = [3, 2.5, 1j, True, 2**63, [], [[1, 2.0]], range(4), np.int8(5), memoryview(b"ab")]
    sources += [grid[::-1, ::2], np.broadcast_to(grid[0], (3, 6)), unaligned]
    for source in [*sources, np.load(tmp_path / "grid.npy", mmap_mode="r")]:
        same(xp.asarray(source), np.asarray(source), source)
    same(xp.asarray(grid.astype(">f4")), grid)


def test_lists_of_arrays_are_joined_on_the_device():
    def program(m, x):
        return m.array([x[1], x[0]]), m.array([[x[0, 0], 2.5], (1, x.sum())]), m.array([x], "int8")

    agree(program, whole_numbers((2, 3)))
    with Counted() as spent:
        joined = xp.array([xp.ones(3), xp.zeros(3)])
    assert (joined.shape, spent.bytes_downloaded) == ((2, 3), 0)
    with pytest.raises(ValueError, match=r"\(3,\), \(1,\)"):
        xp.array([xp.ones(3), xp.ones(1)])


def test_fills():
    def program(m, x):
        yield from (m.zeros(3), m.ones((2, 3), "int8"), m.full((), 2), m.full(3, -0.0))
        yield from (m.full((2, 3), [1, 2, 3]), m.full(2, 1 - 2j), m.full(2, 2.7, "int32"))
        yield from (m.zeros_like(x), m.ones_like(x, bool), m.full_like(x, 7, shape=(2,)))
        for blank in (m.empty((2, 3), order="F"), m.empty_like(x)):
            blank[...] = 4
            yield blank

    agree(program, whole_numbers((3, 2), "uint16"))


def test_arange():
    def program(m):
        yield from (m.arange(5), m.arange(2, 30, 7), m.arange(9, -3, -2), m.arange(3, 1))
        yield from (m.arange(0, 1, 0.1), m.arange(4.0), m.arange(250, 260, dtype="uint8"))
        yield from (m.arange(2**62, 2**62 + 3), m.arange(start=1, stop=5), m.arange(0, 5, None))

    agree(program)


@pytest.mark.parametrize(("bounds", "dtype"), [((-1.3, 7.0, 0.37), "f8"), ((1, 2, 0.1), "f4")])
def test_arange_steps_by_the_difference_of_its_first_two_elements(bounds, dtype):
    # NumPy's own loop may fuse the product and the sum on Arm, so it gives only the first two.
    model = np.arange(*bounds, dtype)
    wanted = np.arange(model.size, dtype=dtype) * (model[1] - model[0]) + model[0]
    wanted[1] = model[1]
    same(xp.arange(*bounds, dtype), wanted)


def test_linspace():
    def program(m):
        yield from (m.linspace(0, 1), m.linspace(-2.5, 7, 11, endpoint=False), m.linspace(3, 9, 1))
        yield from (m.linspace(0, 1, 0), m.linspace(-5, 5, 8, dtype="int32"), m.linspace(1, 1, 3))
        yield from (m.linspace(0, 0.7, 9, dtype="float32"), m.linspace(1, 2 + 4j, 5))

    agree(program)
    assert xp.linspace(0, 1, 5, retstep=True)[1] == 0.25


def test_matrices_and_grids():
    def program(m, x):
        yield from (m.eye(3), m.eye(3, 5, 1, "int8"), m.identity(2, bool), m.tril(x), m.triu(x, -1))
        yield from m.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0])
        yield from m.meshgrid(x[0, 0], x[0, :, 0], indexing="ij", sparse=True)

    agree(program, whole_numbers((2, 3, 4)))


def test_fills_and_ranges_that_are_only_read_take_no_memory(fresh):
    n = 1 << 22
    total = (xp.arange(n) * xp.ones(n, "int64")).sum()
    same(total, n * (n - 1) // 2)
    assert xp.memory.stats().peak < n // 16


def test_copy_false_refuses_to_copy():
    x = xp.ones(2)
    assert xp.asarray(x, copy=False) is x
    with pytest.raises(ValueError, match="copy"):
        xp.asarray(x, "int8", copy=False)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, copy=False)
    with pytest.raises(ValueError, match="copy"):
        xp.asarray([1, 2], copy=False)


def test_order_and_kind_are_never_ignored():
    rows = [xp.arange(3), xp.arange(3)]
    assert xp.asarray(rows, order="f").strides == np.asarray([range(3)] * 2, order="f").strides
    with pytest.raises(ValueError, match="order"):
        xp.asarray(rows, order="Z")
    with pytest.raises(ValueError, match="kind"):
        xp.empty(0, kind="disk")
