# Every target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
# `make test-full SHARD=2/3` runs the second third of each suite.
SHARD ?= 1/1
IMITATED ?= apple arc amd
# Of `make test-differential`: the seed, the calls of each function, and the seconds until it stops.
SEED ?= 1
DRAWS ?= 400
DURATION ?= 3600
# Of `make test-soak`. This many take ten minutes or more.
ROUNDS ?= 9000
# Of `make test-install`.
NEWEST_PYTHON ?= 3.15

# Without bytecode, each of the tests' hundreds of processes would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
NATIVE := $(wildcard src/clarion/_native/*.pyx src/clarion/_native/*.pxi src/clarion/_native/*/*.pxi)
SHIM := $(wildcard src/clarion/_sanitizer/layer/*.[ch])
# For tools that run other tools: cython-lint runs pycodestyle, auditwheel patchelf, and the site ruff.
WITH_TOOLS := PATH="$(abspath $(BIN)):$$PATH"
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
# Runs a command with a PyOpenCL that has only OpenCL 1.2's names, as on macOS.
ON_OPENCL_1_2 := scripts/on_opencl_1_2.sh $(VENV)
ifeq ($(shell uname -sm),Linux x86_64)
# Intel's runtime for CPUs, which brings Khronos's loader too.
INTEL := $(VENV)/.intel
endif

DRIVER_TESTS := test-pocl5 test-pocl7 test-rusticl test-oclgrind

.PHONY: demo bench docs dist names lint driver test test-full test-long test-cases test-gpu-schedule \
	test-strict test-opencl-1.2 test-intel test-differential test-install test-standard test-asan \
	test-other-schedule test-interpreter test-numpy test-scipy test-soak $(DRIVER_TESTS)

demo: driver ## Solve a heat problem with NumPy and with Clarion. FIELD=yours.npy starts from your data.
	$(BIN)/python examples/heat.py $(if $(FIELD),"$(FIELD)")

bench: driver ## Time Clarion beside NumPy and the other array libraries that are installed.
	$(BIN)/clarion bench

docs: $(VENV)/.docs ## The manual as a site, in site/. A broken link or anchor fails it.
	$(BIN)/python scripts/gather_docs.py
	$(WITH_TOOLS) $(BIN)/zensical build --strict --clean

dist: $(VENV)/.dist ## A source distribution, and a wheel that is built from it, in dist/.
	rm -f dist/clarion-*
ifeq ($(shell uname -s),Linux)
	@# Python's own command for linking can put the path of this machine's Python in the wheel.
	LDSHARED="$(CC) -shared" $(BIN)/python -m build --quiet
	$(WITH_TOOLS) $(BIN)/auditwheel repair --wheel-dir dist dist/clarion-*-linux_*.whl
	rm dist/clarion-*-linux_*.whl
else
	$(BIN)/python -m build --quiet
endif

test: driver $(VENV)/.dev
	$(PYTEST) -m "not cases and not other_schedule and not differential"

test-full: test-long test-cases test-other-schedule test-gpu-schedule test-strict test-opencl-1.2 test-intel test-install

test-long: driver $(VENV)/.dev ## Soaks, huge arrays, and real programs under the sanitizer.
	$(PYTEST) --long -m long --shard $(SHARD)

test-cases: driver $(VENV)/.dev $(INTEL) ## The sanitizer on faulty kernels and their twins, from Python, C and C++.
	@scripts/ensure_opencl_headers.sh $(BIN)/python
	$(PYTEST) -m cases --shard $(SHARD)

test-gpu-schedule: driver $(VENV)/.dev ## The fused kernels written for GPUs, on whatever device is here.
	CLARION_SCHEDULE=gpu CLARION_INTERPRET=0 $(PYTEST) -m "not any_schedule" --shard $(SHARD)

test-other-schedule: driver $(VENV)/.dev ## The cases that force the GPU schedule on a CPU, or the reverse.
	$(PYTEST) -m other_schedule --shard $(SHARD)

test-strict: driver $(VENV)/.dev ## The core suites, held to the limits of three vendors' GPUs.
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && for device in $(IMITATED); do \
		CLARION_CACHE_DIR="$$cache" POCL_CACHE_DIR="$$cache/pocl" \
			$$([ $$device != apple ] || echo $(ON_OPENCL_1_2)) \
			$(PYTEST) --imitate $$device --shard $(SHARD) || exit; \
	done

SCIPY_SUITES := $(addprefix scipy.ndimage.tests.test_,datatypes filters interpolation measurements morphology splines) \
	$(addprefix scipy.special.tests.test_,basic digamma erfinv gamma logit logsumexp ndtr) \
	scipy.signal.tests.test_signaltools scipy.sparse.linalg._isolve.tests.test_iterative

OPENCL_1_2_SUITES := tests/_cli tests/_profiler tests/_sanitizer tests/_numpy/test_exchange.py \
	tests/_kernels/test_host_calls.py tests/_kernels/test_programs.py \
	tests/_runtime/driver/test_devices.py tests/_runtime/memory/test_allocator.py

test-opencl-1.2: IMITATED = apple
test-opencl-1.2: test-strict ## The core suites, the sanitizer and the commands, with macOS's PyOpenCL.
	$(ON_OPENCL_1_2) $(PYTEST) $(OPENCL_1_2_SUITES) -m "not cases" --shard $(SHARD)

ifdef INTEL
test-intel: $(VENV)/.dev $(INTEL) ## The fused kernels for CPUs, on a second compiler and runtime.
	@scripts/ensure_opencl_headers.sh $(BIN)/python
	OCL_ICD_FILENAMES=$(abspath $(VENV))/lib/libintelocl.so CLARION_DEVICE="Intel(R) OpenCL" \
		CLARION_INTERPRET=0 $(PYTEST) --shard $(SHARD)
else
test-intel: driver $(VENV)/.dev
	@echo "Intel's OpenCL runtime is built for Linux on x86-64 only, so the default device is used."
	CLARION_INTERPRET=0 $(PYTEST) -m "not any_schedule" --shard $(SHARD)
endif

$(DRIVER_TESTS): test-%: $(VENV)/.dev ## The core suites on that driver, under both schedules.
	scripts/on_driver.sh $(VENV) $* --shard $(SHARD)

test-differential: driver $(VENV)/.dev ## Many random calls of every function, compared with NumPy's.
	DIFFERENTIAL_SEED=$(SEED) DIFFERENTIAL_DRAWS=$(DRAWS) DIFFERENTIAL_SECONDS=$(DURATION) \
		$(PYTEST) tests/_numpy/test_differential.py

test-interpreter: driver $(VENV)/.dev ## Every operation and cast, interpreted and fused, bit for bit.
	INTERPRETER_MATRIX=1 $(PYTEST) --long tests/_compiler/test_interpreter.py

test-soak: driver $(VENV)/.dev ## A long `clarion run` with threads and libraries, in flat memory.
	SOAK_ROUNDS=$(ROUNDS) $(PYTEST) --long tests/_runtime/test_process.py -k with_threads_and_libraries

test-numpy: driver $(VENV)/.dev ## NumPy's own tests under `clarion run`. PLACEMENT=auto runs only that one.
	$(BIN)/python scripts/run_numpys_tests.py $(PLACEMENT)

test-scipy: driver $(VENV)/.dev ## SciPy's own tests of the functions in clarion.scipy, with a count of outcomes.
	scripts=$(abspath scripts) && python=$(abspath $(BIN))/python && cd "$$(mktemp -d)" && \
		PYTHONPATH="$$scripts" "$$python" -m pytest -q -n auto -p scipys_tests --tb=line --pyargs $(SCIPY_SUITES)

test-asan: driver $(VENV)/.dev ## The suite, with the native core built under AddressSanitizer.
	scripts/with_asan.sh $(VENV) -m "not cases" --shard $(SHARD)

test-install: driver dist ## The wheel with the oldest dependencies, and a git URL with the newest.
	python=$$(scripts/find_python.sh $(VENV) $(NEWEST_PYTHON)) && \
		$(BIN)/python scripts/check_install.py dist/clarion-*.whl "$$python"

test-standard: driver $(VENV)/.dev ## SUITE=a checkout of data-apis/array-api-tests, with its submodule.
	@test -d "$(SUITE)/array_api_tests" || { echo "Give SUITE=path/to/array-api-tests"; exit 2; }
	$(BIN)/python -m pip install -q -r "$(SUITE)/requirements.txt"
	cd "$(SUITE)" && PYTHONPATH="$(abspath tests/standard)" ARRAY_API_TESTS_MODULE=clarion \
		ARRAY_API_TESTS_VERSION=2025.12 "$(abspath $(BIN))/python" -m pytest -q -n auto array_api_tests \
		-p without_shrinking --max-examples 5 --disable-deadline --derandomize \
		--xfails-file="$(abspath tests/standard/expected_failures.txt)"

names: $(VENV)/.installed ## Write the page of which functions run where.
	$(BIN)/python scripts/list_names.py > docs/names.md

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(WITH_TOOLS) $(BIN)/cython-lint $(NATIVE)
	$(BIN)/mypy
	$(BIN)/lint-imports

driver: $(VENV)/.installed
	@scripts/ensure_driver.sh $(BIN)/clarion

# Installing also builds the native core, so a change to that installs again.
$(VENV)/.installed: pyproject.toml setup.py $(NATIVE) $(SHIM)
	$(PYTHON) -m venv $(VENV)
	@scripts/ensure_compiler.sh $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[examples]'
	@touch $@

# Each of these installs the extra of its name.
$(VENV)/.dev $(VENV)/.dist $(VENV)/.docs: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/python scripts/list_requirements.py $* > $(VENV)/$*.txt
	$(BIN)/python -m pip install -q -r $(VENV)/$*.txt
	@touch $@

$(VENV)/.intel: $(VENV)/.installed
	$(BIN)/python -m pip install -q --no-deps intel-opencl-rt intel-cmplr-lib-rt tbb
	@touch $@
