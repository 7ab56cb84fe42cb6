"""The devices that are imitated. Each is a real one with less, never with more."""

from dataclasses import replace

from support import KIB, MIB

_NOT_NVIDIA = dict.fromkeys(["inline_ptx", "double_mma", "half_mma", "live_memory"], False)
PROFILES = {
    # OpenCL 1.2, on memory that is the host's.
    "apple": _NOT_NVIDIA
    | {"fp64": False, "fp16": False, "svm": None, "usm": False, "subgroups": False}
    | {"int64_atomics": False}
    | {"max_group_size": 256, "local_memory": 32 * KIB, "max_parameter_size": 1024},
    # The real limit is a quarter of the memory. This one is small enough for tests to pass it.
    "arc": _NOT_NVIDIA
    | {"fp64": False, "unified_memory": False, "svm": "coarse", "max_allocation": 64 * MIB}
    | {"max_group_size": 1024, "local_memory": 64 * KIB, "max_parameter_size": 2048},
    "amd": _NOT_NVIDIA
    | {"unified_memory": False, "svm": "coarse", "usm": False}
    | {"max_group_size": 256, "local_memory": 64 * KIB, "max_parameter_size": 3520},
}
WITHOUT_64_BIT_ATOMICS = {"apple"}

_SVM = [None, "coarse", "fine"]


def masked(capabilities, name):
    lesser = {
        field: min(value, getattr(capabilities, field), key=_SVM.index if field == "svm" else None)
        for field, value in PROFILES[name].items()
    }
    # PoCL reports the least that is allowed and takes any size, so the profile's own can stand.
    if capabilities.max_parameter_size == 1024 and capabilities.unified_memory:
        lesser["max_parameter_size"] = PROFILES[name]["max_parameter_size"]
    return replace(capabilities, **lesser)
