"""What a device can do, found by query."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyopencl as cl

POCL, INTEL_CPU, RUSTICL = "Portable Computing Language", "Intel(R) OpenCL", "rusticl"
OCLGRIND = "Oclgrind"
"""The names of platforms, for the behaviour that no query reveals."""

# Bits of CL_DEVICE_SVM_CAPABILITIES, which PyOpenCL does not name when built for OpenCL 1.2.
_SVM_FINE_GRAIN_BUFFER, _SVM_ATOMICS = 1 << 1, 1 << 3


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """The limits and optional features of a device. Sizes are in bytes."""

    compute_units: int
    global_memory: int
    max_allocation: int
    local_memory: int
    max_group_size: int
    max_parameter_size: int
    fp64: bool
    fp16: bool
    """Arithmetic in half precision. Every device can store float16."""
    denormals: bool
    """float32 keeps its subnormal numbers."""
    correct_rounding: bool
    """float32 division and square root can be correctly rounded."""
    unified_memory: bool
    """The device's memory is the host's."""
    svm: str | None
    """Shared virtual memory: ``"fine"``, ``"coarse"`` or ``None``."""
    usm: bool
    """Intel's unified shared memory, on a driver that is known to let a buffer wrap it."""
    live_memory: bool
    """The host can share memory with a kernel while it runs."""
    subgroups: bool
    int64_atomics: bool
    """Kernels can add 64-bit integers atomically."""
    inline_ptx: bool
    """Kernels may contain NVIDIA's assembly language."""
    double_mma: bool
    """That language has a fast instruction for products of float64 matrices."""
    half_mma: bool
    """It has one for float16 matrices, and copies to local memory that do not block."""


def query(device: cl.Device) -> Capabilities:
    import pyopencl as cl

    def optional(name: str) -> int:
        """Zero if the driver or PyOpenCL lacks the query. On macOS both are OpenCL 1.2's."""
        try:
            return int(getattr(device, name))
        except (cl.Error, AttributeError):
            return 0

    extensions = set(device.extensions.split())
    cpu_driver = device.platform.name.strip() if device.type & cl.device_type.CPU else None
    svm = optional("svm_capabilities")
    fine = svm & _SVM_FINE_GRAIN_BUFFER
    # Without atomics, fine-grained SVM need only be up to date before and after a kernel.
    is_coherent = bool(fine and svm & _SVM_ATOMICS)
    # The extension leaves open whether a buffer may wrap USM, and every launch of ours needs one.
    wraps_usm = cpu_driver == INTEL_CPU
    # Mesa's llvmpipe may offer float64, but its fmod is wrong and its sin is thousands of ulps off.
    has_sound_fp64 = "cl_khr_fp64" in extensions and cpu_driver != RUSTICL
    single = device.single_fp_config
    is_nvidia = "cl_nv_device_attribute_query" in extensions
    generation = optional("compute_capability_major_nv") if is_nvidia else 0
    return Capabilities(
        compute_units=device.max_compute_units,
        global_memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        local_memory=device.local_mem_size,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        max_parameter_size=device.max_parameter_size,
        fp64=has_sound_fp64,
        fp16="cl_khr_fp16" in extensions,
        denormals=bool(single & cl.device_fp_config.DENORM),
        correct_rounding=bool(single & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        unified_memory=bool(optional("host_unified_memory")),
        svm="fine" if fine else "coarse" if svm else None,
        usm=wraps_usm and "cl_intel_unified_shared_memory" in extensions,
        live_memory=is_coherent or "cl_nv_create_buffer" in extensions,
        subgroups=bool(extensions & {"cl_khr_subgroups", "cl_intel_subgroups"}),
        int64_atomics="cl_khr_int64_base_atomics" in extensions,
        inline_ptx="cl_nv_compiler_options" in extensions,
        double_mma=generation in (9, 10),
        half_mma=generation >= 8,
    )


def miscompiles_barriers(device: cl.Device) -> bool:
    """Whether a kernel with barriers may give wrong values in a group of several work-items.

    On a CPU, PoCL 5 and 6 do so for sums, matrix products and eigenvalues. PoCL 3.0 and 7 do not.
    PoCL 4 has not been tried, so it is not trusted.
    """
    import pyopencl as cl

    is_on_cpu = device.platform.name.strip() == POCL and bool(device.type & cl.device_type.CPU)
    return is_on_cpu and device.driver_version.startswith(("4.", "5.", "6."))
