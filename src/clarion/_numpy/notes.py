"""The notes in the docstrings of NumPy's names: where each one runs, and how it differs.

They are added as the names are registered, so ``help()`` cannot disagree with dispatch.
"""

import inspect
from collections.abc import Mapping

_ON_DEVICE = "Runs on the device."
_FUSES = "Runs on the device, fused with the work around it."
_FALLBACK = "An argument or a dtype that the device lacks goes through the host fallback."
_AS_UFUNC = (
    "Like a ufunc, it takes ``out=``, ``where=`` and ``dtype=``, and has ``reduce``, ``outer``\n"
    "and the other methods. Floating-point errors give NumPy's values, but no warning."
)


def by_name(table: Mapping[str, str]) -> dict[str, list[str]]:
    """Turn a table whose keys are names separated by spaces into the texts for each name."""
    found: dict[str, list[str]] = {}
    for names, text in table.items():
        for name in names.split():
            found.setdefault(name, []).append(text)
    return found


_FFTS = (
    "fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn fft.rfft fft.rfft2 fft.rfftn fft.irfft "
    "fft.irfft2 fft.irfftn fft.hfft fft.ihfft"
)
_FACTORS = (
    "linalg.cholesky linalg.det linalg.slogdet linalg.inv linalg.solve linalg.qr linalg.lstsq "
    "linalg.tensorinv linalg.tensorsolve linalg.pinv"
)
_SPECTRA = "linalg.eigh linalg.eigvalsh linalg.svd linalg.svdvals"
_SCANS = "cumsum cumprod cumulative_sum cumulative_prod nancumsum nancumprod"
_DRAWS = (
    "random.rand random.randn random.randint random.random random.random_sample random.uniform "
    "random.normal random.standard_normal random.lognormal random.exponential "
    "random.standard_exponential"
)

# fmt: off
# Where there is more to say than "on the device".
PLACES = by_name({
    "sum prod mean var std min max amin amax any all argmin argmax count_nonzero nansum nanprod "
    "nanmean nanvar nanstd nanmin nanmax ptp clip where round around isclose take take_along_axis "
    "zeros ones full zeros_like ones_like full_like arange eye identity astype":
        _FUSES,
    "broadcast_to expand_dims flip fliplr flipud matrix_transpose moveaxis rollaxis rot90 squeeze "
    "swapaxes transpose diagonal real unstack linalg.matrix_transpose linalg.diagonal "
    "lib.stride_tricks.as_strided lib.stride_tricks.sliding_window_view":
        "The result is a view on the device, so no kernel runs.",
    "nonzero argwhere flatnonzero unique unique_all unique_counts unique_inverse unique_values "
    "intersect1d union1d setdiff1d setxor1d trim_zeros":
        "Runs on the device, and waits for it, since the result's shape depends on the data.",
    "allclose array_equal array_equiv":
        "Runs on the device, and waits for the answer.",
    f"sort argsort lexsort partition argpartition {_SCANS} {_FFTS} {_FACTORS} {_SPECTRA}":
        "Runs on the device without fusing, and its arrays must fit there. A CPU device may use\n"
        "NumPy's own routine on the same memory.",
    "broadcast_shapes can_cast common_type iscomplexobj isdtype isfortran isrealobj isscalar "
    "iterable may_share_memory ndim result_type shape shares_memory size":
        "Needs no elements, so nothing runs on the device and nothing is downloaded.",
    "save savez":
        "Downloads the arrays, and NumPy writes the file. That does not count as a fallback.",
    "random.default_rng":
        "The generator draws on the device, and its draws fuse with the work around them.",
    _DRAWS:
        "Runs on the device. A CPU device uses NumPy's own generator, which is faster there, and\n"
        "elsewhere a single number comes through the host fallback.",
})

