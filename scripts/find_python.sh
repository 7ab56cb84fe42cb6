#!/bin/sh
# Usage: find_python.sh VENV VERSION
# Prints the path of that version of Python: one on the PATH, or else conda-forge's, which it installs
# inside the environment. Without micromamba it settles for the environment's own Python.
set -eu
venv=$(cd "$1" && pwd)
folder=$venv/python-$2

if "python$2" -c 'import ensurepip' 2>/dev/null; then
    command -v "python$2"
elif [ -x "$folder/bin/python" ]; then
    echo "$folder/bin/python"
elif command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$folder" --override-channels -c conda-forge --no-pyc "python=$2" >&2
    echo "$folder/bin/python"
else
    echo "Python $2 is NOT tested: neither it nor micromamba is installed." >&2
    echo "$venv/bin/python"
fi
