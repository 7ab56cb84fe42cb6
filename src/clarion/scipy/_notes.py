"""The notes in the docstrings of SciPy's names: where each one runs, and how it differs."""

from collections.abc import Callable
from typing import Any

from clarion._numpy import notes
from clarion._numpy.namespace import is_function

_FALLBACK = "\nThese go to SciPy, through the host fallback"

# fmt: off
_PLACES = {
    "ndimage":
        f"Runs on the device.{_FALLBACK}: a float16 image, or an ``output`` on the host.",
    "signal":
        f"Runs on the device.{_FALLBACK}: bools, float16 and empty arrays.",
    "special":
        f"Runs on the device, fused with the work around it.{_FALLBACK}: complex numbers.",
    "sparse":
        "Needs no elements, so nothing runs on the device.",
    "sparse.linalg":
        "Runs on the device. One of SciPy's own sparse matrices is uploaded once.",
}

DIFFERENCES = notes.by_name({
    "ndimage.uniform_filter ndimage.uniform_filter1d":
        "The last bits differ from SciPy's. A NaN spreads only as far as the filter reaches,\n"
        "where in SciPy it takes the rest of its line.",
    "ndimage.minimum_filter ndimage.minimum_filter1d ndimage.maximum_filter "
    "ndimage.maximum_filter1d ndimage.median_filter ndimage.rank_filter ndimage.percentile_filter":
        "The result near a NaN is undefined, as in SciPy, and may differ from SciPy's.",
    "ndimage.affine_transform ndimage.map_coordinates ndimage.rotate ndimage.shift ndimage.zoom":
        "With an ``order`` above 1, the last bits differ from SciPy's.",
    "ndimage.spline_filter ndimage.spline_filter1d":
        "The modes ``reflect`` and ``nearest`` are exact, where SciPy's have an error on short\n"
        "lines. A NaN spreads only as far as the filter reaches.",
    "ndimage.center_of_mass ndimage.label":
        "It waits for the device, since it returns numbers on the host.",
    "ndimage.generate_binary_structure":
        "This small array is made on the host, where the filters read it.",
    "signal.convolve signal.correlate":
        "``method=\"auto\"`` chooses by Clarion's own rule. An FFT spreads a NaN over the whole\n"
        "result.",
    "special.digamma special.erf special.erfc special.erfinv special.gamma special.gammaln "
    "special.i0 special.i1 special.j0 special.j1 special.logit special.ndtr special.ndtri":
        "It is within about 24 units in the last place. float32 is computed in float32.",
    "special.digamma special.gammaln special.j0 special.j1":
        "Near a zero of the function, that bound may be relative to 1 and not to the result.",
    "sparse.linalg.cg sparse.linalg.bicgstab sparse.linalg.gmres":
        "The last bits differ from SciPy's, so it may take a step more or fewer.",
})
# fmt: on


def documented(module: dict[str, Any], attribute: Callable[[str], Any]) -> Callable[[str], Any]:
    """Add the notes to a public module's functions, and to those that ``attribute`` finds later."""
    topic = module["__name__"].removeprefix("clarion.scipy.")
    for name in module["__all__"]:
        if is_function(function := module[name]):
            differences = DIFFERENCES.get(f"{topic}.{name}", ())
            function.__doc__ = notes.with_notes(function.__doc__, _PLACES[topic], *differences)

    def on_host(name: str) -> Any:
        if is_function(value := attribute(name)):
            value.__doc__ = notes.on_host(value.__doc__, "SciPy")
        return value

    return on_host
