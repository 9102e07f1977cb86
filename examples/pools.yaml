# Four two-socket EPYC 7402 (Rome) servers. Each socket has eight L3 caches of three cores.
- name: rome
  selector:
    matchLabels: {pool: rome}
  machine: package:2 numa:1 l3:8 core:3 pu:2
  kubeletConfig: kubelet.yaml
  nodes: 4
