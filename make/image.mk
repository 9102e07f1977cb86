IMAGE ?= corefit:0.1.0
# Docker's client is often installed where no engine runs, so ask the engine.
BUILDER ?= $(shell docker info >/dev/null 2>&1 && echo docker || command -v buildah)

.PHONY: image

# make image IMAGE=registry.example/corefit:0.1.0. BUILD_FLAGS go to the builder.
image:
	$(or $(BUILDER),$(error make image needs a running docker, or buildah)) build $(BUILD_FLAGS) -t $(IMAGE) .
