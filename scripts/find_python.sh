#!/bin/sh
# Usage: find_python.sh VENV VERSION
# Prints the path of that version of Python: one on the PATH, or else conda-forge's, which it installs
# inside the environment. Without micromamba it settles for the environment's own Python. So it does
# where conda-forge has no build, but only off x86-64, for which there always is one.
set -eu
venv=$(cd "$1" && pwd)
folder=$venv/python-$2

from_conda_forge() {
    micromamba create -q -y -p "$folder" --override-channels -c conda-forge --no-pyc "python=$1" >&2 && return
    [ "$(uname -m)" != x86_64 ] || exit 1
    return 1
}

if "python$2" -c 'import ensurepip' 2>/dev/null; then
    command -v "python$2"
elif [ -x "$folder/bin/python" ]; then
    echo "$folder/bin/python"
elif command -v micromamba >/dev/null && from_conda_forge "$2"; then
    echo "$folder/bin/python"
else
    echo "Python $2 is NOT tested: it is not installed, and micromamba is missing or lacks it." >&2
    echo "$venv/bin/python"
fi
