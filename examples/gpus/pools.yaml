# Two servers of two sockets, each with 64 CPUs and eight GPUs.
- name: gpu
  machine: "package:2 numa:1 l3:1 core:16 pu:2"
  kubeletConfig: kubelet.yaml
  devices: devices.yaml
  nodes: 2
