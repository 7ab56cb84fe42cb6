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

as_root() {
    echo "+ $*"
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

usable && exit 0

echo "No OpenCL device here can build a kernel. Installing PoCL, a driver for CPUs."
if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends pocl-opencl-icd binutils
elif command -v dnf >/dev/null; then
    as_root dnf install -y pocl binutils
elif command -v pacman >/dev/null; then
    as_root pacman -S --needed --noconfirm pocl binutils
else
    echo "No known package manager was found: install your system's PoCL package by hand." >&2
fi
env -u CLARION_DEVICE "$clarion" devices
