# Every target sets up what it needs. FASTBIAS_DATA names the folder of real data.
# .venv has only the required dependencies, and .venv-all has the extras and the tools too.
.DEFAULT_GOAL := demo
PYTHON ?= python3
LIGHT := $(CURDIR)/.venv/bin
ALL := $(CURDIR)/.venv-all/bin
KERNELS := setup.py pyproject.toml $(filter-out %.c,$(wildcard src_ext/*/*))
PYTEST := -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal
# Only the modules that are imported get byte-compiled, and only once for all the tests' processes.
INSTALL := -m pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint sanitize test-oldest test-newest test-install docs paper \
	check-gpu test-gpu bench-gpu bench bench-docs bench-scale bench-peers bench-quality bench-networks

# The tests run in several processes, whose pools of BLAS threads would only fight.
test test-all test-oldest test-newest sanitize: export OPENBLAS_NUM_THREADS = 1
test test-all test-oldest test-newest sanitize: export MKL_NUM_THREADS = 1
# One run of the simulations is enough, and test-all has it.
test test-oldest test-newest sanitize: export PYTEST_ADDOPTS += -m "not slow"

.venv/installed .venv-all/installed: export DIST_EXTRA_CONFIG = $(CURDIR)/.ci/keep-kernels.cfg

demo: .venv/installed
	"$(LIGHT)/python" -m fastbias

test: .venv/test
	"$(LIGHT)/python" $(PYTEST)

test-all: .venv-all/installed
	FASTBIAS_TEST_ALL=1 "$(ALL)/python" $(PYTEST)

lint: .venv-all/installed
	"$(ALL)/ruff" check .
	"$(ALL)/ruff" format --check .
	PATH="$(ALL):$$PATH" cython-lint src_ext/*/*.pyx src_ext/*/*.pxd
	"$(ALL)/mypy"
	"$(ALL)/lint-imports"

sanitize test-oldest test-install: .venv-all/installed
	bash .ci/$@ "$(ALL)/python"

test-newest:
	bash .ci/$@

docs: .venv-all/installed
	"$(ALL)/python" -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

paper: .venv-all/installed
	"$(ALL)/python" -m benchmarks.paper

# These three use the CuPy, PyTorch and Cython that $(PYTHON) already has, and no network.
check-gpu:
	bash .ci/check-gpu "$(PYTHON)"

test-gpu bench-gpu:
	bash .ci/check-gpu "$(PYTHON)" $(@:-gpu=)

# BENCH holds options for pytest, such as "-k search", --benchmark-autosave or --benchmark-compare.
bench: .venv-all/installed
	mkdir -p results
	"$(ALL)/python" -m pytest benchmarks --quiet -W default --benchmark-json results/speed.json \
		--benchmark-columns median,iqr,rounds --benchmark-group-by func $(BENCH)
	"$(ALL)/python" -m benchmarks.pages results/speed.json

bench-docs: .venv-all/installed
	"$(ALL)/python" -m benchmarks.pages results/speed.json --docs

bench-scale: .venv-all/installed
	"$(ALL)/python" -m benchmarks.scale
	"$(ALL)/python" -m benchmarks.debiased_growth
	"$(ALL)/python" -m pip install --quiet dask-ml
	"$(ALL)/python" -m benchmarks.cluster

bench-peers: .venv-all/installed
	"$(ALL)/python" -m pip install --quiet snapml
	"$(ALL)/python" -m benchmarks.peers

bench-networks: .venv-all/installed
	"$(ALL)/python" -m benchmarks.heads
	"$(ALL)/python" -m benchmarks.networks cifar10

bench-quality: .venv-all/installed
	"$(ALL)/python" -m benchmarks.debiased_quality
	"$(ALL)/python" -m benchmarks.debiased_sweep
	"$(ALL)/python" -m benchmarks.offsets_quality
	"$(ALL)/python" -m benchmarks.remedies
	"$(ALL)/python" -m benchmarks.amplification_quality
	"$(ALL)/python" -m pip install --quiet quapy ppi-python
	"$(ALL)/python" -m benchmarks.batch_shares
	"$(ALL)/python" -m benchmarks.few_labels

.venv/pyvenv.cfg .venv-all/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/installed: $(KERNELS) | .venv/pyvenv.cfg
	"$(LIGHT)/python" $(INSTALL) -e .
	touch $@

.venv/test: .venv/installed
	"$(LIGHT)/python" $(INSTALL) pytest pytest-xdist hypothesis
	touch $@

.venv-all/installed: requirements-dev.txt $(KERNELS) | .venv-all/pyvenv.cfg
	"$(ALL)/python" $(INSTALL) -r requirements-dev.txt
	touch $@
