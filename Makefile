PYTHON ?= python3
BIN := .venv/bin
# The CuPy extra that suits the driver: cuda12, cuda13, or nothing where there is no GPU.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA[A-Z ]* Version: *(1[23])\..*/cuda\1/p')

.PHONY: demo test lint benchmark gpu-report

demo: .venv/demo.done
	$(BIN)/cuss demo

test: .venv/dev.done
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 $(TESTS)

lint: .venv/dev.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: .venv/benchmark.done
	$(BIN)/python -m scripts.benchmarks $(BENCHMARKS)

gpu-report: .venv/dev.done .venv/benchmark.done
	$(BIN)/python -m scripts.benchmarks.gpu_report

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo.done: TARGET := .$(if $(CUDA),[$(CUDA)])
.venv/dev.done: TARGET := .[dev,$(or $(CUDA),emulator)]
.venv/benchmark.done: TARGET := .[benchmark$(CUDA:%=,%)]
.venv/%.done: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '$(TARGET)'
	touch $@
