#!/bin/sh
# Usage: ensure_driver.sh PATH_TO_CLARION
# Installs the system's PoCL if no OpenCL device can build a kernel. The PoCL wheel exists for
# x86-64 only, does not know recent processors, and needs a linker.
set -eu
clarion=$1

usable() {
    # A CLARION_DEVICE that matches nothing is no reason to install anything.
    env -u CLARION_DEVICE "$clarion" devices >/dev/null 2>&1
}

usable && exit 0

echo "No OpenCL device here can build a kernel. Installing PoCL, a driver for CPUs."
"$(dirname "$0")/install_packages.sh" "pocl-opencl-icd binutils" "pocl binutils" "pocl binutils"
env -u CLARION_DEVICE "$clarion" devices
