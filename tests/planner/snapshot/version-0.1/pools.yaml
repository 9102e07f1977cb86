# Nodes that look alike to the API server. Split a pool whose hardware or kubelets differ.
# `machine` is any source of `corefit topology`. A pool is skipped while that file is empty.
- name: c7a-4xlarge
  selector:
    matchLabels:
      node.kubernetes.io/instance-type: c7a.4xlarge
  machine: c7a-4xlarge.lscpu
  kubeletConfig: c7a-4xlarge.kubelet.yaml
- name: c7a-large
  selector:
    matchLabels:
      node.kubernetes.io/instance-type: c7a.large
  machine: c7a-large.lscpu
  kubeletConfig: c7a-large.kubelet.yaml
