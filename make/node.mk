GUEST_IMAGE := .tools/node-guest/base.img

.PHONY: test-node

# Real pods on a real kubelet in QEMU, once for each containerd. K=containerd2 picks some tests.
test-node: $(READY) $(KUBE_READY) $(GUEST_IMAGE)
	$(VENV)/bin/pytest -v -m node -k '$(K)' tests/node

$(GUEST_IMAGE): constraints.txt $(shell find lab/node_guest/build-image lab/node_guest/files -type f) | $(READY) $(KUBE_READY)
	lab/node_guest/build-image $(@D)
