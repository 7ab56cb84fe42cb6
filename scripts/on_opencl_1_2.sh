#!/bin/sh
# Usage: on_opencl_1_2.sh VENV COMMAND...
# Runs the command with a PyOpenCL that has only OpenCL 1.2's names, as its wheels for macOS do.
# That is built from source into a folder of its own, which comes before the environment's packages.
set -eu
python=$1/bin/python
shift

has_only_old_names() {
    "$python" -c '
import pyopencl as cl
newer = [(cl, "SVMPointer"), (cl.Kernel, "clone"), (cl.device_info, "SVM_CAPABILITIES")]
raise SystemExit(cl.get_cl_header_version() != (1, 2) or any(hasattr(*x) for x in newer))'
}

has_only_old_names && exec "$@"

version=$("$python" -c 'from importlib.metadata import version; print(version("pyopencl"))')
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
folder=$("$python" -c 'import sys; print(sys.prefix)')/opencl-1.2/$version

if [ ! -d "$folder/pyopencl" ]; then
    "$(dirname "$0")/ensure_opencl_headers.sh" "$python"
    # Unoptimised, it builds in under a minute. pip must not keep this wheel for other installs.
    PYOPENCL_PRETEND_CL_VERSION=1.2 SKBUILD_CMAKE_BUILD_TYPE=None "$python" -m pip install -q \
        --no-cache-dir --no-deps --no-binary pyopencl --target "$folder" "pyopencl==$version"
fi

# This build uses the system's loader, which must be told of the drivers that pip installed.
mkdir -p "$folder/vendors"
rm -f "$folder"/vendors/*.icd
for file in "${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}"/*.icd; do
    [ ! -f "$file" ] || cp "$file" "$folder/vendors"
done
for file in "$packages"/pyopencl/.libs/*.icd; do
    [ ! -f "$file" ] || echo "${file%/*}/$(cat "$file")" >"$folder/vendors/pip-${file##*/}"
done

export OCL_ICD_VENDORS="$folder/vendors/" PYTHONPATH="$folder${PYTHONPATH:+:$PYTHONPATH}"
has_only_old_names || { echo "The PyOpenCL in $folder is not limited to OpenCL 1.2." >&2; exit 1; }
exec "$@"
