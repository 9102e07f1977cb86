.PHONY: test-kubelet

# Records fresh cases from the real kubelet and compares corefit with them. SEED=7 repeats a run.
test-kubelet: $(READY) $(KUBE_READY)
	$(VENV)/bin/python -m lab.kubelet_oracle $(SEED:%=--seed %) --count 50
	$(VENV)/bin/python -m lab.kubelet_oracle $(SEED:%=--seed %) --count 15 --profile hugepages
