.PHONY: test-kubelet

# `make test-kubelet VERSION=1.31` installs the kubelet that the row of that version names.
VERSION ?= 1.34
KUBELET := .tools/kubelet-$(VERSION)
ORACLE := PATH="$(abspath $(KUBELET))/bin:$$PATH" $(VENV)/bin/python -m lab.kubelet_oracle

# Records fresh cases from the real kubelet and compares corefit with them. SEED=7 repeats a run.
test-kubelet: $(READY) $(KUBELET)/bin/kubelet
	$(ORACLE).gates
	$(ORACLE) $(SEED:%=--seed %) --count $(or $(COUNT),50)
	$(ORACLE) $(SEED:%=--seed %) --count $(or $(COUNT),15) --profile hugepages
	$(ORACLE) $(SEED:%=--seed %) --count $(or $(COUNT),15) --profile devices
	$(ORACLE) $(SEED:%=--seed %) --count $(or $(COUNT),15) --profile startup

$(KUBELET)/bin/kubelet: | $(READY)
	build=$$($(VENV)/bin/python -m lab.kubelet_oracle.build $(VERSION)) && \
	micromamba create -q -y -p $(abspath $(KUBELET)) -c conda-forge kubernetes-node=$$build
