"""What a device can do, found by query and never from its name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyopencl as cl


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
    live_memory: bool
    """The host can share memory with a kernel while it runs."""
    subgroups: bool
    inline_ptx: bool
    """Kernels may contain NVIDIA's assembly language."""
    double_mma: bool
    """That language has a fast instruction for products of float64 matrices."""


def query(device: cl.Device) -> Capabilities:
    import pyopencl as cl

    def optional(name: cl.device_info) -> int:
        try:
            return int(device.get_info(name))  # type: ignore[call-overload, no-any-return]
        except cl.Error:
            return 0

    extensions = set(device.extensions.split())
    svm = optional(cl.device_info.SVM_CAPABILITIES)
    fine = svm & cl.device_svm_capabilities.FINE_GRAIN_BUFFER
    is_coherent = bool(
        fine and (svm & cl.device_svm_capabilities.ATOMICS or device.type & cl.device_type.CPU)
    )
    single = device.single_fp_config
    return Capabilities(
        compute_units=device.max_compute_units,
        global_memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        local_memory=device.local_mem_size,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        max_parameter_size=device.max_parameter_size,
        fp64="cl_khr_fp64" in extensions,
        fp16="cl_khr_fp16" in extensions,
        denormals=bool(single & cl.device_fp_config.DENORM),
        correct_rounding=bool(single & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        unified_memory=bool(optional(cl.device_info.HOST_UNIFIED_MEMORY)),
        svm="fine" if fine else "coarse" if svm else None,
        usm="cl_intel_unified_shared_memory" in extensions,
        live_memory=is_coherent or "cl_nv_create_buffer" in extensions,
        subgroups=bool(extensions & {"cl_khr_subgroups", "cl_intel_subgroups"}),
        inline_ptx="cl_nv_compiler_options" in extensions,
        double_mma="cl_nv_device_attribute_query" in extensions
        and optional(cl.device_info.COMPUTE_CAPABILITY_MAJOR_NV) in (9, 10),
    )
