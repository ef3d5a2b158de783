PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test lint test-long test-differential fuzz bench test-gpu bench-gpu bench-hopper reference \
	test-tensor-differential test-mlir test-mutants triton-products

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/base.stamp: pyproject.toml | .venv/bin/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/%.stamp: pyproject.toml | .venv/bin/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

run: .venv/base.stamp
	$(BIN)/choreo run examples/matmul.co

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

test: lint
	$(BIN)/pytest -n auto -rs

test-long: .venv/dev.stamp
	$(BIN)/pytest -n auto -m slow

test-differential: .venv/dev.stamp
	cd tests && $(BIN)/python -m differential.long_run
	cd tests && $(BIN)/python -m dma.generated 0 1500

test-tensor-differential: .venv/dev.stamp
	cd tests && $(BIN)/python -m tensor_differential.long_run

test-mlir: .venv/dev.stamp
	$(BIN)/pytest -n auto -m '' tests/mlir
	cd tests && $(BIN)/python -m mlir.generated

test-mutants: .venv/dev.stamp
	cd tests && $(BIN)/python -m rings.measure
	cd tests && $(BIN)/python -m rings.measure --generated 120 --every 23

fuzz: .venv/fuzz.stamp
	$(BIN)/python tests/fuzz/fuzz_reader.py -max_total_time=1200
	$(BIN)/python tests/fuzz/fuzz_compiler.py 300

bench: .venv/bench.stamp
	$(BIN)/python -m benchmarks.run

test-gpu: .venv/dev.stamp
	$(BIN)/pytest -m gpu

bench-gpu: .venv/dev.stamp
	$(BIN)/python -m benchmarks.gpu.plain
	$(BIN)/python -m benchmarks.gpu.run
	$(BIN)/python -m benchmarks.gpu.overhead
	$(BIN)/python -m benchmarks.gpu.tensor --kernels gemm_plain

bench-hopper: .venv/dev.stamp
	$(BIN)/python -m benchmarks.gpu.tensor

reference: .venv/base.stamp
	$(BIN)/python docs/generate_reference.py

triton-products:
	$(PYTHON) -m venv build/triton
	build/triton/bin/pip install --quiet triton==3.9.0
	build/triton/bin/python tests/oracle/triton_products/generate.py
