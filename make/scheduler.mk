.PHONY: test-scheduler

# Records fresh cases from the real kube-scheduler and compares corefit with them. SEED=7 repeats a run.
test-scheduler: $(READY) $(KUBE_READY)
	$(VENV)/bin/python -m lab.scheduler_oracle $(SEED:%=--seed %) --count 20
	$(VENV)/bin/python -m lab.scheduler_oracle $(SEED:%=--seed %) --count 13 --configured
	$(VENV)/bin/python -m lab.claims_oracle $(SEED:%=--seed %)
	$(VENV)/bin/python -m lab.claims_oracle $(SEED:%=--seed %) --later
