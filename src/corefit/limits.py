"""The largest input that corefit takes. Anything larger is refused before it is built."""

CPUS = 8_192
NUMA_NODES = 1_024
DEVICES = 8_192  # on one machine
NODES = 100_000
PODS = 2_000_000
TOO_MANY_PODS = f"more pods than the limit of {PODS:,}, replicas included"
MOVES = 200  # that `defrag` may be allowed
INPUT_BYTES = 4 << 30
NESTING = 200
TOO_DEEP = f"nested deeper than the limit of {NESTING}"
# What YAML aliases may add to one file, in bytes.
ALIASED_BYTES = 64 << 20
