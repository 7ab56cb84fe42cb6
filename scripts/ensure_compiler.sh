#!/bin/sh
# Usage: ensure_compiler.sh PYTHON
# Installs a C compiler and Python's headers if either is missing. The native core needs both.
set -eu
headers=$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')

can_build() {
    echo '#include <Python.h>' | "${CC:-cc}" -x c -I "$headers" -fsyntax-only - 2>/dev/null
}

can_build && exit 0

echo "Installing a C compiler and Python's headers, to build Clarion's native core."
if [ "$(uname -s)" = Darwin ]; then
    xcode-select --install
else
    "$(dirname "$0")/install_packages.sh" "gcc libc6-dev python3-dev" "gcc python3-devel" "gcc"
fi
can_build || { echo "There is still no C compiler that finds $headers/Python.h." >&2; exit 1; }
