.PHONY: proto

# Each .proto is shipped compiled, so that installing corefit needs no protoc.
proto: $(READY)
	for file in $$(find src -name '*.proto'); do \
	  $(VENV)/bin/python -m grpc_tools.protoc -I $$(dirname $$file) -o $${file%.proto}.binpb $$file; \
	done
