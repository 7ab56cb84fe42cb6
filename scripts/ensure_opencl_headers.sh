#!/bin/sh
# Usage: ensure_opencl_headers.sh PYTHON
# Installs what a C++ program needs to use OpenCL and Python, if any of that is missing.
set -eu
headers=$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')

printf '#include <Python.h>\n#include <CL/cl.h>\nint main() {}\n' |
    c++ -x c++ -I "$headers" - -lOpenCL -o /dev/null 2>/dev/null ||
    "$(dirname "$0")/install_packages.sh" "g++ python3-dev ocl-icd-opencl-dev" \
        "gcc-c++ python3-devel opencl-headers ocl-icd-devel" "gcc opencl-headers ocl-icd"
