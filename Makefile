PYTHON ?= python3
BIN := .venv/bin
# One example is stock torch, and wrong on purpose: the demo starts from it.
SOURCE := typednn $(filter-out examples/train_stock.py,$(wildcard examples/*.py benchmarks/*.py))

# Packages are installed without bytecode, as most of theirs is never imported. Python must be free to keep the rest.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test bytecode pytest quick-bench bench lint types test-cuda test-versions demo federated split vsix test-vscode

# mypy reads torch once, in `types`. The tests and the benchmarks start from its cache.
test: lint
	$(MAKE) --no-print-directory --jobs 2 types bytecode
	$(MAKE) --no-print-directory --jobs 2 pytest quick-bench

# Or each of pytest's workers would compile the same modules at the same time. `pytest` shows any error.
bytecode: .venv/dev
	$(BIN)/python -m compileall -q typednn
	-$(BIN)/python -m pytest --collect-only >/dev/null

# By default the files with fewest tests would start last, and those are the slowest.
pytest: .venv/dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

quick-bench: .venv/dev
	$(BIN)/python -m benchmarks --quick >/dev/null

# For example: make bench ARGS="mlp --device cuda --json results.json"
bench: .venv/dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/dev
	$(BIN)/mypy --strict $(SOURCE)

test-cuda: .venv/dev
	TYPEDNN_TEST_CUDA=1 $(BIN)/python -m pytest

# The oldest and the newest of what is supported, each in an environment of its own. Needs uv, and several GB.
test-versions:
	$(call test_with,oldest,3.11,torch==2.11.* mypy==2.4.1)
	$(call test_with,newest,3.13,torch mypy)

define test_with
uv venv --quiet --allow-existing --python $(2) build/$(1)
uv pip install --quiet --python build/$(1) --upgrade $(foreach name,$(3),'$(name)') --editable '.[test]' --config-settings editable_mode=compat
build/$(1)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
endef

demo: .venv/demo
	$(BIN)/python -m examples.demo

federated: .venv/dev
	$(BIN)/python -m examples.federated

split: .venv/dev
	$(BIN)/python -m examples.split_mnist

vsix: editors/vscode/node_modules
	mkdir -p build
	cd editors/vscode && npm run package -- --out ../../build/typednn.vsix

# Needs chromium, and code-server with its own Node, on the path. SCREENSHOT=docs/vscode.png renews the README's picture.
test-vscode: vsix .venv/dev
	cd editors/vscode && TYPEDNN_PYTHON='$(abspath $(BIN))/python' TYPEDNN_VSIX='$(abspath build/typednn.vsix)' \
		TYPEDNN_SCREENSHOT='$(abspath $(SCREENSHOT))' npm test

editors/vscode/node_modules: editors/vscode/package-lock.json
	cd editors/vscode && npm ci
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# torch goes first so that pip fetches no other release on the way, and is compiled while the rest is installed.
# Compat mode puts the checkout on the path; mypy cannot follow the default mode's import hook.
.venv/dev .venv/demo: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0
	$(BIN)/python -m compileall -qq .venv/lib/python*/site-packages/torch .venv/lib/python*/site-packages/sympy & \
		$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]' --config-settings editable_mode=compat
	touch $@
