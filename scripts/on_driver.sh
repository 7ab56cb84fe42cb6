#!/bin/sh
# Usage: on_driver.sh VENV pocl5|pocl7|rusticl|oclgrind PYTEST_ARGUMENTS...
# Installs that OpenCL driver into VENV/drivers, and runs the core suites on it under each schedule.
# Paths among the arguments replace the core suites, and `--shard K/N` takes a sample.
# SCHEDULES=gpu or SCHEDULES=cpu runs only that one. No other program comes to see the driver.
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
case "${2:-}" in
    pocl5 | pocl7 | rusticl | oclgrind) ;;
    *) echo "Usage: $0 VENV pocl5|pocl7|rusticl|oclgrind PYTEST_ARGUMENTS..." >&2 && exit 2 ;;
esac
venv=$(cd "$1" && pwd)
name=$2
shift 2
folder=$venv/drivers/$name
python=$venv/bin/python
libraries=$folder/usr/lib/x86_64-linux-gnu

SUITES="tests/_compiler tests/_scipy tests/_runtime/test_assignment.py"
# Oclgrind is not thread-safe, and runs a command only inside the call that waits for it.
[ "$name" = oclgrind ] || SUITES="$SUITES tests/_kernels/test_host_calls.py
    tests/_kernels/test_programs.py tests/_runtime/test_device_errors.py
    tests/_runtime/test_streams.py tests/_runtime/memory/test_transfers.py"
for topic in creation decompositions elementwise exact_sums generators numpy_calls random_streams \
    reductions routines selecting selections shaping views; do
    SUITES="$SUITES tests/_numpy/test_$topic.py"
done

if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "Skipped: this script has $name for Linux on x86-64 only, and this is $(uname -sm)."
    exit 0
fi

need() {
    command -v "$1" >/dev/null || { echo "Installing $name needs $2" >&2 && exit 1; }
}

from_conda_forge() {
    need micromamba "micromamba, which is not on PATH. It is conda-forge's installer."
    micromamba create -q -y -p "$folder" --override-channels -c conda-forge "$1"
}

# Unpacks a package of a Debian release with all that it needs. The system's apt is left as it is.
from_debian() {
    need apt-get "apt-get, which is not on PATH. Use a Debian system or container."
    keys=/usr/share/keyrings/debian-archive-keyring.gpg
    [ -f $keys ] || "$scripts/install_packages.sh" debian-archive-keyring "" ""
    apt=$folder/apt
    mkdir -p "$apt/lists/partial" "$apt/archives/partial" "$apt/none"
    : >"$apt/status"
    echo "deb [signed-by=$keys] http://deb.debian.org/debian $1 main" >"$apt/sources.list"
    for action in update "install --download-only --no-install-recommends $2"; do
        apt-get -qq -o Dir::State="$apt" -o Dir::State::Status="$apt/status" -o Dir::Cache="$apt" \
            -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/none" \
            -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" $action
    done
    # The newer of the two C libraries serves both Python and the driver.
    theirs=$(dpkg-deb --field "$apt"/archives/libc6_*.deb Version)
    if dpkg --compare-versions "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)" ge "${theirs%%-*}"; then
        rm "$apt"/archives/libc6_*.deb
    fi
    for package in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -r "$apt"
}

if [ ! -f "$folder/vendors/$name.icd" ]; then
    rm -rf "$folder"
    case $name in
        pocl?)
            from_conda_forge "pocl-cpu=${name#pocl}"
            library=$folder/lib/libpocl.so.2
            ;;
        rusticl)
            from_debian trixie mesa-opencl-icd
            library=$(readlink -f "$libraries/libRusticlOpenCL.so.1")
            # Its built-in functions have a fixed path. This one, of equal length, is opened below.
            LC_ALL=C sed -i 's|/usr/lib/clc/|/dev/fd/9////|g' "$library"
            # It looks here for Clang's headers.
            ln -s . "$folder/usr/lib/lib"
            ;;
        oclgrind)
            from_debian bookworm oclgrind
            library=$folder/usr/lib/oclgrind/liboclgrind-rt-icd.so
            ;;
    esac
    mkdir "$folder/vendors"
    echo "$library" >"$folder/vendors/$name.icd"
fi

if [ -d "$libraries" ]; then
    # A Python that loads Debian's libraries. The tests' child processes get it as sys.executable.
    loader=$libraries/ld-linux-x86-64.so.2
    [ -f "$loader" ] || loader=/lib64/ld-linux-x86-64.so.2
    cat >"$venv/bin/python-$name" <<END
#!/bin/sh
[ ! -d "$folder/usr/lib/clc" ] || exec 9<"$folder/usr/lib/clc"
exec "$loader" --library-path "$libraries" --argv0 "\$0" "$(readlink -f "$python")" "\$@"
END
    python=$venv/bin/python-$name
    chmod +x "$python"
fi

case $name in
    pocl?) export CLARION_DEVICE=pocl ;;
    rusticl) export CLARION_DEVICE=rusticl RUSTICL_ENABLE=llvmpipe ;;
    oclgrind)
        export CLARION_DEVICE=oclgrind OCLGRIND_PCH_DIR="$(echo "$libraries"/oclgrind/*)"
        export OCLGRIND_DATA_RACES=1 OCLGRIND_MAX_ERRORS=1000000
        ;;
esac
export OCL_ICD_VENDORS="$folder/vendors/"

cd "$scripts/.."
export PYTHONPATH="$PWD/tests${PYTHONPATH:+:$PYTHONPATH}"
status=0
for schedule in ${SCHEDULES:-cpu gpu}; do
    echo "$name, $schedule schedule"
    # The first pass has the tests that choose their own schedule, and interprets small work.
    case $schedule in
        cpu) marks="not cases" interpret=1 ;;
        *) marks="not cases and not any_schedule" interpret=0 ;;
    esac
    CLARION_SCHEDULE=$schedule CLARION_INTERPRET=$interpret "$python" -m pytest -q -n auto \
        --dist worksteal -p on_driver --driver "$name" -o testpaths="$SUITES" -m "$marks" "$@" || status=$?
done
exit $status