DIFFERENCES = by_name({
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 "
    "arcsinh arccosh arctanh cbrt hypot":
        "Real results are within 2 to 6 units in the last place, so they may not be NumPy's bits.",
    "power float_power":
        "Real floating-point results are within 16 units in the last place.",
    "power":
        "An integer to the power of an array with a negative element raises ValueError when the\n"
        "result is read, not at the call.",
    "reciprocal":
        "The reciprocal of the integer 0 is 0.",
    "min max amin amax minimum maximum":
        "Between 0.0 and -0.0, the result may be either.",
    "sum mean var std average nansum nanmean nanvar nanstd":
        "Floats are added in another order, with compensation, so the last bits differ from\n"
        "NumPy's.",
    f"prod nanprod dot vdot inner matmul matvec vecmat vecdot tensordot einsum linalg.matmul "
    f"linalg.vecdot linalg.tensordot linalg.multi_dot {_SCANS} {_FFTS} {_FACTORS}":
        "The arithmetic is in another order than NumPy's, so the last bits of floats differ.",
    "linalg.inv linalg.solve":
        "Rounding decides whether a singular matrix raises LinAlgError, and NumPy's may differ.",
    _SPECTRA:
        "It is as accurate as LAPACK, relative to the largest value.",
    "linalg.eigh linalg.svd":
        "A vector may have another sign or phase than NumPy's, and a repeated value another basis.",
    "nanmean nanvar nanstd nanmin nanmax nanmedian nanquantile nanpercentile":
        "A slice that is all NaN gives no warning.",
    "sort argsort":
        "The sort is always stable, whatever ``kind`` says. ``descending=True`` is from the array\n"
        "API standard.",
    "partition argpartition":
        "It sorts the whole axis.",
    "fft.fftfreq fft.rfftfreq":
        "``dtype`` is from the array API standard.",
    "take take_along_axis put put_along_axis":
        "An index on the device that is out of bounds raises IndexError when the result is read,\n"
        "not at the call.",
    "astype":
        "A cast of NaN to an integer gives 0. A float that is out of range saturates in 32 or 64\n"
        "bits, and then wraps to a narrower dtype.",
    "lib.stride_tricks.as_strided lib.stride_tricks.sliding_window_view":
        "A view that overlaps itself is read-only.",
    "shares_memory":
        "Past ``max_work`` it returns True, where NumPy raises.",
    "pad":
        "NumPy's other modes, such as ``\"mean\"``, run on the host.",
    "histogram histogram_bin_edges":
        "A rule for ``bins`` such as ``\"auto\"`` runs on the host.",
    "einsum":
        "Subscripts that are lists and not a string run on the host.",
    "insert":
        "Several indices at once run on the host.",
    "searchsorted":
        "Complex numbers run on the host.",
    "load":
        "An open file or a ``.npz`` archive is read by NumPy on the host.",
    _DRAWS:
        "For the same seed, the numbers are NumPy's, within the last bits of ``log`` and ``exp``.",
})
# fmt: on


def with_notes(doc: str | None, *notes: str) -> str:
    """Add a section of notes, each on a new line, to a docstring. It goes before any examples."""
    body, heading, examples = inspect.cleandoc(doc or "").partition("\n\nExamples\n")
    return "\n".join([body, "", "Notes", "-----", *notes]) + heading + examples


def on_device(doc: str | None, name: str, is_elementwise: bool = False) -> str:
    """The docstring of Clarion's own function, for a name within NumPy such as ``"linalg.svd"``."""
    place = [_FUSES, _AS_UFUNC] if is_elementwise else PLACES.get(name, [_ON_DEVICE])
    return with_notes(doc, *place, *DIFFERENCES.get(name, ()), _FALLBACK)


def on_host(doc: str | None, library: str = "NumPy") -> str:
    """The docstring of a function that the device lacks: a note, and then the library's own."""
    note = (
        f"Runs on the host, in {library}. Clarion's arrays are downloaded for it, and the arrays\n"
        "that it returns are uploaded. Such a call counts as a host fallback.\n"
        f"{library}'s own documentation follows."
    )
    # It keeps its indentation, like a quotation. Removing that would slow the import.
    return f"{note}\n\n{doc or ''}"
