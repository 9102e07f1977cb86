GUEST := .tools/node-guest
# The tests upgrade from this release.
RELEASE := 576d49b

.PHONY: test-node

# Real pods on a real kubelet in QEMU, booted once for each runtime. K=install picks some tests.
test-node: $(READY) $(KUBE_READY) $(GUEST)/store.img
	lab/node_guest/isolated $(VENV)/bin/pytest -v --durations=5 -m node -k '$(K)' tests/node

$(GUEST)/store.img: $(GUEST)/base.img $(GUEST)/corefit-0.1.0.tar $(GUEST)/corefit-$(RELEASE).tar
	lab/node_guest/build-store $(@D) $(filter %.tar,$^)

$(GUEST)/base.img: constraints.txt $(shell find lab/node_guest/build-image lab/node_guest/files -type f) | $(READY) $(KUBE_READY)
	lab/node_guest/build-image $(@D)

$(GUEST)/corefit-0.1.0.tar: Dockerfile pyproject.toml constraints.txt $(shell find src/corefit -type f -not -name '*.pyc') | $(READY)
	lab/node_guest/build-corefit $(@D) 0.1.0

$(GUEST)/corefit-$(RELEASE).tar: | $(READY)
	lab/node_guest/build-corefit $(@D) $(RELEASE) $(RELEASE)
