#!/bin/sh
# Usage: with_asan.sh VENV PYTEST_ARGUMENTS...
# Runs tests on a copy of the package whose native core is built with AddressSanitizer.
set -eu
python=$1/bin/python
shift
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

cp -R src setup.py pyproject.toml README.md "$folder"
find "$folder" -name '*.so' -delete
CFLAGS="-O1 -fsanitize=address -fno-omit-frame-pointer" LDFLAGS=-fsanitize=address \
    "$python" -m pip install -q --no-deps --target "$folder/site" "$folder"

# The sanitizer must be loaded first, and before C++'s runtime, whose exceptions it follows.
LD_PRELOAD="$("${CC:-cc}" -print-file-name=libasan.so) $("${CC:-cc}" -print-file-name=libstdc++.so.6)"
# Its dlopen does not search beside the caller, where pip's PoCL is.
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
export LD_LIBRARY_PATH="$packages/pyopencl/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
# Python leaves memory behind at exit, and its own allocator would hide errors in small blocks.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0
export LD_PRELOAD PYTHONMALLOC=malloc PYTHONPATH="$folder/site"

"$python" -c 'import clarion._native.core as core; print(core.__file__)' | grep "^$folder"
"$python" -m pytest -q -n auto --dist worksteal "$@"
