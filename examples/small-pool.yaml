# Two nodes of two NUMA nodes, each with eight CPUs. A container must keep to one NUMA node.
- name: node
  selector:
    matchLabels: {pool: small}
  machine: package:2 numa:1 l3:1 core:8 pu:1
  kubeletConfig: single-numa-node.yaml
  nodes: 2
