.PHONY: test-install

# Installs the last commit, as a wheel and from a git URL, outside the checkout, and uses it there.
test-install: $(KUBE_READY)
	tests/install/check
