"""Why large work ran in NumPy under ``clarion run``, and what would move it to the device."""

from typing import NamedTuple

from clarion._native.drop_in import Reason


class Advice(NamedTuple):
    label: str
    """A few words, for a profile's table."""
    why: str
    remedy: str


ADVICE = {
    Reason.UNPAID: Advice(
        "too few repeats",
        "It has not repeated enough to pay for compiling its kernels.",
        "A longer run, larger arrays, a `for` over a range in place of a `while`, or "
        "CLARION_PLACEMENT=device.",
    ),
    Reason.TRANSFERS: Advice(
        "transfers cost more",
        "Moving its arrays and waiting for its results would cost more than the device saves.",
        "Take library calls and reads of elements out of the loop, and copy an array that a "
        "library still holds.",
    ),
    Reason.NO_GAIN: Advice(
        "NumPy is as fast",
        "NumPy does this about as fast as the device would.",
        "Larger arrays, or a faster device.",
    ),
    Reason.NO_DEVICE: Advice("no device", "There is no working device.", "See `clarion devices`."),
    Reason.NO_FUNCTION: Advice(
        "not on the device",
        "The device lacks this function of NumPy's, or would give other results.",
        "Use one that docs/names.md lists on the device.",
    ),
    Reason.OPERAND: Advice(
        "unusual operand",
        "An operand is not a plain array of numbers, or has another byte order or order of axes.",
        "Convert it once, with np.ascontiguousarray(x, dtype).",
    ),
    Reason.REFUSED: Advice(
        "argument or dtype",
        "The device lacks one of these arguments or dtypes, such as float64 on some GPUs.",
        "Use float32, or leave the argument out.",
    ),
    Reason.SHARED: Advice(
        "shared array",
        "It writes to an array that a library, a file or a small view also has.",
        "Write to a copy, or drop the other reference.",
    ),
    Reason.ERRSTATE: Advice(
        "np.errstate",
        "np.errstate or a warnings filter asks for floating-point errors.",
        "Set them to 'warn' or 'ignore' round this line.",
    ),
    Reason.THREAD: Advice(
        "other thread",
        "It ran outside the main thread.",
        "Run it there, or set CLARION_PLACEMENT=device.",
    ),
    Reason.TOO_LARGE: Advice(
        "array too large",
        "An array takes over a quarter of the device's memory.",
        "CLARION_PLACEMENT=device, which spills and tiles.",
    ),
    Reason.LIBRARY: Advice(
        "library call",
        "It gives an array to a library or takes one from it, and libraries work on the host.",
        "Nothing needs to, unless it is in a loop.",
    ),
}
