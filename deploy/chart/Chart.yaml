apiVersion: v2
name: corefit
description: Topology-aware CPU placement for Kubernetes
version: 0.1.0
appVersion: 0.1.0
# For admission policies, and for tokens that name their pod's node.
kubeVersion: ">=1.30.0-0"
