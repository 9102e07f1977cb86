VENV ?= .venv
KUBE ?= .tools/kubernetes
export PATH := $(abspath $(VENV))/bin:$(abspath $(KUBE))/bin:$(PATH)

EXAMPLE := -f examples/shop.yaml --pools examples/pools.yaml
READY := $(VENV)/.installed
KUBE_READY := $(KUBE)/bin/kube-apiserver

.PHONY: demo test lint test-cluster bench

demo: $(READY)
	$(VENV)/bin/corefit plan $(EXAMPLE)
	$(VENV)/bin/corefit compare $(EXAMPLE)

test: $(READY)
	$(VENV)/bin/pytest -q -n 2

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

test-cluster: $(READY) $(KUBE_READY)
	$(VENV)/bin/pytest -q -m cluster

# make bench ONLY="plan allocator" runs some of the modules in bench/.
bench: $(READY) $(KUBE_READY)
	$(VENV)/bin/python -m bench $(ONLY)

include $(wildcard make/*.mk)

$(READY): pyproject.toml constraints.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install -q -c constraints.txt -e '.[dev]'
	$(VENV)/bin/python -m compileall -q src
	touch $@

$(KUBE_READY):
	micromamba create -q -y -p $(abspath $(KUBE)) -c conda-forge kubernetes=1.34.3 etcd kubernetes-helm
