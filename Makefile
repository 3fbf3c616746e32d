# Every target sets up what it needs in .venv. FASTBIAS_DATA names the folder of real data.
PYTHON ?= python3
CUDA ?= 13
BIN := $(CURDIR)/.venv/bin
KERNELS := setup.py pyproject.toml $(filter-out %.c,$(wildcard src_ext/*/*))

.PHONY: demo test lint sanitize test-oldest test-install test-gpu docs \
	bench bench-scale bench-peers bench-quality bench-networks bench-gpu paper

demo: .venv/installed
	"$(BIN)/python" -m fastbias

test: .venv/dev
	"$(BIN)/python" -m pytest

lint: .venv/dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	PATH="$(BIN):$$PATH" cython-lint src_ext/*/*.pyx src_ext/*/*.pxd
	"$(BIN)/mypy"

sanitize test-oldest test-install: .venv/dev
	bash .ci/$@ "$(BIN)/python"

docs: .venv/dev
	"$(BIN)/python" docs/make_api.py

bench: .venv/dev
	"$(BIN)/python" -m pytest benchmarks --ignore benchmarks/test_gpu.py --benchmark-quiet

bench-scale: .venv/dev
	"$(BIN)/python" -m benchmarks.scale

bench-peers: .venv/dev
	"$(BIN)/python" -m pip install --quiet snapml
	"$(BIN)/python" -m benchmarks.peers

bench-networks: .venv/dev
	"$(BIN)/python" -m benchmarks.networks cifar10

test-gpu: .venv/cuda$(CUDA)
	FASTBIAS_TEST_GPU=1 "$(BIN)/python" -m pytest tests/cuda

bench-gpu: .venv/cuda$(CUDA)
	"$(BIN)/python" -m pytest benchmarks/test_gpu.py --benchmark-quiet

bench-quality: .venv/dev
	"$(BIN)/python" -m benchmarks.debiased_quality

paper: .venv/plot
	"$(BIN)/python" -m benchmarks.paper

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: $(KERNELS) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet -e .
	touch $@

.venv/plot: .venv/installed
	"$(BIN)/python" -m pip install --quiet matplotlib
	touch $@

.venv/cuda%: .venv/dev
	"$(BIN)/python" -m pip install --quiet "cupy-cuda$*x[ctk]"
	touch $@

.venv/dev: requirements-dev.txt $(KERNELS) | .venv/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet -r requirements-dev.txt
	touch .venv/installed .venv/plot $@
