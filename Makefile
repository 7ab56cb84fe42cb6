# Every target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
# `make test-full SHARD=2/3` runs the second third of each suite.
SHARD ?= 1/1

BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal

.PHONY: demo bench test test-full test-long test-cases test-gpu-schedule test-intel lint driver

demo: driver ## Solve a heat problem with NumPy and with Clarion. FIELD=yours.npy starts from your data.
	$(BIN)/python examples/heat.py $(if $(FIELD),"$(FIELD)")

bench: driver ## Time Clarion beside NumPy, and CuPy and JAX if they are installed.
	$(BIN)/clarion bench

test: driver $(VENV)/.dev
	$(PYTEST) -m "not cases"

test-full: test-long test-cases test-gpu-schedule test-intel

test-long: driver $(VENV)/.dev ## Soaks, huge arrays, and real programs under the sanitizer.
	$(PYTEST) --long -m long --shard $(SHARD)

test-cases: driver $(VENV)/.dev ## The sanitizer on faulty kernels and their corrected twins.
	$(PYTEST) -m cases --shard $(SHARD)

test-gpu-schedule: driver $(VENV)/.dev ## The kernels written for GPUs, on whatever device is here.
	CLARION_SCHEDULE=gpu $(PYTEST) -m "not any_schedule" --shard $(SHARD)

ifeq ($(shell uname -sm),Linux x86_64)
test-intel: $(VENV)/.dev $(VENV)/.intel ## A second OpenCL compiler and runtime.
	OCL_ICD_FILENAMES=$(abspath $(VENV))/lib/libintelocl.so CLARION_DEVICE="Intel(R) OpenCL" \
		$(PYTEST) --shard $(SHARD)
else
test-intel:
	@echo "Skipped: Intel's OpenCL runtime is built for Linux on x86-64 only."
endif

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

driver: $(VENV)/.installed
	@scripts/ensure_driver.sh $(BIN)/clarion

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e '.[examples]'
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@

$(VENV)/.intel: $(VENV)/.installed
	$(BIN)/python -m pip install -q --no-deps intel-opencl-rt intel-cmplr-lib-rt tbb
	@touch $@
