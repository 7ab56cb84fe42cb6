#!/bin/sh
# Usage: on_newest_numpy.sh VENV PYTEST_ARGUMENTS...
# NumPy 2.5 needs Python 3.12. If the environment is older, this tests with a newer Python from PATH
# or from pyenv.
set -eu
venv=$1
shift

is_recent() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null
}

if is_recent "$venv/bin/python"; then
    echo "Skipped: the other tests already run on a Python that has NumPy 2.5."
    exit 0
fi
for python in python3.12 python3.13 python3.14 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python; do
    if is_recent "$python"; then
        "$python" -m venv "$venv/newest-numpy"
        python=$venv/newest-numpy/bin/python
        "$python" -m pip install -q --upgrade -e . 'numpy>=2.5' hypothesis pytest pytest-xdist
        exec "$python" -m pytest -q -n auto --dist worksteal "$@"
    fi
done
echo "Skipped: NumPy 2.5 needs Python 3.12 or newer, and none was found."
