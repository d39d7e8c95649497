# The newest Python that TFDV is built for: up to 3.13 from glibc 2.39 on, and 3.11 before that.
HAS_TFDV := import platform, sys; \
	glibc = tuple(map(int, platform.libc_ver()[1].split("."))); \
	sys.exit(not (3, 11) <= sys.version_info < ((3, 14) if glibc >= (2, 39) else (3, 12)))
ifndef PYTHON
PYTHON := $(shell for one in python3.13 python3.12 python3.11 /usr/bin/python3.11 python3; do \
	$$one -c '$(HAS_TFDV)' 2>/dev/null && echo $$one && break; done)
endif
ifeq ($(PYTHON),)
$(error TFDV needs Python 3.11, or up to 3.13 on glibc 2.39 or newer. Install one, or set PYTHON)
endif
VENV ?= .venv

# TFDV dictates one set of versions for Python 3.11 and another for later ones.
CONSTRAINTS := constraints/$(shell $(PYTHON) -c 'import sys; print("py311" if sys.version_info < (3, 12) else "py312")').txt
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint bench proto

install: $(INSTALLED)

$(INSTALLED): setup.cfg $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[dev]'
	touch $@

demo: install
	$(VENV)/bin/trinity demo

test: install
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# Installs each peer into an environment of its own. TFX needs a Python 3.10 on the PATH.
bench: install
	$(VENV)/bin/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[bench]'
	$(VENV)/bin/python -m benchmarks.speed

# Code from this protoc runs on the protobuf of both version sets. It needs Python 3.11 or 3.12.
proto:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install --quiet grpcio-tools==1.62.3 'setuptools<80'
	build/protoc/bin/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. --grpc_python_out=. \
		trinity_tf/serving/ranking/ranking.proto
